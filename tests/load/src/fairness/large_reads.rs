//! Reads that do not fit in a provider's memory together wait their turn, and none traps.

use super::Context;
use super::backlog::{Backlog, Batch};
use super::bystander::{self, MAX_DELAY};
use super::people::{self, HOGS, HOMES};
use crate::Result;
use crate::call::Call;
use crate::fixture::MIB;
use crate::report::Figure::Count;
use crate::report::{Table, Target};

/// Six of these pass the default `limits.memory`, so a debug build gets no smaller size.
const SIZE: usize = 50 * MIB;

pub fn run(context: &Context, table: &mut Table) -> Result {
    let site = people::site(context.build, HOMES)?;
    let read = bystander::home_read(&site)?;
    let daemon = site.start()?;
    let mut batches = Vec::new();
    for (person, letter) in HOGS.into_iter().zip(b'a'..) {
        // Each has a letter of their own, so that an answer from another's Home is noticed.
        let content = vec![letter; SIZE];
        site.put(&people::in_home(person, "large"), &content)?;
        let calls = vec![Call::read("home:///large", content)];
        batches.push(Batch {
            client: people::connect(&daemon, person)?,
            calls,
        });
    }

    let (backlog, observation) = bystander::observe(&daemon, &read, || Backlog::run(&mut batches))?;
    backlog.refusals.report("large reads", table);
    let traps = daemon
        .metric("alcove_traps_total")?
        .ok_or("the count of traps is missing")?;
    table.add("traps", Count(traps), Target::AtMost(Count(0.0)));
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);
    Ok(())
}
