//! Far more is asked for at once than the daemon may hold.

use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::Rest;
use crate::call::{Call, refusal};
use crate::client::Client;
use crate::daemon::{Build, Daemon};
use crate::fixture::{KIB, MIB};
use crate::report::Figure::{Bytes, Count, Seconds};
use crate::report::{Table, Target, quantile};
use crate::{Result, ensure};

const CLIENTS: usize = 200;
const SIZE: usize = 64 * MIB;
/// The defaults of `limits.in_flight`, and of a plugin's `limits.memory`.
const BUDGET: usize = 512 * MIB;
const GUEST_MEMORY: usize = 256 * MIB;
/// For connections, threads and buffers, which are not payloads.
const OVERHEAD: usize = 48 * MIB;

pub fn run(build: &Build, table: &mut Table) -> Result {
    let (site, content) = (build.site_of_rogues(1, "")?, vec![b'x'; SIZE]);
    let small = Call::read(&site.put("small", &content[..KIB])?, &content[..KIB]);
    let uris = [
        ("file:", site.put("large", &content)?, BUDGET),
        (
            "a component",
            format!("rogue0://bytes?{SIZE}"),
            BUDGET + GUEST_MEMORY,
        ),
    ];
    let daemon = site.start()?;
    let rest = Rest::of(&daemon)?;
    for (name, uri, allowed) in uris {
        let large = Call::read(&uri, &content[..]);
        let (served, delays) = surge(&daemon, &large, &small)?;
        table.add(
            &format!("{name} served, the others refused by a limit"),
            Count(served),
            Target::AtLeast(Count(1.0)),
        );
        let (peak, most) = (
            daemon.process.peak_memory()? - rest.memory,
            (allowed + OVERHEAD) as f64,
        );
        table.add(
            "memory added at the peak",
            Bytes(peak),
            Target::AtMost(Bytes(most)),
        );
        table.add(
            "small reads answered meanwhile, none refused",
            Count(delays.len() as f64),
            Target::AtLeast(Count(2.0)),
        );
        table.add(
            "the slowest of them",
            Seconds(quantile(delays, 1.0)),
            Target::None,
        );
        daemon
            .client()?
            .call(&large)
            .map_err(|error| format!("after the surge: {error}"))?;
    }
    rest.await_return(&daemon, table)
}

/// Gives how many were served, and the seconds that each small call took.
fn surge(daemon: &Daemon, large: &Call, small: &Call) -> Result<(f64, Vec<f64>)> {
    let clients = (0..CLIENTS)
        .map(|_| daemon.client())
        .collect::<Result<Vec<_>>>()?;
    let (mut bystander, ready, checking) =
        (daemon.client()?, Barrier::new(CLIENTS + 1), Mutex::new(()));
    let ask = |mut client: Client| -> Result<bool> {
        let mut message = Vec::new();
        ready.wait();
        client.send(std::slice::from_ref(large))?;
        client.socket.receive(&mut message)?;
        // One at a time, or checking would take the processor from the daemon.
        let _turn = checking.lock();
        let answer = client.accept(&message)?.unwrap_or_default();
        let Some(cause) = refusal(&answer) else {
            return large.check(&answer).map(|()| true);
        };
        ensure!(
            cause.contains("(limits."),
            "a refusal names no limit: {cause}"
        );
        Ok(false)
    };
    thread::scope(|scope| {
        let askers: Vec<_> = clients
            .into_iter()
            .map(|client| scope.spawn(|| ask(client)))
            .collect();
        let (mut served, mut delays) = (0.0, Vec::new());
        ready.wait();
        while askers.iter().any(|asker| !asker.is_finished()) {
            let began = Instant::now();
            bystander.call(small)?;
            delays.push(began.elapsed().as_secs_f64());
            thread::sleep(Duration::from_millis(10));
        }
        for asker in askers {
            served += f64::from(asker.join().map_err(|_| "a client panicked")??);
        }
        Ok((served, delays))
    })
}
