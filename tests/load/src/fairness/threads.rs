//! The `waiting-resolves` and `released-watches` cases. Work on `file:` that has to wait must not
//! hold a thread meanwhile, so that an unrelated listing finds one free.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use super::Context;
use super::backlog::{Backlog, Batch};
use super::bystander::{self, MAX_DELAY, Observation};
use super::users::{self, HOG};
use crate::call::Call;
use crate::process::poll_until_at_most;
use crate::report::Figure::{Count, Seconds};
use crate::report::{Table, Target};
use crate::socket::TIMEOUT;
use crate::test_dir::{Sizes, TestDir};
use crate::{Result, ensure};

/// Creates a small folder that the load does not touch, and returns the listing of it.
fn unrelated_listing(dir: &TestDir) -> Result<Call> {
    let names = dir.create_files("unrelated", 3)?;
    Ok(Call::list(&dir.uri("unrelated"), &names))
}

/// Runs the `waiting-resolves` case.
///
/// On a fast disk the copy can end before the bystander has had a fair chance to overtake. So the
/// case is repeated with more files until the resolves wait for `MIN_WAIT`, or up to `MAX_FILES`.
pub fn waiting_resolves(context: &Context, table: &mut Table) -> Result {
    const MIN_WAIT: Duration = Duration::from_secs(1);
    const MAX_FILES: usize = 50_000;
    const INITIAL_FILES: Sizes = Sizes {
        release: 10_000,
        debug: 2_000,
    };

    let mut file_count = context.build.pick(INITIAL_FILES);
    let (backlog, observation) = loop {
        let (backlog, observation) = resolve_during_copy(context, file_count)?;
        if backlog.median_wait() >= MIN_WAIT || file_count >= MAX_FILES {
            break (backlog, observation);
        }
        file_count = MAX_FILES.min(4 * file_count);
    };

    table.add(
        &format!("the resolves wait on a copy of {file_count} files"),
        Seconds(backlog.median_wait().as_secs_f64()),
        Target::None,
    );
    backlog.refusals.report("resolves", table);
    observation.report("listing", context.time_target(MAX_DELAY), table);
    observation.report_overtaking(&backlog, "resolves", table);
    Ok(())
}

/// Starts a copy of `file_count` files, and sends many resolves of its destination, which have to
/// wait for it.
fn resolve_during_copy(context: &Context, file_count: usize) -> Result<(Backlog, Observation)> {
    /// The resolves need several connections, because each has a limit on its calls in flight.
    const CONNECTIONS: usize = 3;
    const RESOLVES_PER_CONNECTION: usize = 200;

    let dir = users::test_dir(context.build, "")?;
    let listing = unrelated_listing(&dir)?;
    let names = dir.create_files("source", file_count)?;
    fs::create_dir(dir.path("copies"))?;
    let destination = dir.uri("copies/destination");
    let copy = Call::copy(&dir.uri("source"), &destination);

    let daemon = dir.start_daemon()?;
    let mut copier = users::connect(&daemon, HOG)?;
    let mut batches = Vec::new();
    for _ in 0..CONNECTIONS {
        let calls = vec![Call::with_uri("resourceResolve", &destination); RESOLVES_PER_CONNECTION];
        let client = users::connect(&daemon, HOG)?;
        batches.push(Batch { client, calls });
    }

    let (backlog, observation) = bystander::observe(&daemon, &listing, || {
        copier.send(std::slice::from_ref(&copy))?;
        wait_for_copy_to_start(&dir.path("copies"))?;
        Backlog::run(&mut batches)
    })?;

    copy.check(&copier.next_response()?)?;
    copier.call(&Call::list(&destination, &names))?;
    Ok((backlog, observation))
}

/// Waits for anything to appear in the folder above the copy's destination. Any name will do,
/// because the daemon may build the copy under a temporary one.
fn wait_for_copy_to_start(parent: &Path) -> Result {
    let start = Instant::now();
    while fs::read_dir(parent)?.next().is_none() {
        ensure!(
            start.elapsed() < TIMEOUT,
            "the copy did not begin within {TIMEOUT:?}"
        );
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// Runs the `released-watches` case.
pub fn released_watches(context: &Context, table: &mut Table) -> Result {
    /// This is just under the limit on a connection's watches.
    const WATCHES_PER_CONNECTION: usize = 250;
    const WATCHES: Sizes = Sizes {
        release: 5_000,
        debug: 2_500,
    };

    let watch_count = context.build.pick(WATCHES);
    let dir = users::test_dir(context.build, "")?;
    let listing = unrelated_listing(&dir)?;
    for index in 0..watch_count {
        fs::create_dir_all(dir.path(&format!("tree/{index}/inner")))?;
    }

    let daemon = dir.start_daemon()?;
    let mut clients = Vec::new();
    for first in (0..watch_count).step_by(WATCHES_PER_CONNECTION) {
        let mut client = users::connect(&daemon, HOG)?;
        for index in first..first + WATCHES_PER_CONNECTION {
            client.watch(&dir.uri(&format!("tree/{index}")))?;
        }
        clients.push(client);
    }

    let (watches_left, observation) = bystander::observe(&daemon, &listing, || {
        drop(clients);
        poll_until_at_most(0.0, || daemon.process.kernel_watches())
    })?;
    table.add(
        &format!("kernel watches left by {watch_count} watches"),
        Count(watches_left),
        Target::ZERO,
    );
    observation.report("listing", context.time_target(MAX_DELAY), table);
    Ok(())
}
