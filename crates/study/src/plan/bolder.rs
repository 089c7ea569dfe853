//! Savings that rest on something that nobody has tried. Each is sized as if a trial run had borne it out.

use dfsim_scenario::PipelineOption::{DiskSizeGb, EnableStreamingEngine, WorkerDiskType};
use dfsim_scenario::Set;
use rayon::prelude::*;
use serde::Serialize;

use super::Choice;
use super::pool::Pool;
use super::search::Search;
use super::sizing::Trial;
use super::tuning::WORTH_A_TRIAL;
use crate::changes::{self, set};
use crate::doubts::{COST_FACTOR, FAMILY_FACTOR, is_ideal};
use crate::lab::merged;

#[derive(Clone, Debug)]
pub struct Saving {
    pub bet: Bet,
    /// The share of the plan's cost that it would save. None if there is no plan.
    pub saves: Option<f64>,
    pub choice: Choice,
}

/// What a saving counts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bet {
    /// The steps take the stated times, and gain on another family what CoreMark does.
    Speed,
    /// That, and the pipeline runs on Arm.
    Arm,
    ShuffleOnWorkers,
    /// Dataflow Shuffle, or Streaming Engine.
    ShuffleInService,
    DefaultDisk,
}

/// The largest first. `from` is the plan if it `passes`, and otherwise the pool that came nearest.
pub(super) fn savings(search: &Search, from: &Trial, passes: bool) -> Vec<Saving> {
    let (scenario, offer, job) = (search.lab.scenario, search.offer, &search.offer.job);
    let own = offer.own_machine().filter(|_| offer.machines.is_none());
    let families = |arm: bool| own.as_ref().map(|_| offer.families_on(from, arm)).unwrap_or_default();
    let is_arm = own.as_ref().is_some_and(|own| own.arm);
    let stated = [DiskSizeGb, WorkerDiskType].into_iter().filter(|option| scenario.get(option.name()).is_some());
    let default_disk: Set = stated.flat_map(changes::without).collect();
    let with = |others: Set| Pool { others, ..from.pool.clone() };
    let on_workers = [("pd-standard", 250), ("pd-ssd", 50), ("pd-ssd", 250)].map(|(kind, gb)| {
        with(
            [changes::worker_shuffle(scenario, true), changes::disk_type(kind), set(DiskSizeGb, gb)]
                .into_iter()
                .flatten()
                .collect(),
        )
    });
    let in_service =
        if job.is_streaming() { set(EnableStreamingEngine, true) } else { changes::worker_shuffle(scenario, false) };
    let bets = [
        (Bet::Speed, !is_ideal(scenario), [vec![from.pool.clone()], families(is_arm)].concat()),
        (Bet::Arm, !is_arm, families(true)),
        (Bet::ShuffleOnWorkers, from.run.cost_usd.shuffle > from.cost() * (1.0 - WORTH_A_TRIAL), on_workers.into()),
        (Bet::ShuffleInService, !job.options.service_shuffle, vec![with(merged(&default_disk, &in_service))]),
        (Bet::DefaultDisk, job.options.service_shuffle && !default_disk.is_empty(), vec![with(default_disk.clone())]),
    ];
    let to_beat = if passes { from.cost() * WORTH_A_TRIAL } else { f64::INFINITY };
    let saving = |(bet, is_open, pools): (Bet, bool, Vec<Pool>)| {
        let settles = [COST_FACTOR, FAMILY_FACTOR].into_iter().filter(|_| matches!(bet, Bet::Speed | Bet::Arm));
        let settled: Set = settles.filter(|path| scenario.get(path).is_none()).flat_map(|path| set(path, 1)).collect();
        let borne_out = scenario.with(&settled).ok().filter(|_| is_open)?;
        let lab = search.lab.on(&borne_out);
        let found = search.under(&lab, search.confidence.clone()).size_all(pools, to_beat).filter(Trial::passes)?;
        Some(Saving { bet, saves: passes.then(|| 1.0 - found.cost() / from.cost()), choice: found.choice(&lab) })
    };
    let mut savings: Vec<_> = bets.into_par_iter().filter_map(saving).collect();
    savings.sort_by(|a, b| b.saves.unwrap_or_default().total_cmp(&a.saves.unwrap_or_default()));
    savings
}
