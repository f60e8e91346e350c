//! Reads the usage ledger of a running daemon.

use std::fs;
use std::io::ErrorKind;
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use super::people;
use crate::call::Call;
use crate::daemon::{Daemon, Site};
use crate::socket::PATIENCE;
use crate::{Result, ensure};

/// Waits until the ledger holds all use of `home:` so far, and gives the time of its newest records.
///
/// The daemon appends everybody's sums together, every few seconds. So once a call that is made now
/// shows up, so have all earlier ones. `person` makes that call, and must make no others.
pub fn await_flush(site: &Site, daemon: &Daemon, person: &str) -> Result<Timestamp> {
    let known = record_times(site, person)?.len();
    people::connect(daemon, person)?.call(&Call::list("home:///", &[]))?;
    let began = Instant::now();
    loop {
        if let Some(&time) = record_times(site, person)?.get(known) {
            return Ok(time);
        }
        ensure!(
            began.elapsed() < PATIENCE,
            "a call did not reach the ledger within {PATIENCE:?}"
        );
        thread::sleep(Duration::from_millis(50));
    }
}

/// The times of the records that are charged to a person, oldest first.
pub fn record_times(site: &Site, person: &str) -> Result<Vec<Timestamp>> {
    let files = match fs::read_dir(site.path("data/usage")) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        files => files?,
    };
    let owner = format!("user:{person}");
    let mut times = Vec::new();
    for file in files {
        for line in fs::read_to_string(file?.path())?.lines() {
            // The last line may be only half written.
            let Ok(record) = serde_json::from_str::<Value>(line) else {
                continue;
            };
            if record["owner"] == owner {
                times.push(
                    record["at"]
                        .as_str()
                        .ok_or("a record has no time")?
                        .parse()?,
                );
            }
        }
    }
    times.sort();
    Ok(times)
}
