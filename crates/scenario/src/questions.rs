//! The tables that ask something of a scenario: target, sweep, plan, variants, uncertainty and calibration. Each is
//! checked in full when it is asked for, so a command never trips over a table that it does not use.

use dfsim_core::{Bytes, Job, Seconds};
use indexmap::IndexMap;

use crate::error::{Checked, Origin};
use crate::node::Node;
use crate::{Error, Number, Scenario, Set, Value};

pub const MAX_SWEEP_POINTS: usize = 100_000;

/// Paths, each with the values to try. No list is empty.
pub type Axes = IndexMap<String, Vec<Value>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub deadline: Option<Seconds>,
    /// USD a run; in streaming, an hour.
    pub max_cost: Option<f64>,
    /// Of the 99th percentile.
    pub max_latency: Option<Seconds>,
    /// As stated. [`Target::backlog_limit`] has the default.
    pub max_backlog: Option<Seconds>,
    pub max_recovery: Option<Seconds>,
    pub max_vcpus: Option<u32>,
    /// The share of memory kept free.
    pub memory_headroom: f64,
    /// The share of draws from `[uncertain]` that must meet the target.
    pub confidence: f64,
}

impl Target {
    /// The furthest that its own traffic may leave a stream behind. A stated latency takes the usual limit's place.
    pub fn backlog_limit(&self) -> Seconds {
        self.max_backlog.unwrap_or(if self.max_latency.is_some() { Seconds::INFINITY } else { Job::USUAL_MAX_BACKLOG })
    }
}

/// The 90% interval of a log-normal, in the number's base unit. `0 < low <= high`.
#[derive(Clone, Debug, PartialEq)]
pub struct Uncertain {
    pub path: String,
    pub low: f64,
    pub high: f64,
    pub number: Number,
}

/// A real run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub name: Option<String>,
    pub set: Set,
    pub duration: Option<Seconds>,
    pub vcpu_hours: Option<f64>,
    pub cost: Option<f64>,
    pub peak_memory: Option<Bytes>,
    /// Elements a second.
    pub throughput: Option<f64>,
    pub cpu_utilization: Option<f64>,
    /// The peak.
    pub workers: Option<f64>,
    /// By step name.
    pub wall_time: IndexMap<String, Seconds>,
}

/// A path as it was written, and what was written for it.
type Entries<'a> = Vec<(String, &'a Node)>;

impl Scenario {
    pub fn target(&self) -> Target {
        let table = self.root.table("target");
        Target {
            deadline: table.time("deadline"),
            max_cost: table.number("max_cost"),
            max_latency: table.time("max_latency"),
            max_backlog: table.time("max_backlog"),
            max_recovery: table.time("max_recovery"),
            max_vcpus: table.count("max_vcpus"),
            memory_headroom: table.number("memory_headroom").unwrap_or(0.1),
            confidence: table.number("confidence").unwrap_or(0.95),
        }
    }

    /// Empty with no `[sweep]`. It has at most [`MAX_SWEEP_POINTS`] combinations.
    pub fn sweep(&self) -> Result<Axes, Error> {
        let axes = self.axes("sweep").map_err(|problem| self.locate(problem))?;
        let points: f64 = axes.values().map(|values| values.len() as f64).product();
        if points > MAX_SWEEP_POINTS as f64 {
            let problem =
                self.root.table("sweep").problem(format!("the sweep has {points} points; the limit is 100,000"));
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
        self.root
            .table("variant")
            .entries()
            .map(variant)
            .collect::<Checked<_>>()
            .map_err(|problem| self.locate(problem))
    }

    pub fn uncertain(&self) -> Result<Vec<Uncertain>, Error> {
        let intervals = self.entries(self.root.table("uncertain"));
        let read = |entries: Entries| entries.into_iter().map(|(path, ends)| self.interval(path, ends)).collect();
        intervals.and_then(read).map_err(|problem| self.locate(problem))
    }

    pub fn observed(&self) -> Result<Vec<Observed>, Error> {
        let runs = self.root.list("observed").iter().map(|run| self.observed_run(run));
        runs.collect::<Checked<_>>().map_err(|problem| self.locate(problem))
    }

    /// The paths in `[calibrate] fit`, each of which holds a number. Empty with no such table.
    pub fn fit(&self) -> Result<Vec<String>, Error> {
        let read = || {
            let listed = self.root.table("calibrate").get("fit");
            let entries: Entries =
                listed.map_or(&[][..], Node::items).iter().map(|e| (e.as_text().into(), e)).collect();
            if let Some(list) = listed.filter(|_| entries.is_empty()) {
                return Err(list.problem("`fit` is empty").help("list the paths to fit, such as \"step.Score.cpu\""));
            }
            let numeric = |(path, entry): (String, &Node)| self.number_at(&path, &entry.origin).map(|_| path);
            self.distinct(entries)?.into_iter().map(numeric).collect()
        };
        read().map_err(|problem| self.locate(problem))
    }

    /// Where the file holds this entry of a set, if the set is one of its variants, runs or sweep points.
    pub(crate) fn entry_behind(&self, set: &Set, index: usize) -> Option<Origin> {
        let (path, value) = set.get_index(index)?;
        let is_value = |node: &&Node| node.as_leaf().map_or_else(|| node.to_value() == *value, |leaf| leaf == value);
        let variants = self.root.table("variant").entries().map(|(_, table)| table);
        let runs = self.root.list("observed").iter().map(|run| run.table("set"));
        let axes = ["sweep", "plan"].map(|name| self.root.table(name));
        variants.chain(runs).chain(axes).find_map(|table| {
            let entries = self.entries(table).ok()?;
            let (_, entry) = entries.iter().find(|(written, _)| written == path)?;
            let given = [*entry].into_iter().chain(entry.items()).find(is_value)?;
            entries.iter().all(|(written, _)| set.contains_key(written)).then(|| given.origin.clone())
        })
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
        self.entries(self.root.table(name))?.into_iter().map(axis).collect()
    }

    fn set(&self, table: &Node) -> Checked<Set> {
        let mut trial = self.clone();
        let tried = |(path, value): (String, &Node)| trial.put(&path, value).map(|_| (path, value.to_value()));
        self.entries(table)?.into_iter().map(tried).collect()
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

    fn observed_run(&self, run: &Node) -> Checked<Observed> {
        if run.entries().all(|(key, _)| matches!(key, "name" | "set")) {
            let problem = run.problem("this observed run holds no measurement");
            return Err(problem.help("add what the real job showed, such as `duration = \"42 min\"`"));
        }
        let wall_time = |(step, time): (&str, &Node)| {
            self.steps.find(step).map_err(|problem| problem.key_of(&time.origin))?;
            Ok((step.to_owned(), Seconds(time.as_number())))
        };
        Ok(Observed {
            name: run.text("name").map(str::to_owned),
            set: self.set(run.table("set"))?,
            duration: run.time("duration"),
            vcpu_hours: run.number("vcpu_hours"),
            cost: run.number("cost"),
            peak_memory: run.size("peak_memory"),
            throughput: run.number("throughput"),
            cpu_utilization: run.number("cpu_utilization"),
            workers: run.number("workers"),
            wall_time: run.table("wall_time").entries().map(wall_time).collect::<Checked<_>>()?,
        })
    }

    fn entries<'a>(&self, table: &'a Node) -> Checked<Entries<'a>> {
        let mut entries = Vec::new();
        self.flatten("", table, &mut entries);
        self.distinct(entries)
    }

    /// Dotted keys are a longer path. A table in braces, or under a quoted path, is one value.
    fn flatten<'a>(&self, prefix: &str, table: &'a Node, entries: &mut Entries<'a>) {
        for (key, value) in table.entries() {
            let path = format!("{prefix}{key}");
            let whole = (key.contains('.') || self.source.is_in_braces(&value.origin))
                && self.resolve(&path, &value.origin).is_ok_and(|path| !path.is_section());
            if value.is_table() && !whole {
                self.flatten(&format!("{path}."), value, entries);
            } else {
                entries.push((path, value));
            }
        }
    }

    /// Refuses one path under two spellings, unless a set gave the later one.
    fn distinct<'a>(&self, entries: Entries<'a>) -> Checked<Entries<'a>> {
        let mut seen = IndexMap::new();
        for (written, value) in entries {
            let path = self.resolve(&written, &value.origin)?.to_string();
            if let Some((earlier, _)) = seen.insert(path, (written.clone(), value))
                && matches!(value.origin, Origin::File { .. })
            {
                return Err(value.key_problem(format!("`{written}` and `{earlier}` are one path")).help("keep one"));
            }
        }
        Ok(seen.into_values().collect())
    }
}
