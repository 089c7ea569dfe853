//! Values by path: what `--set`, a variant or a point of a sweep changes.

use indexmap::IndexMap;
pub use toml::Value;

/// Values by path, applied in order. It serialises as a JSON object.
pub type Set = IndexMap<String, Value>;

/// The value that takes a path out of the scenario, so that its default holds: empty text.
pub fn unset() -> Value {
    "".into()
}

/// A value as a person would say it: text has no quotes.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
