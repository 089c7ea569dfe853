//! Values by path: what `--set`, a variant or a point of a sweep changes.

use indexmap::IndexMap;
pub use toml::Value;

/// Values by path, applied in order. It serialises as a JSON object.
pub type Set = IndexMap<String, Value>;

/// The value that takes a path out of the scenario, so that its default holds: empty text.
pub fn unset() -> Value {
    "".into()
}
