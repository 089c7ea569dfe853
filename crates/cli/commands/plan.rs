use std::process::ExitCode;

use dfsim_report::answers;

use crate::answer::OneFile;
use crate::progress::Bar;

/// The cheapest flags that meet [target], and what more speed would cost. Exits 1 if none do
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    file: OneFile,
}

pub(crate) fn execute(args: Args) -> miette::Result<ExitCode> {
    let (scenario, reply) = args.file.open()?;
    let plan = dfsim_study::plan::plan(&scenario, &Bar::new("Planning"))?;
    let document = answers::plan(scenario.name(), &scenario.target(), &plan);
    let run = &plan.best.as_ref().unwrap_or(&plan.current).result;
    reply.give(&answers::json::plan(&plan), &document, &scenario, Some(run))?;
    Ok(if plan.best.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
