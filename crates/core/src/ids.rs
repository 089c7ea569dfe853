//! Indices, as types that cannot be mixed up. Steps and services keep the plain indices of the public [`Job`](crate::Job).

use std::ops::{Index, IndexMut};

macro_rules! id {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $name(u32);

        impl Id for $name {
            #[inline]
            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }

        id!(@index $name, [T]);
        id!(@index $name, Vec<T>);
    )*};
    (@index $name:ident, $list:ty) => {
        impl<T> Index<$name> for $list {
            type Output = T;
            #[inline]
            fn index(&self, id: $name) -> &T {
                &self[id.0 as usize]
            }
        }

        impl<T> IndexMut<$name> for $list {
            #[inline]
            fn index_mut(&mut self, id: $name) -> &mut T {
                &mut self[id.0 as usize]
            }
        }
    };
}

pub(crate) trait Id: Copy {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;

    /// The first `count` of them.
    fn first(count: usize) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (0..count).map(Self::new)
    }

    /// Each item with its id.
    fn zip<I: IntoIterator>(items: I) -> impl Iterator<Item = (Self, I::Item)> {
        items.into_iter().enumerate().map(|(index, item)| (Self::new(index), item))
    }
}

id! {
    /// Among the jobs of a simulation.
    JobId;
    /// Among a job's pools.
    PoolId;
    /// Among a pool's VMs. It is used again once its VM has gone.
    WorkerId;
    /// Among a job's fused stages.
    StageId;
    /// Among a pool's loads.
    LoadId;
    /// Among a streaming job's queues.
    QueueId;
}
