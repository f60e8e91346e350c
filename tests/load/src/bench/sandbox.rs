//! The groups that measure what sandboxed components cost: `component`, `stack` and `start` for
//! guests that behave, and `spin` and `traps` for guests that do not.

use std::thread;
use std::time::{Duration, Instant};

use super::small_reads::{Reader, compare_scheme_with_file, compare_small_reads, small_file_read};
use super::timing::{Sampler, Sampling, Timed, call_sampler, sampler_median, timed};
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::daemon::Daemon;
use crate::fixture::{self, KIB, MIB};
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Table, Target};
use crate::stats::{maximum, median, quantile};
use crate::test_dir::{Build, TestDir};

/// Runs the `component` group.
pub fn component(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir("plugins = ['builtin:mem']")?;
    let daemon = dir.start_daemon()?;
    compare_scheme_with_file(table, &dir, &daemon, "mem", 1.25)
}

/// Runs the `stack` group. The guest `view:` passes each read on to `mem:`.
pub fn stack(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir(
        "plugins = ['builtin:mem', { source = 'view.wasm', config.root = 'mem:///', \
         allow.resources = [{ uri = 'mem:' }] }]",
    )?;
    dir.write_file("view.wasm", &build.component("toolkit_view")?)?;
    let daemon = dir.start_daemon()?;
    let content = fixture::text(KIB);
    let mut client = daemon.connect()?;
    client.call(&Call::write("mem:///small.txt", &content))?;

    let through_two = Reader {
        name: "through two components",
        client,
        read: &Call::read("view:///small.txt", content.clone()),
    };
    let through_one = Reader {
        name: "through one",
        client: daemon.connect()?,
        read: &Call::read("mem:///small.txt", content),
    };
    compare_small_reads(table, through_two, through_one, 1.5)
}

/// Runs the `start` group.
pub fn start(build: &Build, table: &mut Table) -> Result {
    let bundled_dir = build.test_dir(
        "plugins = ['builtin:mem', 'builtin:zip', \
         { source = 'builtin:home', allow = { caller_home = true } }]",
    )?;
    let rogues_dir = build.test_dir_with_rogues(10, "")?;

    let seconds = median_start_time(bundled_dir, &Call::list("mem:///", &[]))?;
    let name = "start with mem:, zip: and home:";
    table.add(name, Seconds(seconds), Target::AtMost(Seconds(0.05)));

    let seconds = median_start_time(rogues_dir, &Call::read("rogue9://ok", *b"ok"))?;
    let name = "start with ten plugins";
    table.add(name, Seconds(seconds), Target::AtMost(Seconds(0.1)));
    Ok(())
}

/// Returns the median of [`time_first_response`]. The warm-up rounds fill the cache of compiled
/// components, so compiling is not measured.
fn median_start_time(dir: TestDir, call: &Call) -> Result<f64> {
    const ROUNDS: usize = 15;

    let sampler: Sampler = Box::new(|| Ok(time_first_response(&dir, call)?.seconds));
    sampler_median(ROUNDS, sampler)
}

/// Starts a daemon, and measures the time from spawning it to its response to `call`.
pub fn time_first_response(dir: &TestDir, call: &Call) -> Result<Timed<Daemon>> {
    timed(|| {
        let daemon = dir.start_daemon()?;
        daemon.connect()?.call(call)?;
        Ok(daemon)
    })
}

/// Runs the `spin` group.
pub fn spin(build: &Build, table: &mut Table) -> Result {
    const GUESTS: u8 = 8;
    /// Sampling ends a little before the guests' timeout stops them.
    const SAMPLING_TIME: Duration = Duration::from_millis(4500);

    let dir = build.test_dir_with_rogues(GUESTS, "limits.timeout = '5s'")?;
    let daemon = dir.start_daemon()?;
    let read = small_file_read(&dir)?;
    let mut spinning_client = daemon.connect()?;
    let mut reading_client = daemon.connect()?;
    let spins: Vec<_> = (0..GUESTS)
        .map(|index| Call::failing_read(&format!("rogue{index}://spin"), "limits.timeout"))
        .collect();
    let mut sample_read = call_sampler(&mut reading_client, &read, Sampling::single_calls(1));
    let mut samples = Vec::new();

    let start = Instant::now();
    spinning_client.send(&spins)?;
    while start.elapsed() < SAMPLING_TIME {
        samples.push(sample_read()?);
        // Without a pause, the quick reads between two stalls would outnumber the stalled ones.
        thread::sleep(Duration::from_millis(2));
    }
    // If each guest ran into its timeout, then each was spinning all along.
    spinning_client.check_responses(&spins)?;

    let name = "1 KiB read while eight guests spin";
    table.add(
        &format!("{name}, median"),
        Seconds(median(&samples)),
        Target::None,
    );
    table.add(
        &format!("{name}, p99"),
        Seconds(quantile(&samples, 0.99)),
        Target::AtMost(Seconds(0.025)),
    );
    table.add(
        &format!("{name}, slowest"),
        Seconds(maximum(&samples)),
        Target::None,
    );
    Ok(())
}

/// Runs the `traps` group.
pub fn traps(build: &Build, table: &mut Table) -> Result {
    /// The allocator and the log's buffer grow to their working size during these.
    const WARM_UP_TRAPS: usize = 1000;
    const MEASURED_TRAPS: usize = 10_000;

    let dir = build.test_dir_with_rogues(1, "")?;
    let daemon = dir.start_daemon()?;
    let mut client = daemon.connect()?;

    time_traps(&mut client, WARM_UP_TRAPS)?;
    let memory_before = daemon.process.memory()?;
    let mean_seconds = time_traps(&mut client, MEASURED_TRAPS)?;
    let growth = (daemon.process.memory()? - memory_before).max(0.0);
    // The provider must still work afterwards.
    client.call(&Call::read("rogue0://ok", *b"ok"))?;

    table.add(
        "a trap and a new instance, mean",
        Seconds(mean_seconds),
        Target::None,
    );
    table.add(
        "memory added by 10,000 traps",
        Bytes(growth),
        Target::AtMost(Bytes((2 * MIB) as f64)),
    );
    Ok(())
}

/// Makes the guest trap `count` times in a row, and returns the mean seconds for one.
fn time_traps(client: &mut Client, count: usize) -> Result<f64> {
    let trap = Call::failing_read("rogue0://boom", "the rogue0: provider");
    let sampling = Sampling {
        rounds: 1,
        calls_per_round: count,
        max_in_flight: 1,
    };
    let mut run_round = call_sampler(client, &trap, sampling);
    run_round()
}
