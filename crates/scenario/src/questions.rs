//! The tables that ask something of a scenario: target, sweep, plan, variants, uncertainty and what to fit. Each is
//! checked in full when it is asked for, so a command never trips over a table that it does not use.

use dfsim_core::Seconds;
use indexmap::IndexMap;

use crate::document::Entries;
use crate::error::{Checked, Error};
use crate::field::Field;
use crate::node::Node;
use crate::scenario::{Number, Scenario};
use crate::set::{Set, Value};
use crate::target::Target;
use crate::units::Unit;

pub const MAX_SWEEP_POINTS: usize = 100_000;

/// Paths, each with the values to try. No list is empty.
pub type Axes = IndexMap<String, Vec<Value>>;

/// The 90% interval of a log-normal, in the number's base unit. `0 < low <= high`.
#[derive(Clone, Debug, PartialEq)]
pub struct Uncertain {
    pub path: String,
    pub low: f64,
    pub high: f64,
    pub number: Number,
}

impl Scenario {
    pub fn target(&self) -> Target {
        Target::read(self.document.root())
    }

    /// When it is submitted in a fleet, in order. Empty if it does not say.
    pub fn starts_at(&self) -> Result<Vec<Seconds>, Error> {
        let read = |start: Field| {
            let clock =
                start.as_text().trim().split_once(':').map(|(hours, minutes)| format!("{hours} h {minutes} min"));
            let time =
                Unit::Time.read(&clock.as_deref().unwrap_or(start.as_text()).into()).ok().filter(|time| *time >= 0.0);
            time.map(Seconds).ok_or_else(|| {
                self.locate(start.problem("this is no time of day").help("write \"02:30\", or \"2 h 30 min\""))
            })
        };
        let mut starts =
            self.document.root().child("job").list("starts_at").map(read).collect::<Result<Vec<_>, _>>()?;
        starts.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(starts)
    }

    /// Empty with no `[sweep]`. It has at most [`MAX_SWEEP_POINTS`] combinations.
    pub fn sweep(&self) -> Result<Axes, Error> {
        let axes = self.axes("sweep").map_err(|problem| self.locate(problem))?;
        let points: f64 = axes.values().map(|values| values.len() as f64).product();
        if points > MAX_SWEEP_POINTS as f64 {
            let problem = self
                .document
                .root()
                .child("sweep")
                .problem(format!("the sweep has {points} points; the limit is 100,000"));
            return Err(self.locate(problem.help("every combination is run, so list fewer values or fewer paths")));
        }
        Ok(axes)
    }

    pub fn plan(&self) -> Result<Axes, Error> {
        self.axes("plan").map_err(|problem| self.locate(problem))
    }

    /// By name, in the file's order.
    pub fn variants(&self) -> Result<IndexMap<String, Set>, Error> {
        let variant = |(name, table): (&str, &Node)| Ok((name.to_owned(), self.set(table)?));
        self.document
            .root()
            .child("variant")
            .entries()
            .map(variant)
            .collect::<Checked<_>>()
            .map_err(|problem| self.locate(problem))
    }

    pub fn uncertain(&self) -> Result<Vec<Uncertain>, Error> {
        let intervals = self.document.entries(&self.document.root().child("uncertain"));
        let read = |entries: Entries| entries.into_iter().map(|(path, ends)| self.interval(path, ends)).collect();
        intervals.and_then(read).map_err(|problem| self.locate(problem))
    }

    /// The paths in `[calibrate] fit`, each of which holds a number. Empty with no such table.
    pub fn fit(&self) -> Result<Vec<String>, Error> {
        let read = || {
            let listed = self.document.root().child("calibrate").get("fit");
            let entries: Entries =
                listed.map_or(&[][..], |list| list.items()).iter().map(|e| (e.as_text().into(), e)).collect();
            if let Some(list) = listed.filter(|_| entries.is_empty()) {
                return Err(list.problem("`fit` is empty").help("list the paths to fit, such as \"step.Score.cpu\""));
            }
            let numeric = |(path, entry): (String, &Node)| self.number_at(&path, &entry.origin).map(|_| path);
            self.document.distinct(entries)?.into_iter().map(numeric).collect()
        };
        read().map_err(|problem| self.locate(problem))
    }

    fn axes(&self, name: &str) -> Checked<Axes> {
        let axis = |(path, list): (String, &Node)| {
            if list.items().is_empty() {
                let problem = list.problem(format!("`{path}` in [{name}] needs a list of at least one value"));
                return Err(problem.help("write the values to try in brackets, as in `num_workers = [5, 10, 20]`"));
            }
            let tried = |value: &Node| self.clone().put(&path, value).map(|_| value.to_value());
            let values = list.items().iter().map(tried).collect::<Checked<_>>()?;
            Ok((path, values))
        };
        self.document.entries(&self.document.root().child(name))?.into_iter().map(axis).collect()
    }

    pub(crate) fn set(&self, table: &Node) -> Checked<Set> {
        let mut trial = self.clone();
        let tried = |(path, value): (String, &Node)| trial.put(&path, value).map(|_| (path, value.to_value()));
        self.document.entries(table)?.into_iter().map(tried).collect()
    }

    fn interval(&self, path: String, ends: &Node) -> Checked<Uncertain> {
        let number = self.number_at(&path, &ends.origin)?;
        let [low, high] = ends.items() else {
            let problem = ends.problem(format!("`{path}` in [uncertain] needs a low and a high value"));
            return Err(problem.help("write its 90% interval, as in [\"0.5 ms\", \"2 ms\"]"));
        };
        let read = |end: &Node| {
            self.clone().put(&path, end)?;
            number.unit.read(&end.to_value()).map_err(|problem| problem.at(&end.origin))
        };
        let (low, high) = (read(low)?, read(high)?);
        if low > high {
            return Err(ends.problem(format!("the interval of `{path}` is inverted")).help("write the low end first"));
        }
        if low <= 0.0 || high.is_infinite() {
            let problem = ends.problem(format!("the interval of `{path}` must be finite and above zero"));
            return Err(problem.help("values are drawn from a log-normal, which never reaches zero"));
        }
        Ok(Uncertain { path, low, high, number })
    }
}
