//! The `crowd` scenario: thousands of well-behaved clients do mixed work, each on its own thread,
//! while a few others inject faults.
//!
//! It checks that every response is right, that memory and descriptors level off and are given
//! back, and that every acknowledged write is still there, even after `kill -9`.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::faults::Fault;
use super::journal::Journal;
use super::shared::{Event, SharedState};
use super::worker::Worker;
use crate::Result;
use crate::baseline::Baseline;
use crate::call::Call;
use crate::daemon::Daemon;
use crate::fixture::{self, MIB};
use crate::process::Process;
use crate::report::Figure::{self, Bytes, Count};
use crate::report::{Reference, Table, Target};
use crate::stats::median;
use crate::test_dir::Build;

/// The number of well-behaved clients.
const WORKERS: usize = 2000;

/// How often the daemon's memory and descriptors are measured.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);

// One fault can fail thousands of clients or files, so only the first few are printed.
const MAX_FAILURES_SHOWN: usize = 10;
const MAX_LOSSES_SHOWN: usize = 3;

/// The providers that the workers use can queue a call from every worker, so that any refusal is a
/// violation.
const CONFIG: &str = "
limits.stall = '5s'
plugins = [
    { source = 'builtin:mem', limits = { waiting = 16384, timeout = '60s' } },
    { source = 'builtin:home', allow = { caller_home = true }, \
      limits = { waiting = 16384, timeout = '60s' } },
    { source = 'rogue.wasm', scheme = 'rogue', \
      limits = { waiting = 16384, timeout = '60s', memory = '16MiB' } },
    { source = 'rogue.wasm', scheme = 'spinner', limits = { timeout = '200ms' } },
    { source = 'rogue.wasm', scheme = 'witness' },
]";

/// Runs the scenario for `duration`. What each client does is decided by `seed`.
pub fn run(build: &Build, duration: Duration, seed: u64, table: &mut Table) -> Result {
    let dir = build.test_dir(CONFIG)?;
    let large_content = fixture::text(MIB);
    dir.write_file("rogue.wasm", &build.rogue_component(0)?)?;
    dir.write_file("large", &large_content)?;
    let file_names = dir.create_files("shared", 20)?;
    let daemon = dir.start_daemon()?;
    let baseline = Baseline::measure(&daemon)?;

    let shared = SharedState {
        build,
        dir: &dir,
        daemon: &daemon,
        file_names,
        large_content,
        stopped: AtomicBool::new(false),
        event_counts: Mutex::default(),
    };
    let outcome = run_clients(&shared, duration, seed);

    report_failures(&outcome.failures, table);
    report_events(&shared.event_counts.into_inner()?, table);
    report_growth(&outcome.samples?, table);
    baseline.report_leaks(&daemon, table)?;

    let mut journals = outcome.journals;
    let name = "files that lost an answered write";
    report_lost_writes(&daemon, &journals, name, table)?;

    // Dropping the daemon kills it, and what was in `mem:` goes with it.
    drop(daemon);
    journals.retain(|journal| !journal.uri.starts_with("mem:"));
    let restarted = dir.start_daemon()?;
    let name = "the same after kill -9 and a new start";
    report_lost_writes(&restarted, &journals, name, table)
}

/// What came of running all the clients.
struct Outcome {
    /// The measurements from the time when all the clients were running.
    samples: Result<Samples>,
    /// The files written by the clients that did not fail.
    journals: Vec<Journal>,
    /// The error of each client that failed.
    failures: Vec<String>,
}

/// The daemon's use of resources, with one entry in each list for every [`SAMPLE_INTERVAL`].
#[derive(Default)]
struct Samples {
    memory: Vec<f64>,
    descriptors: Vec<f64>,
}

/// Runs the workers and the faults for `duration`, which starts once every worker has connected.
fn run_clients(shared: &SharedState, duration: Duration, seed: u64) -> Outcome {
    let mut seeds = Rng::with_seed(seed);
    let all_connected = &Barrier::new(WORKERS + 1);

    thread::scope(|scope| {
        let mut threads = Vec::new();
        for index in 0..WORKERS {
            let rng = seeds.fork();
            threads.push(scope.spawn(move || {
                // A worker that cannot connect must still reach the barrier, or nobody would pass.
                let worker = Worker::connect(shared, index, rng);
                all_connected.wait();
                worker?.run()
            }));
        }
        all_connected.wait();

        for (index, fault) in Fault::one_per_thread().enumerate() {
            let rng = seeds.fork();
            threads.push(scope.spawn(move || fault.run(shared, index, rng)));
        }

        let samples = sample_resources(shared.daemon.process, duration);
        shared.stop();

        let mut journals = Vec::new();
        let mut failures = Vec::new();
        for thread in threads {
            match thread.join() {
                Ok(Ok(written)) => journals.extend(written),
                Ok(Err(error)) => failures.push(error.to_string()),
                Err(_) => failures.push("it panicked".to_owned()),
            }
        }
        Outcome {
            samples,
            journals,
            failures,
        }
    })
}

/// Measures `process` at every [`SAMPLE_INTERVAL`] until `duration` has passed.
fn sample_resources(process: Process, duration: Duration) -> Result<Samples> {
    let start = Instant::now();
    let mut samples = Samples::default();
    loop {
        thread::sleep(SAMPLE_INTERVAL);
        if start.elapsed() >= duration {
            return Ok(samples);
        }
        samples.memory.push(process.memory()?);
        samples.descriptors.push(process.descriptors()?);
    }
}

fn report_failures(failures: &[String], table: &mut Table) {
    table.add(
        "clients with a wrong, doubled or missing answer",
        Count(failures.len() as f64),
        Target::ZERO,
    );
    for error in failures.iter().take(MAX_FAILURES_SHOWN) {
        table.note(format!("A client failed: {error}"));
    }
}

fn report_events(counts: &BTreeMap<Event, u64>, table: &mut Table) {
    for event in Event::ALL {
        let count = counts.get(&event).copied().unwrap_or_default();
        table.add(event.label(), Count(count as f64), Target::AT_LEAST_ONE);
    }
}

/// Reports whether memory and descriptors levelled off, and whether the workers stayed connected.
fn report_growth(samples: &Samples, table: &mut Table) {
    let name = "memory in the last third";
    compare_thirds(name, &samples.memory, Bytes, 1.2, table);
    let name = "descriptors in the last third";
    compare_thirds(name, &samples.descriptors, Count, 1.05, table);

    table.add(
        "descriptors under load",
        Count(median(&samples.descriptors)),
        Target::AtLeast(Count(0.95 * WORKERS as f64)),
    );
}

/// Adds a row in which the median of the last third of `samples` may be `max_ratio` times that of
/// the middle third. The first third is left out, because the daemon warms up during it.
fn compare_thirds(
    name: &str,
    samples: &[f64],
    unit: fn(f64) -> Figure,
    max_ratio: f64,
    table: &mut Table,
) {
    let third = samples.len() / 3;
    let middle = median(&samples[third..2 * third]);
    let last = median(&samples[2 * third..]);
    table.compare(
        name,
        unit(last),
        Some(Reference::new(unit(middle), "middle third")),
        Target::AtMostTimes(max_ratio),
    );
}

/// Reads every journal back, and adds a row that counts those with the wrong content.
fn report_lost_writes(
    daemon: &Daemon,
    journals: &[Journal],
    name: &str,
    table: &mut Table,
) -> Result {
    let mut client = daemon.connect()?;
    let mut losses = Vec::new();
    for journal in journals {
        let response = client.call_unchecked(&Call::with_uri("resourceRead", &journal.uri))?;
        if let Err(loss) = journal.check(&response) {
            losses.push(loss);
        }
    }

    table.add(
        &format!("{name}, of {}", journals.len()),
        Count(losses.len() as f64),
        Target::ZERO,
    );
    for loss in losses.iter().take(MAX_LOSSES_SHOWN) {
        table.note(loss.to_string());
    }
    Ok(())
}
