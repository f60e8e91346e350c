//! The other person, who repeats one small call while the daemon is under load.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::people::{self, BYSTANDER};
use super::refusals::Refusals;
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::daemon::{Daemon, Site};
use crate::process::Process;
use crate::report::Figure::{Count, Seconds};
use crate::report::{Table, Target, median, quantile};

/// The seconds within which the bystander must be answered, whatever one other person does.
pub const MAX_DELAY: f64 = 0.1;
const MAX_THREADS: f64 = 150.0;
const PAUSE: Duration = Duration::from_millis(10);

/// Puts a 1-byte file in the bystander's Home, and gives the read of it.
pub fn home_read(site: &Site) -> Result<Call> {
    site.put(&people::in_home(BYSTANDER, "byte"), b"b")?;
    Ok(Call::read("home:///byte", *b"b"))
}

/// Makes a 1-byte file, and gives the read of it.
pub fn file_read(site: &Site) -> Result<Call> {
    Ok(Call::read(&site.put("byte", b"b")?, *b"b"))
}

/// What the bystander saw, and what the daemon held meanwhile.
#[derive(Default)]
pub struct Observation {
    samples: Vec<Sample>,
    refusals: Refusals,
    peak_threads: f64,
}

struct Sample {
    sent: Instant,
    answered: Instant,
}

/// Repeats `call` as the bystander for as long as `load` runs.
pub fn observe<T>(
    daemon: &Daemon,
    call: &Call,
    load: impl FnOnce() -> Result<T>,
) -> Result<(T, Observation)> {
    let mut client = people::connect(daemon, BYSTANDER)?;
    // The first call may start an instance, which is no part of what the load costs.
    client.attempt(call)?;
    let process = daemon.process;
    thread::scope(|scope| {
        let (stop_calling, calling_stopped) = mpsc::channel();
        let (stop_counting, counting_stopped) = mpsc::channel();
        let caller = scope.spawn(move || repeat(client, call, &calling_stopped));
        // The threads are counted apart, because they peak just when the bystander is kept waiting.
        let counter = scope.spawn(move || peak_threads(process, &counting_stopped));
        let outcome = load();
        drop(stop_calling);
        let observation = caller.join().map_err(|_| "the bystander panicked")?;
        drop(stop_counting);
        let peak_threads = counter
            .join()
            .map_err(|_| "the count of threads panicked")?;
        Ok((
            outcome?,
            Observation {
                peak_threads: peak_threads?,
                ..observation?
            },
        ))
    })
}

fn repeat(mut client: Client, call: &Call, stop: &Receiver<()>) -> Result<Observation> {
    let mut observation = Observation::default();
    loop {
        let sent = Instant::now();
        let answer = client
            .attempt(call)
            .map_err(|error| format!("the other person's call: {error}"))?;
        observation.samples.push(Sample {
            sent,
            answered: Instant::now(),
        });
        observation.refusals.check(call, &answer)?;
        if stops_during_pause(stop) {
            return Ok(observation);
        }
    }
}

fn peak_threads(process: Process, stop: &Receiver<()>) -> Result<f64> {
    let mut peak = process.threads()?;
    while !stops_during_pause(stop) {
        peak = peak.max(process.threads()?);
    }
    Ok(peak.max(process.threads()?))
}

fn stops_during_pause(stop: &Receiver<()>) -> bool {
    stop.recv_timeout(PAUSE) != Err(RecvTimeoutError::Timeout)
}

impl Observation {
    /// `call` names the bystander's call, such as "1-byte read". The target is for the slowest one,
    /// because a long stall delays only one call, which a percentile would hide.
    pub fn report(&self, call: &str, slowest: Target, table: &mut Table) {
        let delays: Vec<_> = self
            .samples
            .iter()
            .map(|sample| (sample.answered - sample.sent).as_secs_f64())
            .collect();
        table.add(
            &format!("the other person's {call}, median"),
            Seconds(median(delays.clone())),
            Target::None,
        );
        table.add(
            &format!("the slowest of {}", delays.len()),
            Seconds(quantile(delays, 1.0)),
            slowest,
        );
        self.refusals.report("the other person's calls", table);
        table.add(
            "the daemon's threads at the peak",
            Count(self.peak_threads),
            Target::AtMost(Count(MAX_THREADS)),
        );
    }

    /// Reports the calls that were sent after the whole backlog, and answered before most of it.
    /// A daemon that serves in order of arrival has none, however fast the machine is.
    pub fn report_overtaking(&self, backlog: &Backlog, calls: &str, table: &mut Table) {
        let overtook = |sample: &&Sample| {
            sample.sent >= backlog.queued && sample.answered < backlog.half_answered
        };
        let count = self.samples.iter().filter(overtook).count();
        let name = format!("the other person's calls that overtook most {calls}");
        table.add(&name, Count(count as f64), Target::AtLeast(Count(1.0)));
    }
}
