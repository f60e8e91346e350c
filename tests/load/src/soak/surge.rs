//! The `surge` scenario: clients ask for far more at once than the daemon may hold in memory.
//!
//! Each large read must be either served or refused by a named limit, the daemon's memory must stay
//! within its budget, and another client's small reads must still be answered.

use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::baseline::Baseline;
use crate::call::{Call, refusal_message};
use crate::client::Client;
use crate::daemon::Daemon;
use crate::fixture::{KIB, MIB};
use crate::report::Figure::{Bytes, Count, Seconds};
use crate::report::{Table, Target};
use crate::stats::maximum;
use crate::test_dir::Build;
use crate::{Result, ensure};

/// The number of clients that each make one large read.
const CLIENTS: usize = 200;

/// The size of a large read.
const READ_SIZE: usize = 64 * MIB;

/// The default of `limits.in_flight`.
const IN_FLIGHT_LIMIT: usize = 512 * MIB;

/// The default of a plugin's `limits.memory`.
const GUEST_MEMORY_LIMIT: usize = 256 * MIB;

/// The memory allowed for connections, threads and buffers, which do not count as payloads.
const OVERHEAD: usize = 48 * MIB;

/// A resource that all the clients read at once.
struct Source {
    name: &'static str,
    uri: String,
    /// The memory that the daemon's limits let these reads take.
    memory_limit: usize,
}

/// Runs one surge on a file, and then one on a component.
pub fn run(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir_with_rogues(1, "")?;
    let content = vec![b'x'; READ_SIZE];
    let small_uri = dir.write_file("small", &content[..KIB])?;
    let small_read = Call::read(&small_uri, &content[..KIB]);
    let sources = [
        Source {
            name: "file:",
            uri: dir.write_file("large", &content)?,
            memory_limit: IN_FLIGHT_LIMIT,
        },
        Source {
            name: "a component",
            uri: format!("rogue0://bytes?{READ_SIZE}"),
            memory_limit: IN_FLIGHT_LIMIT + GUEST_MEMORY_LIMIT,
        },
    ];
    let daemon = dir.start_daemon()?;
    let baseline = Baseline::measure(&daemon)?;

    for source in sources {
        let large_read = Call::read(&source.uri, &content[..]);
        let outcome = run_surge(&daemon, &large_read, &small_read)?;
        report_surge(&source, &outcome, &daemon, &baseline, table)?;

        let mut client = daemon.connect()?;
        client
            .call(&large_read)
            .map_err(|error| format!("after the surge: {error}"))?;
    }
    baseline.report_leaks(&daemon, table)
}

/// What came of one surge.
struct Outcome {
    /// The number of large reads that were served and not refused.
    served: usize,
    /// The seconds that each of the small reads took.
    small_read_times: Vec<f64>,
}

/// Sends `large_read` from every client at once, and repeats `small_read` until all are answered.
fn run_surge(daemon: &Daemon, large_read: &Call, small_read: &Call) -> Result<Outcome> {
    let mut clients = Vec::new();
    for _ in 0..CLIENTS {
        clients.push(daemon.connect()?);
    }
    let mut bystander = daemon.connect()?;
    let all_ready = &Barrier::new(CLIENTS + 1);
    let check_lock = &Mutex::new(());

    thread::scope(|scope| {
        let mut readers = Vec::new();
        for client in clients {
            readers.push(scope.spawn(move || {
                all_ready.wait();
                read_large(client, large_read, check_lock)
            }));
        }
        all_ready.wait();

        let mut small_read_times = Vec::new();
        while readers.iter().any(|reader| !reader.is_finished()) {
            let start = Instant::now();
            bystander.call(small_read)?;
            small_read_times.push(start.elapsed().as_secs_f64());
            thread::sleep(Duration::from_millis(10));
        }

        let mut served = 0;
        for reader in readers {
            let was_served = reader.join().map_err(|_| "a client panicked")??;
            if was_served {
                served += 1;
            }
        }
        Ok(Outcome {
            served,
            small_read_times,
        })
    })
}

/// Makes one large read, and returns whether it was served. Fails on a refusal that names no limit.
fn read_large(mut client: Client, read: &Call, check_lock: &Mutex<()>) -> Result<bool> {
    let mut message = Vec::new();
    client.send(std::slice::from_ref(read))?;
    client.socket.receive(&mut message)?;

    // Responses are checked one at a time, or checking would take the processor from the daemon.
    let _guard = check_lock.lock();
    let response = client.handle_message(&message)?.unwrap_or_default();
    if let Some(cause) = refusal_message(&response) {
        ensure!(
            cause.contains("(limits."),
            "a refusal names no limit: {cause}"
        );
        return Ok(false);
    }
    read.check(&response)?;
    Ok(true)
}

fn report_surge(
    source: &Source,
    outcome: &Outcome,
    daemon: &Daemon,
    baseline: &Baseline,
    table: &mut Table,
) -> Result {
    table.add(
        &format!("{} served, the others refused by a limit", source.name),
        Count(outcome.served as f64),
        Target::AT_LEAST_ONE,
    );

    let added_memory = daemon.process.peak_memory()? - baseline.memory;
    table.add(
        "memory added at the peak",
        Bytes(added_memory),
        Target::AtMost(Bytes((source.memory_limit + OVERHEAD) as f64)),
    );

    table.add(
        "small reads answered meanwhile, none refused",
        Count(outcome.small_read_times.len() as f64),
        Target::AtLeast(Count(2.0)),
    );
    table.add(
        "the slowest of them",
        Seconds(maximum(&outcome.small_read_times)),
        Target::None,
    );
    Ok(())
}
