//! The event queue, and the speed tricks that go with it. The queue is a tournament tree over the workers, each of which knows its own next event. Changing a worker's
//! time replaces its entry, so no stale event is ever left behind.

use std::hint::select_unpredictable;
use std::ops::{Index, IndexMut};

use prefetch_index::prefetch_index;

/// A time and an index in one word that compares as an integer. The index replaces the time's lowest `BITS` bits, so
/// it breaks ties, and times that agree to about ten digits count as ties.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key<const BITS: u32>(u64);

impl<const BITS: u32> Key<BITS> {
    pub(crate) const INDICES: usize = 1 << BITS;
    const MASK: u64 = (1 << BITS) - 1;

    #[inline]
    pub(crate) fn new(time: f64, index: usize) -> Self {
        debug_assert!(time.is_sign_positive() && !time.is_nan() && index < Self::INDICES);
        Self(time.to_bits() & !Self::MASK | index as u64)
    }

    #[inline]
    pub(crate) fn time(self) -> f64 {
        f64::from_bits(self.0 & !Self::MASK)
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        (self.0 & Self::MASK) as usize
    }
}

pub(crate) type WorkerKey = Key<18>;

/// Leaves in the second half; each node above holds the least of its two children.
pub(crate) struct Tournament(Vec<WorkerKey>);

impl Tournament {
    pub(crate) fn new() -> Self {
        Self(vec![Key::new(f64::INFINITY, 0); 2])
    }

    pub(crate) fn reserve(&mut self, entries: usize) {
        let (old, new) = (self.0.len() / 2, entries.next_power_of_two());
        if new > old {
            let mut nodes = vec![Key::new(f64::INFINITY, 0); 2 * new];
            nodes[new..new + old].copy_from_slice(&self.0[old..]);
            (1..new).rev().for_each(|node| nodes[node] = nodes[2 * node].min(nodes[2 * node + 1]));
            self.0 = nodes;
        }
    }

    #[inline]
    pub(crate) fn set(&mut self, index: usize, time: f64) {
        let mut node = self.0.len() / 2 + index;
        let mut least = Key::new(time, index);
        while node > 1 {
            self.0[node] = least;
            least = least.min(self.0[node ^ 1]);
            node /= 2;
        }
        self.0[1] = least;
    }

    #[inline]
    pub(crate) fn first(&self) -> usize {
        self.0[1].index()
    }
}

/// A heap whose nodes have four children, of which the least is found without a branch. They lie side by side from a
/// multiple of four, and places past the last key hold a key that is never the least.
#[derive(Debug, Default)]
pub(crate) struct Heap<const BITS: u32> {
    nodes: Vec<Key<BITS>>,
    len: usize,
}

impl<const BITS: u32> Heap<BITS> {
    const ROOT: usize = 3;
    const VACANT: Key<BITS> = Key(u64::MAX);

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn first(&self) -> Key<BITS> {
        self.nodes[Self::ROOT]
    }

    pub(crate) fn push(&mut self, key: Key<BITS>) {
        let last = Self::ROOT + self.len;
        self.nodes.resize(self.nodes.len().max((last + 1).next_multiple_of(4).max(8)), Self::VACANT);
        self.len += 1;
        self.raise(last, key);
    }

    #[inline]
    pub(crate) fn replace_first(&mut self, key: Key<BITS>) {
        self.sink(Self::ROOT, key);
    }

    /// Takes out the key with this index.
    pub(crate) fn remove(&mut self, index: usize) {
        let found = self.nodes[Self::ROOT..].iter().position(|key| key.index() == index);
        let node = Self::ROOT + found.expect("the index is in the heap");
        self.len -= 1;
        let last = std::mem::replace(&mut self.nodes[Self::ROOT + self.len], Self::VACANT);
        if last.index() != index {
            if last < self.nodes[node] { self.raise(node, last) } else { self.sink(node, last) }
        }
    }

    fn raise(&mut self, mut node: usize, key: Key<BITS>) {
        while node > Self::ROOT && key < self.nodes[node / 4 + 2] {
            self.nodes[node] = self.nodes[node / 4 + 2];
            node = node / 4 + 2;
        }
        self.nodes[node] = key;
    }

    #[inline]
    fn sink(&mut self, mut node: usize, mut key: Key<BITS>) {
        while let Some(&[a, b, c, d]) = self.nodes.as_chunks().0.get(node - 2) {
            let (left, right) = (a.min(b), c.min(d));
            let least = left.min(right);
            let child = 4 * (node - 2) + select_unpredictable(right < left, 2 + usize::from(d < c), usize::from(b < a));
            // Where the key belongs is a coin toss. So go on to a leaf, and from there on put back what was found.
            self.nodes[node] = key.min(least);
            (node, key) = (child, key.max(least));
        }
        self.nodes[node] = key;
    }
}

/// What the keys of a heap stand for, by index. Each value starts a cache line, and can be fetched ahead of its event.
#[derive(Debug)]
pub(crate) struct Slots<T> {
    slots: Vec<Slot<T>>,
    free: Vec<usize>,
}

#[derive(Debug)]
#[repr(C, align(64))]
struct Slot<T> {
    /// Takes no room: it gives the address of each line without reading one.
    lines: [[u8; 64]; 0],
    value: Option<T>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slots<T> {
    pub(crate) fn insert(&mut self, value: T) -> usize {
        let index = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Slot { lines: [], value: None });
            self.slots.len() - 1
        });
        self.slots[index].value = Some(value);
        index
    }

    pub(crate) fn remove(&mut self, index: usize) -> T {
        self.free.push(index);
        self.slots[index].value.take().expect("the slot is in use")
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.slots.iter().enumerate().filter_map(|(index, slot)| Some((index, slot.value.as_ref()?)))
    }

    /// The value is next read many events from now, which is time enough to fetch it from memory.
    #[inline]
    pub(crate) fn expect_use_of(&self, index: usize) {
        let slot = &self.slots[index];
        (0..size_of::<Slot<T>>() / 64).for_each(|line| prefetch_index(slot.lines.as_slice(), line));
    }
}

impl<T> Index<usize> for Slots<T> {
    type Output = T;
    #[inline]
    fn index(&self, index: usize) -> &T {
        self.slots[index].value.as_ref().expect("the slot is in use")
    }
}

impl<T> IndexMut<usize> for Slots<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        self.slots[index].value.as_mut().expect("the slot is in use")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Seed;

    #[test]
    fn a_heap_gives_the_least_through_any_changes() {
        let (mut heap, mut keys) = (Heap::<16>::default(), std::collections::BTreeSet::<Key<16>>::new());
        for round in 0..5000 {
            let (time, choice) = (Seed(round).uniform(), Seed(round).nth(1).uniform());
            // It grows, and then empties again and again.
            if keys.is_empty() || choice < if round < 1000 { 0.5 } else { 0.2 } {
                heap.push(Key::new(time, round as usize));
                keys.insert(Key::new(time, round as usize));
            } else if choice < 0.7 {
                let key = Key::new(time, keys.pop_first().unwrap().index());
                heap.replace_first(key);
                keys.insert(key);
            } else {
                let key = *keys.iter().nth((time * keys.len() as f64) as usize).unwrap();
                heap.remove(key.index());
                keys.remove(&key);
            }
            assert_eq!(heap.len(), keys.len());
            assert!(keys.first().is_none_or(|&least| least == heap.first()), "round {round}");
        }
    }

    #[test]
    fn the_first_is_the_least_through_changes_and_growth() {
        let (mut tree, mut times) = (Tournament::new(), Vec::new());
        for round in 0..500 {
            if round % 7 == 0 {
                times.push(f64::INFINITY);
                tree.reserve(times.len());
            }
            let index = (Seed(round).uniform() * times.len() as f64) as usize;
            times[index] = Seed(round).nth(1).uniform();
            tree.set(index, times[index]);
            assert_eq!(times[tree.first()], times.iter().copied().fold(f64::INFINITY, f64::min));
        }
    }
}
