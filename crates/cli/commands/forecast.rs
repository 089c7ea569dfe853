use std::process::ExitCode;

use dfsim_report::answers;
use dfsim_study::forecast::{Growth, MAX_MONTHS, forecast};

use crate::answer::OneFile;
use crate::progress::Bar;

/// As the input grows: the cost by month, the first month that misses [target], and the flags that would carry it
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    file: OneFile,
    /// How fast the data or traffic grows, as in 8%/month or 150%/year
    #[arg(long, value_name = "RATE", allow_hyphen_values = true)]
    growth: Growth,
    /// How far to look ahead
    #[arg(long, value_name = "N", default_value_t = 12, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_MONTHS)))]
    months: u32,
}

pub(crate) fn execute(args: Args) -> miette::Result<ExitCode> {
    let (scenario, reply) = args.file.open()?;
    let found = forecast(&scenario, args.growth, args.months, &Bar::new("Forecasting"))?;
    let document = answers::forecast(scenario.name(), &scenario.target(), &found);
    reply.give(&answers::json::forecast(&found), &document, &scenario, Some(&found.today.result))?;
    Ok(ExitCode::SUCCESS)
}
