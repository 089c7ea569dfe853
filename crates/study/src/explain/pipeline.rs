//! Remedies that change the pipeline: how its work is divided, and how it calls services.

use super::remedies::{Doctor, Ladder, Remedy, doses, obvious, once};
use crate::diagnosis::{Bottleneck, keys_of};
use crate::knobs::{self, service_path, set, step_path};
use crate::lab::merged;
use crate::words::{count, number};
use dfsim_core::{Emits, Kind, Sdk, StageRun, Step};
use dfsim_scenario::{Unit, Value};

impl<'a> Doctor<'a> {
    pub(super) fn by_sdk(&self, step: &Step, [python, java, go]: [&'static str; 3]) -> &'static str {
        match self.exam.job.sdk_of(step) {
            Sdk::Python => python,
            Sdk::Java => java,
            Sdk::Go => go,
        }
    }

    pub(super) fn singleton(&self, step: &Step) -> &'static str {
        self.by_sdk(step, ["shared.Shared", "a static field", "sync.Once"])
    }

    /// Cuts a stage's input into pieces enough for its threads.
    pub(super) fn more_pieces(&self, kind: Bottleneck, step: &Step, stage: &StageRun) -> Vec<Ladder> {
        let streaming = self.exam.job.is_streaming();
        let threads = if streaming { self.exam.keys_needed(stage) * 1.5 } else { self.exam.threads_for(stage) };
        let (name, path) = (&step.name, |key: &str| step_path(step, key));
        let pieces = [threads.max(2.0 / stage.largest_share.max(1.0 / threads)), threads * 4.0];
        let with =
            |key: &str, action: &dyn Fn(u32) -> String| doses(pieces, |n| Remedy::new(action(n), set(path(key), n)));
        match (kind, &step.kind) {
            (Bottleneck::HotKey | Bottleneck::TooFewKeys, _) => {
                self.spread_keys(step, threads * stage.largest_share, kind)
            }
            (Bottleneck::TooFewPartitions, _) => {
                vec![with("partitions", &|n| format!("Give the source {n} partitions"))]
            }
            (Bottleneck::FixedShards, _) => {
                let option = self.by_sdk(step, ["num_shards", "withNumShards", "the shard count"]);
                let free = once(
                    format!("Drop {option} from {name}, so that Dataflow chooses"),
                    knobs::without(path("shards")),
                );
                vec![free, with("shards", &|n| format!("Write {n} shards in {name}"))]
            }
            (Bottleneck::UnsplittableInput | Bottleneck::Stragglers, Kind::Read(source)) => {
                let whole = match (source.compressed, source.splittable) {
                    (true, _) => once("Store the input as Avro or Parquet, which split", set(path("format"), "avro")),
                    (_, false) => once(format!("Make {name} a splittable DoFn"), set(path("splittable"), true)),
                    _ if source.reports_progress => Vec::new(),
                    _ => once(format!("Have {name} report progress and split"), set(path("reports_progress"), true)),
                };
                let more = match source.splittable {
                    true => with("initial_splits", &|n| format!("Split {name} into {n} ranges at the start")),
                    false => with("files", &|n| format!("Store the input as {n} equal files")),
                };
                vec![whole, more]
            }
            (Bottleneck::SlowElement, _) if !step.slow_elements.is_empty() => {
                let tenths = step.slow_elements.iter().map(|slow| {
                    let entry = [("count", (slow.count * 10).into()), ("cpu", Unit::Time.write(slow.cpu.0 / 10.0))];
                    Value::Table(entry.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
                });
                let action = format!("Cut each slow record into 10 before {name}, or make it a splittable DoFn");
                vec![once(action, set(path("slow_elements"), tenths.collect::<Vec<_>>()))]
            }
            (Bottleneck::SlowElement, _) => vec![self.faster_machine()],
            _ => Vec::new(),
        }
    }

    /// `excess` is how many threads' worth of work the heaviest key holds.
    pub(super) fn spread_keys(&self, step: &Step, excess: f64, kind: Bottleneck) -> Vec<Ladder> {
        let (name, path) = (&step.name, |key: &str| step_path(step, key));
        let ways =
            |now: u32| [2.0, 8.0].map(|more| (f64::from(now) * excess.max(1.0) * more).min(1e4).log2().ceil().exp2());
        let mut ladders = match &step.kind {
            Kind::GroupByKey { salt, collects, emits, .. } => {
                let join =
                    if step.inputs.len() > 1 { "copying the smaller side to each" } else { "then merge the parts" };
                let mut ladders = vec![doses(ways(*salt), |ways| {
                    Remedy::new(format!("Salt the keys of {name} {ways} ways, {join}"), set(path("salt"), ways))
                })];
                if !collects && *emits == Emits::Keys && step.inputs.len() == 1 {
                    let combine = self.by_sdk(step, ["CombinePerKey", "Combine.perKey", "beam.CombinePerKey"]);
                    let action = format!("If its values can be merged in any order, make {name} a {combine}");
                    ladders.push(once(action, set(path("kind"), "combine")));
                }
                ladders
            }
            Kind::Combine { hot_key_fanout, .. } => vec![doses(ways(*hot_key_fanout), |ways| {
                let how =
                    self.by_sdk(step, ["with_hot_key_fanout", "withHotKeyFanout", "a first combine on a salted key "]);
                Remedy::new(format!("Fan {name} out: {how}({ways})"), set(path("hot_key_fanout"), ways))
            })],
            Kind::GroupIntoBatches { sharded: false, .. } => {
                let how = self.by_sdk(step, ["GroupIntoBatches.WithShardedKey", "withShardedKey()", "a sharded key"]);
                vec![once(format!("Let Dataflow shard the keys of {name}: {how}"), set(path("sharded"), true))]
            }
            _ => Vec::new(),
        };
        if let Some(keys) = keys_of(step).filter(|_| kind == Bottleneck::TooFewKeys || ladders.is_empty()) {
            ladders.push(doses(ways(1), |ways| {
                let mut changes = set(path("keys.count"), (keys.count * f64::from(ways)) as i64);
                if !keys.hot.is_empty() {
                    let parts = keys.hot.iter().flat_map(|share| vec![share / f64::from(ways); ways as usize]);
                    changes.insert(path("keys.hot"), parts.collect::<Vec<_>>().into());
                }
                Remedy::new(format!("If its logic allows, give {name} a finer key, {ways} for each one now"), changes)
            }));
        }
        ladders
    }

    pub(super) fn break_fusion(&self, stage: &'a StageRun) -> Ladder {
        let first = || self.exam.fusion_breaks(stage).first().copied();
        let step = self.exam.expander(stage).or_else(first).filter(|step| !step.reshuffle_after);
        step.map(|step| self.reshuffle(step)).unwrap_or_default()
    }

    pub(super) fn reshuffle(&self, step: &Step) -> Ladder {
        let how = self.by_sdk(step, ["beam.Reshuffle()", "Redistribute.arbitrarily()", "beam.Reshuffle"]);
        once(format!("Add {how} after {}", step.name), set(step_path(step, "reshuffle_after"), true))
    }

    pub(super) fn shared_setup(&self, step: &Step) -> Ladder {
        let per_process = Unit::Time.write((step.setup_per_process + step.setup_per_instance).0);
        let setup = Value::Table([("per_process".to_owned(), per_process)].into_iter().collect());
        let action = format!("Set {} up once a process, with {}", step.name, self.singleton(step));
        once(action, set(step_path(step, "setup"), setup))
    }

    pub(super) fn batched_calls(&self, step: &Step) -> Ladder {
        let size = step.batch.map_or(100.0, |batch| batch.size * 10.0);
        let how = self
            .by_sdk(step, ["BatchElements", "a buffer flushed in @FinishBundle", "a buffer flushed in FinishBundle"]);
        let action = format!("Send {} elements a call from {}, with {how}", number(size), step.name);
        once(action, set(step_path(step, "batch_size"), size as i64))
    }

    pub(super) fn fewer_calls(&self, step: &Step) -> Vec<Ladder> {
        let (job, run) = (self.exam.job, self.exam.run);
        let Some(service) = step.call.map(|call| &job.services[call.service]) else { return Vec::new() };

        let mut ladders = Vec::new();

        // The callers that the service can bear are the share of them that is not being held back.
        let stages =
            || run.stages.iter().filter(|stage| stage.steps.contains(&step.name)).map(|stage| stage.thread_time);
        let borne =
            1.0 - stages().map(|time| time.throttled.0).sum::<f64>() / stages().map(|time| time.total().0).sum::<f64>();
        let shares = if run.outcome.works() { [1.1, 1.5, 2.0] } else { [0.95, 0.5, 0.2] }.map(|share| share * borne);
        let workers = f64::from(run.workers_peak);
        let round = |size: f64| if run.outcome.works() { size.ceil() } else { size.floor().max(1.0) };
        ladders.push(doses(
            shares.map(|share| round(workers * share)).into_iter().filter(|size| *size < workers),
            |workers| {
                let action = format!("Call from at most {}", count(workers, "worker"));
                Remedy::new(action, merged(&knobs::pool(self.scenario, job, workers), &self.floor(None)))
            },
        ));
        if service.calls_per_s.is_some() || service.max_connections.is_some() {
            ladders.push(self.batched_calls(step));
        }
        let limits = ["rate_limit", "call_limit", "max_connections"].map(|key| service_path(service, key));
        let stated: Vec<_> = limits.iter().filter_map(|path| Some((path, self.scenario.number(path).ok()?))).collect();
        let stated: Vec<_> = stated.into_iter().filter(|(_, limit)| limit.value.is_some_and(f64::is_finite)).collect();
        ladders.push(doses(
            [self.shortfall(), self.shortfall() * 4.0, self.shortfall() * 16.0]
                .into_iter()
                .take(if run.outcome.works() { 1 } else { 3 }),
            |factor| {
                let raised = stated
                    .iter()
                    .filter_map(|(path, limit)| Some(((*path).clone(), limit.write(limit.value? * f64::from(factor)))));
                Remedy::new(format!("Have the limits of {} raised {factor} times", service.name), raised.collect())
            },
        ));
        ladders.extend([self.patience(step), obvious(self.larger_pool([2.0]))]);
        ladders
    }

    pub(super) fn patience(&self, step: &Step) -> Ladder {
        let service = step.call.map(|call| &self.exam.job.services[call.service]).filter(|of| of.backoff.is_some());
        let action = format!("Make {} wait its turn, with a rate limiter and no cap on retries", step.name);
        service.map(|of| once(action, knobs::without(service_path(of, "backoff")))).unwrap_or_default()
    }
}
