//! The `slow-reads`, `slow-reads-pool` and `abandoned-reads` cases. Users must take turns at a
//! provider's instances, and nobody may be kept waiting by the calls of a client that has left.

use std::time::Instant;

use super::Context;
use super::backlog::{Backlog, Batch};
use super::bystander::{self, MAX_DELAY};
use super::users::{self, BYSTANDER, HOG};
use crate::Result;
use crate::call::{Call, decode_content};
use crate::client::Client;
use crate::daemon::Daemon;
use crate::report::Figure::{Count, Seconds};
use crate::report::{Table, Target};
use crate::test_dir::{Sizes, TestDir};

/// The number of slow reads that the hog queues.
const READS: usize = 250;

/// Runs the `slow-reads` case.
pub fn single_instance(context: &Context, table: &mut Table) -> Result {
    const READ_MILLIS: Sizes = Sizes {
        release: 40,
        debug: 12,
    };

    let read_millis = context.build.pick(READ_MILLIS);
    let dir = rogue_test_dir(context, 1)?;
    let target = target_behind_one_read(context, read_millis);
    observe_slow_reads(&dir, read_millis, target, table)
}

/// Runs the `slow-reads-pool` case. In the benchmark each slow read takes longer than the target,
/// so the daemon can meet it only by keeping an instance free.
pub fn pool(context: &Context, table: &mut Table) -> Result {
    const INSTANCES: usize = 8;
    const READ_MILLIS: Sizes = Sizes {
        release: 200,
        debug: 80,
    };

    let read_millis = context.build.pick(READ_MILLIS);
    let dir = rogue_test_dir(context, INSTANCES)?;
    observe_slow_reads(&dir, read_millis, context.time_target(MAX_DELAY), table)
}

/// Queues the hog's slow reads, and reports how the bystander's reads of the same provider fare.
fn observe_slow_reads(
    dir: &TestDir,
    read_millis: usize,
    slowest_target: Target,
    table: &mut Table,
) -> Result {
    let daemon = dir.start_daemon()?;
    let mut batches = [Batch {
        client: users::connect(&daemon, HOG)?,
        calls: slow_reads(read_millis),
    }];

    let read = quick_read();
    let (backlog, observation) = bystander::observe(&daemon, &read, || Backlog::run(&mut batches))?;

    let name = format!("reads of {read_millis} ms");
    backlog.refusals.report(&name, table);
    observation.report("small read", slowest_target, table);
    observation.report_overtaking(&backlog, "slow reads", table);
    Ok(())
}

/// Runs the `abandoned-reads` case.
pub fn abandoned(context: &Context, table: &mut Table) -> Result {
    const READ_MILLIS: usize = 40;

    let dir = rogue_test_dir(context, 1)?;
    let daemon = dir.start_daemon()?;
    let mut bystander = users::connect(&daemon, BYSTANDER)?;
    let count_before = guest_call_count(&mut bystander)?;

    queue_reads_and_disconnect(&daemon, READ_MILLIS)?;

    let start = Instant::now();
    bystander.call(&quick_read())?;
    let delay = start.elapsed();
    table.add(
        "the other person's small read",
        Seconds(delay.as_secs_f64()),
        target_behind_one_read(context, READ_MILLIS),
    );

    // The hog asks for the count, so that the call queues behind any of their reads that were kept.
    let count_after = guest_call_count(&mut users::connect(&daemon, HOG)?)?;
    // The count also includes the quick read and the call that asked for it.
    let served = count_after.saturating_sub(count_before + 2);
    table.add(
        &format!("reads served of the {READS} that were abandoned"),
        Count(served as f64),
        Target::AtMost(Count((READS / 2) as f64)),
    );
    Ok(())
}

/// Sends the hog's slow reads, and disconnects as soon as the daemon has queued them.
fn queue_reads_and_disconnect(daemon: &Daemon, read_millis: usize) -> Result {
    let mut client = users::connect(daemon, HOG)?;
    client.send(&slow_reads(read_millis))?;

    // The response to the ping shows that the daemon has queued every read.
    client.send(&[Call::ping()])?;
    let ping_id = client.last_id();
    loop {
        let response = client.next_response()?;
        if response["id"] == ping_id {
            return Ok(());
        }
    }
}

/// Creates a directory whose daemon serves `rogue:` with this many instances. The timeout is long,
/// so that the last read in the queue is not refused for its wait.
fn rogue_test_dir(context: &Context, instances: usize) -> Result<TestDir> {
    let config = format!(
        "[[plugins]]\n\
         source = 'rogue.wasm'\n\
         scheme = 'rogue'\n\
         instances = {instances}\n\
         limits.timeout = '60s'"
    );
    let dir = users::test_dir(context.build, &config)?;
    dir.write_file("rogue.wasm", &context.build.rogue_component(0)?)?;
    Ok(dir)
}

/// Returns the bystander's target on a single instance, which must first finish the slow read that
/// it is serving.
fn target_behind_one_read(context: &Context, read_millis: usize) -> Target {
    context.time_target(MAX_DELAY + read_millis as f64 / 1000.0)
}

fn slow_reads(read_millis: usize) -> Vec<Call> {
    let read = Call::with_uri("resourceRead", &format!("rogue://sleep?{read_millis}"));
    vec![read; READS]
}

fn quick_read() -> Call {
    Call::read("rogue://ok", *b"ok")
}

/// Returns the number of calls that the guest has served, including this one.
fn guest_call_count(client: &mut Client) -> Result<usize> {
    let result = client.call(&Call::with_uri("resourceRead", "rogue://calls"))?;
    let text = String::from_utf8(decode_content(&result)?)?;
    Ok(text.parse()?)
}
