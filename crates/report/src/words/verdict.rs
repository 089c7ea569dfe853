//! A goal's figure beside its limit.

use dfsim_core::Outcome;
use dfsim_study::target::{Figure, Goal, Verdict};

use super::when;
use crate::text::{number, percent, usd};

/// To follow "it": `takes 33 min; the deadline is 20 min`.
pub fn message(Verdict { goal, figure, .. }: &Verdict) -> String {
    match figure {
        Figure::Outcome { outcome, failure, behind } => {
            let why = failure.as_ref().map(|failure| format!(": {}", failure.message)).unwrap_or_default();
            match outcome {
                Outcome::Succeeded => "succeeds".into(),
                Outcome::KeepsUp => "keeps up".into(),
                Outcome::FallsBehind => format!("falls behind, by up to {behind}"),
                Outcome::Stalled => format!("stalls{why}"),
                Outcome::Failed => format!("fails{why}"),
            }
        }
        Figure::Time { is: None, .. } => "meets no fault, so `target.max_recovery` is not put to the test".into(),
        Figure::Time { is: Some(is), limit } => match goal {
            Goal::MaxLatency => format!("has a p99 latency of {is}; the limit is {limit}"),
            Goal::MaxRecovery => format!("takes {is} to catch up after a fault; the limit is {limit}"),
            _ => format!("takes {is}; the deadline is {limit}"),
        },
        Figure::Backlog { worst, simulated, limit } => {
            let behind = worst.as_ref().map_or("is never behind its own traffic".into(), |worst| {
                format!("is {} behind its own traffic {}, and catches up later", worst.backlog, when(*simulated, worst))
            });
            format!("{behind}; the limit is {limit}, which `target.max_backlog` sets")
        }
        Figure::Cost { is, limit, is_hourly } => {
            format!("costs {}{}; the limit is {}", usd(*is), if *is_hourly { " an hour" } else { "" }, usd(*limit))
        }
        Figure::Vcpus { is, limit } => {
            format!("uses {} vCPUs; the quota is {}", number((*is).into()), number((*limit).into()))
        }
        Figure::FleetVcpus { is, limit } => {
            format!("is in a fleet of {} vCPUs; its `max_vcpus` is {}", number((*is).into()), number((*limit).into()))
        }
        Figure::Memory { needed, limit, headroom } => {
            let each = if *goal == Goal::GpuMemory { "GPU" } else { "worker" };
            format!("needs {needed} of {limit} a {each}; {} must stay free", percent(*headroom))
        }
        Figure::Draws { odds, confidence, deciding_miss } => {
            let must = percent(*confidence);
            let share = odds.map_or(format!("under {must} of the draws"), |odds| {
                format!("{} of {} draws; {must} must", odds.met, odds.draws)
            });
            let how = deciding_miss.as_ref().map(|miss| format!(". In the draw that decides, it {}", message(miss)));
            format!("meets the target in {share}{}", how.unwrap_or_default())
        }
    }
}
