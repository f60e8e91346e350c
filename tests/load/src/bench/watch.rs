//! The `watch` group, which measures watches on `file:`: how soon a change is reported, what a
//! watch on a large tree costs, and whether released watches leak.

use serde_json::Value;

use super::timing::timed;
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::fixture::MIB;
use crate::process::poll_until_at_most;
use crate::report::Figure::{Bytes, Count, Seconds};
use crate::report::{Table, Target};
use crate::stats::{maximum, median};
use crate::test_dir::{Build, TestDir};

/// The default of `limits.watch_window`, in seconds.
const WATCH_WINDOW: f64 = 0.05;

/// The number of watches that are held together in the test for leaks.
const WATCHES_PER_ROUND: usize = 100;

pub fn run(build: &Build, table: &mut Table) -> Result {
    measure_delay(build, table)?;
    measure_large_tree(build, table)?;
    measure_leaks(build, table)
}

/// Writes a new file directly to the disk, and waits for `client` to be told of it.
fn write_and_wait(dir: &TestDir, client: &mut Client, name: &str) -> Result {
    let uri = dir.write_file(name, b"new")?;
    client.wait_for_change(&[&uri])
}

fn measure_delay(build: &Build, table: &mut Table) -> Result {
    const CHANGES: usize = 41;

    let dir = build.test_dir("")?;
    dir.create_files("tree", 0)?;
    let daemon = dir.start_daemon()?;
    let mut client = daemon.connect()?;
    client.watch(&dir.uri("tree"))?;

    let mut delays = Vec::new();
    for index in 0..CHANGES {
        let change = timed(|| write_and_wait(&dir, &mut client, &format!("tree/{index}")))?;
        delays.push(change.seconds);
    }

    table.add(
        "a change reaches a subscriber",
        Seconds(median(&delays)),
        Target::AtMost(Seconds(WATCH_WINDOW + 0.01)),
    );
    table.add("the slowest of 41", Seconds(maximum(&delays)), Target::None);
    Ok(())
}

fn measure_large_tree(build: &Build, table: &mut Table) -> Result {
    const ROUNDS: usize = 5;

    let dir = build.test_dir("")?;
    for outer in 0..100 {
        for inner in 0..100 {
            dir.create_files(&format!("tree/{outer}/{inner}"), 10)?;
        }
    }

    let mut times = Vec::new();
    let mut added_memory = Vec::new();
    for round in 0..ROUNDS {
        let daemon = dir.start_daemon()?;
        let mut client = daemon.connect()?;
        let memory_before = daemon.process.memory()?;
        let watch = timed(|| client.watch(&dir.uri("tree")))?;
        times.push(watch.seconds);

        // A watch is only ready if a change made right away is seen, wherever in the tree it is.
        for folder in ["99/99", "0/0", "50/50"] {
            write_and_wait(&dir, &mut client, &format!("tree/{folder}/new-{round}"))?;
        }
        added_memory.push(daemon.process.memory()? - memory_before);
    }

    table.add(
        "a watch on 100,000 files in 10,000 directories is ready",
        Seconds(median(&times)),
        Target::AtMost(Seconds(1.0)),
    );
    table.add(
        "the memory that it adds",
        Bytes(median(&added_memory)),
        Target::AtMost(Bytes((10 * MIB) as f64)),
    );
    Ok(())
}

fn measure_leaks(build: &Build, table: &mut Table) -> Result {
    const TOTAL_WATCHES: usize = 10_000;

    let dir = build.test_dir("")?;
    for index in 0..WATCHES_PER_ROUND {
        dir.create_files(&format!("tree/{index}/inner"), 1)?;
    }
    let daemon = dir.start_daemon()?;
    let process = daemon.process;
    let mut client = daemon.connect()?;
    let descriptors_before = process.descriptors()?;
    let watches_before = process.kernel_watches()?;

    // Odd rounds release their watches by disconnecting, and even rounds by unsubscribing.
    for round in 0..TOTAL_WATCHES / WATCHES_PER_ROUND {
        if round % 2 == 1 {
            let mut temporary_client = daemon.connect()?;
            watch_each_folder(&dir, &mut temporary_client)?;
            continue;
        }

        let channels = watch_each_folder(&dir, &mut client)?;
        if round == 0 {
            table.add(
                "kernel watches held by 100 watches",
                Count(process.kernel_watches()? - watches_before),
                Target::AtLeast(Count(WATCHES_PER_ROUND as f64)),
            );
        }
        for channel in &channels {
            client.unsubscribe(channel)?;
        }
        client.call(&Call::ping())?;
    }

    let descriptors = poll_until_at_most(descriptors_before, || process.descriptors())?;
    table.add(
        "descriptors after 10,000 are released",
        Count(descriptors),
        Target::AtMost(Count(descriptors_before)),
    );
    let watches = poll_until_at_most(watches_before, || process.kernel_watches())?;
    table.add(
        "kernel watches after them",
        Count(watches),
        Target::AtMost(Count(watches_before)),
    );
    Ok(())
}

/// Creates one round's watches, and returns their channels.
fn watch_each_folder(dir: &TestDir, client: &mut Client) -> Result<Vec<Value>> {
    let mut channels = Vec::new();
    for index in 0..WATCHES_PER_ROUND {
        channels.push(client.watch(&dir.uri(&format!("tree/{index}")))?);
    }
    Ok(channels)
}
