//! Errors as the console and the logs give them.

use dfsim_core::Cause;

use crate::{Outcome, imported};

const STAGE: &str = "Workflow failed. Causes: S02:Read/Read+Embed+Write/Write/WriteImpl/WriteBundles failed., \
                     The job failed because a work item has failed 4 times. Root cause: ";

fn cause(outcome: &Outcome) -> Option<Cause> {
    outcome.run.failure.as_ref().map(|failure| failure.cause)
}

#[test]
fn the_kernels_kill_gives_the_size_of_a_process() {
    let error = format!(
        "Out of memory: Killed process 41 (python) total-vm:9123456kB, anon-rss:4612340kB, file-rss:0kB\n{STAGE}lost"
    );
    let command =
        "python job.py --runner DataflowRunner --token=secret \\\n --machine_type=n2-standard-4 --region europe-west1";
    let joined = format!("$ {command}\n{error}");
    for files in [&[error.as_bytes(), command.as_bytes()][..], &[joined.as_bytes()]] {
        let job = imported(files);
        assert_eq!((job.steps(), cause(&job)), (vec!["Read", "Embed", "Write"], Some(Cause::OutOfMemory)));
        assert_eq!([job.text("machine_type"), job.text("region")], ["n2-standard-4", "europe-west1"]);
        assert!((1.0..1.01).contains(&(job.number("step.Embed.memory.per_process") / (4_612_340.0 * 1024.0))));
        assert!(
            job.imported.guessed.contains(&"step.Embed.memory.per_process".into())
                && !job.imported.scenario.contains("secret")
        );
    }
}

#[test]
fn each_kind_of_error_gives_a_job_that_dies_of_it() {
    let thrashing = "Shutting down JVM after 8 consecutive periods of measured GC thrashing. Memory is used/total/max = \
                     24453/42043/42043 MB, GC last/max = 58.97/99.89 %, #pushbacks=82, gc thrashing=true. Heap dump not written.";
    let exported = r#"[{"timestamp": "2027-01-03T02:14:11Z", "jsonPayload": {"message": "java.lang.OutOfMemoryError: Java heap space"}}]"#;
    let of_memory = [Cause::OutOfMemory, Cause::GcThrashing];
    let cases: [(&str, &[_], _); 5] = [
        (thrashing, &of_memory, "java"),
        (exported, &of_memory, "java"),
        (&format!("{STAGE}The worker lost contact with the service."), &of_memory, "python"),
        (&format!("{STAGE}OSError: [Errno 28] No space left on device"), &[Cause::DiskFull], "python"),
        (&format!("{STAGE}KeyError: 'id'"), &[Cause::WorkItemFailed], "python"),
    ];
    for (error, causes, sdk) in cases {
        let job = imported(&[error.as_bytes()]);
        assert!(causes.contains(&cause(&job).expect(error)) && job.text("job.sdk") == sdk, "{error}");
    }
    // 70% of 60 GiB is that heap.
    assert_eq!(imported(&[thrashing.as_bytes()]).text("machine_type"), "n1-standard-16");
}

#[test]
fn a_hot_key_and_a_quota_reach_the_scenario() {
    let hot = imported(&[b"A hot key 'user-7' was detected in step 'ByUser' with age of '1800s'."]);
    assert!(hot.list("step.ByUser.keys.hot").len() == 1 && !hot.imported.scenario.contains("user-7"));
    let error = "Project p has insufficient quota(s) to execute this workflow with 10 instances in region us-central1. \
                 Quota summary (required/available): 10/600 instances, 40/24 CPUs, 250/808 disk GB, 1/2 in-use IP addresses.";
    let job = imported(&[error.as_bytes(), b"--numWorkers=10 --workerMachineType=n1-standard-4"]);
    assert!(job.scenario.target().max_vcpus == Some(24) && job.run.vcpus_peak >= 40);
}

#[test]
fn a_stream_dies_too_and_a_gpu_is_told_from_a_vm() {
    let stream = imported(&[
        b"java.lang.OutOfMemoryError: Java heap space",
        b"java -jar a.jar --streaming --enableStreamingEngine",
    ]);
    assert!(stream.run.streaming.is_some() && !stream.run.outcome.works());
    let error = format!("{STAGE}torch.OutOfMemoryError: CUDA out of memory.");
    let launch = b"--dataflow_service_options='worker_accelerator=type:nvidia-l4;count:1;install-nvidia-driver'";
    assert_eq!(cause(&imported(&[error.as_bytes(), launch])), Some(Cause::OutOfGpuMemory));
}

#[test]
fn the_logs_of_two_jobs_are_refused() {
    let entry = |id| format!(r#"{{"textPayload": "MemoryError", "resource": {{"labels": {{"job_id": "{id}"}}}}}}"#);
    assert!(
        crate::try_import(&[format!("[{}, {}]", entry("a"), entry("b")).as_bytes()])
            .unwrap_err()
            .message
            .contains("several jobs")
    );
}
