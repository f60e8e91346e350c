//! Watches whose holder has lost the grant keep nothing, however busy their tree is.

use std::fs;

use super::Context;
use super::bystander::{self, MAX_DELAY};
use super::people::{self, BYSTANDER, GRANTED, HOG, UNGRANTED};
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::daemon::Site;
use crate::fixture::MIB;
use crate::report::Figure::Bytes;
use crate::report::{Table, Target};

const WATCHES: usize = 64;
const ROUNDS: usize = 20;
/// A round's events must fit in the kernel's queue, or most would be dropped before they could pile up.
const WRITES_EACH: usize = 250;
/// This leaves room for what the allocator keeps.
const MAX_GROWTH: usize = 32 * MIB;

pub fn run(context: &Context, table: &mut Table) -> Result {
    let site = people::site(context.build, "")?;
    let read = bystander::file_read(&site)?;
    // Long paths make each change heavy, so that a few thousand show whether they are kept.
    let folder = format!("tree/{}", vec!["d".repeat(200); 4].join("/"));
    fs::create_dir_all(site.path(&folder))?;
    fs::create_dir(site.path("markers"))?;
    let daemon = site.start()?;
    let mut holder = people::connect(&daemon, HOG)?;
    holder.watch_many(&site.uri("tree"), WATCHES)?;
    let mut witness = people::connect(&daemon, BYSTANDER)?;
    witness.watch(&site.uri("markers"))?;

    people::set_role_of_hog(&site, UNGRANTED)?;
    holder.call(&Call::failing_read(&site.uri("byte"), ""))?;
    let before = daemon.process.memory()?;
    // A watch learns that it is withheld at its first change, so that one comes before the rush.
    site.put("tree/first", b"new")?;
    await_delivery(&site, &mut witness, "first")?;

    let (peak, observation) = bystander::observe(&daemon, &read, || {
        let mut peak = before;
        for round in 0..ROUNDS {
            for index in 0..WRITES_EACH {
                fs::write(site.path(&format!("{folder}/{round}-{index}")), b"new")?;
            }
            await_delivery(&site, &mut witness, &round.to_string())?;
            peak = peak.max(daemon.process.memory()?);
        }
        Ok(peak)
    })?;
    let name = format!("memory piled up by {WATCHES} withheld watches");
    table.add(
        &name,
        Bytes(peak - before),
        Target::AtMost(Bytes(MAX_GROWTH as f64)),
    );
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);

    // Having kept nothing, a watch must tell its holder to look again.
    people::set_role_of_hog(&site, GRANTED)?;
    holder.await_change(&[&site.uri("tree")])
}

/// The kernel delivers events in order, so the daemon has had all earlier ones once it reports this.
fn await_delivery(site: &Site, witness: &mut Client, name: &str) -> Result {
    let marker = site.put(&format!("markers/{name}"), b"")?;
    witness.await_change(&[&marker, &site.uri("markers")])
}
