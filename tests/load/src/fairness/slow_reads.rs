//! People take turns at a provider's instances, and nobody waits for a client that has left.

use std::time::Instant;

use super::Context;
use super::backlog::{Backlog, Batch};
use super::bystander::{self, MAX_DELAY};
use super::people::{self, BYSTANDER, HOG};
use crate::Result;
use crate::call::{Call, content};
use crate::client::Client;
use crate::daemon::Site;
use crate::report::Figure::{Count, Seconds};
use crate::report::{Table, Target};

const READS: usize = 250;

pub fn single_instance(context: &Context, table: &mut Table) -> Result {
    let millis = context.size(40, 12);
    let site = rogue_site(context, 1)?;
    queue_reads(
        &site,
        millis,
        target_behind_one_read(context, millis),
        table,
    )
}

/// In the benchmark each read outlasts the target, which only an instance that is kept free can meet.
pub fn pool(context: &Context, table: &mut Table) -> Result {
    let millis = context.size(200, 80);
    let site = rogue_site(context, 8)?;
    queue_reads(&site, millis, context.time_target(MAX_DELAY), table)
}

fn queue_reads(site: &Site, millis: usize, slowest: Target, table: &mut Table) -> Result {
    let daemon = site.start()?;
    let mut batches = [Batch {
        client: people::connect(&daemon, HOG)?,
        calls: slow_reads(millis),
    }];
    let (backlog, observation) =
        bystander::observe(&daemon, &quick_read(), || Backlog::run(&mut batches))?;
    backlog
        .refusals
        .report(&format!("reads of {millis} ms"), table);
    observation.report("small read", slowest, table);
    observation.report_overtaking(&backlog, "slow reads", table);
    Ok(())
}

pub fn abandoned(context: &Context, table: &mut Table) -> Result {
    const MILLIS: usize = 40;
    let site = rogue_site(context, 1)?;
    let daemon = site.start()?;
    let mut other = people::connect(&daemon, BYSTANDER)?;
    let before = calls_served(&mut other)?;

    let mut leaving = people::connect(&daemon, HOG)?;
    leaving.send(&slow_reads(MILLIS))?;
    // The answer to the ping shows that the daemon has queued every read.
    leaving.send(&[Call::ping()])?;
    while leaving.next_answer()?["id"] != leaving.last_id() {}
    drop(leaving);

    let began = Instant::now();
    other.call(&quick_read())?;
    let delay = Seconds(began.elapsed().as_secs_f64());
    table.add(
        "the other person's small read",
        delay,
        target_behind_one_read(context, MILLIS),
    );

    // The same person asks, so that the question queues behind any of their reads that were kept.
    let after = calls_served(&mut people::connect(&daemon, HOG)?)?;
    // The quick read and the second question are counted too.
    let served = after.saturating_sub(before + 2);
    let most = Count((READS / 2) as f64);
    table.add(
        &format!("reads served of the {READS} that were abandoned"),
        Count(served as f64),
        Target::AtMost(most),
    );
    Ok(())
}

/// The timeout is long, so that the last read in the queue is not refused for its wait.
fn rogue_site(context: &Context, instances: usize) -> Result<Site> {
    let config = format!(
        "[[plugins]]\nsource = 'rogue.wasm'\nscheme = 'rogue'\ninstances = {instances}\nlimits.timeout = '60s'"
    );
    let site = people::site(context.build, &config)?;
    site.put("rogue.wasm", &context.build.rogue(0)?)?;
    Ok(site)
}

/// A single instance has to finish the read that it is serving first.
fn target_behind_one_read(context: &Context, millis: usize) -> Target {
    context.time_target(MAX_DELAY + millis as f64 / 1000.0)
}

fn slow_reads(millis: usize) -> Vec<Call> {
    vec![Call::on("resourceRead", &format!("rogue://sleep?{millis}")); READS]
}

fn quick_read() -> Call {
    Call::read("rogue://ok", *b"ok")
}

fn calls_served(client: &mut Client) -> Result<usize> {
    let result = client.call(&Call::on("resourceRead", "rogue://calls"))?;
    Ok(String::from_utf8(content(&result)?)?.parse()?)
}
