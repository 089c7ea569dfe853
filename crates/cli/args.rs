//! The arguments that every simulating command takes.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::builder::RangedU64ValueParser;
use dfsim_scenario::{Scenario, Set, parse_set};
use miette::{IntoDiagnostic, Result};

#[derive(clap::Args)]
pub(crate) struct Common {
    /// Replace one value of the scenario, as in num_workers=40 or 'step.Score.cpu=2 ms'. May be repeated
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// The seed of the random draws, in place of job.seed
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
    seed: Option<i64>,
    /// How many cores to simulate on, at most [default: all]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Print the answer as JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// Take Dataflow's options from a launcher: a script, Terraform, Airflow, a REST body or Beam YAML
    #[arg(long, value_name = "FILE")]
    options_from: Vec<PathBuf>,
    /// Dataflow's own flags, as pasted from a launch command, or another launcher's text in quotes
    #[arg(last = true, value_name = "DATAFLOW_FLAGS")]
    flags: Vec<String>,
}

impl Common {
    /// The scenario under the launchers, the pasted flags and then the sets.
    pub(crate) fn load(&self, path: &Path) -> Result<Scenario> {
        if let Some(jobs) = self.jobs {
            let threads = jobs.min(std::thread::available_parallelism().into_diagnostic()?);
            // Fails only when an earlier file has already set the pool up.
            let _ = rayon::ThreadPoolBuilder::new().num_threads(threads.get()).build_global();
        }
        let launched =
            self.options_from.iter().try_fold(Scenario::load(path)?, |so_far, file| so_far.with_options_from(file))?;
        Ok(launched.with_flags(&self.flags)?.with(&self.set()?)?)
    }

    /// What `--set` and `--seed` give.
    pub(crate) fn set(&self) -> Result<Set> {
        let mut set = Set::new();
        for (path, value) in self.set.iter().map(|text| parse_set(text)).collect::<Result<Vec<_>, _>>()? {
            // The last word on a path must also be applied last.
            set.shift_remove(&path);
            set.insert(path, value);
        }
        set.extend(self.seed.map(|seed| ("job.seed".into(), seed.into())));
        Ok(set)
    }
}

pub(crate) fn replicas(least: u64) -> RangedU64ValueParser<usize> {
    (least..=dfsim_study::spread::MAX_REPLICAS as u64).into()
}

/// This command, quoted for a shell.
pub(crate) fn command_line() -> String {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    format!("dfsim {}", dfsim_report::text::shell(words.iter().map(String::as_str)))
}
