//! The bill, as <https://cloud.google.com/dataflow/pricing> meters it. A GB is a GiB there, and so here.

mod commitment;

pub(crate) use commitment::Cover;
pub use commitment::{Commitment, CommitmentUse};

use serde::Serialize;

use crate::Bytes;

/// USD, already chosen for the job's mode and disk type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prices {
    pub vcpu_hour: f64,
    pub memory_gb_hour: f64,
    pub disk_gb_hour: f64,
    pub shuffle_gb: f64,
    /// `(gb, share)`: the next `gb` of a job's shuffle count at `share`. The rest counts in full.
    pub shuffle_tiers: Vec<(f64, f64)>,
    pub streaming_engine_gb: f64,
    pub streaming_engine_unit: f64,
    pub gpu_hour: f64,
    /// Set under Prime, where compute units replace vCPU, memory, Shuffle and Streaming Engine.
    pub compute_unit: Option<ComputeUnit>,
    /// Streaming only.
    pub commitment: Option<Commitment>,
    /// The share taken off everything.
    pub discount: f64,
    /// Whether they are a region's that follow from another's, and were not published.
    pub is_estimate: bool,
}

/// Prime's Data Compute Unit: an hour of one vCPU with `memory`. Other use converts at the plain prices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ComputeUnit {
    pub price: f64,
    pub memory: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Usage {
    pub vcpu_hours: f64,
    pub memory_gb_hours: f64,
    pub disk_gb_hours: f64,
    /// Processed by Dataflow Shuffle, before its tiers.
    pub shuffle_gb: f64,
    pub streaming_engine_gb: f64,
    /// Streaming Engine's, where they are billed in place of its data.
    pub compute_units: f64,
    pub gpu_hours: f64,
}

/// USD, after discounts. The parts add up to `total`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Bill {
    pub total: f64,
    pub vcpu: f64,
    pub memory: f64,
    pub disk: f64,
    pub shuffle: f64,
    pub streaming_engine: f64,
    /// Prime's, or Streaming Engine's.
    pub compute_units: f64,
    pub gpu: f64,
    /// What a commitment costs in the hours that do not use it up.
    pub unused_commitment: f64,
}

impl Prices {
    /// Before any commitment.
    pub fn bill(&self, usage: &Usage) -> Bill {
        let mut vcpu = usage.vcpu_hours * self.vcpu_hour;
        let mut memory = usage.memory_gb_hours * self.memory_gb_hour;
        let mut shuffle = self.billable_shuffle_gb(usage.shuffle_gb) * self.shuffle_gb;
        let mut streaming_engine = usage.streaming_engine_gb * self.streaming_engine_gb;
        let mut compute_units = usage.compute_units * self.streaming_engine_unit;
        if let Some(unit) = self.compute_unit {
            let plain_price = self.vcpu_hour + unit.memory / Bytes::GIB * self.memory_gb_hour;
            let lines = [&mut vcpu, &mut memory, &mut shuffle, &mut streaming_engine];
            let plain = lines.map(std::mem::take).iter().sum::<f64>() + compute_units;
            compute_units = if plain_price > 0.0 { plain / plain_price * unit.price } else { 0.0 };
        }
        let (disk, gpu) = (usage.disk_gb_hours * self.disk_gb_hour, usage.gpu_hours * self.gpu_hour);
        let lines =
            [vcpu, memory, disk, shuffle, streaming_engine, compute_units, gpu].map(|it| it * (1.0 - self.discount));
        let ([vcpu, memory, disk, shuffle, streaming_engine, compute_units, gpu], total) = (lines, lines.iter().sum());
        Bill { total, vcpu, memory, disk, shuffle, streaming_engine, compute_units, gpu, unused_commitment: 0.0 }
    }

    fn billable_shuffle_gb(&self, mut left: f64) -> f64 {
        let mut billable = 0.0;
        for &(gb, share) in &self.shuffle_tiers {
            billable += left.min(gb) * share;
            left -= left.min(gb);
        }
        billable + left
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shuffle_is_billed_by_tier() {
        let prices = Prices { shuffle_gb: 1.0, shuffle_tiers: vec![(250.0, 0.25), (4870.0, 0.5)], ..Prices::default() };
        let cost = |shuffle_gb| prices.bill(&Usage { shuffle_gb, ..Usage::default() }).total;
        assert_eq!([cost(100.0), cost(1250.0), cost(6120.0)], [25.0, 562.5, 3497.5]);
    }

    #[test]
    fn prime_bills_units_beside_disks() {
        let prices = Prices {
            vcpu_hour: 0.5,
            memory_gb_hour: 0.125,
            disk_gb_hour: 1.0,
            compute_unit: Some(ComputeUnit { price: 2.0, memory: Bytes::GIB * 4.0 }),
            ..Prices::default()
        };
        let bill =
            prices.bill(&Usage { vcpu_hours: 10.0, memory_gb_hours: 40.0, disk_gb_hours: 3.0, ..Usage::default() });
        assert_eq!(bill, Bill { total: 23.0, disk: 3.0, compute_units: 20.0, ..Bill::default() });
    }
}
