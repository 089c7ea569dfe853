//! The published quotas of `data/services.toml`.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Preset {
    pub(crate) megabytes: Option<f64>,
    pub(crate) elements: Option<f64>,
    pub(crate) calls: Option<f64>,
    pub(crate) connections: Option<f64>,
    pub(crate) window_s: Option<f64>,
    pub(crate) per_node: bool,
}

pub(crate) static PRESETS: LazyLock<IndexMap<String, Preset>> =
    LazyLock::new(|| toml::from_str(include_str!("../data/services.toml")).expect("the service presets are valid"));
