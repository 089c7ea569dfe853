//! A time that varies, stated by its mean or by its percentiles.

use dfsim_core::{Cost, Seconds};

use crate::error::Checked;
use crate::field::Field;

/// Standard deviations from the median of a normal distribution to its 99th percentile.
const Z_99: f64 = 2.326_347_874_040_841;

/// Percentiles are those of a log-normal.
pub(crate) fn cost(node: Field) -> Checked<Cost> {
    if node.get("p50").or(node.get("p99")).is_none() {
        let mean = if node.get("cv").is_some() { node.need("mean", "\"1 ms\"")? } else { node.child("mean") };
        return Ok(Cost { mean: mean.read(), cv: node.stated("cv") });
    }
    let (median, tail) = (node.need("p50", "\"1 ms\"")?.as_number(), node.need("p99", "\"20 ms\"")?.as_number());
    if !(1.0..=1000.0).contains(&(tail / median)) {
        let problem = node.problem("`p99` must be between `p50` and 1,000 times `p50`");
        return Err(problem.help("state rarer and slower records as `slow_elements`"));
    }
    let variance = ((tail / median).ln() / Z_99).powi(2);
    Ok(Cost { mean: Seconds(median * (variance / 2.0).exp()), cv: Some(variance.exp_m1().sqrt()) })
}
