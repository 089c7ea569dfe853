//! The numbers that set how widely `plan` searches. None of them changes what a pool costs, or whether it passes.

/// For the progress bar.
pub(super) const USUAL_RUNS: usize = 1000;

/// Pools within this factor of the cheapest count as no dearer.
pub(super) const TIE: f64 = 1.02;
/// A move must save this factor for the search to go on from it.
pub(super) const PROGRESS: f64 = 1.007;
/// Times that every kind of move is tried, at most.
pub(super) const PASSES: usize = 5;
/// The `Run::effort` in all after which there are no further passes: 5 to 20 s of one core.
pub(super) const MOST_EFFORT: u64 = 400_000_000;
/// After one pass, a fixed or an autoscaled pool is left if it costs this many times as much as the other kind.
pub(super) const FAR_BEHIND: f64 = 1.15;
/// Pools that may fail in the full draws before the search gives up, and how many of those start it afresh.
pub(super) const CONFIRMATIONS: usize = 12;
pub(super) const EXPLORATIONS: usize = 3;

/// The most that a stream may spend on its launch by starting at its ceiling, in hours of its settled cost.
pub(super) const DEAREST_LAUNCH: f64 = 3.0;
/// Combinations of the lists in `[plan]` that are looked through for one that Dataflow would start.
pub(super) const MOST_STARTS: usize = 1000;

/// Runs to find the workers and memory of one kind of pool, at most.
pub(super) const SIZING_STEPS: usize = 20;
/// The first step in the number of workers, as a factor. Each further step in one direction is the square of the last.
pub(super) const FIRST_STEP: f64 = 1.2;
pub(super) const LARGEST_STEP: f64 = 8.0;
/// A pool that costs too much is tried at this share of its size, to see what that saves.
pub(super) const SHRINK: f64 = 0.65;
/// A miss without the draws adds this to the shortfall, which is in logarithms.
pub(super) const OUTRIGHT_MISS: f64 = 100.0;
/// More workers are no cure if a long step takes less than this off it.
pub(super) const LONG_STEP: f64 = 2.0;
pub(super) const LEAST_GAIN: f64 = 0.02;
/// Memory is sized this many times the need, and never under this many GiB a vCPU, as on a high-CPU type.
pub(super) const MEMORY_MARGIN: f64 = 1.06;
pub(super) const LEAST_GIB_PER_VCPU: f64 = 0.9;

/// The moves from a pool: factors on its threads, its workers, its memory over the need, and its disk.
pub(super) const THREAD_FACTORS: [f64; 8] = [0.1, 0.25, 0.5, 0.72, 1.4, 2.0, 4.0, 10.0];
pub(super) const WORKER_FACTORS: [f64; 9] = [0.25, 0.5, 0.8, 1.12, 1.25, 1.5, 2.0, 4.0, 8.0];
pub(super) const SPARE_MEMORY: [f64; 3] = [1.0, 1.5, 4.0];
pub(super) const DISK_FACTORS: [f64; 4] = [0.25, 0.5, 2.0, 4.0];
/// An autoscaler's floor as a share of its ceiling, and its utilisation hint.
pub(super) const FLOORS: [f64; 6] = [0.0, 0.15, 0.3, 0.45, 0.6, 0.8];
pub(super) const HINTS: [f64; 6] = [0.9, 0.7, 0.6, 0.5, 0.4, 0.3];
/// The machine sizes that are tried. Of those over 16 vCPUs, only the next above the pool's.
pub(super) const VCPUS: [u32; 8] = [1, 2, 4, 8, 16, 32, 64, 96];
/// The most threads for each vCPU that `plan` proposes of itself, or else so many a VM, or twice Dataflow's default.
pub(super) const MOST_THREADS_A_VCPU: u32 = 64;
pub(super) const MOST_THREADS: u32 = 256;
/// Machines within this factor of memory cost about the same.
pub(super) const SAME_MEMORY: f64 = 1.3;
/// In a pool of up to so many workers one more or fewer is a large step, so each family is tried at two sizes.
pub(super) const FEW_WORKERS: u32 = 4;

/// A bolder saving is shown if it brings the cost down to this share.
pub(super) const WORTH_A_TRIAL: f64 = 0.95;
pub(super) const CLEARLY_FASTER: f64 = 1.1;
pub(super) const FRONTIER_POINTS: usize = 8;
pub(super) const RUNNERS_UP: usize = 6;

/// A step counts as a model, which a GPU might run, with so many bytes in each process and this share of the job's CPU.
pub(super) const MODEL_BYTES: f64 = 250e6;
pub(super) const MODEL_SHARE: f64 = 0.5;
/// A GPU's break-even speed-up is looked for up to this, and the range is halved so many times.
pub const MOST_SPEED_UP: f64 = 1024.0;
pub(super) const SPEED_UP_STEPS: usize = 6;
/// The GPUs for which it is given.
pub(super) const USUAL_GPUS: [&str; 2] = ["nvidia-l4", "nvidia-tesla-t4"];
