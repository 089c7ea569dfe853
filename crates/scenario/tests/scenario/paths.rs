use dfsim_core::*;
use dfsim_scenario::{Changes, PipelineOption, Unit, Value, parse_set};

use crate::{BATCH, STREAM, assert_refused, assert_tells, assert_warns, batch, job, parse, set, with};

#[test]
fn a_plain_value_keeps_the_rest_of_its_table() {
    assert_eq!(job(&["step.Work.cpu=3 ms"]).steps[1].cpu, Cost { mean: Seconds(0.003), cv: Some(2.0) });
    assert_eq!(job(&["step.Work.cpu={ mean = '3 ms' }"]).steps[1].cpu, Seconds(0.003).into());
    assert_eq!(
        job(&["step.Work.wait=1 s", "step.Work.wait.cv=1"]).steps[1].wait,
        Cost { mean: Seconds(1.0), cv: Some(1.0) }
    );
    let spread = with(&["step.Work.wait={ p50 = '1 ms', p99 = '20 ms' }"]);
    let (before, after) = (spread.job().unwrap(), spread.with(&set(&["step.Work.wait=1 s"])).unwrap().job().unwrap());
    assert_eq!(after.steps[1].wait, Cost { mean: Seconds(1.0), ..before.steps[1].wait });
    assert_eq!(spread.number("step.Work.wait").unwrap().value, Some(before.steps[1].wait.mean.0));
}

#[test]
fn an_option_is_one_value_under_every_spelling() {
    let scenario = batch("[options]\nworkerMachineType = 'n2-standard-4'\nnumberOfWorkerHarnessThreads = 9");
    for path in ["machine_type", "options.worker_machine_type", "worker-machine-type"] {
        assert_eq!(scenario.path(path).unwrap().to_string(), "machine_type");
        let changed = scenario.with(&set(&[&format!("{path}=E2-Standard-2")])).unwrap();
        assert_eq!(changed.get("workerMachineType"), Some("e2-standard-2".into()));
    }
    for unset in ["number_of_worker_harness_threads=0", "number_of_worker_harness_threads="] {
        assert_eq!(scenario.with(&set(&[unset])).unwrap().job().unwrap().options.threads, None);
    }
    assert_eq!(scenario.job().unwrap().options.threads, Some(9));
}

#[test]
fn the_later_of_an_option_and_its_service_option_holds() {
    let (entry, option) = ("dataflow_service_options=min_num_workers=4", "min_num_workers=7");
    let floor = |entries: &[&str]| job(entries).options.autoscaling.unwrap().min_workers;
    assert_eq!((floor(&[entry, option]), floor(&[option, entry])), (7, 4));
}

#[test]
fn the_longest_step_name_wins() {
    let scenario = batch("[[step]]\nname = 'Work.cpu'\n[[step]]\nname = 'Map(x=1)'");
    let entries = ["step.Work.cpu.fanout=2", "step.\"Work\".fanout=3", "step.Map(x=1).fanout=4"];
    let steps = scenario.with(&set(&entries)).unwrap().job().unwrap().steps;
    assert_eq!(steps.iter().map(|step| step.fanout).collect::<Vec<_>>(), [1.0, 3.0, 2.0, 4.0]);
}

#[test]
fn a_new_kind_or_form_drops_what_it_rules_out() {
    let grouped = batch("kind = 'group_by_key'\nkeys = 9\nsalt = 4");
    let kind = grouped.with(&set(&["step.Work.kind=combine"])).unwrap().job().unwrap().steps.remove(1).kind;
    assert!(matches!(kind, Kind::Combine { keys: Keys { count: 9.0, .. }, .. }));
    assert_eq!(with(&[STREAM]).get("step.Read.elements"), None);
}

#[test]
fn a_table_set_on_a_section_changes_only_its_keys() {
    assert_eq!(job(&["step.Work={ fanout = 2 }", "job={ seed = 3 }"]), job(&["step.Work.fanout=2", "job.seed=3"]));
}

#[test]
fn lists_are_counted_from_zero() {
    let faults = job(&["fault=[{ at = '1 s', workers = 1 }]", "fault.0.workers=5"]).faults;
    assert_eq!(faults, [Fault::LostWorkers { at: Seconds(1.0), workers: 5 }]);
    assert_refused(&["fault.0.workers=5"], "past the end");
}

#[test]
fn a_set_is_toml_or_bare_text() {
    let cases =
        [("a=5", Value::from(5)), ("a = 5 ms", "5 ms".into()), ("a=b=c", "b=c".into()), ("a=[1]", vec![1].into())];
    for (text, value) in cases {
        assert_eq!(parse_set(text).unwrap(), ("a".into(), value));
    }
    assert_tells(parse_set("a"), "PATH=VALUE");
    assert_tells(parse_set("a={ mean = 1 ms }"), "not valid TOML");
    assert_eq!(job(&["job.seed=9007199254740993"]).seed, 9_007_199_254_740_993);
}

#[test]
fn changes_take_numbers_with_all_their_digits() {
    let changes = Changes::new()
        .machine_type("n2-standard-4")
        .num_workers(20)
        .threads(8)
        .set(PipelineOption::DiskSizeGb, 50)
        .set("job.seed", 9_007_199_254_740_993_u64)
        .set("step.Work.cpu", Seconds(1.234_567e-6))
        .set("step.Work.memory.per_process", Bytes(1_234_567_891.0))
        .set("model.coder_speed", BytesPerSecond::INFINITY)
        .rate("step.Read.rate", 1234.5);
    let written = [
        "machine_type=n2-standard-4",
        "num_workers=20",
        "number_of_worker_harness_threads=8",
        "disk_size_gb=50",
        "job.seed=9007199254740993",
        "step.Work.cpu=1.234567 us",
        "step.Work.memory.per_process=1234567891 B",
        "model.coder_speed=unlimited",
        "step.Read.rate=1234.5/s",
    ];
    assert_eq!(batch("").with(&changes).unwrap().job().unwrap(), job(&written));
}

#[test]
fn the_later_change_of_a_path_holds() {
    let changes = Changes::new().num_workers(5).set("numWorkers", 6).num_workers(7).unset("step.Work.cpu");
    let changed = batch("").with(&changes).unwrap();
    assert_eq!((changed.get("num_workers"), changed.get("step.Work.cpu")), (Some(7.into()), None));
}

#[test]
fn a_bad_path_points_at_its_set() {
    assert_refused(&["step.Wrok.cpu=1 ms"], "did you mean `Work`? | --set:1: step.Wrok.cpu=\"1 ms\"");
    assert_refused(&["step.Work.memory.per_proces=1 B"], "`per_process`");
    assert_refused(&["num_worker=3"], "`num_workers`");
    assert_refused(&["scale=3"], "`job.scale`");
    assert_refused(&["step.Work.name=Other"], "rename");
    assert_refused(&["service.bd.latency=1 s"], "no step calls the service `bd`");
    assert_refused(&["job.seed.x=1"], "is one value");
}

#[test]
fn numbers_have_units_and_defaults() {
    let scenario = with(&["step.Work.keys={ count = 50, hot = [0.3] }"]);
    let cases = [
        ("step.Work.cpu", Unit::Time, Some(0.001)),
        ("step.Work.wait", Unit::Time, Some(0.0)),
        ("step.Work.keys", Unit::Count, Some(50.0)),
        ("step.Work.keys.hot.0", Unit::Number, Some(0.3)),
        ("job.scale", Unit::Number, Some(1.0)),
        ("model.os_memory", Unit::Size, Some(Bytes::GIB.0)),
        ("max_num_workers", Unit::Count, Some(2000.0)),
        ("step.Work.batch_size", Unit::Count, None),
    ];
    for (path, unit, value) in cases {
        let number = scenario.number(path).unwrap();
        assert_eq!((number.unit, number.value), (unit, value), "{path}");
    }
    assert_eq!(scenario.number("step.Work.gil").unwrap().write(7.0), Value::from(1.0));
    assert_tells(scenario.number("machine_type"), "does not hold one number");
}

#[test]
fn an_absent_number_is_what_the_job_takes() {
    let (service, combine) = ("step.Work.service=db", "step.Work.kind=combine");
    let preset = |name| [service, "service.db.latency=1 s", name];
    let cases: [(&[&str], _, _); 19] = [
        (&[], "job.measured_speed", 1.0),
        (&[], "target.memory_headroom", 0.1),
        (&[], "target.confidence", 0.95),
        (&[], "step.Read.span", 86_400.0),
        (&[], "prices.vcpu_hour", job(&[]).prices.vcpu_hour),
        (&[], "gc_thrashing_percentage_per_period", 50.0),
        (&["job.sdk="], "job.scale", 1.0),
        (&["machine_type=n2-standard-4"], "number_of_worker_harness_threads", 4.0),
        (&[STREAM, "job.sdk=python"], "number_of_worker_harness_threads", 12.0),
        (&["machine_type=n4-standard-2"], "disk_provisioned_throughput_mibps", 140.0),
        (&[STREAM], "job.duration", 3600.0),
        (&[STREAM, "job.sdk=go", "experiments=worker_utilization_hint=0.5"], "worker_utilization_hint", 0.5),
        (&[combine, "step.Work.cpu.cv="], "step.Work.merge_cpu", 0.001),
        (&[combine], "step.Work.keys", 1.0),
        (&[service, "service.db.backoff={}"], "service.db.backoff.factor", 2.0),
        (&[service, "service.db.backoff.max=1 s"], "service.db.backoff.initial", 1.0),
        (&preset("service.db.preset=bigtable_ssd_write"), "service.db.rate_limit", 14_000.0),
        (&preset("service.db.preset=bigquery_storage_write"), "service.db.rate_limit", 300e6),
        (&preset("service.db.preset=bigquery_storage_write"), "service.db.max_connections", 5000.0),
    ];
    for (entries, path, value) in cases {
        let scenario = with(entries);
        let number = scenario.number(path).unwrap();
        assert_eq!((number.value, scenario.get(path)), (Some(value), None), "{path}");
        let stated = scenario.with(&Changes::new().set(path, number.write(value))).unwrap().job().ok();
        // A job keeps a stated thread count apart from the default one.
        assert!(path.ends_with("threads") || stated == scenario.job().ok(), "{path}");
    }
}

#[test]
fn a_guess_lasts_until_a_set_gives_it() {
    let scenario = parse(&format!("guessed = ['step.Work.cpu', 'step.Read.elements']\n{BATCH}")).unwrap();
    assert_warns(&scenario, "step.Work.cpu, step.Read.elements");
    let left = |entry| scenario.with(&set(&[entry])).unwrap().guessed();
    assert_eq!(left("step.Work.cpu=2 ms"), ["step.Read.elements"]);
    assert_eq!(left("step.Read.bytes=1 GB"), ["step.Work.cpu"]);
    assert_eq!(left("step.Work.cpu.cv=1").len(), 2);
    assert_tells(parse(&format!("guessed = ['step.Gone.cpu']\n{BATCH}")), "job.toml:1: 'step.Gone.cpu'");
}
