//! What building a job had to say about it.

use dfsim_core::Assumption;

#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) warnings: Vec<String>,
    pub(crate) assumptions: Vec<Assumption>,
}

impl Notes {
    pub(crate) fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if self.warnings.last() != Some(&warning) {
            self.warnings.push(warning);
        }
    }

    pub(crate) fn assume(&mut self, path: impl Into<String>, value: impl ToString, meaning: impl Into<String>) {
        self.assumptions.push(Assumption { path: path.into(), value: value.to_string(), meaning: meaning.into() });
    }
}
