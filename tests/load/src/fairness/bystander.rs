//! The bystander, who repeats one small call while someone else loads the daemon. The tables call
//! this user "the other person".

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::refusals::Refusals;
use super::users::{self, BYSTANDER};
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::daemon::Daemon;
use crate::process::Process;
use crate::report::Figure::{Count, Seconds};
use crate::report::{Table, Target};
use crate::stats::{maximum, median};
use crate::test_dir::TestDir;

/// The seconds within which the bystander must be answered, whatever one other user does.
pub const MAX_DELAY: f64 = 0.1;

/// The most threads that the daemon may have. A thread for each waiting call would exceed it.
const MAX_THREADS: f64 = 150.0;

/// The pause between two calls, and between two counts of the daemon's threads.
const PAUSE: Duration = Duration::from_millis(10);

/// Writes a 1-byte file in the bystander's Home, and returns the `home:` read of it.
pub fn home_read(dir: &TestDir) -> Result<Call> {
    dir.write_file(&users::home_path(BYSTANDER, "byte"), b"b")?;
    Ok(Call::read("home:///byte", *b"b"))
}

/// Writes a 1-byte file, and returns the `file:` read of it.
pub fn file_read(dir: &TestDir) -> Result<Call> {
    let uri = dir.write_file("byte", b"b")?;
    Ok(Call::read(&uri, *b"b"))
}

/// How the bystander's calls went, and how many threads the daemon had meanwhile.
#[derive(Default)]
pub struct Observation {
    samples: Vec<Sample>,
    refusals: Refusals,
    peak_threads: f64,
}

/// The times of one of the bystander's calls.
struct Sample {
    sent: Instant,
    answered: Instant,
}

/// Repeats `call` as the bystander for as long as `load` runs. Returns the value of `load`, and
/// what the bystander saw.
pub fn observe<T>(
    daemon: &Daemon,
    call: &Call,
    load: impl FnOnce() -> Result<T>,
) -> Result<(T, Observation)> {
    let mut client = users::connect(daemon, BYSTANDER)?;
    // The first call may start an instance, which is no part of what the load costs.
    client.call_unchecked(call)?;
    let process = daemon.process;

    thread::scope(|scope| {
        // Nothing is sent on these channels. Dropping a sender stops the thread at the other end.
        let (stop_calling, calling_stopped) = mpsc::channel();
        let (stop_counting, counting_stopped) = mpsc::channel();
        let caller = scope.spawn(move || repeat_call(client, call, &calling_stopped));
        // Another thread does the counting, because the peak comes while the caller is waiting.
        let counter = scope.spawn(move || track_peak_threads(process, &counting_stopped));

        let load_result = load();

        drop(stop_calling);
        let caller_result = caller.join().map_err(|_| "the bystander panicked")?;
        drop(stop_counting);
        let counter_result = counter
            .join()
            .map_err(|_| "the count of threads panicked")?;

        let value = load_result?;
        let peak_threads = counter_result?;
        let mut observation = caller_result?;
        observation.peak_threads = peak_threads;
        Ok((value, observation))
    })
}

/// Makes `call` at least once, and then again after each pause until it is stopped.
fn repeat_call(mut client: Client, call: &Call, stop: &Receiver<()>) -> Result<Observation> {
    let mut observation = Observation::default();
    loop {
        let sent = Instant::now();
        let response = client
            .call_unchecked(call)
            .map_err(|error| format!("the other person's call: {error}"))?;
        let answered = Instant::now();

        observation.samples.push(Sample { sent, answered });
        observation.refusals.check(call, &response)?;
        if !pause_and_continue(stop) {
            return Ok(observation);
        }
    }
}

/// Counts the threads of `process` until it is stopped, and returns the highest count.
fn track_peak_threads(process: Process, stop: &Receiver<()>) -> Result<f64> {
    let mut peak = process.threads()?;
    while pause_and_continue(stop) {
        peak = peak.max(process.threads()?);
    }
    Ok(peak.max(process.threads()?))
}

/// Waits for [`PAUSE`] and returns true, or returns false as soon as the sender is dropped.
fn pause_and_continue(stop: &Receiver<()>) -> bool {
    stop.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout)
}

impl Observation {
    /// Adds the rows that every case has. `call_name` names the bystander's call, such as
    /// "1-byte read".
    ///
    /// The target is for the slowest call, because a long stall delays only one call, which a
    /// percentile would hide.
    pub fn report(&self, call_name: &str, slowest_target: Target, table: &mut Table) {
        let delays: Vec<_> = self
            .samples
            .iter()
            .map(|sample| (sample.answered - sample.sent).as_secs_f64())
            .collect();
        table.add(
            &format!("the other person's {call_name}, median"),
            Seconds(median(&delays)),
            Target::None,
        );
        table.add(
            &format!("the slowest of {}", delays.len()),
            Seconds(maximum(&delays)),
            slowest_target,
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
    ///
    /// `backlog_name` names the calls of the backlog, such as "copies".
    pub fn report_overtaking(&self, backlog: &Backlog, backlog_name: &str, table: &mut Table) {
        let count = self
            .samples
            .iter()
            .filter(|sample| sample.sent >= backlog.queued)
            .filter(|sample| sample.answered < backlog.half_answered)
            .count();
        let name = format!("the other person's calls that overtook most {backlog_name}");
        table.add(&name, Count(count as f64), Target::AT_LEAST_ONE);
    }
}
