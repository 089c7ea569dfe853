use std::process::ExitCode;

use dfsim_core::Detail;
use dfsim_report::answers;

use crate::answer::Files;
use crate::progress::Bar;

/// Files side by side, against the first, or one file beside its variants
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    files: Files,
}

pub(crate) fn execute(args: Args) -> miette::Result<ExitCode> {
    let (scenarios, mut reply) = args.files.open()?;
    let detail = Detail { timeline: reply.folder.is_some(), ..Detail::NONE };
    let compared = dfsim_study::compare::compare(&scenarios, detail, &Bar::new("Comparing"))?;
    for case in &compared.cases {
        reply.warn(&case.name, [case.warnings.clone(), dfsim_report::run::warnings(&case.result)].concat());
    }
    reply.give(
        &answers::json::comparison(&compared),
        &answers::comparison(&compared),
        &scenarios[0].1,
        Some(&compared.cases[0].result),
    )?;
    Ok(ExitCode::SUCCESS)
}
