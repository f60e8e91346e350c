//! A total for each pool and day, kept up by reading only what the files have gained.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::thread;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::record::{Record, Total};

/// A longer line is no record.
pub(super) const MAX_LINE: u64 = 64 * 1024;
const SMALLEST_SHARE: u64 = 256 * 1024;
const MAX_SHARES: u64 = 4;

#[derive(Default)]
pub(super) struct Index {
    pub files: HashMap<PathBuf, FileIndex>,
}

#[derive(Default)]
pub(super) struct FileIndex {
    inode: u64,
    read_up_to: u64,
    pub pools: HashMap<String, BTreeMap<Date, Day>>,
}

#[derive(Clone)]
pub(super) struct Day {
    pub total: Total,
    /// The bytes of the file that hold all of these records.
    pub extent: Range<u64>,
}

impl Day {
    fn add(&mut self, later: &Self) {
        self.total.add(&later.total);
        self.extent.end = later.extent.end;
    }
}

impl Index {
    pub fn catch_up(&mut self, directory: &Path, zone: &TimeZone) -> io::Result<()> {
        let entries = match std::fs::read_dir(directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            entries => entries?
                .map(|entry| Ok(entry?.path()))
                .collect::<io::Result<_>>()?,
        };
        self.files.retain(|path, _| entries.contains(path));
        for path in entries.into_iter().filter(|path| {
            path.is_file()
                && path
                    .extension()
                    .is_some_and(|extension| extension == "jsonl")
        }) {
            self.files
                .entry(path.clone())
                .or_default()
                .catch_up(&path, zone)?;
        }
        Ok(())
    }
}

impl FileIndex {
    fn catch_up(&mut self, path: &Path, zone: &TimeZone) -> io::Result<()> {
        let found = path.metadata()?;
        if found.ino() != self.inode || found.len() < self.read_up_to {
            *self = Self {
                inode: found.ino(),
                ..Self::default()
            };
        }
        if found.len() == self.read_up_to {
            return Ok(());
        }
        let shares = shares(path, self.read_up_to..found.len())?;
        let parts = thread::scope(|scope| {
            let start = |share: &Range<u64>| {
                let share = share.clone();
                thread::Builder::new()
                    .spawn_scoped(scope, move || Part::of_lines(path, share, zone))
            };
            let helpers = shares[1..]
                .iter()
                .map(start)
                .collect::<io::Result<Vec<_>>>()?;
            let others = helpers
                .into_iter()
                .map(|helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
            [Part::of_lines(path, shares[0].clone(), zone)]
                .into_iter()
                .chain(others)
                .collect::<io::Result<Vec<_>>>()
        })?;
        for part in parts {
            self.read_up_to = part.read_up_to;
            for (date, pools) in part.days {
                for (pool, day) in pools {
                    self.pools
                        .entry(pool)
                        .or_default()
                        .entry(date)
                        .and_modify(|known| known.add(&day))
                        .or_insert(day);
                }
            }
        }
        Ok(())
    }
}

/// What some lines add. It goes by day first, since lines do, which keeps the sums in the processor's cache.
struct Part {
    days: BTreeMap<Date, HashMap<String, Day>>,
    read_up_to: u64,
}

impl Part {
    fn of_lines(path: &Path, share: Range<u64>, zone: &TimeZone) -> io::Result<Self> {
        let mut part = Self {
            days: BTreeMap::new(),
            read_up_to: share.start,
        };
        let (mut lines, mut line) = (reader(path, share)?, Vec::new());
        // The records of one append share their time.
        let (mut at, mut date) = (String::new(), None);
        loop {
            line.clear();
            let length = lines.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? as u64;
            match &parse(&line) {
                Some(record) => {
                    if record.at != at {
                        (*record.at).clone_into(&mut at);
                        date = record.at().map(|at| zone.to_datetime(at).date());
                    }
                    date.into_iter()
                        .for_each(|date| part.add(record, date, length));
                }
                // The end, or a line that is still being written.
                None if length < MAX_LINE && !line.ends_with(b"\n") => return Ok(part),
                None => {}
            }
            part.read_up_to += length;
        }
    }

    fn add(&mut self, record: &Record, date: Date, length: u64) {
        let pools = self.days.entry(date).or_default();
        let day = Day {
            total: record.total(),
            extent: self.read_up_to..self.read_up_to + length,
        };
        for pool in &record.pools {
            match pools.get_mut(&*pool.0) {
                Some(known) => known.add(&day),
                None => _ = pools.insert(pool.0.to_string(), day.clone()),
            }
        }
    }
}

/// Cuts `unread` between lines, into a share for each thread that is worth starting.
fn shares(path: &Path, unread: Range<u64>) -> io::Result<Vec<Range<u64>>> {
    let size = unread.end - unread.start;
    let count = (size / SMALLEST_SHARE).clamp(1, MAX_SHARES);
    let (mut shares, mut start) = (Vec::new(), unread.start);
    for near in (1..count).map(|index| unread.start + size / count * index) {
        let end = near + reader(path, near..unread.end)?.skip_until(b'\n')? as u64;
        if start < end && end < unread.end {
            shares.push(std::mem::replace(&mut start, end)..end);
        }
    }
    shares.push(start..unread.end);
    Ok(shares)
}

fn reader(path: &Path, extent: Range<u64>) -> io::Result<impl BufRead> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(extent.start))?;
    Ok(BufReader::with_capacity(
        256 * 1024,
        file.take(extent.end - extent.start),
    ))
}

pub(super) fn parse(line: &[u8]) -> Option<Record<'_>> {
    serde_json::from_str(
        simdutf8::basic::from_utf8(line)
            .ok()?
            .trim_start_matches('\u{feff}'),
    )
    .ok()
}
