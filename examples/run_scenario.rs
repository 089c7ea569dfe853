//! Reads a scenario, and runs it on pools of several sizes.
//!
//! ```sh
//! cargo run --example run_scenario
//! ```

use dfsim::core::Detail;
use dfsim::scenario::{Changes, Error, Scenario};

fn main() -> Result<(), Error> {
    let scenario = Scenario::parse(include_str!("../scenarios/hot-key.toml"), "hot-key.toml", ".")?;
    for workers in [5, 20, 80] {
        let run = scenario.with(&Changes::new().num_workers(workers))?.simulate(Detail::NONE)?;
        println!("{workers:>2} workers: {} for ${:.2}", run.duration, run.cost_usd.total);
    }
    Ok(())
}
