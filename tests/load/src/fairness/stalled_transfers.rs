//! The `stalled-transfers` case. A download that nobody reads, or an upload that stops, must hold
//! no thread, no instance and little memory, and must leave nothing when it ends.

use std::fs::{self, File};
use std::thread;
use std::time::Duration;

use super::Context;
use super::bystander::{self, MAX_DELAY};
use super::users::{self, HOG, HOMES_CONFIG};
use crate::Result;
use crate::baseline::Baseline;
use crate::fixture::{self, KIB, MIB};
use crate::http::{Connection, Folder};
use crate::process::poll_until_at_most;
use crate::report::Figure::{Bytes, Count};
use crate::report::{Table, Target};
use crate::test_dir::TestDir;

/// The number of downloads, and also of uploads, on each of `file:` and `home:`. In sum there are
/// more transfers than the daemon may have threads.
const TRANSFERS_OF_A_KIND: usize = 50;

/// The size of each file, which is far more than a socket's buffers hold.
const FILE_SIZE: usize = 32 * MIB;

/// What an upload sends before it stops. It is more than a chunk, so that a draft is begun.
const SENT_SIZE: usize = 300 * KIB;

/// The most memory that a stalled transfer may hold: two chunks, and its connection's buffers.
const MAX_MEMORY_EACH: usize = MIB;

/// How long all transfers are held before half of them hang up. It is less than `limits.stall`.
const HOLD_TIME: Duration = Duration::from_secs(1);

pub fn run(context: &Context, table: &mut Table) -> Result {
    let config = format!("limits.stall = '3s'\n{HOMES_CONFIG}");
    let dir = users::test_dir(context.build, &config)?;
    let read = bystander::home_read(&dir)?;
    for folder in ["files", &users::home_path(HOG, "files")] {
        fs::create_dir_all(dir.path(folder))?;
        File::create(dir.path(folder).join("large"))?.set_len(FILE_SIZE as u64)?;
    }

    let daemon = dir.start_daemon()?;
    let folders = [&dir.uri("files"), "home:///files"].map(|uri| users::webdav(&daemon, HOG, uri));
    let files_before = count_files(&dir)?;
    let baseline = Baseline::measure(&daemon)?;

    let (descriptors_held, observation) = bystander::observe(&daemon, &read, || {
        let descriptors_before = daemon.process.descriptors()?;
        let connections = stall_transfers(&folders)?;
        thread::sleep(HOLD_TIME);

        // Every other one hangs up. The daemon must cut the rest, which stay open at this end.
        let _still_open: Vec<_> = connections.into_iter().step_by(2).collect();
        let descriptors = poll_until_at_most(descriptors_before, || daemon.process.descriptors())?;
        Ok((descriptors - descriptors_before).max(0.0))
    })?;
    observation.report("1-byte read", context.time_target(MAX_DELAY), table);

    let max_growth = 2 * folders.len() * TRANSFERS_OF_A_KIND * MAX_MEMORY_EACH;
    table.add(
        "memory above idle at the peak",
        Bytes(daemon.process.peak_memory()? - baseline.memory),
        Target::AtMost(Bytes(max_growth as f64)),
    );
    table.add(
        "descriptors held past limits.stall",
        Count(descriptors_held),
        Target::ZERO,
    );
    let files_left = poll_until_at_most(0.0, || Ok(count_files(&dir)? - files_before))?;
    table.add("drafts and files left", Count(files_left), Target::ZERO);
    baseline.report_leaks(&daemon, table)
}

/// Begins the transfers in each folder, and returns once the daemon has taken up every one.
fn stall_transfers(folders: &[Folder]) -> Result<Vec<Connection>> {
    let length = format!("Content-Length: {FILE_SIZE}");
    let upload_headers = [&length, "Expect: 100-continue"];

    // All requests go out before any response is awaited, so that the transfers overlap even on a
    // slow machine.
    let mut downloads = Vec::new();
    let mut uploads = Vec::new();
    for folder in folders {
        for index in 0..TRANSFERS_OF_A_KIND {
            let mut download = folder.connect()?;
            download.send(folder.request("GET", "large", &[]).as_bytes())?;
            downloads.push(download);

            let name = format!("upload-{index}");
            let mut upload = folder.connect()?;
            upload.send(folder.request("PUT", &name, &upload_headers).as_bytes())?;
            uploads.push(upload);
        }
    }

    let first_part = fixture::binary(SENT_SIZE);
    for upload in &mut uploads {
        upload.receive_head(100)?;
        upload.send(&first_part)?;
    }
    for download in &mut downloads {
        download.receive_head(200)?;
    }
    downloads.append(&mut uploads);
    Ok(downloads)
}

/// Counts the files, hidden ones too, wherever an upload could leave one.
fn count_files(dir: &TestDir) -> Result<f64> {
    Ok((dir.files_below("files")?.len() + dir.files_below("homes")?.len()) as f64)
}
