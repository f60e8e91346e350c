//! What all guests of a process share: the engine, its clock, and the threads for slow calls.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::runtime::Runtime;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Engine, WasmFeatures};

use super::abi::Everything;
use super::capability;
use super::guest::Guest;
use alcove_core::resource::{Error, Result};

/// A guest that computes gives way this often.
pub(super) const TICK: Duration = Duration::from_millis(2);
/// A call that has run for less than this is not yet taken for a slow one.
pub(super) const BRIEF: Duration = Duration::from_micros(500);
/// The clock stops after this many idle ticks, so that an idle daemon does not wake.
const IDLE_TICKS: u32 = 50;
/// Slow guests get what the daemon's own threads leave.
const NICENESS: i32 = 10;
/// A guest cannot give way within one large copy, so only a free thread lets a small call overtake it.
const SPARE_THREADS: usize = 2;

static SHARED: LazyLock<Result<Shared>> = LazyLock::new(|| Shared::new().map_err(Error::failed));
static RUNNING: AtomicUsize = AtomicUsize::new(0);
static USED: AtomicBool = AtomicBool::new(false);
static TICKS: AtomicU64 = AtomicU64::new(0);

pub(super) struct Shared {
    pub engine: Engine,
    pub linker: Linker<Guest>,
    pub slow_calls: Runtime,
    clock: Thread,
}

pub(super) fn shared() -> Result<&'static Shared> {
    SHARED.as_ref().map_err(Error::clone)
}

/// The engine's epoch, which it does not tell.
pub(super) fn ticks() -> u64 {
    TICKS.load(Relaxed)
}

pub(super) fn new_engine() -> wasmtime::Result<Engine> {
    // What Rust, Python and JavaScript guests use; every other proposal is attack surface.
    let needed = (WasmFeatures::WASM2 - WasmFeatures::GC_TYPES)
        | WasmFeatures::EXTENDED_CONST
        | WasmFeatures::COMPONENT_MODEL;
    let mut config = Config::new();
    config
        .wasm_features(WasmFeatures::all(), false)
        .wasm_features(needed, true);
    config.concurrency_support(false).epoch_interruption(true);
    // Or two bytes of data, far apart, would compile to megabytes.
    config.memory_guaranteed_dense_image_size(0);
    Engine::new(&config)
}

impl Shared {
    fn new() -> wasmtime::Result<Self> {
        let engine = new_engine()?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        Everything::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        capability::link_over_wasi(&mut linker)?;

        let cores = thread::available_parallelism().map_or(1, usize::from);
        let slow_calls = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .thread_name("guest")
            .worker_threads(cores + SPARE_THREADS)
            // Guests that spin never run out of work, and must not keep timers and new calls waiting.
            .event_interval(1)
            .global_queue_interval(1)
            .on_thread_start(|| {
                _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS)
            })
            .build()?;
        let ticking = engine.clone();
        let clock = thread::Builder::new()
            .name("guest-clock".into())
            .spawn(move || tick(&ticking))?;
        Ok(Self {
            engine,
            linker,
            slow_calls,
            clock: clock.thread().clone(),
        })
    }

    /// Keeps the clock going until the result is dropped.
    pub fn start_clock(&self) -> Running {
        RUNNING.fetch_add(1, SeqCst);
        if !USED.swap(true, SeqCst) {
            self.clock.unpark();
        }
        Running
    }
}

pub(super) struct Running;

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, SeqCst);
    }
}

fn tick(engine: &Engine) {
    loop {
        while !USED.swap(false, SeqCst) && RUNNING.load(SeqCst) == 0 {
            thread::park();
        }
        for _ in 0..IDLE_TICKS {
            thread::sleep(TICK);
            engine.increment_epoch();
            TICKS.fetch_add(1, Relaxed);
        }
    }
}
