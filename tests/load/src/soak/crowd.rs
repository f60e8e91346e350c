//! A thread for each client, all at work until the time is up.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Barrier, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::worker::{Journal, Worker};
use super::{Rest, trouble};
use crate::Result;
use crate::call::{Bytes, Call};
use crate::daemon::{Build, Daemon, Site};
use crate::fixture::{self, MIB};
use crate::report::Figure::{self, Count};
use crate::report::{Table, Target, median};

const WORKERS: usize = 2000;
const SAMPLE_EVERY: Duration = Duration::from_millis(250);
/// Each must happen at least once, so that no kind of work or of trouble is missed silently.
const DEEDS: [&str; 11] = [
    "bursts of reads",
    "writes",
    "changes reported",
    "watches renewed",
    "reconnections",
    "deaf clients dropped",
    "stalled clients dropped",
    "clients that vanished mid-call",
    "traps",
    "spins stopped",
    "reloads",
];

/// The providers that do honest work may queue the whole crowd, so that any refusal is a violation.
const CONFIG: &str = "
limits.stall = '5s'
plugins = [
    { source = 'builtin:mem', limits = { waiting = 16384, timeout = '60s' } },
    { source = 'builtin:home', allow = { caller_home = true }, limits = { waiting = 16384, timeout = '60s' } },
    { source = 'rogue.wasm', scheme = 'rogue', limits = { waiting = 16384, timeout = '60s', memory = '16MiB' } },
    { source = 'rogue.wasm', scheme = 'spinner', limits = { timeout = '200ms' } },
    { source = 'rogue.wasm', scheme = 'witness' },
]";

/// What the clients share.
pub struct Crowd<'a> {
    pub build: &'a Build,
    pub site: &'a Site,
    pub daemon: &'a Daemon,
    /// Of the files in the folder `shared`.
    pub names: Vec<String>,
    /// Of the file `large`.
    pub large: Bytes,
    is_over: AtomicBool,
    deeds: Mutex<BTreeMap<&'static str, u64>>,
}

impl Crowd<'_> {
    /// Waits for up to this many milliseconds, and says whether to go on.
    pub fn pause(&self, random: &mut Rng, longest: u64) -> bool {
        thread::sleep(Duration::from_millis(random.u64(..longest)));
        !self.is_over.load(Relaxed)
    }

    pub fn count(&self, deed: &'static str) {
        *self
            .deeds
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(deed)
            .or_default() += 1;
    }
}

pub fn run(build: &Build, length: Duration, seed: u64, table: &mut Table) -> Result {
    let (site, large) = (build.site(CONFIG)?, fixture::text(MIB));
    site.put("rogue.wasm", &build.rogue(0)?)?;
    site.put("large", &large)?;
    let (names, daemon) = (site.fill("shared", 20)?, site.start()?);
    let rest = Rest::of(&daemon)?;
    let crowd = Crowd {
        build,
        site: &site,
        daemon: &daemon,
        names,
        large,
        is_over: false.into(),
        deeds: <_>::default(),
    };

    let (samples, outcomes) = gather(&crowd, length, seed);
    let failures: Vec<_> = outcomes
        .iter()
        .filter_map(|outcome| outcome.as_ref().err())
        .collect();
    let name = "clients with a wrong, doubled or missing answer";
    table.add(
        name,
        Count(failures.len() as f64),
        Target::AtMost(Count(0.0)),
    );
    failures
        .iter()
        .take(10)
        .for_each(|error| table.note(format!("A client failed: {error}")));
    let deeds = crowd.deeds.into_inner()?;
    for deed in DEEDS {
        table.add(
            deed,
            Count(deeds.get(deed).copied().unwrap_or_default() as f64),
            Target::AtLeast(Count(1.0)),
        );
    }
    level_off(&samples?, table);
    rest.await_return(&daemon, table)?;

    let journals: Vec<_> = outcomes.into_iter().flatten().flatten().collect();
    verify(
        &daemon,
        &journals,
        "files that lost an answered write",
        table,
    )?;
    drop(daemon);
    let durable: Vec<_> = journals
        .into_iter()
        .filter(|journal| !journal.uri.starts_with("mem:"))
        .collect();
    verify(
        &site.start()?,
        &durable,
        "the same after kill -9 and a new start",
        table,
    )
}

struct Sample {
    memory: f64,
    descriptors: f64,
}

/// Gives samples from while all were there, and what each client wrote.
fn gather(
    crowd: &Crowd,
    length: Duration,
    seed: u64,
) -> (Result<Vec<Sample>>, Vec<Result<Vec<Journal>>>) {
    let (mut seeds, arrived) = (Rng::with_seed(seed), &Barrier::new(WORKERS + 1));
    thread::scope(|scope| {
        let mut clients = Vec::new();
        for index in 0..WORKERS {
            let random = seeds.fork();
            clients.push(scope.spawn(move || {
                let worker = Worker::arrive(crowd, index, random);
                arrived.wait();
                worker?.work()
            }));
        }
        arrived.wait();
        for (index, make_trouble) in trouble::cast().enumerate() {
            let random = seeds.fork();
            clients.push(scope.spawn(move || make_trouble(crowd, index, random)));
        }

        let (began, process) = (Instant::now(), crowd.daemon.process);
        let ticks = std::iter::repeat_with(|| thread::sleep(SAMPLE_EVERY))
            .take_while(|()| began.elapsed() < length);
        let samples = ticks.map(|()| {
            Ok(Sample {
                memory: process.memory()?,
                descriptors: process.descriptors()?,
            })
        });
        let samples = samples.collect();
        crowd.is_over.store(true, Relaxed);
        (
            samples,
            clients
                .into_iter()
                .map(|client| client.join().map_err(|_| "it panicked")?)
                .collect(),
        )
    })
}

/// The first third is left to warm up in.
fn level_off(samples: &[Sample], table: &mut Table) {
    let third = samples.len() / 3;
    let mut compare = |name, reading: fn(&Sample) -> f64, figure: fn(f64) -> Figure, most| {
        let [middle, last] = [&samples[third..2 * third], &samples[2 * third..]]
            .map(|part| median(part.iter().map(reading)));
        table.compare(
            name,
            figure(last),
            Some((figure(middle), "middle third")),
            Target::Times(most),
        );
    };
    compare(
        "memory in the last third",
        |sample| sample.memory,
        Figure::Bytes,
        1.2,
    );
    compare(
        "descriptors in the last third",
        |sample| sample.descriptors,
        Count,
        1.05,
    );
    let held = median(samples.iter().map(|sample| sample.descriptors));
    table.add(
        "descriptors under load",
        Count(held),
        Target::AtLeast(Count(0.95 * WORKERS as f64)),
    );
}

fn verify(daemon: &Daemon, journals: &[Journal], name: &str, table: &mut Table) -> Result {
    let (mut client, mut losses) = (daemon.client()?, Vec::new());
    for journal in journals {
        losses.extend(
            journal
                .check(&client.attempt(&Call::on("resourceRead", &journal.uri))?)
                .err(),
        );
    }
    table.add(
        &format!("{name}, of {}", journals.len()),
        Count(losses.len() as f64),
        Target::AtMost(Count(0.0)),
    );
    losses
        .iter()
        .take(3)
        .for_each(|loss| table.note(loss.to_string()));
    Ok(())
}
