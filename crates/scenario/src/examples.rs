//! The shipped scenarios, from the folder that `build.rs` finds.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Example {
    /// The file's stem.
    pub name: &'static str,
    pub text: &'static str,
}

impl Example {
    /// What the scenario asks: its first line.
    pub fn question(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches(['#', ' '])
    }
}

macro_rules! examples {
    ($($name:literal),*) => {
        &[$(Example { name: $name, text: include_str!(concat!(env!("SCENARIOS"), "/", $name, ".toml")) }),*]
    };
}

/// The first is the starter.
pub const EXAMPLES: &[Example] = examples![
    "starter",
    "ml-model",
    "io-threads",
    "fan-out",
    "one-gzip",
    "hot-key",
    "stragglers",
    "machine-families",
    "custom-memory",
    "served-model",
    "model-files",
    "shuffle",
    "thread-scaling",
    "autoscaling",
    "prime",
    "right-fitting",
    "jvm-heap",
    "side-input",
    "multi-language",
    "throttled-sink",
    "flexrs",
    "growth",
    "streaming-threads",
    "python-streaming-threads",
    "daily-wave",
    "sale-day",
    "outage",
    "deduplication",
    "few-keys",
    "streaming-engine",
    "gpu",
    "bill",
    "fleet-stream",
    "fleet-nightly",
    "forecast"
];
