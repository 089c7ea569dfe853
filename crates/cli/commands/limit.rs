use std::process::ExitCode;

use dfsim_report::answers;
use dfsim_study::Bottleneck;

use crate::answer::OneFile;
use crate::progress::Bar;

/// How far can a value grow while the job works and meets [target], and what breaks first?
#[derive(clap::Args)]
// What follows `--` must be the last positional argument, so it goes behind the path.
#[command(mut_arg("flags", |flags| flags.index(3)))]
pub(crate) struct Args {
    #[command(flatten)]
    file: OneFile,
    /// The value to grow, such as num_workers or step.Score.cpu; by default, the data or traffic
    #[arg(default_value = "job.scale")]
    path: String,
    /// Also stop where `explain` would make this finding, such as throttled_service
    #[arg(long, value_name = "KIND")]
    until: Option<Bottleneck>,
}

pub(crate) fn execute(args: Args) -> miette::Result<ExitCode> {
    let (scenario, reply) = args.file.open()?;
    let limit = dfsim_study::limit::limit(&scenario, &args.path, args.until, &Bar::new("Searching"))?;
    reply.give(
        &answers::json::limit(&limit),
        &answers::limit(scenario.name(), &limit),
        &scenario,
        limit.result.as_ref(),
    )?;
    Ok(ExitCode::SUCCESS)
}
