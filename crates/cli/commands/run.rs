use std::path::PathBuf;
use std::process::ExitCode;

use dfsim_core::Detail;
use dfsim_report::run::{Report, file_names};
use dfsim_report::trace;
use dfsim_study::explain::explain;
use dfsim_study::range::range;
use dfsim_study::sensitivity::sensitivity;

use crate::args::{Common, command_line, replicas};
use crate::files::{self, Folder};
use crate::output;
use crate::progress::Bar;

/// Does the job finish, when, at what cost and with how much memory?
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The scenario file
    scenario: PathBuf,
    /// Also write a report and charts to this folder
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also write a trace of the threads, for ui.perfetto.dev
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Take the ranges from this many draws, and list what moves the answer; 0 for no ranges
    #[arg(long, value_name = "N", value_parser = replicas(0))]
    replicas: Option<usize>,
    #[command(flatten)]
    common: Common,
}

pub(crate) fn execute(args: Args) -> miette::Result<ExitCode> {
    let scenario = args.common.load(&args.scenario)?;
    let folder = args.out.as_deref().map(|out| Folder::claim(out, file_names())).transpose()?;
    args.trace.iter().try_for_each(|path| files::claim_file(path, trace::SIGNATURE))?;

    let run = scenario.simulate(if folder.is_some() || args.trace.is_some() { Detail::ALL } else { Detail::NONE })?;
    Report::new(&scenario, &run).warnings().iter().for_each(|warning| output::warn(warning));
    let bar = Bar::new("Running replicas");
    let spread = range(&scenario, &run, args.replicas, &bar)?;
    let sensitivity = args.replicas.filter(|&count| count > 0).map(|_| sensitivity(&scenario, &bar)).transpose()?;
    drop(bar);
    let report = Report { scenario: &scenario, run: &run, spread: spread.as_ref(), sensitivity: sensitivity.as_ref() };
    if args.common.json {
        output::json(&report.json())?;
    } else {
        output::print(&report.summary().terminal())?;
    }
    if let Some(folder) = folder {
        let explanation = explain(&scenario, &Bar::new("Trying fixes"))?;
        folder.write(&report.files(&explanation, &command_line()))?;
    }
    if let Some(path) = &args.trace {
        files::replace(path, &trace::chrome_json(&run))?;
        output::note(&format!("Wrote {}: open it at ui.perfetto.dev", path.display()));
    }
    Ok(ExitCode::SUCCESS)
}
