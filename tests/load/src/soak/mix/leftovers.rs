//! The leak checks that the `mix` scenario adds to those of [`crate::baseline`].

use super::setup::{ARCHIVE, WORK_FOLDER};
use super::worker::FILE_PREFIX;
use crate::Result;
use crate::daemon::Daemon;
use crate::fixture::MIB;
use crate::process::poll_until_at_most;
use crate::report::Figure::{Bytes, Count};
use crate::report::{Reference, Table, Target};
use crate::test_dir::TestDir;

/// The threads that an idle daemon may have gained. Its periodic work keeps a few blocking threads
/// alive. The load adds over twenty, so a daemon that kept those would fail.
const THREAD_SLACK: f64 = 8.0;

/// The most that the guests may hold afterwards. A stacked provider keeps about 20 instances.
const MAX_GUEST_MEMORY: usize = 320 * MIB;

/// The folders in which an upload can leave something: the two stores, and the journal of `file:`.
const DRAFT_FOLDERS: [&str; 3] = [WORK_FOLDER, "homes", "data/journal"];

/// The files that belong in those folders, apart from the workers' own.
const LASTING_FILES: [&str; 3] = [ARCHIVE, ".alcove-dir", "alcove-format"];

/// Waits for the drafts of all uploads to go, and reports those that stay.
pub fn report_drafts(dir: &TestDir, table: &mut Table) -> Result {
    let count = poll_until_at_most(0.0, || Ok(find_drafts(dir)?.len() as f64))?;
    table.add("drafts afterwards", Count(count), Target::ZERO);
    if let Some(path) = find_drafts(dir)?.first() {
        table.note(format!("One of the drafts is {path}."));
    }
    Ok(())
}

/// Takes every unknown file for a draft, so that the check does not depend on how those are named.
fn find_drafts(dir: &TestDir) -> Result<Vec<String>> {
    let mut drafts = Vec::new();
    for folder in DRAFT_FOLDERS {
        for path in dir.files_below(folder)? {
            let name = path.rsplit('/').next().unwrap_or_default();
            if !name.starts_with(FILE_PREFIX) && !LASTING_FILES.contains(&name) {
                drafts.push(format!("{folder}/{path}"));
            }
        }
    }
    Ok(drafts)
}

/// Waits for the daemon's idle threads to end, and reports how many it still has.
pub fn report_threads(daemon: &Daemon, before: f64, table: &mut Table) -> Result {
    let max_threads = before + THREAD_SLACK;
    let threads = poll_until_at_most(max_threads, || daemon.process.threads())?;
    table.compare(
        "threads afterwards",
        Count(threads),
        Some(Reference::new(Count(before), "before")),
        Target::AtMost(Count(max_threads)),
    );
    Ok(())
}

/// Reports what the idle instances hold. The check of the daemon's memory allows for that, so it
/// needs a bound of its own: a stacked provider makes an instance for each token.
pub fn report_guest_memory(daemon: &Daemon, table: &mut Table) -> Result {
    let bytes = daemon.metric("alcove_guest_memory_bytes")?;
    table.add(
        "memory of idle instances afterwards",
        Bytes(bytes.ok_or("a gauge is missing")?),
        Target::AtMost(Bytes(MAX_GUEST_MEMORY as f64)),
    );
    Ok(())
}
