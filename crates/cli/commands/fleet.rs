use std::process::ExitCode;

use dfsim_report::answers;

use crate::answer::Files;
use crate::progress::Bar;

/// Several jobs together, sharing services and a vCPU quota. Exits 1 if one misses its [target]
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    files: Files,
    /// The project's quota [default: none]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000_000))]
    max_vcpus: Option<u32>,
}

pub(crate) fn execute(args: Args) -> miette::Result<ExitCode> {
    let (scenarios, mut reply) = args.files.open()?;
    let fleet = dfsim_study::fleet::fleet(&scenarios, args.max_vcpus, &Bar::new("Running the fleet"))?;
    for job in &fleet.jobs {
        reply.warn(&job.file, dfsim_report::run::warnings(&job.result));
    }
    reply.give(&answers::json::fleet(&fleet), &answers::fleet(&fleet), &scenarios[0].1, None)?;
    Ok(if fleet.jobs.iter().all(|job| job.misses.is_empty()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
