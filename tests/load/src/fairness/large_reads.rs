//! The `large-reads` case. Reads that do not fit in a provider's memory together must wait for each
//! other, and none may trap.

use super::Context;
use super::backlog::{Backlog, Batch};
use super::bystander::{self, MAX_DELAY};
use super::users::{self, HOGS, HOMES_CONFIG};
use crate::Result;
use crate::call::Call;
use crate::fixture::MIB;
use crate::report::Figure::Count;
use crate::report::{Table, Target};

/// Six files of this size must exceed the default `limits.memory`, so a debug build gets no smaller
/// size.
const FILE_SIZE: usize = 50 * MIB;

pub fn run(context: &Context, table: &mut Table) -> Result {
    let dir = users::test_dir(context.build, HOMES_CONFIG)?;
    let read = bystander::home_read(&dir)?;
    let daemon = dir.start_daemon()?;

    let mut batches = Vec::new();
    for (user, letter) in HOGS.into_iter().zip(b'a'..) {
        // Each user has a different letter, so that a response from another's Home is noticed.
        let content = vec![letter; FILE_SIZE];
        dir.write_file(&users::home_path(user, "large"), &content)?;
        let calls = vec![Call::read("home:///large", content)];
        let client = users::connect(&daemon, user)?;
        batches.push(Batch { client, calls });
    }

    let (backlog, observation) = bystander::observe(&daemon, &read, || Backlog::run(&mut batches))?;
    backlog.refusals.report("large reads", table);
    let traps = daemon
        .metric("alcove_traps_total")?
        .ok_or("the count of traps is missing")?;
    table.add("traps", Count(traps), Target::ZERO);
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);
    Ok(())
}
