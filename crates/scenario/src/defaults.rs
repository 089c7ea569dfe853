//! The number at a path for which a scenario states none.

use dfsim_core::{Bytes, BytesPerSecond, Job, Kind, Mode, Quantity, Sdk, Seconds, Service, Step, Window};

use crate::build::{self, Built};
use crate::document::Document;
use crate::format;
use crate::node::Node;
use crate::notes::Notes;
use crate::path::{Path, Segment};
use crate::pipeline_option::PipelineOption;
use crate::units::Unit;

/// What follows from the job, or else the default on the path's key. With it comes its unit, which is the path's usual
/// `unit` unless a preset limits bytes in place of elements.
pub(crate) fn of(path: &Path, unit: Unit, document: &Document) -> (Option<f64>, Unit) {
    let fixed = path.fixed_default().map(Node::as_number);
    let Ok(built) = build::job(document, &mut Notes::default()) else { return (fixed, unit) };
    let job = &built.job;
    let keys: Vec<_> = path.segments().iter().filter_map(Segment::key).collect();
    let number = match (&keys[..], &path.segments()[1..]) {
        (["options", name], _) => PipelineOption::named(name).and_then(|option| of_option(option, &built)),
        (["step", keys @ ..], [Segment::Step(_, name), ..]) => {
            job.steps.iter().find(|step| step.name == *name).and_then(|step| of_step(keys, step))
        }
        (["service", name, keys @ ..], _) => match job.services.iter().find(|service| service.name == *name) {
            Some(&Service { bytes_per_s: Some(speed), .. }) if keys == ["rate_limit"] => {
                return (Some(speed.0), Unit::Speed);
            }
            service => service.and_then(|service| of_service(keys, service)),
        },
        (keys, _) => of_job(keys, job),
    };
    (number.or(fixed), unit)
}

fn of_job(keys: &[&str], job: &Job) -> Option<f64> {
    Some(match (keys, job.mode) {
        (["model", name], _) => match (format::constant(name)?.get)(&job.model) {
            Quantity::Time(Seconds(number)) | Quantity::Size(Bytes(number)) => number,
            Quantity::Speed(BytesPerSecond(number)) | Quantity::Number(number) => number,
            Quantity::Switch(_) => return None,
        },
        (["job", "duration"], Mode::Streaming { duration }) => duration.0,
        (["target", "max_backlog"], Mode::Streaming { .. }) => job.max_backlog.0,
        (["prices", "vcpu_hour"], _) => job.prices.vcpu_hour,
        (["prices", "memory_gb_hour"], _) => job.prices.memory_gb_hour,
        (["prices", "disk_gb_hour"], _) => job.prices.disk_gb_hour,
        (["prices", "shuffle_gb"], _) => job.prices.shuffle_gb,
        (["prices", "streaming_engine_gb"], _) => job.prices.streaming_engine_gb,
        (["prices", "streaming_engine_unit"], _) => job.prices.streaming_engine_unit,
        (["prices", "gpu_hour"], _) if job.gpus().is_some() => job.prices.gpu_hour,
        (["prices", "compute_unit"], _) => job.prices.compute_unit.as_ref()?.price,
        _ => return None,
    })
}

fn of_option(option: PipelineOption, Built { job, disk_type, .. }: &Built) -> Option<f64> {
    use PipelineOption::*;
    let options = &job.options;
    Some(match option {
        NumWorkers => options.workers.into(),
        MinNumWorkers => options.autoscaling?.min_workers.into(),
        MaxNumWorkers => options.autoscaling?.max_workers.into(),
        DiskSizeGb => options.disk.size / Bytes::GIB,
        DiskThroughputMibps => disk_type.provisioned_mibps()?,
        HarnessThreads if !options.thread_scaling => {
            let per_process = job.sdk == Sdk::Python && job.is_streaming() && !options.single_process;
            let vcpus = if per_process { 1 } else { options.machine.vcpus };
            options.default_threads(job.sdk, job.is_streaming(), vcpus).into()
        }
        // An entry of the service options may have given these two.
        UtilizationHint => options.autoscaling?.target_cpu,
        MaxRuntimeSeconds => options.max_runtime.0,
        _ => return None,
    })
}

fn of_step(keys: &[&str], step: &Step) -> Option<f64> {
    Some(match (keys, &step.kind) {
        (["cpu", "mean"], _) => step.cpu.mean.0,
        (["cpu", "cv"], _) => step.cpu.cv?,
        (["wait", "mean"], _) => step.wait.mean.0,
        (["wait", "cv"], _) => step.wait.cv?,
        (["gpu", "mean"], _) => step.gpu?.per_element.mean.0,
        (["merge_cpu", "mean"], Kind::Combine { merge_cpu, .. }) => merge_cpu.mean.0,
        (["merge_cpu", "cv"], Kind::Combine { merge_cpu, .. }) => merge_cpu.cv?,
        (["keys", "count"], Kind::Combine { keys, .. }) => keys.count,
        (["window", "every"], Kind::Combine { window, .. } | Kind::GroupByKey { window, .. }) => {
            let Window::Fixed(size) = (*window)? else { return None };
            size.0
        }
        (["state", "lifetime"], _) => step.state?.lifetime.0,
        (["late", "share"], _) => 0.0,
        _ => return None,
    })
}

fn of_service(keys: &[&str], service: &Service) -> Option<f64> {
    Some(match keys {
        ["latency", "mean"] => service.latency.0,
        ["latency", "cv"] => service.latency_cv,
        ["rate_limit"] => service.elements_per_s?,
        ["call_limit"] => service.calls_per_s?,
        ["max_connections"] => service.max_connections?,
        ["quota_window"] if service.quota_window > Seconds::ZERO => service.quota_window.0,
        ["backoff", "initial"] => service.backoff.as_ref()?.initial.0,
        ["backoff", "max"] => service.backoff.as_ref()?.max.0,
        _ => return None,
    })
}
