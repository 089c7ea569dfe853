//! Seeded scenarios like those that users bring, under the default model, for testing the searches.

use std::fmt::Write;
use std::ops::Range;

use dfsim_scenario::Scenario;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// `DFSIM_SEEDS=100..200` tries others.
pub(crate) fn seeds(usual: Range<u64>) -> Range<u64> {
    let asked = std::env::var("DFSIM_SEEDS").ok();
    asked
        .and_then(|range| range.split_once("..").map(|(from, to)| from.parse().unwrap()..to.parse().unwrap()))
        .unwrap_or(usual)
}

pub(crate) struct Dice(pub(crate) Xoshiro256PlusPlus);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.0.random())
    }

    fn whole(&mut self, low: f64, high: f64) -> u64 {
        self.between(low, high).round() as u64
    }

    fn chance(&mut self, share: f64) -> bool {
        self.0.random_bool(share)
    }

    fn pick<'a>(&mut self, words: &[&'a str]) -> &'a str {
        words.choose(&mut self.0).unwrap()
    }
}

/// One job in three is a stream.
pub(crate) fn random_job(seed: u64) -> Scenario {
    let (dice, mut text) = (&mut Dice::new(seed), String::new());
    macro_rules! line {
        ($share:expr => $($words:tt)*) => { if dice.chance($share) { writeln!(text, $($words)*).unwrap() } };
        ($($words:tt)*) => { writeln!(text, $($words)*).unwrap() };
    }
    let (streaming, sdk) = (seed % 3 == 2, dice.pick(&["python", "python", "java", "java", "go"]));
    let [if_batch, if_stream] = [!streaming, streaming].map(|is| f64::from(u8::from(is)));
    let (cpu, vcpus) = (dice.between(40.0, 3000.0), dice.between(6.0, 120.0));
    let (rate, minutes) = ((vcpus / cpu * 1e6).min(2e5).round(), dice.between(10.0, 90.0));

    line!(0.1 => "guessed = ['step.Work.cpu']");
    line!("[job]\nsdk = '{sdk}'\nmeasured_on = '{}'\nseed = {seed}", dice.pick(&["n1", "n2", "n2", "e2", "t2d"]));
    line!(0.1 => "template = 'flex'");
    let machine = dice.pick(&["n1-standard-4", "n2-standard-4", "n2-standard-8", "e2-standard-4", "n2-highmem-2"]);
    let workers = (vcpus * dice.between(0.12, 0.9)).ceil();
    line!("[options]\nmachine_type = '{machine}'");
    match dice.chance(0.5) {
        true => line!("max_num_workers = {workers}"),
        false => line!("num_workers = {workers}\nautoscaling_algorithm = 'NONE'"),
    }
    line!(if_stream => "enable_streaming_engine = true");
    line!(if_batch * 0.2 => "experiments = ['{}']", dice.pick(&["shuffle_mode=appliance", "enable_dynamic_thread_scaling"]));
    line!(0.1 => "[uncertain]\n'step.Read.element_size' = ['300 B', '900 B']");
    line!(if_stream * 0.15 => "[[update]]\nat = '40 min'\nworker_utilization_hint = 0.7");
    line!("[target]");
    line!(if_batch * 0.9 => "deadline = '{:.0} min'", 12.0 + minutes * dice.between(0.5, 4.0));
    line!(if_stream * 0.5 => "max_latency = '{} s'", dice.whole(10.0, 120.0));
    line!(0.15 => "max_vcpus = {:.0}", vcpus * dice.between(1.5, 6.0));
    line!(if_stream * 0.15 => "max_recovery = '15 min'\n[[fault]]\nat = '20 min'\njob = 'down'\nfor = '4 min'");
    line!("[service.api]\nlatency = {{ mean = '{} ms', cv = 1 }}", dice.whole(2.0, 60.0));
    line!(0.5 => "rate_limit = '{:.0}/s'", rate * dice.between(0.7, 6.0));
    line!(0.25 => "backoff = {{ initial = '1 s', retries = 20 }}");

    let has_table = dice.chance(0.25);
    if has_table {
        line!("[[step]]\nname = 'Table'\nkind = 'read'\nelements = {}\nelement_size = '200 B'", dice.whole(1e4, 3e5));
    }
    line!("[[step]]\nname = 'Read'\nkind = 'read'\nelement_size = '{} B'", dice.whole(100.0, 2000.0));
    match (streaming, dice.whole(1.0, 3.4)) {
        (false, _) => line!("elements = {:.0}\nfiles = {}", rate * minutes * 60.0, dice.whole(30.0, 3000.0)),
        (true, 1) => line!("rate = '{rate}/s'"),
        (true, 2) => {
            line!("rate = {{ mean = '{rate}/s', peak = '{:.0}/s', period = '3 h' }}", rate * dice.between(1.2, 1.9))
        }
        (true, _) => {
            let at = |minutes: u32, share: f64| format!("{{ at = '{minutes} min', rate = '{:.0}/s' }}", rate * share);
            line!("rate = [{}, {}, {}]", at(0, 0.5), at(50, dice.between(0.8, 1.6)), at(90, 0.5));
        }
    }
    line!(if_batch * 0.3 => "format = 'gzip'");
    line!(if_stream * 0.25 => "partitions = {:.0}", vcpus * dice.between(2.0, 10.0));

    line!("[[step]]\nname = 'Work'\ninput = 'Read'\ncpu = {{ mean = '{cpu:.0} us', cv = 1 }}");
    line!(0.45 => "wait = '{:.0} us'", cpu * dice.between(0.1, 12.0));
    line!(0.25 => "service = 'api'\nbatch_size = {}", dice.whole(2.0, 100.0));
    line!(0.2 => "fanout = {:.2}", dice.between(0.2, 4.0));
    line!(0.25 => "setup = '{} s'", dice.whole(1.0, 20.0));
    line!(0.4 => "memory.per_process = '{} MiB'", dice.whole(100.0, 6000.0));
    line!(0.3 => "memory.per_instance = '{} MiB'", dice.whole(10.0, if streaming { 150.0 } else { 1500.0 }));
    line!(if_batch * 0.08 => "scratch = '{} GB'", dice.whole(1.0, 10.0));
    line!(if has_table { 1.0 } else { 0.0 } => "side_inputs = [{{ from = 'Table', view = '{}' }}]", dice.pick(&["dict", "list", "multimap"]));
    if dice.chance(0.6) {
        let kind = dice.pick(&["group_by_key", "combine", "map"]);
        line!(
            "[[step]]\nname = 'Group'\nkind = '{kind}'\ncpu = '{:.0} us'\nkeys.count = {}",
            cpu * dice.between(0.03, 0.5),
            dice.whole(2e3, 1e6)
        );
        line!(0.4 => "keys.hot = [{:.4}]", dice.between(0.002, 0.08));
        line!(if kind == "map" { 0.0 } else { if_stream } => "window = '{} s'", dice.pick(&["30", "60"]));
        line!(if kind == "combine" { if_stream * 0.3 } else { 0.0 } => "trigger = {{ every = '15 s' }}");
        line!(if kind == "map" { if_stream } else { 0.0 } => "state = {{ size = '200 B', lifetime = '10 min' }}");
    }
    line!("[[step]]\nname = 'Write'\nkind = 'write'");
    match dice.whole(1.0, 4.4) {
        1 => line!("sink = '{}'", dice.pick(&["bigquery_storage_write", "bigquery_storage_write_at_least_once"])),
        2 => line!("format = '{}'", dice.pick(&["parquet", "avro"])),
        3 => line!(if_batch => "shards = {}", dice.whole(10.0, 300.0)),
        _ => {}
    }
    Scenario::parse(&text, &format!("seed {seed}"), ".").unwrap()
}
