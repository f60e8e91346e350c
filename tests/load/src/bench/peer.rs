//! The same workloads on the same files, for Alcove and for any other host.

use super::timing::{Pace, calling, in_turns};
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::daemon::{Build, Daemon};
use crate::fixture::{self, KIB, MIB};
use crate::process::Process;
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Table, Target};
use crate::socket::Endpoint;

pub struct Peer {
    pub endpoint: Endpoint,
    pub process: Process,
}

/// A client of Alcove, and then one of the peer if there is one.
struct Contest(Vec<Client>);

impl Contest {
    fn new(daemon: &Daemon, peer: Option<&Peer>, table: &mut Table) -> Result<Self> {
        if peer.is_none() {
            table.note("There is no peer to compare with: set PEER_URL and PEER_PID.");
        }
        let endpoints = [&daemon.endpoint]
            .into_iter()
            .chain(peer.map(|peer| &peer.endpoint));
        endpoints
            .map(Client::connect)
            .collect::<Result<_>>()
            .map(Self)
    }

    fn run(
        &mut self,
        table: &mut Table,
        name: &str,
        call: &Call,
        pace: Pace,
        target: Target,
    ) -> Result {
        let medians = in_turns(
            pace.rounds,
            self.0.iter_mut().map(|client| calling(client, call, pace)),
        )?;
        table.compare(
            name,
            Seconds(medians[0]),
            medians.get(1).map(|&peer| (Seconds(peer), "peer")),
            target,
        );
        Ok(())
    }
}

pub fn reads(build: &Build, peer: Option<&Peer>, table: &mut Table) -> Result {
    let site = build.site("")?;
    let read = |name, content: crate::call::Bytes| {
        site.put(name, &content)
            .map(|uri| Call::read(&uri, content))
    };
    let small = read("small.txt", fixture::text(KIB))?;
    let text = read("large.txt", fixture::text(8 * MIB))?;
    let binary = read("large.bin", fixture::binary(8 * MIB))?;
    let list = Call::list(&site.uri("many"), &site.fill("many", 10_000)?);

    let daemon = site.start()?;
    let mut contest = Contest::new(&daemon, peer, table)?;
    let memory = |table: &mut Table, name, reading: fn(Process) -> Result<f64>, target| -> Result {
        let theirs = peer.map(|peer| reading(peer.process)).transpose()?;
        table.compare(
            name,
            Bytes(reading(daemon.process)?),
            theirs.map(|bytes| (Bytes(bytes), "peer")),
            target,
        );
        Ok(())
    };
    memory(
        table,
        "memory, idle",
        Process::memory,
        Target::AtMost(Bytes((25 * MIB) as f64)),
    )?;
    for (name, call, pace, lead) in [
        (
            "1 KiB read, one at a time",
            &small,
            Pace::ONE_AT_A_TIME,
            5.0,
        ),
        (
            "1 KiB read, 64 in flight",
            &small,
            Pace {
                rounds: 21,
                ..Pace::PIPELINED
            },
            8.0,
        ),
        ("8 MiB text read", &text, Pace::singly(21), 1.7),
        ("8 MiB binary read", &binary, Pace::singly(11), 15.0),
        ("list of 10,000 entries", &list, Pace::singly(41), 5.0),
    ] {
        contest.run(table, name, call, pace, Target::TimesLess(lead))?;
    }
    memory(
        table,
        "memory, peak over these",
        Process::peak_memory,
        Target::TimesLess(10.0),
    )
}

pub fn writes(build: &Build, peer: Option<&Peer>, table: &mut Table) -> Result {
    let (site, content) = (build.site("")?, fixture::text(KIB));
    let (daemon, uri) = (site.start()?, site.uri("written.txt"));
    let mut contest = Contest::new(&daemon, peer, table)?;
    let write = Call::write(&uri, &content);
    // They all write one file, so each must first be seen to write it at all.
    for client in &mut contest.0 {
        site.put("written.txt", b"stale")?;
        client.call(&write)?;
        client.call(&Call::read(&uri, content.clone()))?;
    }
    table.note("Alcove syncs each write to the disk before it answers. A peer may not.");
    contest.run(
        table,
        "1 KiB write, one at a time",
        &write,
        Pace {
            rounds: 21,
            calls: 25,
            in_flight: 1,
        },
        Target::None,
    )
}
