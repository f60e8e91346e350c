//! The `home-copies` and `home-move` cases. Long work in one user's Home must leave `home:` free
//! for the others.

use std::time::Instant;

use super::Context;
use super::backlog::{Backlog, Batch};
use super::bystander::{self, MAX_DELAY};
use super::refusals::Refusals;
use super::users::{self, HOG};
use crate::call::{Call, refusal_message};
use crate::report::Figure::Seconds;
use crate::report::{Table, Target};
use crate::test_dir::Sizes;
use crate::{Result, ensure};

/// The provider keeps its default timeout, because long work must not be bound by it.
const CONFIG: &str = "
homes.path = 'homes'
plugins = [{ source = 'builtin:home', allow = { caller_home = true } }]";

/// The folder that is copied or moved.
const SOURCE_URI: &str = "home:///source";

/// Runs the `home-copies` case.
pub fn copies(context: &Context, table: &mut Table) -> Result {
    const COPIES: usize = 40;
    const FILES: Sizes = Sizes {
        release: 250,
        debug: 50,
    };

    let file_count = context.build.pick(FILES);
    let dir = users::test_dir(context.build, CONFIG)?;
    let names = dir.create_files(&users::home_path(HOG, "source"), file_count)?;
    let read = bystander::home_read(&dir)?;
    let daemon = dir.start_daemon()?;

    let destinations: Vec<_> = (0..COPIES)
        .map(|index| format!("home:///copy-{index}"))
        .collect();
    let calls = destinations
        .iter()
        .map(|destination| Call::copy(SOURCE_URI, destination))
        .collect();
    let client = users::connect(&daemon, HOG)?;
    let mut batches = [Batch { client, calls }];

    let start = Instant::now();
    let (backlog, observation) = bystander::observe(&daemon, &read, || Backlog::run(&mut batches))?;
    table.add(
        &format!("{COPIES} copies of {file_count} files"),
        Seconds(start.elapsed().as_secs_f64()),
        Target::None,
    );
    backlog.refusals.report("copies", table);
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);
    observation.report_overtaking(&backlog, "copies", table);

    if backlog.refusals.is_empty() {
        let mut client = users::connect(&daemon, HOG)?;
        for destination in &destinations {
            client.call(&Call::list(destination, &names))?;
        }
    }
    Ok(())
}

/// Runs the `home-move` case. A debug build gets the same size, because a rename does not take
/// longer for a larger tree.
pub fn large_move(context: &Context, table: &mut Table) -> Result {
    const FOLDERS: usize = 30;
    const FILES_PER_FOLDER: usize = 1_000;

    let dir = users::test_dir(context.build, CONFIG)?;
    let mut listings_after_move = Vec::new();
    for folder in 0..FOLDERS {
        let path = users::home_path(HOG, &format!("source/{folder}"));
        let names = dir.create_files(&path, FILES_PER_FOLDER)?;
        listings_after_move.push(Call::list(&format!("home:///moved/{folder}"), &names));
    }
    let read = bystander::home_read(&dir)?;
    let daemon = dir.start_daemon()?;
    let mut client = users::connect(&daemon, HOG)?;
    let rename = Call::rename(SOURCE_URI, "home:///moved");
    let mut refusals = Refusals::default();

    let (move_time, observation) = bystander::observe(&daemon, &read, || {
        let start = Instant::now();
        let response = client.call_unchecked(&rename)?;
        refusals.check(&rename, &response)?;
        Ok(start.elapsed())
    })?;
    table.add(
        "a move of 30,000 files",
        Seconds(move_time.as_secs_f64()),
        context.time_target(1.0),
    );
    refusals.report("moves", table);
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);

    if refusals.is_empty() {
        for listing in &listings_after_move {
            client.call(listing)?;
        }
        let response = client.call_unchecked(&Call::with_uri("resourceResolve", SOURCE_URI))?;
        ensure!(
            refusal_message(&response).is_some(),
            "the move left its source behind"
        );
    }
    Ok(())
}
