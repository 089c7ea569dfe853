//! The criterion benchmarks. Each prepares its input only if the filter picks it.

use std::cell::LazyCell;
use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkGroup, Criterion, SamplingMode};
use dfsim_core::{Detail, Job, Outcome, simulate};
use dfsim_report::run::over_time;
use dfsim_scenario::{EXAMPLES, Scenario};
use dfsim_study::fleet::fleet;
use dfsim_study::sweep::sweep;

use crate::clock::CpuTime;
use crate::pool::{Size, scenario, sizes};

const STAGES: &str = include_str!("../jobs/stages.toml");
const THROTTLED: &str = include_str!("../jobs/throttled.toml");
const DAY: &str = include_str!("../jobs/day.toml");
const AS_WRITTEN: &[&str] = &[];

type Group<'a> = BenchmarkGroup<'a, CpuTime>;

pub(crate) fn run() {
    let mut criterion = Criterion::default()
        .with_measurement(CpuTime)
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    let groups: [(_, fn(&mut Group)); _] =
        [("engine", engine), ("scenario", loading), ("sweep", sweeps), ("fleet", fleets), ("chart", charts)];
    for (name, benchmarks) in groups {
        benchmarks(criterion.benchmark_group(name).sampling_mode(SamplingMode::Flat));
    }
    criterion.final_summary();
}

fn bench<I, O>(group: &mut Group, name: &str, prepare: impl FnOnce() -> I, work: impl Fn(&I) -> O) {
    let input = LazyCell::new(prepare);
    group.bench_function(name, |bencher| {
        let input = &*input;
        bencher.iter(|| work(black_box(input)));
    });
}

fn engine(group: &mut Group) {
    let mut add = |name: &str, scenario: Scenario| {
        // A job that failed early would pass for a fast one.
        let run = |job: &Job| assert_ne!(simulate(job, Detail::NONE).unwrap().outcome, Outcome::Failed);
        bench(group, name, || scenario.job().unwrap(), run);
    };
    for size in sizes(500_000) {
        add(&format!("pool-{}x{}", size.workers, size.threads), size.scenario(&[]));
    }
    let size = Size { workers: 100, vcpus: 4, threads: 4, bundles: 500_000 };
    add("default-model", size.scenario(&["model="]));
    add("python-uneven-threads", Size { threads: 10, ..size }.scenario(&["model=", "job.sdk=python"]));
    add("autoscaled-20-stages", scenario(STAGES, AS_WRITTEN));
    add("throttled-10000-callers", scenario(THROTTLED, AS_WRITTEN));
    add("streaming-day", scenario(DAY, AS_WRITTEN));
}

fn loading(group: &mut Group) {
    let load = |text: &str| scenario(text, AS_WRITTEN).job().unwrap();
    let load_all = |texts: &Vec<&str>| texts.iter().map(|text| load(text)).collect::<Vec<_>>();
    bench(group, "every-shipped", || EXAMPLES.iter().map(|example| example.text).collect(), load_all);
    let step = |index| format!("[[step]]\nname = \"Step {index}\"\ncpu = \"5 us\"\n");
    bench(group, "2000-steps", || THROTTLED.to_owned() + &(0..2000).map(step).collect::<String>(), |text| load(text));
}

/// Four machine types by eight thread counts.
fn swept() -> Scenario {
    Size { workers: 10, vcpus: 4, threads: 4, bundles: 5000 }.scenario(&[
        "model=",
        r#"sweep.machine_type=["n1-standard-2", "n1-standard-4", "n2-standard-4", "n2-highmem-8"]"#,
        "sweep.number_of_worker_harness_threads=[1, 2, 4, 8, 12, 16, 32, 64]",
    ])
}

fn sweeps(group: &mut Group) {
    bench(group, "32-points", swept, |scenario| sweep(scenario, None, &()).unwrap());
}

/// Streams and nightly jobs in turn, each four of which share a table that throttles them.
fn members(count: usize) -> Vec<(String, Scenario)> {
    let member = |place: usize| {
        let (name, set) = match place % 2 {
            0 => ("fleet-stream", "job={ scale = 0.6, duration = \"1 day\" }".into()),
            _ => ("fleet-nightly", format!("job.starts_at={} min", place * 97 % 1200)),
        };
        let text = EXAMPLES.iter().find(|example| example.name == name).unwrap().text;
        (format!("{place}.toml"), scenario(&text.replace("profiles", &format!("table{}", place / 4)), &[set]))
    };
    (0..count).map(member).collect()
}

fn fleets(group: &mut Group) {
    for count in [30, 300] {
        let (fill, prepare) = (count as u32 * 12, || members(count));
        bench(group, &format!("{count}-apart"), prepare, |all| {
            all.chunks(1).map(|one| fleet(one, None, &()).unwrap()).collect::<Vec<_>>()
        });
        bench(group, &format!("{count}-together"), prepare, |all| fleet(all, None, &()).unwrap());
        bench(group, &format!("{count}-under-a-quota"), prepare, |all| fleet(all, Some(fill), &()).unwrap());
    }
}

fn charts(group: &mut Group) {
    let timeline = || over_time(&scenario(DAY, AS_WRITTEN).simulate(Detail::ALL).unwrap()).swap_remove(0);
    bench(group, "svg", timeline, |chart| chart.svg());
    bench(group, "png", timeline, |chart| chart.png());
    let results = || (swept(), sweep(&swept(), None, &()).unwrap());
    bench(group, "sweep-report", results, |(scenario, sweep)| dfsim_report::sweep::files(scenario, sweep, "dfsim"));
}
