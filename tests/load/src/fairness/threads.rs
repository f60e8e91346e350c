//! Work on `file:` that has to wait does so without a thread, so an unrelated listing finds one free.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use super::Context;
use super::backlog::{Backlog, Batch};
use super::bystander::{self, MAX_DELAY, Observation};
use super::people::{self, HOG};
use crate::call::Call;
use crate::daemon::Site;
use crate::process::settle;
use crate::report::Figure::{Count, Seconds};
use crate::report::{Table, Target};
use crate::socket::PATIENCE;
use crate::{Result, ensure};

fn unrelated_listing(site: &Site) -> Result<Call> {
    Ok(Call::list(
        &site.uri("unrelated"),
        &site.fill("unrelated", 3)?,
    ))
}

pub fn waiting_resolves(context: &Context, table: &mut Table) -> Result {
    const LONG_ENOUGH: Duration = Duration::from_secs(1);
    const MAX_FILES: usize = 50_000;
    let mut files = context.size(10_000, 2_000);
    let (backlog, observation) = loop {
        let (backlog, observation) = resolve_during_copy(context, files)?;
        // On a fast disk the copy can end before the bystander has had a fair chance to overtake.
        if backlog.duration() >= LONG_ENOUGH || files >= MAX_FILES {
            break (backlog, observation);
        }
        files = MAX_FILES.min(4 * files);
    };
    let name = format!("the resolves wait on a copy of {files} files");
    table.add(
        &name,
        Seconds(backlog.duration().as_secs_f64()),
        Target::None,
    );
    backlog.refusals.report("resolves", table);
    observation.report("listing", context.time_target(MAX_DELAY), table);
    observation.report_overtaking(&backlog, "resolves", table);
    Ok(())
}

fn resolve_during_copy(context: &Context, files: usize) -> Result<(Backlog, Observation)> {
    // They take several connections, because each has a limit on its calls in flight.
    const CONNECTIONS: usize = 3;
    const RESOLVES_EACH: usize = 200;
    let site = people::site(context.build, "")?;
    let listing = unrelated_listing(&site)?;
    let names = site.fill("source", files)?;
    fs::create_dir(site.path("copies"))?;
    let destination = site.uri("copies/destination");
    let copy = Call::copy(&site.uri("source"), &destination);
    let daemon = site.start()?;
    let mut copier = people::connect(&daemon, HOG)?;
    let mut batches = Vec::new();
    for _ in 0..CONNECTIONS {
        let calls = vec![Call::on("resourceResolve", &destination); RESOLVES_EACH];
        batches.push(Batch {
            client: people::connect(&daemon, HOG)?,
            calls,
        });
    }

    let outcome = bystander::observe(&daemon, &listing, || {
        copier.send(std::slice::from_ref(&copy))?;
        await_first_entry(&site.path("copies"))?;
        Backlog::run(&mut batches)
    })?;
    copy.check(&copier.next_answer()?)?;
    copier.call(&Call::list(&destination, &names))?;
    Ok(outcome)
}

/// Any name shows that the copy has begun, since it may be built under a draft's name.
fn await_first_entry(folder: &Path) -> Result {
    let began = Instant::now();
    while fs::read_dir(folder)?.next().is_none() {
        ensure!(
            began.elapsed() < PATIENCE,
            "the copy did not begin within {PATIENCE:?}"
        );
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

pub fn released_watches(context: &Context, table: &mut Table) -> Result {
    // This is just under the limit on a connection's watches.
    const WATCHES_EACH: usize = 250;
    let watches = context.size(5_000, 2_500);
    let site = people::site(context.build, "")?;
    let listing = unrelated_listing(&site)?;
    for index in 0..watches {
        fs::create_dir_all(site.path(&format!("tree/{index}/inner")))?;
    }
    let daemon = site.start()?;
    let mut clients = Vec::new();
    for first in (0..watches).step_by(WATCHES_EACH) {
        let mut client = people::connect(&daemon, HOG)?;
        for index in first..first + WATCHES_EACH {
            client.watch(&site.uri(&format!("tree/{index}")))?;
        }
        clients.push(client);
    }

    let (left, observation) = bystander::observe(&daemon, &listing, || {
        drop(clients);
        settle(0.0, || daemon.process.kernel_watches())
    })?;
    table.add(
        &format!("kernel watches left by {watches} watches"),
        Count(left),
        Target::AtMost(Count(0.0)),
    );
    observation.report("listing", context.time_target(MAX_DELAY), table);
    Ok(())
}
