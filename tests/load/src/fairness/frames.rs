//! A frame that arrives slowly costs only the bytes that have come, and is cut off only when they stop.

use std::thread;
use std::time::{Duration, Instant};

use super::Context;
use super::bystander::{self, MAX_DELAY};
use super::people::{self, HOG, HOGS};
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::fixture::{self, MIB};
use crate::report::Figure::{Count, Seconds};
use crate::report::{Table, Target};
use crate::socket::text_header;

const CONFIG: &str = "limits.stall = '2s'";

pub fn quiet(context: &Context, table: &mut Table) -> Result {
    // None passes the default `limits.message`, and together they equal the default `limits.in_flight`.
    const ANNOUNCED: [usize; 6] = [96 * MIB, 96 * MIB, 96 * MIB, 96 * MIB, 96 * MIB, 32 * MIB];
    // This is ten times `limits.stall`, which leaves room for a busy machine.
    const CLOSED_WITHIN: Duration = Duration::from_secs(20);
    let site = people::site(context.build, CONFIG)?;
    // This is more than a connection has of its own, so the read needs the shared budget.
    let content = fixture::text(100_000);
    let read = Call::read(&site.put("medium", &content)?, content);
    let daemon = site.start()?;

    let (still_open, observation) = bystander::observe(&daemon, &read, || {
        let mut clients = Vec::new();
        // Each socket is another person's, or the bound on one person's share would hide the fault.
        for (person, length) in HOGS.into_iter().zip(ANNOUNCED) {
            let mut client = people::connect(&daemon, person)?;
            client.socket.send(&text_header(length))?;
            clients.push(client);
        }
        count_open_at(Instant::now() + CLOSED_WITHIN, clients)
    })?;
    observation.report("100 kB read", context.time_target(MAX_DELAY), table);
    table.add(
        "quiet sockets left open",
        Count(still_open as f64),
        Target::AtMost(Count(0.0)),
    );
    Ok(())
}

fn count_open_at(deadline: Instant, clients: Vec<Client>) -> Result<usize> {
    let mut open = 0;
    for mut client in clients {
        // A socket takes no timeout of zero.
        let time_left = deadline
            .saturating_duration_since(Instant::now())
            .max(Duration::from_millis(1));
        client.socket.set_timeout(time_left)?;
        if !client.socket.await_close() {
            open += 1;
        }
    }
    Ok(open)
}

pub fn slow_upload(context: &Context, table: &mut Table) -> Result {
    // This takes three times `limits.stall` to send.
    const SIZE: usize = 750_000;
    let site = people::site(context.build, CONFIG)?;
    let read = bystander::file_read(&site)?;
    let daemon = site.start()?;
    let mut client = people::connect(&daemon, HOG)?;
    let uri = site.uri("upload");
    let content = fixture::text(SIZE);
    let write = Call::write(&uri, &content);

    let (took, observation) = bystander::observe(&daemon, &read, || {
        let began = Instant::now();
        trickle(&mut client, &write)
            .map_err(|error| format!("the upload ended after {:.1?}: {error}", began.elapsed()))?;
        Ok(began.elapsed())
    })?;
    client.call(&Call::read(&uri, content))?;
    table.add(
        "an upload of 750 kB finishes",
        Seconds(took.as_secs_f64()),
        Target::None,
    );
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);
    Ok(())
}

/// Sends the call as one frame at 125 kB/s, and checks its answer.
fn trickle(client: &mut Client, call: &Call) -> Result {
    for piece in client.prepare(call).chunks(12_500) {
        thread::sleep(Duration::from_millis(100));
        client.socket.send(piece)?;
    }
    call.check(&client.next_answer()?)
}
