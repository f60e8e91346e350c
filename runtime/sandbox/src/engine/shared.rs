//! What all the guests of a process share: the engine, its clock, and the threads for slow calls.
//!
//! The clock is a thread that advances the engine's epoch, at which a running guest yields. It
//! parks itself while no guest runs, so that an idle daemon does not wake.

use std::io;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

use alcove_core::resource::{Error, Result};
use rustix::process::setpriority_process;
use rustix::thread::gettid;
use tokio::runtime::{self, Runtime};
use wasmtime::{Config, Engine, WasmFeatures};

/// The period of the clock. A guest that computes yields this often.
pub(crate) const TICK: Duration = Duration::from_millis(2);

/// A call that has run for less than this is not yet taken for a slow one.
pub(crate) const SHORT_CALL: Duration = Duration::from_micros(500);

/// The clock parks itself after this many ticks in which no guest has run.
const IDLE_TICKS: u32 = 50;

/// The niceness of the threads for slow calls, which get what the daemon's own threads leave.
const NICENESS: i32 = 10;

/// The threads for slow calls beyond one for each core. A guest cannot yield within one large copy,
/// so only a free thread lets a small call overtake it.
const SPARE_THREADS: usize = 2;

static SHARED: LazyLock<Result<Shared>> = LazyLock::new(|| Shared::new().map_err(Error::failed));

/// The number of calls under way.
static RUNNING_CALLS: AtomicUsize = AtomicUsize::new(0);

/// Whether a call has begun since the clock last looked.
static CALL_BEGAN: AtomicBool = AtomicBool::new(false);

/// A copy of the engine's epoch, which the engine has no way to read.
static TICKS: AtomicU64 = AtomicU64::new(0);

/// The engine, and the threads that go with it.
pub(crate) struct Shared {
    pub engine: Engine,
    /// The runtime where a call goes on if it does not finish at once on its caller's thread.
    pub slow_calls: Runtime,
    clock: Thread,
}

/// Returns what all guests share, which is set up at the first use.
pub(crate) fn shared() -> Result<&'static Shared> {
    SHARED.as_ref().map_err(Error::clone)
}

/// Returns the number of times that the clock has ticked.
pub(crate) fn ticks() -> u64 {
    TICKS.load(Relaxed)
}

pub(super) fn new_engine() -> wasmtime::Result<Engine> {
    // These are what Rust, Python and JavaScript guests use. Any other proposal is attack surface.
    // A component that is made of several needs multi-memory, since Wasmtime's adapters copy from
    // the memory of one to that of another.
    let needed = (WasmFeatures::WASM2 - WasmFeatures::GC_TYPES)
        | WasmFeatures::EXTENDED_CONST
        | WasmFeatures::MULTI_MEMORY
        | WasmFeatures::COMPONENT_MODEL;

    let mut config = Config::new();
    config.wasm_features(WasmFeatures::all(), false);
    config.wasm_features(needed, true);
    config.concurrency_support(false);
    config.epoch_interruption(true);
    // Otherwise two bytes of data that are far apart would compile to megabytes.
    config.memory_guaranteed_dense_image_size(0);
    Engine::new(&config)
}

impl Shared {
    fn new() -> wasmtime::Result<Self> {
        let engine = new_engine()?;
        let slow_calls = new_slow_runtime()?;

        let clock_engine = engine.clone();
        let clock = thread::Builder::new()
            .name("guest-clock".into())
            .spawn(move || run_clock(&clock_engine))?;

        Ok(Self {
            engine,
            slow_calls,
            clock: clock.thread().clone(),
        })
    }

    /// Keeps the clock going until the result is dropped.
    pub fn start_clock(&self) -> ClockGuard {
        RUNNING_CALLS.fetch_add(1, SeqCst);
        if !CALL_BEGAN.swap(true, SeqCst) {
            self.clock.unpark();
        }
        ClockGuard
    }
}

/// Counts a call as under way for as long as it lives.
pub(crate) struct ClockGuard;

impl Drop for ClockGuard {
    fn drop(&mut self) {
        RUNNING_CALLS.fetch_sub(1, SeqCst);
    }
}

fn new_slow_runtime() -> io::Result<Runtime> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_name("guest")
        .worker_threads(cores + SPARE_THREADS)
        // Guests that spin never run out of work, and must not keep timers and new calls waiting.
        .event_interval(1)
        .global_queue_interval(1)
        .on_thread_start(|| {
            let _ = setpriority_process(Some(gettid()), NICENESS);
        })
        .build()
}

fn run_clock(engine: &Engine) {
    loop {
        while !CALL_BEGAN.swap(false, SeqCst) && RUNNING_CALLS.load(SeqCst) == 0 {
            thread::park();
        }

        for _ in 0..IDLE_TICKS {
            thread::sleep(TICK);
            engine.increment_epoch();
            TICKS.fetch_add(1, Relaxed);
        }
    }
}
