//! The first split of a bounded input into bundles, with the sizes that each SDK's bounded source aims at. Dataflow
//! does not publish how it splits a shuffle; `shuffle_split_size` times the same sizes is assumed. The pool's size plays no part.

use super::keys::KeySpread;
use super::task::Amount;
use crate::random::Seed;
use crate::{Bytes, Files, Sdk, Source};

/// Pieces grow past the SDK's size where there would be more than this, as on an input of a quarter of a petabyte.
const MOST_PIECES: f64 = 4e6;
/// Key ranges are dealt in this many lots, so that a hot key can fall anywhere in the order.
const LOTS: f64 = 32.0;

/// A run of equal bundles, which are made one at a time as threads ask for them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pieces {
    pub count: f64,
    pub each: Amount,
    /// The parts that rebalancing can cut each into: its elements, its keys, or 1.
    pub units: f64,
}

fn target_size(total: Bytes, sdk: Sdk) -> Bytes {
    let size = match sdk {
        Sdk::Python => Bytes(1000.0 * total.0.sqrt()).max(Bytes::MIB),
        Sdk::Java => (total / 20.0).min(Bytes::MIB * 64.0),
        Sdk::Go => Bytes::MIB * 64.0,
    };
    size.max(total / MOST_PIECES)
}

/// The values that a piece should hold.
pub(crate) fn target_values(values: f64, element_size: Bytes, sdk: Sdk) -> f64 {
    let element_size = element_size.max(Bytes(1.0));
    (target_size(element_size * values, sdk) / element_size).max(1.0)
}

/// Deals `values` in about `units` whole units into `pieces` that differ by one unit at most.
fn deal(values: f64, keys: f64, units: f64, pieces: f64) -> impl Iterator<Item = Pieces> {
    let units = units.round().max(1.0);
    let pieces = pieces.clamp(1.0, units);
    let (small, larger) = ((units / pieces).floor(), units % pieces);
    let run = move |(count, each): (f64, f64)| Pieces {
        count,
        each: Amount { values: values / units * each, keys: keys / units * each, bundles: 1.0 },
        units: each,
    };
    [(larger, small + 1.0), (pieces - larger, small)]
        .into_iter()
        .map(run)
        .filter(move |run| run.count > 0.0 && values > 0.0)
}

/// Each file is cut on its own, and a tail under a quarter of the target joins the piece before.
pub(crate) fn split_files(source: &Source, element_size: Bytes, sdk: Sdk) -> Vec<Pieces> {
    let total = source.elements;
    let files = match &source.files {
        Files::Equal(count) => {
            let count = (*count as f64).min(total.floor()).max(1.0);
            vec![(count, total / count)]
        }
        Files::Sized(sizes) => {
            let sum: f64 = sizes.iter().sum();
            sizes.iter().map(|size| (1.0, total * size / sum)).collect()
        }
    };
    let cut = |(count, elements): (f64, f64)| {
        let pieces = match source.initial_splits {
            _ if !source.splittable => 1.0,
            Some(splits) => (splits as f64 * elements / total).round(),
            None => (elements / target_values(total, element_size, sdk) + 0.75).floor(),
        };
        let divisible = source.splittable && source.reports_progress;
        deal(elements, 0.0, elements, pieces).map(move |run| Pieces {
            count: run.count * count,
            units: if divisible { run.units } else { 1.0 },
            ..run
        })
    };
    files.into_iter().flat_map(cut).collect()
}

pub(crate) fn split_elements(values: f64, target: f64) -> Vec<Pieces> {
    deal(values, 0.0, values, (values / target).round()).collect()
}

/// Light keys share a piece and a heavy key gets its own, in an order that stands for the hash of the keys.
pub(crate) fn split_keys(keys: &KeySpread, values: f64, target: f64, seed: Seed) -> Vec<Pieces> {
    let mut lots = Vec::new();
    for (nth, group) in (0..).zip(keys.groups()) {
        let held = group.count * group.share * values;
        let present = group.count.min(held);
        // A group's places do not depend on the others', so that a little more data leaves a hot key where it was.
        let mut places = (0..).map(|lot| seed.nth(nth).nth(lot).uniform());
        for run in deal(held, present, present, (held / target).round()) {
            let counts = deal(run.count, 0.0, run.count, LOTS).flat_map(|lot| vec![lot.units; lot.count as usize]);
            lots.extend(counts.map(|count| Pieces { count, ..run }).zip(&mut places));
        }
    }
    lots.sort_by(|a, b| a.1.total_cmp(&b.1));
    lots.into_iter().map(|(lot, _)| lot).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(pieces: &[Pieces]) -> f64 {
        pieces.iter().map(|run| run.count).sum()
    }

    #[test]
    fn each_sdk_aims_at_its_own_size() {
        // Python aims at 1000 x sqrt(1e12) = 1 GB; Java and Go at 64 MiB; Java at a twentieth of a small input.
        let split = |elements, sdk| count(&split_files(&Source::new(elements, 1), Bytes(1000.0), sdk));
        assert_eq!([split(1e9, Sdk::Python), split(1e9, Sdk::Go), split(1e4, Sdk::Java)], [1000.0, 14_901.0, 20.0]);
    }

    #[test]
    fn no_piece_holds_part_of_an_element() {
        let pieces = split_files(&Source { initial_splits: Some(3), ..Source::new(7.0, 1) }, Bytes(1.0), Sdk::Go);
        assert_eq!(pieces.iter().map(|run| (run.count, run.each.values)).collect::<Vec<_>>(), [(1.0, 3.0), (2.0, 2.0)]);
    }
}
