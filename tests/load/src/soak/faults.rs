//! The faults of the `crowd` scenario: misbehaving clients, misbehaving guests, and an operator who
//! keeps reloading the plugins. Each repeats on its own thread until the run is stopped.

use std::io::{self, ErrorKind, Write};
use std::iter::repeat_n;
use std::time::{Duration, Instant};
use std::{fs, thread};

use fastrand::Rng;
use rustix::process::Signal;

use super::journal::Journal;
use super::shared::{Event, SharedState};
use crate::call::Call;
use crate::socket::{TIMEOUT, text_frame};
use crate::{Result, ensure};

/// A kind of fault. Each is described at the function of the same name.
#[derive(Clone, Copy)]
pub enum Fault {
    NeverRead,
    StallInHandshake,
    DisconnectMidCall,
    TrapGuest,
    SpinGuest,
    ReloadPlugins,
}

impl Fault {
    /// Returns each kind once for every thread that should inject it.
    pub fn one_per_thread() -> impl Iterator<Item = Self> {
        repeat_n(Self::NeverRead, 4)
            .chain(repeat_n(Self::StallInHandshake, 40))
            .chain(repeat_n(Self::DisconnectMidCall, 20))
            .chain(repeat_n(Self::TrapGuest, 2))
            .chain([Self::SpinGuest, Self::ReloadPlugins])
    }

    /// Injects this fault until the run is stopped, and returns the journals that it wrote to.
    /// `index` must differ for each thread, because it names the journals.
    pub fn run(self, shared: &SharedState, index: usize, rng: Rng) -> Result<Vec<Journal>> {
        match self {
            Self::NeverRead => never_read(shared, rng)?,
            Self::StallInHandshake => stall_in_handshake(shared, rng)?,
            Self::DisconnectMidCall => return disconnect_mid_call(shared, index, rng),
            Self::TrapGuest => trap_guest(shared, rng)?,
            Self::SpinGuest => spin_guest(shared, rng)?,
            Self::ReloadPlugins => reload_plugins(shared, rng)?,
        }
        Ok(Vec::new())
    }
}

/// Watches every worker's folder on the disk, asks for more than a socket's buffers hold, and never
/// reads. The daemon must drop the connection.
fn never_read(shared: &SharedState, mut rng: Rng) -> Result {
    const LARGE_READS: usize = 12;

    while shared.pause_and_continue(&mut rng, 500) {
        let mut client = shared.daemon.connect()?;
        client.watch(&shared.dir.uri("work"))?;
        let read = Call::with_uri("resourceRead", &shared.dir.uri("large"));
        client.send(&vec![read; LARGE_READS])?;

        // Without reading, only a failed write can show that the other end has gone.
        let start = Instant::now();
        while client.send(&[Call::ping()]).is_ok() {
            ensure!(
                start.elapsed() < TIMEOUT,
                "a client that never reads was kept for {TIMEOUT:?}"
            );
            thread::sleep(Duration::from_millis(200));
        }
        shared.record(Event::NonReaderDropped);
    }
    Ok(())
}

/// Stops sending somewhere in the upgrade request, or in the frame of `initialize`. The daemon must
/// drop the connection.
fn stall_in_handshake(shared: &SharedState, mut rng: Rng) -> Result {
    let endpoint = &shared.daemon.endpoint;
    let upgrade = endpoint.upgrade_request().into_bytes();
    let frame = text_frame(&Call::initialize("stalled").to_json(1));
    let handshake = [upgrade.as_slice(), frame.as_slice()].concat();

    while shared.pause_and_continue(&mut rng, 500) {
        let bytes_sent = if rng.bool() {
            rng.usize(..upgrade.len())
        } else {
            upgrade.len() + rng.usize(1..frame.len())
        };
        let mut stream = endpoint.connect_tcp()?;
        stream.write_all(&handshake[..bytes_sent])?;

        // This ends when the daemon closes the connection, or else when the read times out.
        if let Err(error) = io::copy(&mut stream, &mut io::sink()) {
            ensure!(
                error.kind() != ErrorKind::WouldBlock,
                "a client that stalled after {bytes_sent} bytes was kept for {TIMEOUT:?}"
            );
        }
        shared.record(Event::StalledClientDropped);
    }
    Ok(())
}

/// Completes one write, and then disconnects with calls of every kind in flight. Returns the
/// journals that it wrote to.
fn disconnect_mid_call(shared: &SharedState, index: usize, mut rng: Rng) -> Result<Vec<Journal>> {
    let disk_root = shared.dir.uri("");
    let roots = [disk_root.as_str(), "mem:///", "home:///"];
    let mut journals = roots.map(|root| Journal::new(format!("{root}vanishing-{index}")));

    while shared.pause_and_continue(&mut rng, 2000) {
        let mut client = shared.daemon.connect()?;
        let journal = &mut journals[rng.usize(..roots.len())];
        client.call(&journal.next_append())?;

        let mut calls = [
            journal.abandoned_append(),
            Call::with_uri("resourceRead", &shared.dir.uri("large")),
            Call::with_uri("resourceRead", "rogue://sleep?5"),
            Call::with_uri("createResourceWatch", &shared.dir.uri("shared")),
        ];
        rng.shuffle(&mut calls);
        let mut frames = Vec::new();
        for call in &calls {
            frames.extend(client.prepare_frame(call));
        }

        // Half of the time, the stream is cut off at a random byte as well.
        let bytes_sent = if rng.bool() {
            frames.len()
        } else {
            rng.usize(..frames.len())
        };
        client.socket.send(&frames[..bytes_sent])?;
        thread::sleep(Duration::from_micros(rng.u64(..3000)));
        shared.record(Event::DisconnectMidCall);
    }

    Ok(journals.into_iter().filter(Journal::is_written).collect())
}

/// Makes the guest of `rogue:` trap, while the workers are reading from that same provider.
fn trap_guest(shared: &SharedState, mut rng: Rng) -> Result {
    let traps = [
        Call::failing_read("rogue://boom", "the fuse was lit"),
        Call::failing_read("rogue://recurse", "stack"),
        Call::failing_read("rogue://hoard?64", "limits.memory"),
    ];
    let mut client = shared.daemon.connect()?;

    while shared.pause_and_continue(&mut rng, 200) {
        let trap = &traps[rng.usize(..traps.len())];
        client.call(trap)?;
        shared.record(Event::Trap);
    }
    Ok(())
}

/// Makes a guest loop forever. The daemon must stop it at its timeout.
fn spin_guest(shared: &SharedState, mut rng: Rng) -> Result {
    let mut client = shared.daemon.connect()?;

    while shared.pause_and_continue(&mut rng, 2000) {
        client.call(&Call::failing_read("spinner://spin", "limits.timeout"))?;
        shared.record(Event::SpinStopped);
    }
    Ok(())
}

/// Swaps the plugins' file between two variants, and sends SIGHUP each time.
///
/// Nobody else calls `witness:`, so its count of calls starts again from 1 only when the new
/// component has taken over.
fn reload_plugins(shared: &SharedState, mut rng: Rng) -> Result {
    let dir = shared.dir;
    let mut client = shared.daemon.connect()?;
    let read_call_count = Call::with_uri("resourceRead", "witness://calls");
    let mut variant = 0;

    while shared.pause_and_continue(&mut rng, 3000) {
        // This makes sure that the old component cannot answer with a count of 1 below.
        client.call(&read_call_count)?;

        variant ^= 1;
        dir.write_file("rogue.draft", &shared.build.rogue_component(variant)?)?;
        fs::rename(dir.path("rogue.draft"), dir.path("rogue.wasm"))?;
        shared.daemon.process.send_signal(Signal::HUP)?;

        let start = Instant::now();
        while client.call(&read_call_count)?["data"] != "1" {
            ensure!(
                start.elapsed() < TIMEOUT,
                "a reload had no effect within {TIMEOUT:?}"
            );
            thread::sleep(Duration::from_millis(50));
        }
        shared.record(Event::Reload);
    }
    Ok(())
}
