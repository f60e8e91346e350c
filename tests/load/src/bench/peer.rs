//! The `peer` and `writes` groups, which run the same workloads on the same files against Alcove
//! and against another host of the protocol.

use super::timing::{Sampling, call_sampler, interleaved_medians};
use crate::Result;
use crate::call::{Call, Content};
use crate::client::Client;
use crate::daemon::Daemon;
use crate::fixture::{self, KIB, MIB};
use crate::process::Process;
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Reference, Table, Target};
use crate::socket::Endpoint;
use crate::test_dir::{Build, TestDir};

/// Another host, which the user has started on this machine.
pub struct Peer {
    pub endpoint: Endpoint,
    pub process: Process,
}

/// A call to time on both hosts, and its row in the table.
struct Workload {
    name: &'static str,
    call: Call,
    sampling: Sampling,
    target: Target,
}

/// Runs the `peer` group.
pub fn reads(build: &Build, peer: Option<&Peer>, table: &mut Table) -> Result {
    let dir = build.test_dir("")?;
    let workloads = read_workloads(&dir)?;
    let daemon = dir.start_daemon()?;
    let mut hosts = Hosts::connect(&daemon, peer, table)?;

    let target = Target::AtMost(Bytes((25 * MIB) as f64));
    hosts.compare_memory("memory, idle", Process::memory, target, table)?;

    for workload in &workloads {
        hosts.compare_time(workload, table)?;
    }

    let name = "memory, peak over these";
    hosts.compare_memory(name, Process::peak_memory, Target::TimesLess(10.0), table)
}

/// Creates the files of the `peer` group, and returns the workloads that read them.
fn read_workloads(dir: &TestDir) -> Result<Vec<Workload>> {
    let small_read = file_read(dir, "small.txt", fixture::text(KIB))?;
    let text_read = file_read(dir, "large.txt", fixture::text(8 * MIB))?;
    let binary_read = file_read(dir, "large.bin", fixture::binary(8 * MIB))?;
    let names = dir.create_files("many", 10_000)?;

    Ok(vec![
        Workload {
            name: "1 KiB read, one at a time",
            call: small_read.clone(),
            sampling: Sampling::ONE_AT_A_TIME,
            target: Target::TimesLess(5.0),
        },
        Workload {
            name: "1 KiB read, 64 in flight",
            call: small_read,
            sampling: Sampling {
                rounds: 21,
                ..Sampling::PIPELINED
            },
            target: Target::TimesLess(12.0),
        },
        Workload {
            name: "8 MiB text read",
            call: text_read,
            sampling: Sampling::single_calls(21),
            target: Target::TimesLess(1.7),
        },
        Workload {
            name: "8 MiB binary read",
            call: binary_read,
            sampling: Sampling::single_calls(11),
            target: Target::TimesLess(15.0),
        },
        Workload {
            name: "list of 10,000 entries",
            call: Call::list(&dir.uri("many"), &names),
            sampling: Sampling::single_calls(41),
            target: Target::TimesLess(5.0),
        },
    ])
}

/// Writes a file, and returns the read of it.
fn file_read(dir: &TestDir, name: &str, content: Content) -> Result<Call> {
    let uri = dir.write_file(name, &content)?;
    Ok(Call::read(&uri, content))
}

/// Runs the `writes` group.
pub fn writes(build: &Build, peer: Option<&Peer>, table: &mut Table) -> Result {
    let dir = build.test_dir("")?;
    let content = fixture::text(KIB);
    let daemon = dir.start_daemon()?;
    let uri = dir.uri("written.txt");
    let mut hosts = Hosts::connect(&daemon, peer, table)?;
    let write = Call::write(&uri, &content);

    // The hosts write the same bytes to the same file, so first check that each one really writes.
    for client in &mut hosts.clients {
        dir.write_file("written.txt", b"stale")?;
        client.call(&write)?;
        client.call(&Call::read(&uri, content.clone()))?;
    }

    table.note("Alcove syncs each write to the disk before it answers. A peer may not.");
    let workload = Workload {
        name: "1 KiB write, one at a time",
        call: write,
        sampling: Sampling {
            rounds: 21,
            calls_per_round: 25,
            max_in_flight: 1,
        },
        target: Target::None,
    };
    hosts.compare_time(&workload, table)
}

/// Alcove and the peer, or Alcove alone if there is no peer.
struct Hosts {
    /// A client of each host, with Alcove's first.
    clients: Vec<Client>,
    alcove_process: Process,
    peer_process: Option<Process>,
}

impl Hosts {
    /// Connects to each host, and leaves a note in `table` if there is no peer.
    fn connect(daemon: &Daemon, peer: Option<&Peer>, table: &mut Table) -> Result<Self> {
        if peer.is_none() {
            table.note("There is no peer to compare with: set PEER_URL and PEER_PID.");
        }

        let mut clients = vec![daemon.connect()?];
        if let Some(peer) = peer {
            clients.push(Client::connect(&peer.endpoint)?);
        }
        Ok(Self {
            clients,
            alcove_process: daemon.process,
            peer_process: peer.map(|peer| peer.process),
        })
    }

    /// Times `workload` on each host in turns, and adds its row.
    fn compare_time(&mut self, workload: &Workload, table: &mut Table) -> Result {
        let mut samplers = Vec::new();
        for client in &mut self.clients {
            samplers.push(call_sampler(client, &workload.call, workload.sampling));
        }
        let medians = interleaved_medians(workload.sampling.rounds, samplers)?;

        let peer_time = medians.get(1);
        let reference = peer_time.map(|&seconds| Reference::new(Seconds(seconds), "peer"));
        table.compare(
            workload.name,
            Seconds(medians[0]),
            reference,
            workload.target,
        );
        Ok(())
    }

    /// Adds a row with the bytes that `measure` returns for each host.
    fn compare_memory(
        &self,
        name: &str,
        measure: fn(Process) -> Result<f64>,
        target: Target,
        table: &mut Table,
    ) -> Result {
        let reference = match self.peer_process {
            Some(process) => Some(Reference::new(Bytes(measure(process)?), "peer")),
            None => None,
        };
        let bytes = measure(self.alcove_process)?;
        table.compare(name, Bytes(bytes), reference, target);
        Ok(())
    }
}
