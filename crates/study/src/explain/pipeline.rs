//! Remedies that change the pipeline: how its work is divided, and how it calls services.

use dfsim_core::{Emits, Kind, Seconds, StageRun, Step};
use dfsim_scenario::{Unit, Value};

use super::remedy::{Change, Strengths, at_each, obvious};
use crate::changes::{self, service_path, set, step_path};
use crate::limits::{Bottleneck, Case, cut_slow_records, free_shards, keys_of};

/// The size of an element that only says where its data is stored.
const REFERENCE: &str = "200 B";

impl Case {
    /// Cuts a stage's input into pieces enough for its threads.
    pub(super) fn more_pieces(&self, kind: Bottleneck, step: &Step, stage: &StageRun) -> Vec<Strengths> {
        let needed = self.pieces_for(stage);
        let counts = [needed.max(2.0 / stage.largest_share.max(1.0 / needed)), needed * 4.0, needed * 16.0];
        let more = |key: &str, change: fn(u32) -> Change| at_each(counts, |n| self.key(change(n), step, key, n));
        match (kind, &step.kind) {
            (Bottleneck::HotKey | Bottleneck::TooFewKeys, _) => {
                self.spread_keys(step, needed * stage.largest_share, kind)
            }
            (Bottleneck::TooFewPartitions, _) => vec![more("partitions", Change::Partitions)],
            (Bottleneck::FixedShards, _) => {
                vec![self.named(Change::FreeShards, &step.name, free_shards(step)), more("shards", Change::Shards)]
            }
            (Bottleneck::UnsplittableInput, Kind::Read(source)) if source.compressed => {
                vec![self.key(Change::SplittableFormat, step, "format", "avro"), more("files", Change::Files)]
            }
            (Bottleneck::UnsplittableInput, _) => {
                vec![self.key(Change::SplittableDoFn, step, "splittable", true), more("files", Change::Files)]
            }
            (Bottleneck::Stragglers, _) => {
                vec![
                    self.key(Change::ReportProgress, step, "reports_progress", true),
                    more("initial_splits", Change::InitialSplits),
                ]
            }
            (Bottleneck::SlowElement, _) => {
                vec![at_each([4.0, 20.0, 100.0], |n| {
                    self.named(Change::CutSlowRecords(n), &step.name, cut_slow_records(step, n))
                })]
            }
            _ => Vec::new(),
        }
    }

    /// `excess` is how many threads' worth of work the heaviest key holds.
    pub(super) fn spread_keys(&self, step: &Step, excess: f64, kind: Bottleneck) -> Vec<Strengths> {
        let ways = |now: u32| {
            let least = (f64::from(now) * (excess / 2.0).max(2.0)).min(1e3).log2().floor().exp2();
            [1.0, 2.0, 4.0, 8.0, 16.0, 32.0].map(|more| least * more)
        };
        let is_join = step.inputs.len() > 1;
        let mut all = match &step.kind {
            Kind::GroupByKey { salt, collects, emits, .. } => {
                let combines = !collects && *emits == Emits::Keys && !is_join;
                let combine = combines.then(|| self.key(Change::Combine, step, "kind", "combine"));
                vec![
                    at_each(ways(*salt), |ways| self.key(Change::Salt { ways, is_join }, step, "salt", ways)),
                    combine.unwrap_or_default(),
                ]
            }
            Kind::Combine { hot_key_fanout, .. } => {
                vec![at_each(ways(*hot_key_fanout), |ways| {
                    self.key(Change::HotKeyFanout(ways), step, "hot_key_fanout", ways)
                })]
            }
            Kind::GroupIntoBatches { sharded: false, .. } => vec![self.key(Change::ShardedKeys, step, "sharded", true)],
            _ => Vec::new(),
        };
        if let Some(keys) = keys_of(step).filter(|_| kind == Bottleneck::TooFewKeys || all.is_empty()) {
            all.push(at_each(ways(1), |ways| {
                let mut changes = set(step_path(step, "keys.count"), keys.count * f64::from(ways));
                let parts: Vec<_> =
                    keys.hot.iter().flat_map(|share| vec![share / f64::from(ways); ways as usize]).collect();
                changes.extend((!parts.is_empty()).then(|| (step_path(step, "keys.hot"), parts.into())));
                self.named(Change::FinerKey(ways), &step.name, changes)
            }));
        }
        all
    }

    /// For an element or a commit that is too large, at the step that the failure names.
    pub(super) fn smaller_items(&self, step: &Step) -> Vec<Strengths> {
        let mut upstream = std::iter::successors(Some(step), |step| Some(&self.job.steps[*step.inputs.first()?]));
        let grouping = upstream.clone().find(|step| matches!(step.kind, Kind::GroupByKey { .. }));
        let mut all = grouping.map(|step| self.spread_keys(step, 1.0, Bottleneck::HotKey)).unwrap_or_default();
        all.extend(step.reshuffle_after.then(|| self.key(Change::NoReshuffle, step, "reshuffle_after", false)));
        let sized = upstream.find(|step| step.element_size.is_some());
        all.extend(sized.map(|step| self.key(Change::PassReferences, step, "element_size", REFERENCE)));
        all
    }

    pub(super) fn break_fusion(&self, stage: &StageRun) -> Strengths {
        self.expander(stage)
            .or_else(|| self.fusion_breaks(stage).next())
            .map(|step| self.reshuffle(step))
            .unwrap_or_default()
    }

    pub(super) fn reshuffle(&self, step: &Step) -> Strengths {
        self.key(Change::Reshuffle, step, "reshuffle_after", true)
    }

    pub(super) fn shared_setup(&self, step: &Step) -> Strengths {
        let per_process = Unit::Time.write((step.setup_per_process + step.setup_per_instance).0);
        let setup = Value::Table([("per_process".to_owned(), per_process)].into_iter().collect());
        if step.setup_per_instance > Seconds::ZERO {
            self.key(Change::SharedSetup, step, "setup", setup)
        } else {
            Vec::new()
        }
    }

    pub(super) fn batched_calls(&self, step: &Step) -> Strengths {
        at_each([step.batch.map_or(100.0, |batch| batch.size * 10.0)], |n| {
            self.key(Change::BatchCalls(n), step, "batch_size", n)
        })
    }

    pub(super) fn fewer_calls(&self, step: &Step) -> Vec<Strengths> {
        let (run, Some(service)) = (&self.run, step.call.map(|call| &self.job.services[call.service])) else {
            return Vec::new();
        };
        let raised = at_each([2.0, 4.0, 10.0, 50.0], |factor| {
            self.named(Change::RaiseLimits(factor), &service.name, changes::raised_limits(service, factor.into()))
        });
        // The callers that the service can bear are the share of them that is not being held back.
        let stages =
            || run.stages.iter().filter(|stage| stage.steps.contains(&step.name)).map(|stage| stage.thread_time);
        let borne =
            1.0 - stages().map(|time| time.throttled.0).sum::<f64>() / stages().map(|time| time.total().0).sum::<f64>();
        let (workers, shares) =
            (f64::from(run.workers_peak), if run.outcome.works() { [1.1, 1.5, 2.0] } else { [0.9, 0.5, 0.2] });
        let sizes =
            shares.map(|share| (workers * share * borne).round().max(1.0)).into_iter().filter(|size| *size < workers);
        let counts_calls = service.calls_per_s.is_some() || service.max_connections.is_some();
        let batched = if counts_calls { self.batched_calls(step) } else { Vec::new() };
        // A stream's input does not slow down with its pool.
        let fewer = at_each(sizes.filter(|_| !self.job.is_streaming() || run.outcome.works()), |n| self.at_most(n));
        vec![raised, batched, fewer, self.patience(step), obvious(self.larger_pool([2.0]))]
    }

    pub(super) fn patience(&self, step: &Step) -> Strengths {
        let service = step.call.map(|call| &self.job.services[call.service]).filter(|of| of.backoff.is_some());
        service
            .map(|of| self.named(Change::WaitInTurn, &step.name, changes::without(service_path(of, "backoff"))))
            .unwrap_or_default()
    }
}
