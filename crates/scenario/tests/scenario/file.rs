use dfsim_core::*;
use dfsim_scenario::Scenario;

use crate::{BATCH, STREAM, assert_refused, assert_tells, assert_warns, batch, job, parse, set, with};

fn step(name: &str, keys: &str) -> String {
    format!("[[step]]\nname = \"{name}\"\n{keys}\n")
}

const READ: &str = "kind = \"read\"\nelements = 10\nelement_size = \"1 B\"";

#[test]
fn every_key_of_a_step_reaches_the_job() {
    let text = r#"
        wait = "2 ms"
        sdk = "python"
        gil = 0.5
        fanout = 3
        element_size = "1 KiB"
        setup = { per_process = "40 s", per_instance = "2 s" }
        bundle_time = "1 s"
        batch_size = 10
        batch_cpu = "5 ms"
        model_copies = 2
        memory = { per_worker = "1 B", per_process = "2 B", per_instance = "3 B", per_bundle = "4 B", per_output = "5 B", per_batched = "6 B" }
        slow_elements = [{ count = 3, cpu = "20 min" }]
        failure_rate = 1e-6
        side_inputs = [{ from = "Read", view = "Dict" }]
        service = "db"
        call_share = 0.25
        in_flight = 4
        loads = { size = "10 GB", via = "fuse", read_share = 0.5 }
        keys = { count = 1e6, zipf = 1.1, hot = [0.3] }
        reshuffle_after = true
        resource_hints = { min_ram = "15 GB", cpu_count = 4 }
        [service.db]
    "#;
    let expected = Step {
        scratch: Bytes::ZERO,
        gpu: None,
        sink: dfsim_core::Sink::Plain,
        name: "Work".into(),
        kind: Kind::Map { keys: Some(Keys { count: 1e6, zipf: Some(1.1), hot: vec![0.3] }) },
        inputs: vec![0],
        cpu: Cost { mean: Seconds(0.001), cv: Some(2.0) },
        wait: Seconds(0.002).into(),
        gil: 0.5,
        fanout: 3.0,
        element_size: Some(Bytes(1024.0)),
        setup_per_process: Seconds(40.0),
        setup_per_instance: Seconds(2.0),
        bundle_time: Seconds(1.0),
        batch: Some(Batch { size: 10.0, cpu: Seconds(0.005) }),
        model_copies: Some(2),
        memory: Memory {
            per_worker: Bytes(1.0),
            per_process: Bytes(2.0),
            per_instance: Bytes(3.0),
            per_bundle: Bytes(4.0),
            per_output: Bytes(5.0),
            per_batched: Bytes(6.0),
        },
        slow_elements: vec![SlowElements { count: 3, cpu: Seconds(1200.0) }],
        failure_rate: 1e-6,
        side_inputs: vec![SideInput { from: 0, view: View::Dict }],
        call: Some(Call { service: 0, share: 0.25, in_flight: 4.0 }),
        loads: Some(LoadedFiles::Fuse { read: Bytes(5e9) }),
        reshuffle_after: true,
        sdk: Some(Sdk::Python),
        hints: ResourceHints {
            min_ram: Bytes(15e9),
            cpu_count: 4,
            machine: Some(dfsim_scenario::machine("n4-standard-4").unwrap().machine),
            gpus: None,
        },
        triggering: Triggering::default(),
        state: None,
    };
    assert_eq!(batch(text).job().unwrap().steps[1], expected);
}

#[test]
fn each_kind_has_its_defaults() {
    let kind = |keys: &str| batch(keys).job().unwrap().steps.remove(1).kind;
    let (keys, minute) = (Keys::even(5.0), Seconds(60.0));
    let grouped = |emits, window| Kind::GroupByKey { keys: keys.clone(), collects: false, salt: 1, window, emits };
    assert_eq!(
        kind("kind = 'GroupByKey'\nkeys = 5\nwindow = '1 min'"),
        grouped(Emits::Keys, Some(Window::Fixed(minute)))
    );
    assert_eq!(kind("kind = 'group_by_key'\nkeys = 5\ninput = ['Read', 'Read']"), grouped(Emits::Values, None));
    let merge_cpu = Cost { mean: Seconds(0.001), cv: Some(2.0) };
    let window = Some(Window::Session { gap: minute });
    let combine = Kind::Combine { keys: Keys::even(1.0), accumulator_size: None, hot_key_fanout: 1, merge_cpu, window };
    assert_eq!(kind("kind = 'combine'\nwindow = { gap = '1 min' }"), combine);
    assert_eq!(kind("kind = 'write'\nshards = 0"), Kind::Write { shards: None });
    let gzip = Source { compressed: true, splittable: false, ..Source::new(1e7, 1) };
    assert_eq!(job(&["step.Read.bytes=1 GB", "step.Read.format=gzip"]).steps[0].kind, Kind::Read(gzip));
}

#[test]
fn percentiles_are_those_of_a_log_normal() {
    // With sigma = 1, p99 is e^2.326 medians, the mean is e^0.5 medians, and cv is sqrt(e - 1).
    let cost = job(&["step.Work.cpu={ p50 = '1 s', p99 = '10.2405 s' }"]).steps[1].cpu;
    assert!((cost.mean.0 - 1.64872).abs() < 1e-4 && (cost.cv.unwrap() - 1.31083).abs() < 1e-4, "{cost:?}");
}

#[test]
fn steps_come_after_what_they_read() {
    let steps = batch(&format!("input = 'Late'\n{}", step("Late", "input = 'Read'"))).job().unwrap().steps;
    let wiring: Vec<_> = steps.iter().map(|step| (step.name.as_str(), step.inputs.clone())).collect();
    assert_eq!(wiring, [("Read", vec![]), ("Late", vec![0]), ("Work", vec![1])]);
}

#[test]
fn a_step_that_is_off_passes_its_input_through() {
    assert_eq!(job(&["step.Work.enabled=false"]).steps[1], Step::new("Work", Kind::Flatten, vec![0]));
    assert_eq!(job(&["step.Read.enabled=false"]).steps[0], Step::new("Read", Kind::Flatten, vec![]));
}

#[test]
fn scale_spares_what_only_feeds_a_side_input() {
    let more = format!(
        "side_inputs = [{{ from = 'Index', view = 'list' }}]\n{}{}",
        step("Table", READ),
        step("Index", "input = 'Table'")
    );
    let steps = batch(&more).with(&set(&["job.scale=2.5"])).unwrap().job().unwrap().steps;
    let elements =
        steps.iter().filter_map(|step| if let Kind::Read(source) = &step.kind { Some(source.elements) } else { None });
    assert_eq!(elements.collect::<Vec<_>>(), [2500.0, 10.0]);
}

#[test]
fn streaming_lasts_for_the_whole_traffic_and_at_least_an_hour() {
    let cases = [
        (STREAM, 1.0),
        ("step.Read.rate={ mean = '2/s', peak = '3/s', period = '12 h' }", 12.0),
        (
            "step.Read.rate=[{ at = '3 h', rate = '1/s' }, { at = '0 s', rate = '1/s' }, { at = '1 h', rate = '9/s' }]",
            5.0,
        ),
    ];
    for (rate, hours) in cases {
        assert_eq!(job(&[rate]).mode, Mode::Streaming { duration: Seconds::HOUR * hours });
    }
}

#[test]
fn model_keys_override_the_preset() {
    let model =
        job(&["model.boot_time=7 s", "model.preset=ideal", "model.exact=true", "model.shuffle_speed=unlimited"]).model;
    assert_eq!(model, Model { boot_time: Seconds(7.0), exact: true, ..Model::ideal(Sdk::Java) });
}

#[test]
fn a_late_fault_lengthens_a_streaming_run_of_no_stated_duration() {
    let duration = |fault: &str| {
        let scenario = batch(&format!("service = 'db'\n[service.db]\n[[fault]]\n{fault}"));
        scenario.with(&crate::set(&[crate::STREAM])).unwrap().job().unwrap().mode
    };
    let hours = |hours: f64| dfsim_core::Mode::Streaming { duration: Seconds::HOUR * hours };
    assert_eq!(duration("at = '20 min'\nworkers = 1"), hours(1.0));
    assert_eq!(duration("at = '2 h'\nworkers = 1"), hours(3.0));
    assert_eq!(duration("at = '30 min'\nfor = '1 h'\nservice = 'db'"), hours(2.5));
}

#[test]
fn a_preset_gives_quotas_that_keys_override() {
    let service = |keys: &str| {
        batch(&format!("service = 'db'\n[service.db]\nlatency = '1 ms'\n{keys}")).job().unwrap().services.remove(0)
    };
    assert_eq!(service("preset = 'bigtable_ssd_write'\nnodes = 3").elements_per_s, Some(42_000.0));
    let bigquery = service("preset = 'bigquery_storage_write'\nrate_limit = '1 GB/s'\nbackoff = { retries = 2 }");
    assert_eq!((bigquery.bytes_per_s, bigquery.max_connections), (Some(BytesPerSecond(1e9)), Some(5000.0)));
    assert_eq!(bigquery.backoff, Some(Backoff { initial: Seconds(5.0), factor: 2.0, max: Seconds::HOUR, retries: 2 }));
}

#[test]
fn mistakes_are_named_and_located() {
    let cases = [
        ("fanuot = 2", "did you mean `fanout`? | job.toml:15: fanuot"),
        ("wait = 5", "wait: 5 has no unit"),
        ("wait = '-1 ms'", "the least allowed is 0 s | "),
        ("per_process = '1 GB'", "belongs in a step's `memory"),
        ("num_workers = 5", "belongs in [options]"),
        ("input = 'Raed'", "did you mean `Read`? | job.toml:15: 'Raed'"),
        ("input = 'Work'", "cycle"),
        ("side_inputs = [{ from = 'Work', view = 'list' }]", "cycle"),
        ("shards = 3", "`shards` does not apply to a map step"),
        ("kind = 'group_by_key'", "`keys` is missing"),
        ("keys = { count = 1, hot = [0.5] }", "need 2 keys"),
        ("keys = { count = 9, hot = [0.6, 0.6] }", "more than all"),
        ("wait = { mean = '1 s', p99 = '2 s' }", "do not go together"),
        ("batch_cpu = '1 ms'", "needs `batch_size`"),
        ("service = 'db'", "[service.db]"),
        ("[[step]]\nname = 'Work'", "two steps are named `Work` | rename one | job.toml:16"),
        ("[options]\nnum_workers = 5\nnumWorkers = 6", "`numWorkers` and `num_workers` are one option"),
        ("[target]\nmax_latency = '1 s'", "is for streaming jobs"),
        ("[[fault]]\nat = '1 s'", "does not say what goes wrong"),
        ("[model]\nhyperthread_gain = 3", "the most allowed is 2"),
        ("service = 'db'\n[service.db]\npreset = 'firestore'", "needs a `latency`"),
        ("service = 'db'\n[service.db]\nrate_limit = '1e305 GB/1e305 days'", "is not a rate"),
        ("[model]\nboot_time = '1e10 days'", "the most allowed is 400 days"),
        ("[oops", "not valid TOML"),
        ("fanout = 1\rgil = 1", "lone carriage return"),
        ("```\n", "Markdown"),
        ("fanout\u{a0}= 1", "no-break space"),
    ];
    for (more, expected) in cases {
        assert_tells(parse(&format!("{BATCH}{more}")).and_then(|scenario| scenario.job()), expected);
    }
    assert_tells(batch(&format!("{}{}", step("Other", READ), step("Join", ""))).job(), "needs an `input`");
    assert_tells(parse(&format!("version = 2\nnew_key = 1\n{BATCH}")), "version 2");
    assert_tells(parse(""), "job.toml: the scenario has no [[step]]");
    assert_refused(&["job.measured_on="], "needs `measured_on`");
    assert_refused(&["job.mode=batch", STREAM], "never ends");
    assert_refused(&["job.mode=streaming"], "needs a read with a `rate`");
    assert_refused(&[STREAM, "step.Read.files=2"], "does not apply to a read with a `rate`");
    assert_refused(&["step.Read.rate={ mean = '1/s', peak = '3/s' }"], "twice");
    assert_warns(&with(&["step.Work.gil=0.5"]), "Python's");
}

#[test]
fn sizes_past_the_limits_are_refused() {
    assert_refused(&["num_workers=100001"], "100000");
    assert_refused(&["number_of_worker_harness_threads=10001"], "10000");
    assert_refused(&["step.Read.elements=1e18", "job.scale=2"], "1e18");
    assert_refused(&[STREAM, "job.duration=401 days"], "400 days");
    assert_refused(&["step.Work.slow_elements=[{ count = 1e6, cpu = '1 s' }, { cpu = '1 s' }]"], "1,000,000");
    let steps: String = (0..9999).map(|number| step(&number.to_string(), "")).collect();
    assert_tells(parse(&format!("{BATCH}{steps}")), "10,000");
    assert_tells(parse(&format!("x = {}", "[".repeat(100_000))), "job.toml, line 1");
}

#[test]
fn a_file_may_have_a_byte_order_mark() {
    let dir = tempfile::tempdir().unwrap();
    let load = |bytes: Vec<u8>| {
        std::fs::write(dir.path().join("saved.toml"), bytes).unwrap();
        Scenario::load(dir.path().join("saved.toml"))
    };
    let marked = format!("\u{feff}{}", BATCH.replace('\n', "\r\n"));
    for bytes in [marked.clone().into_bytes(), marked.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let scenario = load(bytes).unwrap();
        assert_eq!((scenario.name(), scenario.job().unwrap()), ("saved", job(&[])));
    }
    assert_tells(load(vec![0, 255]), "saved.toml is not UTF-8");
}

#[test]
fn a_refusal_by_the_simulator_points_at_its_step() {
    // The step comes first in the file and last in the job.
    let first = step("Load", "input = 'Work'\nloads = '1 TB'");
    assert_tells(parse(&format!("{first}{BATCH}")).unwrap().simulate(Detail::NONE), "job.toml:2: \"Load\"");
}

#[test]
fn a_run_lists_its_guesses_and_assumed_inputs() {
    let scenario = parse(&format!("guessed = ['step.Read.elements']\n{BATCH}")).unwrap();
    let run = scenario.with(&set(&["machine_type=c4-standard-4"])).unwrap().simulate(Detail::NONE).unwrap();
    let assumed: Vec<_> = run.assumptions.iter().map(|each| (each.path.as_str(), each.value.as_str())).collect();
    assert_eq!(
        assumed[..3],
        [("step.Read.elements", "1000"), ("machine_type", "c4"), ("prices.disk_gb_hour", "0.000298")]
    );
}
