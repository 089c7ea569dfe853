use std::process::ExitCode;

use dfsim_report::answers;

use crate::answer::OneFile;
use crate::progress::Bar;

/// What limits the job, and what would each fix gain?
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    file: OneFile,
}

pub(crate) fn execute(args: Args) -> miette::Result<ExitCode> {
    let (scenario, reply) = args.file.open()?;
    let found = dfsim_study::explain::explain(&scenario, &Bar::new("Trying fixes"))?;
    let document = answers::explanation(scenario.name(), &found);
    reply.give(&answers::json::explanation(&found), &document, &scenario, Some(&found.result))?;
    Ok(ExitCode::SUCCESS)
}
