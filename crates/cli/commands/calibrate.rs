use std::process::ExitCode;

use dfsim_scenario::Scenario;
use dfsim_study::calibrate::{calibrate, rewrite};
use miette::miette;

use crate::answer::OneFile;
use crate::progress::Bar;
use crate::{files, output};

/// Fit the paths in [calibrate], or else the steps' costs, to the [[observed]] runs
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    file: OneFile,
    /// Put the fitted values into the file, keeping its comments
    #[arg(long)]
    write: bool,
}

pub(crate) fn execute(args: Args) -> miette::Result<ExitCode> {
    let path = args.file.scenario.clone();
    let (scenario, reply) = args.file.open_with(Scenario::warnings)?;
    let (calibration, is_json) = (calibrate(&scenario, &Bar::new("Fitting"))?, reply.json);
    reply.give(&calibration, &dfsim_report::calibration::document(&scenario, &calibration), &scenario, None)?;
    let file = path.display();
    if args.write {
        if Scenario::load(&path)?.text() != scenario.text() {
            return Err(miette!("{file} was changed during the fit, so nothing was written"));
        }
        files::replace(&path, rewrite(&scenario, &calibration)?.as_bytes())?;
        output::note(&format!("Wrote the fitted values to {file}."));
    } else if !is_json && calibration.matches {
        output::note(&format!("Add --write to put these values into {file}."));
    }
    Ok(ExitCode::SUCCESS)
}
