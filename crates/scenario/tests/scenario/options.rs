use dfsim_core::*;

use crate::{STREAM, assert_refused, assert_warns, job, with};

const PYTHON: &str = "job.sdk=python";
const ENGINE: &str = "enable_streaming_engine=true";
const AUTOSCALED: &str = "autoscaling_algorithm=THROUGHPUT_BASED";
const FIXED: &str = "autoscaling_algorithm=none";
const PRIME: &str = "dataflow_service_options=enable_prime";
const FLEXRS: &str = "flexrs_goal=COST_OPTIMIZED";
const THREAD_SCALING: &str = "dataflow_service_options=enable_dynamic_thread_scaling";

#[test]
fn defaults_are_dataflows() {
    // The machine, disk GB, Runner v2, shuffle in the service, and the autoscaler's ceiling.
    let cases = [
        (&[][..], ("n1-standard-1", 25.0, true, true, Some(2000))),
        (&["experiments=shuffle_mode=appliance"], ("n1-standard-1", 250.0, true, false, Some(2000))),
        (&["job.sdk_version='2.53.0'"], ("n1-standard-1", 25.0, false, true, Some(2000))),
        (&[FLEXRS], ("n1-standard-2", 25.0, true, true, Some(2000))),
        (&[STREAM], ("n1-standard-4", 400.0, false, false, None)),
        (&[STREAM, ENGINE], ("n1-standard-2", 30.0, false, true, Some(100))),
        (&[STREAM, "experiments=use_runner_v2"], ("n1-standard-2", 30.0, true, true, Some(100))),
        (&[STREAM, "step.Work.sdk=python"], ("n1-standard-2", 30.0, true, true, Some(100))),
        (&[STREAM, PYTHON], ("n1-standard-2", 30.0, true, true, Some(100))),
    ];
    for (entries, expected) in cases {
        let Options { machine, disk, runner_v2, service_shuffle, autoscaling, .. } = job(entries).options;
        let max = autoscaling.map(|autoscaling| autoscaling.max_workers);
        assert_eq!(
            (machine.name.as_str(), disk.size / Bytes::GIB, runner_v2, service_shuffle, max),
            expected,
            "{entries:?}"
        );
    }
    assert_eq!([job(&[]), job(&[FIXED]), job(&["num_workers=0"])].map(|job| job.options.workers), [1, 3, 1]);
}

#[test]
fn streaming_without_the_engine_holds_a_disk_for_each_possible_worker() {
    let options = job(&[STREAM, AUTOSCALED, "max_num_workers=40"]).options;
    assert_eq!(
        (options.disk.count, options.workers, options.autoscaling),
        (Some(40), 3, Some(Autoscaling::new(3, 40)))
    );
}

#[test]
fn streaming_without_the_engine_also_pays_for_boot_disks() {
    const LARGER: &str = "experiments=streaming_boot_disk_size_gb=80";
    let gb_hours = |more: &[&str]| {
        let scenario = with(&[&[STREAM, FIXED, "model.preset=ideal", "num_workers=2"], more].concat());
        scenario.simulate(dfsim_core::Detail::NONE).unwrap().usage.disk_gb_hours.round()
    };
    assert_eq!(gb_hours(&[]), 2.0 * (400.0 + 30.0));
    assert_eq!(gb_hours(&[LARGER, "max_num_workers=5"]), 5.0 * 400.0 + 2.0 * 80.0);
    assert_eq!(gb_hours(&[LARGER, ENGINE]), 2.0 * 30.0);
    assert_warns(&with(&[STREAM, LARGER, ENGINE]), "changes nothing");
}

#[test]
fn service_options_tune_the_autoscaler() {
    let tuning = "dataflow_service_options=min_num_workers=4,worker_utilization_hint=0.3";
    let options =
        job(&[STREAM, ENGINE, tuning, "experiments=enable_latency_tier_lightweight_update=medium_latency"]).options;
    let expected = Autoscaling { min_workers: 4, max_workers: 100, target_cpu: 0.3, backlog_threshold: Seconds(120.0) };
    assert_eq!((options.workers, options.autoscaling), (4, Some(expected)));
}

#[test]
fn a_disks_speed_follows_its_type_and_size() {
    let cases = [
        (&["disk_size_gb=250"][..], 30.0),
        (&["disk_size_gb=500", "machine_type=n2-standard-16", "disk_type=projects/p/zones/z/diskTypes/PD-SSD"], 480.0),
        (&["disk_size_gb=500", "machine_type=n2-standard-4", "disk_type=pd-ssd"], 240.0),
        (&["machine_type=n4-standard-8"], 140.0),
        (&["machine_type=n4-standard-8", "diskProvisionedThroughput=600"], 600.0),
    ];
    for (entries, mibps) in cases {
        assert_eq!(job(entries).options.disk.throughput.0 / Bytes::MIB.0, mibps, "{entries:?}");
    }
}

#[test]
fn prime_scales_memory_where_it_is_switched_on() {
    let bounds =
        |min: f64, max: f64| Some(VerticalScaling { min_memory: Bytes::GIB * min, max_memory: Bytes::GIB * max });
    let scaling = |entries: &[&str]| job(entries).options.vertical_scaling;
    assert_eq!(scaling(&[PRIME]), None);
    assert_eq!(scaling(&[PRIME, "experiments=enable_batch_vmr,enable_vertical_memory_autoscaling"]), bounds(6.0, 16.0));
    assert_eq!(scaling(&[PRIME, STREAM, PYTHON, "resource_hints=min_ram=20GiB"]), bounds(20.0, 20.0));
    assert_eq!(scaling(&[PRIME, STREAM, PYTHON, "experiments=disable_vertical_memory_autoscaling"]), None);
}

#[test]
fn caches_and_the_heap_follow_their_options() {
    let fixed = |mib: f64| Some(CacheSize::Fixed(Bytes::MIB * mib));
    assert_eq!(
        job(&[PYTHON, "max_cache_memory_usage_mb=100", "experiments=state_cache_size=50"]).options.cache,
        fixed(50.0)
    );
    assert_eq!(job(&["maxCacheMemoryUsagePercent=40"]).options.cache, Some(CacheSize::ShareOfHeap(0.4)));
    assert_eq!(job(&["workerCacheMb=500", "experiments=disable_runner_v2"]).options.cache, fixed(500.0));
    let options = job(&["experiments=set_recommended_max_xmx", "GCThrashingPercentagePerPeriod=100"]).options;
    assert_eq!((options.max_heap, options.gc_thrashing_share), (Some(Bytes::GIB * 32.0), 1.0));
}

#[test]
fn prices_follow_the_mode_and_the_overrides() {
    let vcpu = [&[][..], &[STREAM], &[FLEXRS], &["prices.vcpu_hour=0.05"]].map(|entries| job(entries).prices.vcpu_hour);
    assert_eq!(vcpu, [0.056, 0.069, 0.0336, 0.05]);
    let committed = "prices.commitment=3 years";
    assert_eq!(
        [job(&[STREAM, committed]), job(&[committed])].map(|job| job.prices.commitment.map(|it| it.discount)),
        [Some(0.4), None]
    );
    assert_eq!(job(&[PRIME]).prices.compute_unit.unwrap().price, 0.06);
}

#[test]
fn what_dataflow_refuses_is_refused() {
    let cases = [
        (&[PYTHON, "num_workers=0"][..], "num_workers"),
        (&["num_workers=9", "max_num_workers=5"], "above max_num_workers"),
        (&["min_num_workers=9", "max_num_workers=5"], "above max_num_workers"),
        (&[STREAM, AUTOSCALED], "needs `max_num_workers`"),
        (&[STREAM, "num_workers=1", "max_num_workers=16"], "at least 2"),
        (&[STREAM, "num_workers=1001"], "at most 1,000"),
        (&[STREAM, PYTHON, "experiments=worker_utilization_hint=0.95"], "0.9"),
        (&[STREAM, PYTHON, "experiments=disable_streaming_engine"], "cannot stream without it"),
        (&[PYTHON, "experiments=disable_runner_v2"], "only on Runner v2"),
        (&["experiments=use_runner_v2,disable_runner_v2"], "contradicts"),
        (&["experiments=shuffle_mode=applaince"], "`appliance`"),
        (&[THREAD_SCALING, "numberOfWorkerHarnessThreads=2"], "number_of_worker_harness_threads"),
        (&[THREAD_SCALING, "experiments=disable_runner_v2"], "disable_runner_v2"),
        (&[THREAD_SCALING, "job.sdk_version='2.28'"], "2.29"),
        (&["disk_type=hyperdisk-balanced"], "only Persistent Disks"),
        (&["machine_type=c4-standard-4", "disk_type=pd-ssd"], "only Hyperdisk"),
        (&["disk_provisioned_throughput_mibps=200"], "only a Hyperdisk"),
        (&[PRIME, "machine_type=n2-standard-4"], "Prime"),
        (&[FLEXRS, FIXED], "always autoscales"),
        (&[FLEXRS, STREAM], "streaming"),
        (&[FLEXRS, "step.Work.resource_hints.min_ram=9 GB"], "FlexRS"),
        (&[STREAM, "machine_type=t2a-standard-4"], "Runner v2"),
        (&["machine_type=n2-standard-4", "min_cpu_platform=AMD Milan"], "never run on"),
        (&["experiments=min_cpu_platform=Intel Ice Lake"], "Intel Skylake"),
        (&["worker_zone=us-central1-a", "worker_region=us-central1"], "together"),
    ];
    for (entries, expected) in cases {
        assert_refused(entries, expected);
    }
}

#[test]
fn nothing_that_matters_is_ignored_in_silence() {
    let cases = [
        (&["disk_size_gb=10"][..], "30 GB"),
        (&["num_workers=5000"], "4,000"),
        (&["machine_type=e2-medium"], "shared cores"),
        (&["element_processing_timeout_minutes=5"], "not modelled"),
        (&["dataflow_service_options=map_task_backup_mode=ON"], "not modelled"),
        (&["experiments=no_use_multiple_sdk_container"], "did you mean `no_use_multiple_sdk_containers`"),
        (&["experiments=enable_batch_vmr"], "enable_prime"),
        (&[STREAM, THREAD_SCALING], "batch jobs only"),
        (&[STREAM, "step.Work.resource_hints.min_ram=9 GB"], "enable_streaming_rightfitting"),
        (&[STREAM, ENGINE, "disk_type=pd-ssd"], "advises against"),
        (&["workerCacheMb=500"], "ignored"),
        (&["region=europe-west1"], "prices of us-central1"),
        (&[FLEXRS], "6 h"),
    ];
    for (entries, expected) in cases {
        assert_warns(&with(entries), expected);
    }
    assert_eq!(
        with(&["project=p", "tempLocation=gs://b", "region=us-central1", "experiments=upload_graph"]).warnings(),
        [""; 0]
    );
}
