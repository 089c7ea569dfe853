//! The text of a scenario, and the files beside it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::{Checked, Error, Origin, Problem};
use crate::monitoring::{self, Series};
use crate::skus::Catalog;
use crate::text::read_text;
use crate::traffic::{self, Profile};
use crate::words::Dates;

/// A traffic file, and how it is to be read.
type Reading = (String, Option<String>, Option<Dates>);

#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) text: Arc<str>,
    dir: PathBuf,
    /// Kept so that a study reads each once.
    traffic: Mutex<HashMap<Reading, Checked<Arc<Profile>>>>,
    /// Likewise, by file and region.
    catalogs: Mutex<HashMap<[String; 2], Checked<Arc<Catalog>>>>,
}

impl Source {
    pub(crate) const MAX_BYTES: u64 = 16_000_000;

    pub(crate) fn new(text: &str, name: &str, dir: PathBuf) -> Self {
        Self {
            name: name.into(),
            text: text.trim_start_matches('\u{feff}').into(),
            dir,
            traffic: Mutex::default(),
            catalogs: Mutex::default(),
        }
    }

    pub(crate) fn traffic(&self, file: &str, column: Option<&str>, dates: Option<Dates>) -> Checked<Arc<Profile>> {
        let mut cache = self.traffic.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = cache.entry((file.into(), column.map(str::to_owned), dates));
        entry.or_insert_with(|| traffic::load(&self.dir.join(file), column, dates)).clone()
    }

    pub(crate) fn monitoring(&self, file: &str) -> Checked<Vec<Series>> {
        let text = read_text(&self.dir.join(file), traffic::MAX_BYTES).map_err(Problem::plain)?;
        monitoring::read(&text).map_err(|problem| problem.within(file))
    }

    pub(crate) fn catalog(&self, file: &str, region: &str) -> Checked<Arc<Catalog>> {
        let mut cache = self.catalogs.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = cache.entry([file.into(), region.into()]);
        entry.or_insert_with(|| Catalog::load(&self.dir.join(file), region).map(Arc::new)).clone()
    }

    pub(crate) fn error(&self, problem: Problem) -> Error {
        Error::located(problem, &self.name, &self.text)
    }

    pub(crate) fn is_in_braces(&self, origin: &Origin) -> bool {
        matches!(origin, Origin::File { value, .. } if self.text.as_bytes().get(value.start) == Some(&b'{'))
    }
}
