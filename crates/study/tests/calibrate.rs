//! Fits under the ideal model, where the right values follow from arithmetic.

use dfsim_scenario::Scenario;
use dfsim_study::calibrate::{Calibration, Measure, calibrate, rewrite};

/// 20 million elements on 20 vCPUs with a thread each: every millisecond per element takes 1,000 s.
fn scenario(top: &str, work: &str, rest: &str) -> Scenario {
    let text = format!(
        r#"{top}
[job]
sdk = "java"
measured_on = "n1"
[options]
workerMachineType = "n1-standard-4"
numWorkers = 5 # the pool
autoscaling_algorithm = "NONE"
[model]
preset = "ideal"
[[step]]
name = "Read"
kind = "read"
elements = 20e6
element_size = "100 B"
files = 2000
[[step]]
name = "Work"
{work}
{rest}"#
    );
    Scenario::parse(&text, "job.toml", ".").unwrap()
}

fn fit(scenario: &Scenario) -> Calibration {
    let fit = calibrate(scenario, &()).unwrap();
    println!("{fit:#?}");
    fit
}

fn assert_fitted(scenario: &Scenario, fit: &Calibration, path: &str, expected: f64) {
    let value = scenario.with(&fit.set).unwrap().number(path).unwrap().value.unwrap();
    assert!((value / expected - 1.0).abs() < 0.05, "{path} is {value}, not {expected}");
}

const BOTH: &str = "[calibrate]\nfit = ['step.Work.cpu', 'step.Work.wait']\n";
/// With 1 ms of CPU and 3 ms of waiting. On 64 threads the vCPUs are the limit.
const FEW_THREADS: &str = "[[observed]]\nduration = '4000 s'\n";
const MANY_THREADS: &str = "[[observed]]\nset.number_of_worker_harness_threads = 64\nduration = '1000 s'\n";

#[test]
fn two_thread_counts_tell_cpu_from_waiting_from_any_start() {
    for start in ["cpu = '3 ms'\nwait = '1 ms'", "cpu = '1 us'\nwait = '1 s'", "cpu = '100 ms'\nwait = '1 us'", ""] {
        let scenario = scenario("", start, &[BOTH, FEW_THREADS, MANY_THREADS].concat());
        let fit = fit(&scenario);
        assert_fitted(&scenario, &fit, "step.Work.cpu", 1e-3);
        assert_fitted(&scenario, &fit, "step.Work.wait", 3e-3);
        assert!(fit.matches && fit.doubts.is_empty() && fit.advice.is_empty());
    }
}

#[test]
fn one_run_cannot_and_the_advice_is_more_threads_or_the_cpu_chart() {
    let fit = fit(&scenario("", "cpu = '1 ms'\nwait = '1 ms'", &[BOTH, FEW_THREADS].concat()));
    assert!(fit.matches && fit.values.iter().all(|value| !value.settled));
    assert_eq!(fit.doubts[0].paths, ["step.Work.cpu", "step.Work.wait"]);
    assert_eq!((&fit.advice[0].measures[..], fit.advice[0].change.len()), (&[Measure::CpuUtilization][..], 0));
    assert!(fit.advice[1].change["number_of_worker_harness_threads"].as_integer() > Some(4));
    assert!(fit.advice.iter().all(|advice| advice.settles.len() == 2));
}

#[test]
fn three_values_come_from_one_runs_console_within_300_simulations() {
    let more = "[[step]]\nname = 'More'\ncpu = '5 ms'\n";
    let paths = "[calibrate]\nfit = ['step.Work.cpu', 'step.Work.wait', 'step.More.cpu']\n";
    let run = "[[observed]]\ncpu_utilization = 0.5\nwall_time = { Work = '80000 s', More = '40000 s' }";
    let scenario = scenario("", "cpu = '10 us'\nwait = '50 ms'", &[more, paths, run].concat());
    let fit = fit(&scenario);
    for (path, expected) in [("step.Work.cpu", 1e-3), ("step.Work.wait", 3e-3), ("step.More.cpu", 2e-3)] {
        assert_fitted(&scenario, &fit, path, expected);
    }
    assert!(fit.simulations <= 300);
}

#[test]
fn runs_that_contradict_each_other_are_no_match_within_300_simulations_each() {
    let paths = "[calibrate]\nfit = ['step.Work.cpu', 'step.Work.wait', 'step.Work.setup']\n";
    let fit = fit(&scenario("", "cpu = '1 ms'", &[paths, FEW_THREADS, "[[observed]]\nduration = '400 s'"].concat()));
    assert!(!fit.matches && fit.simulations <= 600);
}

#[test]
fn with_no_paths_the_guesses_are_fitted_and_waiting_is_added_if_it_must_be() {
    let known = "[[step]]\nname = 'Known'\ncpu = '1 ms'\n";
    let guessed = scenario("guessed = ['step.Work.cpu']", "cpu = '1 ms'", &[known, FEW_THREADS].concat());
    let one = fit(&guessed);
    assert_eq!(one.set.len(), 1);
    assert_eq!(one.doubts[0].paths, ["step.Work.cpu", "step.Work.wait"]);
    assert_fitted(&guessed, &one, "step.Work.cpu", 3e-3);

    let stated = scenario("", "cpu = '1 ms'", &[FEW_THREADS, MANY_THREADS].concat());
    assert_fitted(&stated, &fit(&stated), "step.Work.wait", 3e-3);
}

#[test]
fn busy_vcpus_rule_waiting_out() {
    let fit = fit(&scenario("", "cpu = '1 ms'", &[FEW_THREADS, "cpu_utilization = 1"].concat()));
    assert!(fit.set.len() == 1 && fit.values[0].settled && fit.doubts.is_empty());
}

#[test]
fn memory_is_fitted_from_a_start_that_does_not_fit() {
    let scenario = scenario("", "memory.per_instance = '40 GiB'", "[[observed]]\npeak_memory = '5 GiB'");
    assert_fitted(&scenario, &fit(&scenario), "step.Work.memory.per_instance", f64::from(1 << 30));
}

#[test]
fn a_value_that_changes_nothing_is_named() {
    let paths = "[calibrate]\nfit = ['step.Work.cpu', 'step.Work.memory.per_process']\n";
    let fit = fit(&scenario("", "cpu = '1 ms'\nmemory.per_process = '1 GB'", &[paths, FEW_THREADS].concat()));
    assert_eq!(
        fit.doubts.iter().map(|doubt| doubt.paths.join(" ")).collect::<Vec<_>>(),
        ["step.Work.memory.per_process"]
    );
    assert_eq!(fit.set["step.Work.memory.per_process"].as_str(), Some("1 GB"));
    assert_eq!(fit.advice[0].measures, [Measure::PeakMemory]);
}

#[test]
fn with_no_observed_run_there_is_nothing_to_fit() {
    assert!(calibrate(&scenario("", "cpu = '1 ms'", ""), &()).unwrap_err().to_string().contains("[[observed]]"));
}

#[test]
fn rewriting_changes_only_the_fitted_values_and_the_guesses() {
    let top = "# kept\nguessed = [\n  'step.Read.files', # files\n  'step.Work.cpu', # cost\n]";
    let work = "cpu = { mean = '3 ms', cv = 1 } # varies\nwait = '1 ms'   # the database";
    let scenario = scenario(top, work, &[BOTH, FEW_THREADS, MANY_THREADS].concat());
    let fit = fit(&scenario);
    let expected = (scenario.text().replace("\n  'step.Work.cpu',", ""))
        .replace("'3 ms'", &fit.set["step.Work.cpu"].to_string())
        .replace("'1 ms'", &fit.set["step.Work.wait"].to_string());
    assert_eq!(rewrite(&scenario, &fit).unwrap(), expected);

    let windows = Scenario::parse(&scenario.text().replace('\n', "\r\n"), "job.toml", ".").unwrap();
    assert_eq!(rewrite(&windows, &fit).unwrap(), expected.replace('\n', "\r\n"));
}

#[test]
fn a_value_that_is_not_settled_stays_a_guess() {
    let scenario =
        scenario("guessed = ['step.Work.cpu']", "cpu = '1 ms'\nwait = '1 ms'", &[BOTH, FEW_THREADS].concat());
    assert!(rewrite(&scenario, &fit(&scenario)).unwrap().starts_with("guessed = ['step.Work.cpu']"));
}

#[test]
fn rewriting_reaches_every_form_of_a_value() {
    for (work, path) in [
        ("cpu = '1 ms'", "step.Work.cpu.mean"),
        ("cpu = { p50 = '1 ms', p99 = '5 ms' }", "step.Work.cpu"),
        ("[step.cpu]\nmean = '1 ms'", "step.Work.cpu"),
        ("cpu = '1 ms'", "step.Work.setup.per_process"),
        ("setup = '1 s'", "step.Work.setup.per_process"),
        ("slow_elements = [{ count = 1, cpu = '1 min' }]", "step.Work.slow_elements.0.cpu"),
        ("cpu = '1 ms'", "num_workers"),
        ("cpu = '1 ms'", "model.boot_time"),
        ("cpu = '1 ms'", "prices.vcpu_hour"),
    ] {
        let scenario = scenario("", work, &format!("{FEW_THREADS}[calibrate]\nfit = ['{path}']"));
        let fit = fit(&scenario);
        let written = Scenario::parse(&rewrite(&scenario, &fit).unwrap(), "job.toml", ".").unwrap();
        let [written, fitted] = [written, scenario.with(&fit.set).unwrap()].map(|it| it.job().unwrap());
        assert_eq!(written, fitted, "{path}");
    }
}

/// A long setup would explain both runs as well as the CPU cost does, though a short one changes neither.
#[test]
fn two_figures_do_not_settle_three_values() {
    let paths = "[calibrate]\nfit = ['step.Work.cpu', 'step.Work.wait', 'step.Work.setup']\n";
    let fit =
        fit(&scenario("", "cpu = '1 ms'\nwait = '3 ms'\nsetup = '1 s'", &[paths, FEW_THREADS, MANY_THREADS].concat()));
    assert!(fit.matches && !fit.values[0].settled && !fit.values[2].settled);
    assert!(fit.doubts[0].paths.len() > 1 && !fit.advice.is_empty());
}

#[test]
fn a_run_that_died_is_fitted_as_one_that_dies_and_its_cure_holds_in_any_scope() {
    let observed = "[[observed]]\npeak_memory = '14.9 GiB'\n";
    let refusal = calibrate(&scenario("", "cpu = '1 ms'", observed), &()).unwrap_err().to_string();
    assert!(refusal.contains("may have needed more"), "{refusal}");

    let died = scenario("", "cpu = '1 ms'", &format!("{observed}outcome = 'out_of_memory'"));
    let written = Scenario::parse(&rewrite(&died, &fit(&died)).unwrap(), "job.toml", ".").unwrap();
    let explained = dfsim_study::explain::explain(&written, &()).unwrap();
    assert!(explained.result.oom_kills > 0 && !explained.findings[0].fixes.is_empty());
    let held = 2.0 * written.number("step.Work.memory.per_process").unwrap().value.unwrap();
    let planned = dfsim_study::plan::plan(&written, &()).unwrap().best.unwrap().set;
    for set in explained.findings[0].fixes.iter().map(|fix| &fix.set).chain([&planned]) {
        for (scope, copies) in [("per_worker", 1.0), ("per_instance", 4.0), ("per_bundle", 4.0)] {
            let truth = scenario("", &format!("cpu = '1 ms'\nmemory.{scope} = '{:.0} B'", held / copies), "");
            assert_eq!(truth.with(set).unwrap().simulate(dfsim_core::Detail::NONE).unwrap().oom_kills, 0, "{scope}");
        }
    }
}

#[test]
fn a_figure_that_nothing_moves_is_reported_and_the_rest_are_fitted() {
    let rest = "[calibrate]\nfit = ['step.Work.cpu']\n[[observed]]\nduration = '3000 s'\npeak_memory = '9 GiB'\n";
    let scenario = scenario("", "cpu = '1 ms'", rest);
    let fit = fit(&scenario);
    assert_fitted(&scenario, &fit, "step.Work.cpu", 3e-3);
    assert!(fit.matches && fit.values[0].settled);
    assert_eq!(fit.residuals.iter().map(|it| it.unmoved).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn cpu_use_alone_does_not_settle_an_autoscaled_stream() {
    let text = "job = { sdk = 'go', measured_on = 'n1' }\nobserved = [{ cpu_utilization = 0.7 }]\n\
                step = [{ name = 'In', kind = 'read', rate = '9000/s', element_size = '1 KB', cpu = '1 ms' }]";
    let error = calibrate(&Scenario::parse(text, "job.toml", ".").unwrap(), &()).unwrap_err();
    assert!(error.to_string().contains("near its target"), "{error}");
}
