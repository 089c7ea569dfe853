use std::path::{Path, PathBuf};
use std::process::ExitCode;

use dfsim_report::sweep as report;
use dfsim_study::sweep::{pinned, sweep};

use crate::args::{Common, command_line, replicas};
use crate::files::Folder;
use crate::output;
use crate::progress::Bar;

/// Memory, throughput, time and cost for each machine type and thread count, or for whatever [sweep] lists
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The scenario file
    scenario: PathBuf,
    /// The folder for the report, charts and tables [default: dfsim-out/SCENARIO; with --json, none]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also run each point this many times, under other seeds and draws from [uncertain], for bands on the curves
    #[arg(long, value_name = "N", value_parser = replicas(1))]
    replicas: Option<usize>,
    #[command(flatten)]
    common: Common,
}

pub(crate) fn execute(args: Args) -> miette::Result<ExitCode> {
    let scenario = pinned(&args.common.load(&args.scenario)?, &args.common.set()?)?;
    let default = Path::new("dfsim-out").join(args.scenario.file_stem().unwrap_or_default());
    let out = args.out.or((!args.common.json).then_some(default));
    let folder = out.map(|out| Folder::claim(&out, report::file_names())).transpose()?;

    let mut sweep = sweep(&scenario, args.replicas, &Bar::new("Sweeping"))?;
    // A run's own warnings differ from point to point only in their figures, so the first stand for all.
    let mut of_runs = sweep.points.iter().flat_map(|point| &point.result).map(dfsim_report::run::warnings);
    let more =
        [Vec::from_iter(dfsim_report::contradiction(&scenario)), of_runs.find(|it| !it.is_empty()).unwrap_or_default()];
    sweep.warnings.extend(more.concat());
    sweep.warnings.iter().for_each(|warning| output::warn(warning));
    if args.common.json {
        output::json(&report::json(&sweep))?;
    } else {
        output::print(&report::summary(&scenario, &sweep).terminal())?;
    }
    if let Some(folder) = folder {
        folder.write(&report::files(&scenario, &sweep, &command_line()))?;
    }
    Ok(ExitCode::SUCCESS)
}
