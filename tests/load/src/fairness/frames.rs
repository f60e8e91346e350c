//! The `quiet-frames` and `slow-upload` cases. A frame that arrives slowly must cost only the bytes
//! that have come, and must be cut off only when they stop coming.

use std::thread;
use std::time::{Duration, Instant};

use super::Context;
use super::bystander::{self, MAX_DELAY};
use super::users::{self, HOG, HOGS};
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::daemon::Daemon;
use crate::fixture::{self, MIB};
use crate::report::Figure::{Count, Seconds};
use crate::report::{Table, Target};
use crate::socket::text_header;

const CONFIG: &str = "limits.stall = '2s'";

/// The lengths that the quiet sockets announce. None exceeds the default `limits.message`, and
/// together they equal the default `limits.in_flight`.
const ANNOUNCED_LENGTHS: [usize; 6] = [96 * MIB, 96 * MIB, 96 * MIB, 96 * MIB, 96 * MIB, 32 * MIB];

/// The time within which a quiet socket must be closed. It is ten times `limits.stall`, which
/// leaves room for a busy machine.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(20);

/// The size of the slow upload, which takes three times `limits.stall` to send.
const UPLOAD_SIZE: usize = 750_000;

// The slow upload sends one chunk after each interval, which makes 125 kB/s.
const CHUNK_SIZE: usize = 12_500;
const CHUNK_INTERVAL: Duration = Duration::from_millis(100);

/// Runs the `quiet-frames` case.
pub fn quiet(context: &Context, table: &mut Table) -> Result {
    let dir = users::test_dir(context.build, CONFIG)?;
    // This is more than a connection's own allowance, so the read needs the shared budget.
    let content = fixture::text(100_000);
    let uri = dir.write_file("medium", &content)?;
    let read = Call::read(&uri, content);
    let daemon = dir.start_daemon()?;

    let (still_open, observation) = bystander::observe(&daemon, &read, || {
        let clients = announce_frames(&daemon)?;
        count_open_at(Instant::now() + CLOSE_TIMEOUT, clients)
    })?;
    observation.report("100 kB read", context.time_target(MAX_DELAY), table);
    table.add(
        "quiet sockets left open",
        Count(still_open as f64),
        Target::ZERO,
    );
    Ok(())
}

/// Opens the quiet sockets, and sends only the header of a large frame on each.
fn announce_frames(daemon: &Daemon) -> Result<Vec<Client>> {
    let mut clients = Vec::new();
    // Each socket has a different user, or the bound on one user's share would hide the fault.
    for (user, length) in HOGS.into_iter().zip(ANNOUNCED_LENGTHS) {
        let mut client = users::connect(daemon, user)?;
        client.socket.send(&text_header(length))?;
        clients.push(client);
    }
    Ok(clients)
}

/// Waits for the daemon to close each client, and returns how many are still open at `deadline`.
fn count_open_at(deadline: Instant, clients: Vec<Client>) -> Result<usize> {
    /// A socket does not accept a timeout of zero.
    const MIN_TIMEOUT: Duration = Duration::from_millis(1);

    let mut open = 0;
    for mut client in clients {
        let time_left = deadline.saturating_duration_since(Instant::now());
        client.socket.set_read_timeout(time_left.max(MIN_TIMEOUT))?;
        let was_closed = client.socket.wait_for_close();
        if !was_closed {
            open += 1;
        }
    }
    Ok(open)
}

/// Runs the `slow-upload` case.
pub fn slow_upload(context: &Context, table: &mut Table) -> Result {
    let dir = users::test_dir(context.build, CONFIG)?;
    let read = bystander::file_read(&dir)?;
    let daemon = dir.start_daemon()?;
    let mut client = users::connect(&daemon, HOG)?;
    let uri = dir.uri("upload");
    let content = fixture::text(UPLOAD_SIZE);
    let write = Call::write(&uri, &content);

    let (upload_time, observation) = bystander::observe(&daemon, &read, || {
        let start = Instant::now();
        call_slowly(&mut client, &write)
            .map_err(|error| format!("the upload ended after {:.1?}: {error}", start.elapsed()))?;
        Ok(start.elapsed())
    })?;
    client.call(&Call::read(&uri, content))?;

    table.add(
        "an upload of 750 kB finishes",
        Seconds(upload_time.as_secs_f64()),
        Target::None,
    );
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);
    Ok(())
}

/// Sends the call as one frame, a chunk at a time, and checks its response.
fn call_slowly(client: &mut Client, call: &Call) -> Result {
    let frame = client.prepare_frame(call);
    for chunk in frame.chunks(CHUNK_SIZE) {
        thread::sleep(CHUNK_INTERVAL);
        client.socket.send(chunk)?;
    }
    call.check(&client.next_response()?)
}
