//! A command line, one word to a line, both as pasted flags and as `--set` values.

#![no_main]

use std::sync::LazyLock;

use dfsim_fuzz::accepted;
use dfsim_scenario::{EXAMPLES, Scenario, Set, parse_set};

static SCENARIOS: LazyLock<Vec<Scenario>> = LazyLock::new(|| {
    EXAMPLES.iter().map(|example| Scenario::parse(example.text, example.name, ".").unwrap()).collect()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let scenario = &SCENARIOS[text.len() % SCENARIOS.len()];
    let words: Vec<_> = text.lines().collect();
    if let Some(pasted) = accepted(scenario.with_flags(&words)) {
        pasted.warnings();
        // The flags that we print must paste back.
        if accepted(pasted.job()).is_some() {
            scenario.with_flags(&pasted.launch_flags()).unwrap();
        }
    }

    // A traffic file could be any path on this computer.
    let sets = words.iter().filter(|word| !word.starts_with('-') && !["csv", "file", "catalog"].iter().any(|key| word.contains(key)));
    let set: Set = sets.filter_map(|word| accepted(parse_set(word))).collect();
    scenario.flags(&set);
    if let Some(changed) = accepted(scenario.with(&set)) {
        accepted(changed.job());
        for path in set.keys() {
            accepted(changed.number(path));
        }
    }
});
