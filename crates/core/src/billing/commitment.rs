//! A committed use discount: a fixed spend for every hour, used or not. <https://cloud.google.com/dataflow/docs/cuds>

use serde::Serialize;

use super::Bill;
use crate::Seconds;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Commitment {
    /// The share taken off what it covers.
    pub discount: f64,
    /// USD paid each hour. The best amount when absent.
    pub per_hour: Option<f64>,
}

/// USD an hour.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CommitmentUse {
    pub per_hour_usd: f64,
    /// Against having none. Below zero if it does not pay.
    pub saves_per_hour_usd: f64,
    pub best_per_hour_usd: f64,
    pub best_saves_per_hour_usd: f64,
}

/// What a commitment does to a bill: the spend that it takes off, and the part of its fee that buys nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cover {
    saved: f64,
    unused: f64,
}

/// A stretch of about an hour, and the spend in it that a commitment can cover.
type Hour = (Seconds, f64);

impl Commitment {
    pub(crate) fn cover(self, per_hour: f64, hours: &[Hour]) -> Cover {
        hours.iter().fold(Cover::default(), |sum, &(length, spend)| {
            let fee = per_hour * (length / Seconds::HOUR);
            let covered = spend.min(fee / (1.0 - self.discount));
            let unused = (fee - covered * (1.0 - self.discount)).max(0.0);
            Cover { saved: sum.saved + covered * self.discount, unused: sum.unused + unused }
        })
    }

    /// Over these hours, which are equally long.
    pub(crate) fn used(self, hours: &[Hour]) -> CommitmentUse {
        let mut spends: Vec<_> = hours.iter().map(|&(length, spend)| spend / (length / Seconds::HOUR)).collect();
        spends.sort_by(f64::total_cmp);
        // One more dollar pays if the hours that leave it unused are a smaller share than the discount.
        let idle = ((self.discount * spends.len() as f64 - 1e-9).ceil() as usize).saturating_sub(1);
        let best = spends.get(idle).map_or(0.0, |spend| spend * (1.0 - self.discount));
        let length = hours.iter().map(|&(length, _)| length).sum::<Seconds>() / Seconds::HOUR;
        let saves = |per_hour| {
            let Cover { saved, unused } = self.cover(per_hour, hours);
            (saved - unused) / length
        };
        let per_hour_usd = self.per_hour.unwrap_or(best);
        CommitmentUse {
            per_hour_usd,
            saves_per_hour_usd: saves(per_hour_usd),
            best_per_hour_usd: best,
            best_saves_per_hour_usd: saves(best),
        }
    }
}

impl Bill {
    /// What a commitment can cover: not disks, and not GPUs.
    pub(crate) fn eligible(&self) -> f64 {
        self.vcpu + self.memory + self.streaming_engine + self.compute_units
    }

    pub(crate) fn covered(mut self, Cover { saved, unused }: Cover) -> Self {
        let kept = if saved > 0.0 { 1.0 - saved / self.eligible() } else { 1.0 };
        for line in [&mut self.vcpu, &mut self.memory, &mut self.streaming_engine, &mut self.compute_units] {
            *line *= kept;
        }
        Self { total: self.total - saved + unused, unused_commitment: unused, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten hours: `busy` of them at $30, and the rest at $10.
    fn used(discount: f64, per_hour: Option<f64>, busy: usize) -> [f64; 2] {
        let hours: Vec<_> = (0..10).map(|hour| (Seconds::HOUR, if hour < busy { 30.0 } else { 10.0 })).collect();
        let used = Commitment { discount, per_hour }.used(&hours);
        [used.per_hour_usd, used.saves_per_hour_usd].map(|usd| (usd * 1e6).round() / 1e6)
    }

    #[test]
    fn the_peak_is_worth_covering_above_sixty_percent_of_the_hours_at_forty_percent_off() {
        // Covering $10 costs $6. Covering $30 costs $18, against a mean of $24.
        assert_eq!([used(0.4, None, 5), used(0.4, None, 7), used(0.2, None, 7)], [[6.0, 4.0], [18.0, 6.0], [8.0, 2.0]]);
    }

    #[test]
    fn too_large_an_amount_loses_money() {
        assert_eq!(used(0.4, Some(18.0), 1), [18.0, -6.0]);
    }
}
