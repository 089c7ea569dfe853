use std::path::PathBuf;
use std::process::ExitCode;

use dfsim_study::calibrate::{calibrate, rewrite};
use miette::miette;

use crate::args::Common;
use crate::progress::Bar;
use crate::{files, output};

/// Fit the paths in [calibrate], or else the steps' costs, to the [[observed]] runs
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The scenario file
    scenario: PathBuf,
    /// Put the fitted values into the file, keeping its comments
    #[arg(long)]
    write: bool,
    #[command(flatten)]
    common: Common,
}

pub(crate) fn execute(args: Args) -> miette::Result<ExitCode> {
    let scenario = args.common.load(&args.scenario)?;
    let calibration = calibrate(&scenario, &Bar::new("Fitting"))?;
    if args.common.json {
        output::json(&dfsim_report::answers::json::with_warnings(&scenario.warnings(), &calibration))?;
    } else {
        output::print(&dfsim_report::calibration::document(&scenario, &calibration).terminal())?;
    }
    let file = args.scenario.display();
    if args.write {
        if dfsim_scenario::Scenario::load(&args.scenario)?.text() != scenario.text() {
            return Err(miette!("{file} was changed during the fit, so nothing was written"));
        }
        files::replace(&args.scenario, rewrite(&scenario, &calibration)?.as_bytes())?;
        output::note(&format!("Wrote the fitted values to {file}."));
    } else if !args.common.json {
        output::note(&format!("Add --write to put these values into {file}."));
    }
    Ok(ExitCode::SUCCESS)
}
