//! The `withheld-watches` case. A watch is withheld while its holder has lost the grant for it. It
//! must then keep no changes in memory, however busy its tree is.

use std::fs;

use super::Context;
use super::bystander::{self, MAX_DELAY};
use super::users::{self, BYSTANDER, HOG, ROLE_WITH_GRANTS, ROLE_WITHOUT_GRANTS};
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::fixture::MIB;
use crate::report::Figure::Bytes;
use crate::report::{Table, Target};
use crate::test_dir::TestDir;

/// The number of watches that the hog holds on the tree.
const WATCHES: usize = 64;

/// The number of rounds of writes. The daemon's memory is measured after each.
const ROUNDS: usize = 20;

/// A round's events must fit in the kernel's queue, or most would be dropped before they could pile
/// up in the daemon.
const WRITES_PER_ROUND: usize = 250;

/// The most that the daemon's memory may grow. It leaves room for what the allocator keeps.
const MAX_GROWTH: usize = 32 * MIB;

pub fn run(context: &Context, table: &mut Table) -> Result {
    let dir = users::test_dir(context.build, "")?;
    let read = bystander::file_read(&dir)?;
    // Long paths make each change large, so that a few thousand show whether they are kept.
    let long_name = "d".repeat(200);
    let deep_folder = format!("tree/{long_name}/{long_name}/{long_name}/{long_name}");
    fs::create_dir_all(dir.path(&deep_folder))?;
    fs::create_dir(dir.path("markers"))?;

    let daemon = dir.start_daemon()?;
    let mut holder = users::connect(&daemon, HOG)?;
    holder.watch_many(&dir.uri("tree"), WATCHES)?;
    let mut marker_watcher = users::connect(&daemon, BYSTANDER)?;
    marker_watcher.watch(&dir.uri("markers"))?;

    users::set_hog_role(&dir, ROLE_WITHOUT_GRANTS)?;
    holder.call(&Call::failing_read(&dir.uri("byte"), ""))?;
    let memory_before = daemon.process.memory()?;
    // A watch learns that it is withheld at its first change, so one change comes before the rest.
    dir.write_file("tree/first", b"new")?;
    wait_for_earlier_events(&dir, &mut marker_watcher, "first")?;

    let (peak_memory, observation) = bystander::observe(&daemon, &read, || {
        let mut peak = memory_before;
        for round in 0..ROUNDS {
            for index in 0..WRITES_PER_ROUND {
                fs::write(dir.path(&format!("{deep_folder}/{round}-{index}")), b"new")?;
            }
            wait_for_earlier_events(&dir, &mut marker_watcher, &round.to_string())?;
            peak = peak.max(daemon.process.memory()?);
        }
        Ok(peak)
    })?;
    table.add(
        &format!("memory piled up by {WATCHES} withheld watches"),
        Bytes(peak_memory - memory_before),
        Target::AtMost(Bytes(MAX_GROWTH as f64)),
    );
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);

    // When the grant is back, a watch that kept nothing must report its root, so that its holder
    // reads the tree again.
    users::set_hog_role(&dir, ROLE_WITH_GRANTS)?;
    holder.wait_for_change(&[&dir.uri("tree")])
}

/// Writes a marker file, and waits for the daemon to report it. The kernel delivers events in
/// order, so by then the daemon has received all earlier ones.
fn wait_for_earlier_events(dir: &TestDir, marker_watcher: &mut Client, name: &str) -> Result {
    let marker = dir.write_file(&format!("markers/{name}"), b"")?;
    marker_watcher.wait_for_change(&[&marker, &dir.uri("markers")])
}
