//! The GPU types of `data/gpus.toml`.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

use crate::error::{Checked, Problem};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GpuType {
    pub(crate) gb: f64,
    pub(crate) hour: f64,
    pub(crate) sku: String,
    pub(crate) on_n1: Vec<(u32, u32)>,
    /// The minor version of Beam 2.
    pub(crate) least_sdk: u32,
    pub(crate) notice: Option<String>,
}

pub(crate) static GPUS: LazyLock<IndexMap<String, GpuType>> =
    LazyLock::new(|| toml::from_str(include_str!("../data/gpus.toml")).expect("the GPU table is valid"));

/// With its standard name.
pub(crate) fn find(name: &str) -> Checked<(&'static str, &'static GpuType)> {
    let wanted = name.trim().to_lowercase();
    match GPUS.get_key_value(&wanted) {
        Some((name, found)) => Ok((name, found)),
        None if wanted.contains("tpu") => {
            Err(Problem::plain("dfsim does not model TPUs, so its answer would mean nothing"))
        }
        None => {
            let names = || GPUS.keys().map(String::as_str);
            let problem = Problem::unknown("GPU type", name, names());
            let full = names().find(|known| known.ends_with(&format!("-{}", wanted.trim_start_matches("nvidia-"))));
            Err(full.map_or(problem.clone(), |full| problem.help(format!("did you mean `{full}`?"))))
        }
    }
}
