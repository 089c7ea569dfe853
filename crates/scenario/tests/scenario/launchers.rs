//! Launchers other than a plain command line.

use dfsim_scenario::{Error, Scenario};

use crate::{assert_tells, assert_warns, batch, job, set, with};

fn pasted(text: &str) -> Result<Scenario, Error> {
    batch("").with_flags(&[text])
}

const FLEX: &str = r#"
variable "workers" { default = 7 }
locals { family = "n2" }
resource "google_storage_bucket" "temp" { location = "EU" }
resource "google_dataflow_flex_template_job" "enrich" {
  name                    = "enrich-${var.stage}"
  launcher_machine_type   = "e2-small"
  machine_type            = "${local.family}-highmem-8"
  num_workers             = 2 # the parameter wins
  # max_workers           = 3
  autoscaling_algorithm   = "AUTOSCALING_ALGORITHM_NONE"
  labels                  = { max_workers = "1" }
  parameters              = { numWorkers = var.workers, input = google_storage_bucket.temp.url }
}"#;

const DAG: &str = r#"
from airflow import DAG
MACHINE = "n2-highmem-8"
SIZING = {"num_workers": 7, "autoscaling_algorithm": "NONE"}
with DAG("nightly", default_args={"retries": 1}) as dag:
    wait = GCSObjectExistenceSensor(task_id="wait", bucket=f"{env}-in")
    run = BeamRunPythonPipelineOperator(
        task_id="run",
        default_pipeline_options={"num_workers": 1, "machine_type": MACHINE},
        pipeline_options={**SIZING, "output": "{{ ds }}", "streaming": False, "disk_size_gb": None},
        dataflow_config=DataflowConfiguration(job_name="run", max_num_workers=2),
    )
    wait >> run
"#;

const SCRIPT: &str = r#"#!/bin/bash
export MACHINE="n2-highmem-8"; WORKERS=${1:-7}
DAY=$(date +%F)
FLAGS=(
  --num_workers "$WORKERS"
)
FLAGS+=(--autoscaling_algorithm=NONE)
mysql -uroot -pS3CRET db
gcloud builds submit --machine-type=e2-highcpu-8 --region=asia-east1 . &&
  python job.py --runner=DataflowRunner --day=$DAY --machine_type ${MACHINE} "${FLAGS[@]}" $MORE
echo "if it dies, try --machine_type=n2-highmem-16"
"#;

const MUTATED: &str = r#"
import sys
max_workers = 3
pool = ThreadPoolExecutor(max_workers=max_workers)
options = {"num_workers": 5}
options["num_workers"] = 3 if False else 3
options.update({"num_workers": 7}, machine_type="n2-" + "highmem-8")
options |= {"autoscaling_algorithm": "NONE"}
BeamRunPythonPipelineOperator(pipeline_options=options)
DataprocCreateClusterOperator(num_workers=2, region="asia-east1")
"#;

#[test]
fn every_launcher_gives_the_same_job() {
    let forms = [
        r#"sbt "runMain demo.Job --workerMachineType=n2-highmem-8 --numWorkers=7 --autoscalingAlgorithm=NONE""#,
        "go run main.go -worker_machine_type=n2-highmem-8 -num_workers 7 -autoscaling_algorithm NONE",
        "#!/bin/sh\r\n# num_workers was 3\r\npython a.py --day $(date +%F) \\\r\n --machine_type n2-highmem-8 --num_workers=7 --autoscaling_algorithm=NONE\r\n",
        "gcloud dataflow yaml run j --pipeline-options=machine_type=n2-highmem-8,num_workers=7,autoscaling_algorithm=NONE",
        "machine_type=n2-highmem-8 num_workers=7 autoscaling_algorithm=NONE",
        SCRIPT,
        "./gradlew run --max-workers=2 --args='--workerMachineType=n2-highmem-8 --numWorkers=7 --autoscalingAlgorithm=NONE'",
        MUTATED,
        "module \"job\" {\n source = \"terraform-google-modules/dataflow/google\"\n machine_type = \"n2-highmem-8\"\n parameters = { numWorkers = 7, autoscalingAlgorithm = \"NONE\" }\n}",
        FLEX,
        "  machine_type = \"n2-highmem-8\"\n  num_workers = 7\n  autoscaling_algorithm = \"NONE\"",
        r#"{"planned_values": {"root_module": {"child_modules": [{"resources": [{"type": "google_dataflow_flex_template_job",
            "values": {"machine_type": "n2-highmem-8", "max_workers": 0, "num_workers": 7, "zone": null,
                       "additional_pipeline_options": ["autoscalingAlgorithm=NONE"]}}]}]}},
            "prior_state": {"values": {"root_module": {"resources": [{"type": "google_dataflow_job", "values": {"max_workers": 1}}]}}}}"#,
        r#"{"launchParameter": {"parameters": {"numWorkers": "7"}, "environment": {"machineType": "n2-highmem-8", "numWorkers": 1,
            "autoscalingAlgorithm": "AUTOSCALING_ALGORITHM_NONE"}}}"#,
        DAG,
        "'machineType': 'n2-highmem-8',\n'numWorkers': 7,\n'autoscalingAlgorithm': 'NONE',",
        "count = 7\nargv = ['--machine_type', 'n2-highmem-8', f'--num_workers={count}', '--autoscaling_algorithm=NONE']",
        "options = PipelineOptions(['--autoscaling_algorithm=NONE'], machine_type='n2-highmem-8')\noptions.view_as(WorkerOptions).num_workers = 7",
        "pipeline:\n  transforms:\n    - type: Kafka\n      config: {streaming: true}\noptions:\n  machine_type: n2-highmem-8\n  num_workers: 7\n  autoscaling_algorithm: NONE\n",
    ];
    let expected = job(&["machine_type=n2-highmem-8", "num_workers=7", "autoscaling_algorithm=NONE"]);
    for form in forms {
        assert!(pasted(form).expect(form).job().expect(form) == expected, "{form}");
    }
}

#[test]
fn what_is_left_out_is_named() {
    assert_warns(&pasted(FLEX).unwrap(), "own flags: --input");
    assert_warns(&pasted(FLEX).unwrap(), "taken at their defaults");
    assert_warns(&pasted(DAG).unwrap(), "`max_num_workers` in `dataflow_config` is left out");
    assert_warns(&pasted(SCRIPT).unwrap(), "`${MORE}` is not set here");
    assert!(!pasted(SCRIPT).unwrap().warnings().concat().contains("S3CRET"));
    assert!(batch("").with_flags(&["--columns", "id", "machine_type"]).is_ok());
    let query = batch("").with_flags(&["--query", "SELECT machine_type FROM t WHERE num_workers=1"]).unwrap();
    assert_eq!(query.job().unwrap(), job(&[]));
    let classic = "DataflowTemplatedJobStartOperator(task_id='t', options={'maxWorkers': 9, 'diskSizeGb': 99})";
    assert_warns(&pasted(classic).unwrap(), "`diskSizeGb` is left out");
}

#[test]
fn what_was_seen_and_not_understood_is_refused() {
    let cases = [
        ("seven large workers please", "no flag or setting"),
        (r#"{"environment": {"numWorkers": 7"#, "`numWorkers` is there"),
        ("please set num_workers to 7", "`num_workers` is there"),
        ("resource \"google_dataflow_job\" \"j\" {\n max_workers = 7", "cut short"),
        (
            "resource \"google_dataflow_job\" \"j\" {\n max_workers = var.most\n}",
            "`max_workers` is worked out at launch",
        ),
        ("resource \"google_dataflow_job\" \"j\" {\n parameters = merge(a, b)\n}", "`parameters` is worked out"),
        ("{'numWorkers': Variable.get('n')}", "worked out at launch"),
        (r#"{"numWorkers": "{{ params.n }}"}"#, "worked out at launch"),
        ("BeamRunJavaPipelineOperator(pipeline_options={**load(), 'project': 'p'})", "worked out at launch"),
        ("if big:\n  o = {'numWorkers': 9}\nelse:\n  o = {'numWorkers': 1}", "set in two ways"),
        ("python a.py --num_workers 7\npython b.py --num_workers 70", "2 jobs: a.py, b.py"),
        ("N=2\nif [ $PROD ]; then N=50; fi\npython a.py --num_workers $N", "worked out at launch"),
        ("import a\nN = 5\nif prod:\n  N *= 8\nPipelineOptions(num_workers=N)", "worked out at launch"),
        ("argv = ['--project=p', '--num_workers=%d' % n]", "worked out at launch"),
        ("argv = ['--project=p']\nargv.append('--machine_type={}'.format(m))", "worked out at launch"),
        ("import a\nlaunch(['--project=p'], num_workers=50)", "worked out at launch"),
        ("steps:\n- args: ['--num_workers=7']\n- args: ['--num_workers=70']\n", "set in two ways"),
        ("sbt \"runMain Job --optionsFile=prod.txt\"", "--options-from"),
        (&"[".repeat(10_000), "nested"),
    ];
    for (text, expected) in cases {
        assert_tells(pasted(text), expected);
    }
}

#[test]
fn of_several_jobs_the_scenarios_name_chooses() {
    let resource = |name, most| format!("resource \"google_dataflow_job\" \"{name}\" {{\n max_workers = {most}\n}}\n");
    let both = [resource("clicks", 5) + &resource("orders", 9)];
    assert_tells(batch("").with_flags(&both), "2 jobs: clicks, orders");
    assert_eq!(with(&["name=Orders"]).with_flags(&both).unwrap().job().unwrap().most_workers(), 9);
}

#[test]
fn changes_as_terraform_arguments_read_back_as_the_same_job() {
    let changes = set(&[
        "machine_type=n2-standard-2",
        "autoscaling_algorithm=THROUGHPUT_BASED",
        "max_num_workers=30",
        "number_of_worker_harness_threads=9",
        "experiments=shuffle_mode=appliance",
    ]);
    let scenario = pasted(FLEX).unwrap();
    let arguments = scenario.terraform(&changes).unwrap();
    assert!(
        arguments.contains("\nmax_workers = 30\n") && arguments.contains("AUTOSCALING_ALGORITHM_BASIC"),
        "{arguments}"
    );
    assert_eq!(
        scenario.with_flags(&[&arguments]).unwrap().job().unwrap(),
        scenario.with(&changes).unwrap().job().unwrap()
    );
    assert_eq!(batch("").terraform(&changes), None);
}
