//! The clients, guests and operator that get in the crowd's way.

use std::io::{self, ErrorKind, Write};
use std::iter::repeat_n;
use std::time::{Duration, Instant};
use std::{fs, thread};

use fastrand::Rng;
use rustix::process::Signal;

use super::crowd::Crowd;
use super::worker::Journal;
use crate::call::Call;
use crate::socket::{PATIENCE, text_frame};
use crate::{Result, ensure};

/// Takes a number of its own, and gives what it wrote.
pub type Troublemaker = fn(&Crowd, usize, Rng) -> Result<Vec<Journal>>;

pub fn cast() -> impl Iterator<Item = Troublemaker> {
    let cast: [(Troublemaker, usize); 6] = [
        (deaf, 4),
        (stall, 40),
        (vanish, 20),
        (trap, 2),
        (spin, 1),
        (reload, 1),
    ];
    cast.into_iter()
        .flat_map(|(troublemaker, count)| repeat_n(troublemaker, count))
}

/// Watches everyone's work, asks for more than a socket's buffers hold, and never reads.
fn deaf(crowd: &Crowd, _: usize, mut random: Rng) -> Result<Vec<Journal>> {
    while crowd.pause(&mut random, 500) {
        let mut client = crowd.daemon.client()?;
        client.watch(&crowd.site.uri("work"))?;
        client.send(&vec![
            Call::on("resourceRead", &crowd.site.uri("large"));
            12
        ])?;
        let began = Instant::now();
        // Only a write can tell, without reading, that the other end has gone.
        while client.send(&[Call::ping()]).is_ok() {
            ensure!(
                began.elapsed() < PATIENCE,
                "a client that never reads was kept for {PATIENCE:?}"
            );
            thread::sleep(Duration::from_millis(200));
        }
        crowd.count("deaf clients dropped");
    }
    Ok(Vec::new())
}

/// Stops somewhere in the upgrade, or in the frame of `initialize`.
fn stall(crowd: &Crowd, _: usize, mut random: Rng) -> Result<Vec<Journal>> {
    let endpoint = &crowd.daemon.endpoint;
    let (upgrade, frame) = (
        endpoint.upgrade_request(),
        text_frame(&Call::initialize("stalled").message(1)),
    );
    while crowd.pause(&mut random, 500) {
        let said = match random.bool() {
            true => upgrade.as_bytes()[..random.usize(..upgrade.len())].to_vec(),
            false => [upgrade.as_bytes(), &frame[..random.usize(1..frame.len())]].concat(),
        };
        let mut stream = endpoint.dial()?;
        stream.write_all(&said)?;
        let is_kept = io::copy(&mut stream, &mut io::sink())
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        ensure!(
            !is_kept,
            "a client that stalled after {} bytes was kept for {PATIENCE:?}",
            said.len()
        );
        crowd.count("stalled clients dropped");
    }
    Ok(Vec::new())
}

/// Has one write answered, then leaves with calls of every kind under way.
fn vanish(crowd: &Crowd, index: usize, mut random: Rng) -> Result<Vec<Journal>> {
    let mut journals = [
        crowd.site.uri(""),
        "mem:///".to_owned(),
        "home:///".to_owned(),
    ]
    .map(|root| Journal::new(format!("{root}vanishing-{index}")));
    while crowd.pause(&mut random, 2000) {
        let (mut client, journal) = (crowd.daemon.client()?, &mut journals[random.usize(..3)]);
        client.call(&journal.next_write())?;
        let mut calls = [
            journal.abandoned_write(),
            Call::on("resourceRead", &crowd.site.uri("large")),
            Call::on("resourceRead", "rogue://sleep?5"),
            Call::on("createResourceWatch", &crowd.site.uri("shared")),
        ];
        random.shuffle(&mut calls);
        let frames = calls.map(|call| client.prepare(&call)).concat();
        let cut = if random.bool() {
            frames.len()
        } else {
            random.usize(..frames.len())
        };
        client.socket.send(&frames[..cut])?;
        thread::sleep(Duration::from_micros(random.u64(..3000)));
        crowd.count("clients that vanished mid-call");
    }
    Ok(journals.into_iter().filter(Journal::is_written).collect())
}

/// In the very provider that the crowd reads from.
fn trap(crowd: &Crowd, _: usize, mut random: Rng) -> Result<Vec<Journal>> {
    let traps = [
        ("boom", "the fuse was lit"),
        ("recurse", "stack"),
        ("hoard?64", "limits.memory"),
    ];
    let mut client = crowd.daemon.client()?;
    while crowd.pause(&mut random, 200) {
        let (deed, cause) = traps[random.usize(..traps.len())];
        client.call(&Call::failing_read(&format!("rogue://{deed}"), cause))?;
        crowd.count("traps");
    }
    Ok(Vec::new())
}

fn spin(crowd: &Crowd, _: usize, mut random: Rng) -> Result<Vec<Journal>> {
    let mut client = crowd.daemon.client()?;
    while crowd.pause(&mut random, 2000) {
        client.call(&Call::failing_read("spinner://spin", "limits.timeout"))?;
        crowd.count("spins stopped");
    }
    Ok(Vec::new())
}

/// Swaps the plugins' file between two editions. Nobody else calls `witness:`, so its count of
/// calls starts again only when the new one has taken over.
fn reload(crowd: &Crowd, _: usize, mut random: Rng) -> Result<Vec<Journal>> {
    let (mut client, mut edition) = (crowd.daemon.client()?, 0);
    let count_calls = Call::on("resourceRead", "witness://calls");
    while crowd.pause(&mut random, 3000) {
        client.call(&count_calls)?;
        edition ^= 1;
        crowd
            .site
            .put("rogue.draft", &crowd.build.rogue(edition)?)?;
        fs::rename(
            crowd.site.path("rogue.draft"),
            crowd.site.path("rogue.wasm"),
        )?;
        crowd.daemon.process.signal(Signal::HUP)?;
        let began = Instant::now();
        while client.call(&count_calls)?["data"] != "1" {
            ensure!(
                began.elapsed() < PATIENCE,
                "a reload had no effect within {PATIENCE:?}"
            );
            thread::sleep(Duration::from_millis(50));
        }
        crowd.count("reloads");
    }
    Ok(Vec::new())
}
