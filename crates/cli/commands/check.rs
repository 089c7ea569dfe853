use std::process::ExitCode;

use dfsim_report::answers;
use dfsim_study::check::check;

use crate::answer::Files;
use crate::progress::Bar;

/// For CI: exits 1 if a job fails or misses its [target]
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    files: Files,
}

pub(crate) fn execute(args: Args) -> miette::Result<ExitCode> {
    let (scenarios, mut reply) = args.files.open()?;
    let checks = check(&scenarios, &Bar::new("Checking"))?;
    for check in &checks.checks {
        reply.warn(if scenarios.len() > 1 { &check.file } else { "" }, dfsim_report::run::warnings(&check.result));
    }
    reply.give(&answers::json::checks(&checks), &answers::checks(&checks), &scenarios[0].1, None)?;
    Ok(if checks.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
