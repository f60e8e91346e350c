//! Reads the usage ledger of a running daemon from its data directory.

use std::fs;
use std::io::ErrorKind;
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use super::users;
use crate::call::Call;
use crate::daemon::Daemon;
use crate::socket::TIMEOUT;
use crate::test_dir::TestDir;
use crate::{Result, ensure};

/// Waits until the ledger holds all use of `home:` so far, and returns the time of its newest
/// records.
///
/// The daemon appends everybody's sums together, every few seconds. So once a call that is made now
/// shows up, so have all earlier ones. `marker_user` makes that call, and must make no others.
pub fn wait_for_flush(dir: &TestDir, daemon: &Daemon, marker_user: &str) -> Result<Timestamp> {
    let records_before = record_times(dir, marker_user)?.len();
    users::connect(daemon, marker_user)?.call(&Call::list("home:///", &[]))?;

    let start = Instant::now();
    loop {
        let times = record_times(dir, marker_user)?;
        if let Some(&time) = times.get(records_before) {
            return Ok(time);
        }
        ensure!(
            start.elapsed() < TIMEOUT,
            "a call did not reach the ledger within {TIMEOUT:?}"
        );
        thread::sleep(Duration::from_millis(50));
    }
}

/// Returns the times of the records that are charged to `user`, oldest first.
pub fn record_times(dir: &TestDir, user: &str) -> Result<Vec<Timestamp>> {
    let files = match fs::read_dir(dir.path("data/usage")) {
        Ok(files) => files,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) => return Err(error.into()),
    };

    let owner = format!("user:{user}");
    let mut times = Vec::new();
    for file in files {
        let text = fs::read_to_string(file?.path())?;
        for line in text.lines() {
            // The last line may be only half written.
            let Ok(record) = serde_json::from_str::<Value>(line) else {
                continue;
            };
            if record["owner"] == owner {
                let time = record["at"].as_str().ok_or("a record has no time")?;
                times.push(time.parse()?);
            }
        }
    }

    times.sort();
    Ok(times)
}
