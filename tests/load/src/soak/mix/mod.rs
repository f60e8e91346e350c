//! The `mix` scenario: several people use every way in at once, on native, sandboxed and stacked
//! schemes, under narrowed tokens that keep ending.
//!
//! A [`worker`] has one of the [`ways`] in and one folder, and knows what that must hold
//! ([`files`]). Each of its requests is judged by the state of its [`token`]. One person, the
//! bystander, does the same work with tokens that last for the whole run.

mod action;
mod context;
mod files;
mod leftovers;
mod setup;
mod token;
mod watchdog;
mod ways;
mod worker;

use std::fs::File;
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use self::context::{Context, Event};
use self::files::Files;
use self::setup::{Assignment, Store};
use self::token::{Ending, is_refusal};
use self::ways::Way;
use self::worker::{Record, Worker};
use crate::Result;
use crate::baseline::Baseline;
use crate::daemon::Daemon;
use crate::fairness::users;
use crate::report::Figure::{Count, Percent};
use crate::report::{Table, Target};
use crate::test_dir::Build;

/// One fault can fail every worker, so only the first few errors of a row are printed.
const MAX_ERRORS_SHOWN: usize = 10;

/// The largest share of the run's actions that may pass while the bystander completes none on some
/// way in. It is a share and not a time, so that a slow machine does not count as starvation.
const MAX_PERCENT_WAITED: f64 = 33.0;

/// Runs the scenario for `duration`. What each worker does is decided by `seed`.
pub fn run(build: &Build, duration: Duration, seed: u64, table: &mut Table) -> Result {
    let ways = available_ways(table);
    let dir = setup::test_dir(build)?;
    let daemon = dir.start_daemon()?;
    let baseline = Baseline::measure(&daemon)?;
    let threads_before = daemon.process.threads()?;
    setup::upload_archives(&daemon)?;

    let context = Context::new(build, &dir, &daemon, duration);
    let (mut records, failures) = run_workers(&context, setup::assignments(&ways), seed);
    let name = "workers with a wrong, doubled or missing answer";
    report_errors(name, &failures, table);
    for way in ways {
        report_coverage(&context, way, table);
    }
    report_bystander(&context, &records, table);

    let name = "folders that lost an answered write";
    report_lost_writes(&daemon, &records, name, table);
    leftovers::report_drafts(&dir, table)?;
    leftovers::report_threads(&daemon, threads_before, table)?;
    leftovers::report_guest_memory(&daemon, table)?;
    baseline.report_leaks(&daemon, table)?;

    // Dropping the daemon kills it, and what was in `mem:` goes with it.
    drop(daemon);
    let restarted = dir.start_daemon()?;
    report_revived_tokens(&restarted, &records, table);
    records.retain(|record| record.assignment.store != Store::Mem);
    let name = "folders that lost a write to kill -9";
    report_lost_writes(&restarted, &records, name, table);
    Ok(())
}

/// Returns the ways in that this machine can use. A note in `table` names one that it cannot.
fn available_ways(table: &mut Table) -> Vec<Way> {
    let mut ways = Way::ALL.to_vec();
    if let Err(error) = File::options().read(true).write(true).open("/dev/fuse") {
        table.note(format!(
            "The mount was left out, because /dev/fuse cannot be opened: {error}."
        ));
        ways.retain(|&way| way != Way::Mount);
    }
    ways
}

/// Runs each worker on its own thread. Returns the records of those that finished, and the errors
/// of the others.
fn run_workers(
    context: &Context,
    assignments: Vec<Assignment>,
    seed: u64,
) -> (Vec<Record>, Vec<String>) {
    let mut seeds = Rng::with_seed(seed);

    thread::scope(|scope| {
        let mut threads = Vec::new();
        for assignment in assignments {
            let rng = seeds.fork();
            let thread = scope.spawn(move || Worker::new(context, assignment, rng)?.run());
            threads.push((assignment, thread));
        }

        let mut records = Vec::new();
        let mut failures = Vec::new();
        for (assignment, thread) in threads {
            match thread.join() {
                Ok(Ok(record)) => records.push(record),
                Ok(Err(error)) => failures.push(format!("{assignment}: {error}")),
                Err(_) => failures.push(format!("{assignment}: it panicked")),
            }
        }
        (records, failures)
    })
}

/// Adds a row that counts `errors`, of which there must be none.
fn report_errors(name: &str, errors: &[String], table: &mut Table) {
    table.add(name, Count(errors.len() as f64), Target::ZERO);
    for error in errors.iter().take(MAX_ERRORS_SHOWN) {
        table.note(error);
    }
}

/// Reports what was done on `way`, so that no kind of work is skipped unnoticed.
fn report_coverage(context: &Context, way: Way, table: &mut Table) {
    let mut add = |name: &str, count: u64| {
        let name = format!("{way}: {name}");
        table.add(&name, Count(count as f64), Target::AT_LEAST_ONE);
    };

    let actions = way.actions().into_iter();
    let counts: Vec<_> = actions
        .map(|action| context.count(way, Event::Completed(action)))
        .collect();
    let rarest = counts.iter().copied().min().unwrap_or_default();
    add("actions", counts.iter().sum());
    add(&format!("the rarest of {} kinds", counts.len()), rarest);

    let ended = |ending| context.count(way, Event::TokenEnded(ending));
    add("tokens refused once expired", ended(Ending::Expiry));
    add("tokens refused once revoked", ended(Ending::Revocation));
}

fn report_bystander(context: &Context, records: &[Record], table: &mut Table) {
    let longest_wait = records
        .iter()
        .filter(|record| record.assignment.is_bystander())
        .map(|record| record.longest_wait)
        .max();
    // If none of the bystander's workers finished, it waited for the whole run.
    let total = context.total_actions();
    let percent = 100.0 * longest_wait.unwrap_or(total) as f64 / total as f64;
    table.add(
        "the bystander's longest wait, as a share of all actions",
        Percent(percent),
        Target::AtMost(Percent(MAX_PERCENT_WAITED)),
    );
}

/// Reads every worker's folder back, and adds a row that counts those with the wrong content.
fn report_lost_writes(daemon: &Daemon, records: &[Record], name: &str, table: &mut Table) {
    let check = |files: &Files, person| files.check_all(&mut users::connect(daemon, person)?);
    let mut losses = Vec::new();
    for record in records {
        if let Err(loss) = check(&record.files, record.assignment.person) {
            losses.push(format!("{}: {loss}", record.assignment));
        }
    }
    report_errors(&format!("{name}, of {}", records.len()), &losses, table);
}

/// Presents every token of the run to a new daemon, which must not have forgotten a revocation.
fn report_revived_tokens(daemon: &Daemon, records: &[Record], table: &mut Table) {
    let tokens: Vec<_> = records.iter().flat_map(|record| &record.tokens).collect();
    let mut errors = Vec::new();
    for token in &tokens {
        if let Err(error) = ways::ahp::connect(daemon, token)
            && !is_refusal(&error)
        {
            errors.push(format!("After kill -9: {error}"));
        }
    }
    let name = format!("ended tokens that work after kill -9, of {}", tokens.len());
    report_errors(&name, &errors, table);
}
