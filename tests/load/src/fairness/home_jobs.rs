//! Long work in one person's Home leaves `home:` free for the others.

use std::time::Instant;

use super::Context;
use super::backlog::{Backlog, Batch};
use super::bystander::{self, MAX_DELAY};
use super::people::{self, HOG};
use super::refusals::Refusals;
use crate::call::{Call, refusal};
use crate::report::Figure::Seconds;
use crate::report::{Table, Target};
use crate::{Result, ensure};

/// The provider keeps its default timeout, because long work must not be bound by it.
const CONFIG: &str = "
homes.path = 'homes'
plugins = [{ source = 'builtin:home', allow = { caller_home = true } }]";
const SOURCE: &str = "home:///source";

pub fn copies(context: &Context, table: &mut Table) -> Result {
    const COPIES: usize = 40;
    let files = context.size(250, 50);
    let site = people::site(context.build, CONFIG)?;
    let names = site.fill(&people::in_home(HOG, "source"), files)?;
    let read = bystander::home_read(&site)?;
    let daemon = site.start()?;
    let destinations: Vec<_> = (0..COPIES)
        .map(|index| format!("home:///copy-{index}"))
        .collect();
    let calls = destinations
        .iter()
        .map(|destination| Call::copy(SOURCE, destination))
        .collect();
    let mut batches = [Batch {
        client: people::connect(&daemon, HOG)?,
        calls,
    }];

    let began = Instant::now();
    let (backlog, observation) = bystander::observe(&daemon, &read, || Backlog::run(&mut batches))?;
    table.add(
        &format!("{COPIES} copies of {files} files"),
        Seconds(began.elapsed().as_secs_f64()),
        Target::None,
    );
    backlog.refusals.report("copies", table);
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);
    observation.report_overtaking(&backlog, "copies", table);

    if backlog.refusals.is_empty() {
        let mut client = people::connect(&daemon, HOG)?;
        for destination in &destinations {
            client.call(&Call::list(destination, &names))?;
        }
    }
    Ok(())
}

/// The size is the same for a debug build, because a rename does not take longer for a larger tree.
pub fn large_move(context: &Context, table: &mut Table) -> Result {
    const FOLDERS: usize = 30;
    const FILES_EACH: usize = 1_000;
    let site = people::site(context.build, CONFIG)?;
    let mut listings = Vec::new();
    for folder in 0..FOLDERS {
        let names = site.fill(
            &people::in_home(HOG, &format!("source/{folder}")),
            FILES_EACH,
        )?;
        listings.push(Call::list(&format!("home:///moved/{folder}"), &names));
    }
    let read = bystander::home_read(&site)?;
    let daemon = site.start()?;
    let mut client = people::connect(&daemon, HOG)?;
    let rename = Call::rename(SOURCE, "home:///moved");
    let mut refusals = Refusals::default();

    let (took, observation) = bystander::observe(&daemon, &read, || {
        let began = Instant::now();
        refusals.check(&rename, &client.attempt(&rename)?)?;
        Ok(began.elapsed())
    })?;
    table.add(
        "a move of 30,000 files",
        Seconds(took.as_secs_f64()),
        context.time_target(1.0),
    );
    refusals.report("moves", table);
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);

    if refusals.is_empty() {
        for listing in &listings {
            client.call(listing)?;
        }
        let answer = client.attempt(&Call::on("resourceResolve", SOURCE))?;
        ensure!(
            refusal(&answer).is_some(),
            "the move left its source behind"
        );
    }
    Ok(())
}
