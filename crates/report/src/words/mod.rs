//! What a study found, as sentences.

mod action;
mod backlog;
mod evidence;
mod verdict;

pub use action::{action, gist};
pub(crate) use backlog::{is_past_the_end, when, why};
pub use evidence::{evidence, title};
pub use verdict::message;
