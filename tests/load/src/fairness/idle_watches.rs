//! Watches on a Home where nothing changes cost next to nothing, and still hear of other writers.

use std::thread;
use std::time::{Duration, Instant};

use super::bystander::{self, MAX_DELAY};
use super::people::{self, HOG, HOGS, HOMES};
use super::{Context, Mode, ledger};
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::daemon::Site;
use crate::process::Process;
use crate::report::Figure::{Count, Percent, Seconds};
use crate::report::{Table, Target};
use crate::socket::PATIENCE;

const WATCHES: usize = 100;
const ROOT: &str = "home:///";
/// The person whose calls show how far the ledger has been written.
const MARKER: &str = HOGS[1];

pub fn run(context: &Context, table: &mut Table) -> Result {
    let files = context.size(10_000, 1_000);
    let site = people::site(context.build, HOMES)?;
    let names = site.fill(&people::in_home(HOG, ""), files)?;
    let read = bystander::home_read(&site)?;
    let daemon = site.start()?;
    let mut watcher = people::connect(&daemon, HOG)?;
    let listing_time = time_listing(&mut watcher, &names)?;
    watcher.watch_many(ROOT, WATCHES)?;
    let idle_since = ledger::await_flush(&site, &daemon, MARKER)?;

    report_cpu(context, daemon.process, files, table)?;
    let ((), observation) = bystander::observe(&daemon, &read, || {
        thread::sleep(Duration::from_secs(2));
        Ok(())
    })?;
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);

    ledger::await_flush(&site, &daemon, MARKER)?;
    let added = ledger::record_times(&site, HOG)?
        .into_iter()
        .filter(|&time| time > idle_since)
        .count();
    table.add(
        "records that the idle watches add to the ledger",
        Count(added as f64),
        Target::AtMost(Count(0.0)),
    );

    let stated = Duration::from_secs(15).max(100 * listing_time);
    watcher.socket.set_timeout(PATIENCE + stated)?;
    let delay = time_outside_change(&site, &mut watcher)?;
    let target = context.time_target(stated.as_secs_f64());
    table.add(
        "another writer's change reaches a watch",
        Seconds(delay.as_secs_f64()),
        target,
    );
    Ok(())
}

fn time_listing(client: &mut Client, names: &[String]) -> Result<Duration> {
    let list = Call::list(ROOT, names);
    // The first listing also starts an instance.
    client.call(&list)?;
    let began = Instant::now();
    client.attempt(&list)?;
    Ok(began.elapsed())
}

/// Nobody calls the daemon meanwhile, so all that it uses is for the watches.
fn report_cpu(context: &Context, process: Process, files: usize, table: &mut Table) -> Result {
    let period = match context.mode {
        // This spans two polls at the slowest stated pace.
        Mode::Bench => Duration::from_secs(30),
        Mode::Soak => Duration::from_secs(4),
    };
    let most = match context.mode {
        Mode::Bench => Percent(2.0),
        // One slow poll weighs much in so short a period, but a poll for each watch weighs far more.
        Mode::Soak => Percent(25.0),
    };
    let before = process.cpu_seconds()?;
    let began = Instant::now();
    thread::sleep(period);
    let share = (process.cpu_seconds()? - before) / began.elapsed().as_secs_f64();
    let name = format!("share of a core for {WATCHES} idle watches on {files} files");
    table.add(&name, Percent(100.0 * share), Target::AtMost(most));
    Ok(())
}

/// Puts a file straight into the store, as another daemon would, and waits for a watch to tell.
fn time_outside_change(site: &Site, watcher: &mut Client) -> Result<Duration> {
    // The ping brings in any earlier batch, which would otherwise be taken for this change.
    watcher.call(&Call::ping())?;
    watcher.forget_changes();
    let began = Instant::now();
    site.put(&people::in_home(HOG, "outside"), b"new")?;
    watcher.await_change(&["home:///outside", ROOT])?;
    Ok(began.elapsed())
}
