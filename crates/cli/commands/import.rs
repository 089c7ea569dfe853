use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use dfsim_import::{File, MAX_BYTES, import};
use dfsim_report::text::{count, shell};
use miette::miette;

use crate::output;

/// A scenario, on standard output, from a Beam pipeline proto, a real job's exports, or the error of one that died
#[derive(clap::Args)]
#[command(after_help = "\
To export a job:
  gcloud dataflow jobs describe JOB_ID --region=REGION --full --format=json > job.json
  gcloud beta dataflow metrics list JOB_ID --region=REGION --format=json > metrics.json
  dfsim import job.json metrics.json > job.toml")]
pub(crate) struct Args {
    /// In any order: a pipeline proto; jobs' descriptions, metrics, messages, errors and logs; a launcher
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The command that launched the job
    #[arg(last = true, value_name = "LAUNCH")]
    launch: Vec<String>,
}

pub(crate) fn execute(args: Args) -> miette::Result<ExitCode> {
    let mut files = args.files.iter().map(|path| read(path)).collect::<miette::Result<Vec<_>>>()?;
    let launch =
        if let [whole] = &args.launch[..] { whole.clone() } else { shell(args.launch.iter().map(String::as_str)) };
    files.extend((!launch.is_empty()).then(|| File { name: "the launch command".into(), bytes: launch.into() }));
    let imported = import(&files)?;
    output::print(&imported.scenario)?;
    imported.warnings.iter().for_each(|warning| output::warn(warning));
    imported.findings.iter().for_each(|finding| output::note(&format!("found: {finding}")));
    if !imported.guessed.is_empty() {
        let guesses = count(imported.guessed.len() as f64, "value");
        output::note(&format!("The files leave {guesses} open: look for GUESS in the scenario."));
    }
    Ok(ExitCode::SUCCESS)
}

fn read(path: &Path) -> miette::Result<File> {
    let (name, mut bytes) = (path.display().to_string(), Vec::new());
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| miette!("cannot read {name}: {error}"))? as u64 > MAX_BYTES {
        return Err(miette!("{name} is over the limit of {} MB", MAX_BYTES / 1_000_000));
    }
    Ok(File { name, bytes })
}
