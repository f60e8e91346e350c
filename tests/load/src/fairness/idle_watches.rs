//! The `idle-watches` case. Watches on a Home where nothing changes must cost next to nothing, and
//! must still report a change that another writer makes to the store.

use std::thread;
use std::time::{Duration, Instant};

use super::bystander::{self, MAX_DELAY};
use super::users::{self, HOG, HOGS, HOMES_CONFIG};
use super::{Context, Mode, ledger};
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::process::Process;
use crate::report::Figure::{Count, Percent, Seconds};
use crate::report::{Table, Target};
use crate::socket::TIMEOUT;
use crate::test_dir::{Sizes, TestDir};

/// The number of watches, which are all on the root of the hog's Home.
const WATCHES: usize = 100;
const HOME_ROOT: &str = "home:///";

/// The number of files in the watched Home.
const FILES: Sizes = Sizes {
    release: 10_000,
    debug: 1_000,
};

/// The user whose calls show how far the ledger has been written.
const MARKER_USER: &str = HOGS[1];

pub fn run(context: &Context, table: &mut Table) -> Result {
    let file_count = context.build.pick(FILES);
    let dir = users::test_dir(context.build, HOMES_CONFIG)?;
    let names = dir.create_files(&users::home_path(HOG, ""), file_count)?;
    let read = bystander::home_read(&dir)?;
    let daemon = dir.start_daemon()?;
    let mut watcher = users::connect(&daemon, HOG)?;
    let listing_time = time_listing(&mut watcher, &names)?;
    watcher.watch_many(HOME_ROOT, WATCHES)?;
    let idle_since = ledger::wait_for_flush(&dir, &daemon, MARKER_USER)?;

    report_cpu(context, daemon.process, file_count, table)?;
    let ((), observation) = bystander::observe(&daemon, &read, || {
        thread::sleep(Duration::from_secs(2));
        Ok(())
    })?;
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);

    ledger::wait_for_flush(&dir, &daemon, MARKER_USER)?;
    let record_times = ledger::record_times(&dir, HOG)?;
    let new_records = record_times.iter().filter(|&&time| time > idle_since);
    table.add(
        "records that the idle watches add to the ledger",
        Count(new_records.count() as f64),
        Target::ZERO,
    );

    // The delay that Alcove promises grows with the time that it takes to list the Home.
    let promised_delay = Duration::from_secs(15).max(100 * listing_time);
    watcher.socket.set_read_timeout(TIMEOUT + promised_delay)?;
    let delay = time_outside_change(&dir, &mut watcher)?;
    table.add(
        "another writer's change reaches a watch",
        Seconds(delay.as_secs_f64()),
        context.time_target(promised_delay.as_secs_f64()),
    );
    Ok(())
}

/// Returns how long one listing of the Home takes.
fn time_listing(client: &mut Client, names: &[String]) -> Result<Duration> {
    let list = Call::list(HOME_ROOT, names);
    // The first listing also starts an instance, so it is not the one that is timed.
    client.call(&list)?;

    let start = Instant::now();
    client.call_unchecked(&list)?;
    Ok(start.elapsed())
}

/// Reports the daemon's processor use over a period in which nobody calls it, so that all of the
/// use is for the watches.
fn report_cpu(context: &Context, process: Process, file_count: usize, table: &mut Table) -> Result {
    let period = match context.mode {
        // This spans two polls at the slowest promised rate.
        Mode::Bench => Duration::from_secs(30),
        Mode::Soak => Duration::from_secs(4),
    };
    let max_use = match context.mode {
        Mode::Bench => Percent(2.0),
        // One slow poll is a large part of so short a period, but a separate poll for each watch
        // would still take far more than this.
        Mode::Soak => Percent(25.0),
    };

    let cpu_before = process.cpu_seconds()?;
    let start = Instant::now();
    thread::sleep(period);
    let cpu_used = process.cpu_seconds()? - cpu_before;
    let share = cpu_used / start.elapsed().as_secs_f64();

    let name = format!("share of a core for {WATCHES} idle watches on {file_count} files");
    table.add(&name, Percent(100.0 * share), Target::AtMost(max_use));
    Ok(())
}

/// Writes a file straight into the store, as another daemon would, and returns how long a watch
/// takes to report it.
fn time_outside_change(dir: &TestDir, watcher: &mut Client) -> Result<Duration> {
    // The ping brings in any earlier batch, which would otherwise be taken for this change.
    watcher.call(&Call::ping())?;
    watcher.clear_notifications();

    let start = Instant::now();
    dir.write_file(&users::home_path(HOG, "outside"), b"new")?;
    watcher.wait_for_change(&["home:///outside", HOME_ROOT])?;
    Ok(start.elapsed())
}
