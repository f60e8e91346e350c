//! The `descriptors` and `disk` scenarios, in which the daemon runs out of a resource.
//!
//! Calls must then fail with an error that names the cause, no file may be damaged, and service
//! must resume without a restart once the resource is back.

use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use crate::baseline::Baseline;
use crate::call::{Call, Content, refusal_message};
use crate::client::Client;
use crate::daemon::Daemon;
use crate::fixture::{self, KIB, MIB};
use crate::process::poll_until_at_most;
use crate::report::Figure::Count;
use crate::report::{Table, Target};
use crate::socket::TIMEOUT;
use crate::test_dir::Build;
use crate::{Result, ensure};

const CONFIG: &str = "
plugins = [{ source = 'builtin:home', allow = { caller_home = true } }]
homes.path = 'disk/homes'";

/// The daemon's limit on open files in the `descriptors` scenario.
const DESCRIPTOR_LIMIT: u64 = 128;

/// The size of the tmpfs in the `disk` scenario, which has room for 128 small files.
const DISK_SIZE: &str = "8m";
const SMALL_FILE_SIZE: usize = 64 * KIB;

/// Far more small files than fit on the disk, so that a run on the wrong disk comes to an end.
const MAX_SMALL_FILES: usize = 1000;

/// Runs the `descriptors` scenario.
pub fn descriptors(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir(CONFIG)?;
    let content = fixture::text(KIB);
    let names = dir.create_files("folder", 3)?;
    let daemon = dir.start_daemon()?;
    let baseline = Baseline::measure(&daemon)?;
    daemon.process.set_descriptor_limit(DESCRIPTOR_LIMIT)?;
    let mut client = daemon.connect()?;

    let file_uri = dir.uri("kept");
    let uris = [file_uri.as_str(), "home:///kept"];
    let reads = uris.map(|uri| Call::read(uri, content.clone()));
    let overwrites = uris.map(|uri| Call::write(uri, b"new"));
    let folder_calls = [
        Call::list(&dir.uri("folder"), &names),
        Call::with_uri("createResourceWatch", &dir.uri("folder")),
    ];
    client.call_all(&uris.map(|uri| Call::write(uri, &content)))?;

    // Every call that needs a descriptor must be refused, and a ping must still be answered.
    let idle_connections = exhaust_descriptors(&daemon)?;
    let mut refused = 0;
    for call in reads.iter().chain(&overwrites).chain(&folder_calls) {
        expect_refusal(&mut client, call, "too many open files")?;
        refused += 1;
    }
    let name = "kinds of call refused with the cause";
    table.add(name, Count(f64::from(refused)), Target::None);
    client.call(&Call::ping())?;

    // The daemon accepts the new client only after all the idle connections that were queued.
    drop(idle_connections);
    let mut new_client = daemon.connect()?;
    let descriptors_with_two_clients = baseline.descriptors + 2.0;
    poll_until_at_most(descriptors_with_two_clients, || {
        daemon.process.descriptors()
    })?;

    // The reads also show that the refused writes left the files as they were.
    for client in [&mut client, &mut new_client] {
        client.call_all(&reads)?;
        client.call_all(&folder_calls)?;
    }
    client.call_all(&overwrites)?;
    client.watch(&dir.uri("folder"))?;
    let new_file = dir.write_file("folder/new", b"new")?;
    client.wait_for_change(&[&new_file])?;

    drop(client);
    drop(new_client);
    baseline.report_leaks(&daemon, table)
}

/// Opens more connections than the daemon can accept, and waits until it has no descriptor left.
fn exhaust_descriptors(daemon: &Daemon) -> Result<Vec<TcpStream>> {
    let mut connections = Vec::new();
    for _ in 0..2 * DESCRIPTOR_LIMIT {
        connections.push(daemon.endpoint.connect_tcp()?);
    }

    let start = Instant::now();
    while daemon.process.descriptors()? < DESCRIPTOR_LIMIT as f64 {
        ensure!(
            start.elapsed() < TIMEOUT,
            "the daemon never ran out of descriptors"
        );
        thread::sleep(Duration::from_millis(10));
    }
    Ok(connections)
}

/// Runs the `disk` scenario, first through `file:` and then through `home:`.
pub fn disk(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir(CONFIG)?;
    let small = fixture::text(SMALL_FILE_SIZE);
    let large = fixture::binary(MIB);
    let daemon = dir.start_daemon_with_tmpfs("disk", DISK_SIZE)?;
    let baseline = Baseline::measure(&daemon)?;
    let mut client = daemon.connect()?;

    for root in [dir.uri("disk/").as_str(), "home:///"] {
        let file_count = fill_disk(&mut client, root, &small)?;
        let scheme = root.split('/').next().unwrap_or_default();
        table.add(
            &format!("{scheme} writes until it was full"),
            Count(file_count as f64),
            Target::AtLeast(Count(100.0)),
        );
        check_full_disk(&mut client, root, file_count, &small, &large)?;
    }

    drop(client);
    baseline.report_leaks(&daemon, table)
}

fn numbered_uri(root: &str, number: usize) -> String {
    format!("{root}{number}")
}

/// Writes numbered files under `root` until one is refused, and returns how many were written.
fn fill_disk(client: &mut Client, root: &str, content: &[u8]) -> Result<usize> {
    for number in 0..MAX_SMALL_FILES {
        let write = Call::write(&numbered_uri(root, number), content);
        let response = client.call_unchecked(&write)?;
        if refusal_message(&response).is_some() {
            return Ok(number);
        }
    }
    Err("the disk never filled up".into())
}

/// Checks that large writes to a disk that is full of `file_count` small files fail and change
/// nothing, and that the same writes succeed once there is room. It deletes every file.
fn check_full_disk(
    client: &mut Client,
    root: &str,
    file_count: usize,
    small: &Content,
    large: &Content,
) -> Result {
    let created = numbered_uri(root, file_count);
    let overwritten = numbered_uri(root, 0);
    let appended = numbered_uri(root, 1);
    let large_writes = [
        Call::write(&created, large),
        Call::write(&overwritten, large),
        Call::append(&appended, large),
    ];

    for write in &large_writes {
        expect_refusal(client, write, "no space left")?;
    }
    client
        .call(&Call::failing_read(&created, ""))
        .map_err(|error| format!("half a file is left: {error}"))?;
    for number in 0..file_count {
        client.call(&Call::read(&numbered_uri(root, number), small.clone()))?;
    }

    // Make room by deleting all but the two files that the large writes change.
    for number in 2..file_count {
        delete(client, &numbered_uri(root, number))?;
    }
    client.call_all(&large_writes)?;

    let small_then_large = [&small[..], &large[..]].concat();
    for (uri, content) in [
        (&created, large.clone()),
        (&overwritten, large.clone()),
        (&appended, small_then_large.into()),
    ] {
        client.call(&Call::read(uri, content))?;
        delete(client, uri)?;
    }
    Ok(())
}

fn delete(client: &mut Client, uri: &str) -> Result {
    client.call(&Call::with_uri("resourceDelete", uri))?;
    Ok(())
}

/// Fails unless `call` is refused with a message that contains `cause`, which must be lower case.
fn expect_refusal(client: &mut Client, call: &Call, cause: &str) -> Result {
    let response = client.call_unchecked(call)?;
    let names_cause = match refusal_message(&response) {
        Some(message) => message.to_lowercase().contains(cause),
        None => false,
    };
    ensure!(
        names_cause,
        "a call was not refused with {cause:?}: {response}"
    );
    Ok(())
}
