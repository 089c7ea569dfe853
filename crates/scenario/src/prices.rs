//! The list prices of `data/prices.toml`.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PriceList {
    pub(crate) region: String,
    date: String,
    batch: WorkerRates,
    streaming: WorkerRates,
    flexrs: WorkerRates,
    pub(crate) shuffle_gb: f64,
    pub(crate) shuffle_tiers: Vec<(f64, f64)>,
    pub(crate) streaming_engine_gb: f64,
    pub(crate) streaming_engine_unit: f64,
    pub(crate) commitment: IndexMap<String, f64>,
    pub(crate) compute_unit: UnitRates,
    pub(crate) regions: IndexMap<String, f64>,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct WorkerRates {
    pub(crate) vcpu_hour: f64,
    pub(crate) memory_gb_hour: f64,
}

#[derive(Deserialize)]
pub(crate) struct UnitRates {
    pub(crate) batch: f64,
    pub(crate) streaming: f64,
    pub(crate) gib: f64,
}

pub(crate) static LIST: LazyLock<PriceList> =
    LazyLock::new(|| toml::from_str(include_str!("../data/prices.toml")).expect("the price list is valid"));

/// Where and when the built-in prices held: `us-central1, June 2026`.
pub fn price_list() -> String {
    format!("{}, {}", LIST.region, LIST.date)
}

pub(crate) fn worker_rates(streaming: bool, flexrs: bool) -> WorkerRates {
    match (streaming, flexrs) {
        (true, _) => LIST.streaming,
        (_, true) => LIST.flexrs,
        _ => LIST.batch,
    }
}
