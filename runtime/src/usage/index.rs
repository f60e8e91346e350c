//! A total for each pool and day, kept up by reading only what the files have gained.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::record::{Record, Total};

/// A longer line is no record.
pub(super) const MAX_LINE: u64 = 64 * 1024;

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

pub(super) struct Day {
    pub total: Total,
    /// The bytes of the file that hold all of these records.
    pub extent: Range<u64>,
}

impl Index {
    pub fn catch_up(&mut self, directory: &Path, zone: &TimeZone) -> io::Result<()> {
        let entries = match std::fs::read_dir(directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
        };
        self.files.retain(|path, _| entries.contains(path));
        for path in entries
            .into_iter()
            .filter(|path| path.is_file() && path.extension().is_some_and(|extension| extension == "jsonl"))
        {
            self.files.entry(path.clone()).or_default().catch_up(File::open(path)?, zone)?;
        }
        Ok(())
    }
}

impl FileIndex {
    fn catch_up(&mut self, mut file: File, zone: &TimeZone) -> io::Result<()> {
        let found = file.metadata()?;
        if found.ino() != self.inode || found.len() < self.read_up_to {
            *self = Self { inode: found.ino(), ..Self::default() };
        }
        file.seek(SeekFrom::Start(self.read_up_to))?;
        let (mut lines, mut line) = (BufReader::with_capacity(256 * 1024, file), Vec::new());
        loop {
            line.clear();
            let length = lines.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? as u64;
            let extent = self.read_up_to..self.read_up_to + length;
            match parse(&line) {
                Some(record) => self.add(&record, extent, zone),
                // The end, or a line that is still being written.
                None if length < MAX_LINE && !line.ends_with(b"\n") => return Ok(()),
                None => {}
            }
            self.read_up_to += length;
        }
    }

    fn add(&mut self, record: &Record, extent: Range<u64>, zone: &TimeZone) {
        let Some(date) = record.at().map(|at| zone.to_datetime(at).date()) else { return };
        let total = record.total();
        for pool in &record.pools {
            let days = match self.pools.get_mut(&*pool.0) {
                Some(days) => days,
                None => self.pools.entry(pool.0.to_string()).or_default(),
            };
            let day = days.entry(date).or_insert_with(|| Day { total: Total::default(), extent: extent.clone() });
            day.total.add(&total);
            day.extent.end = extent.end;
        }
    }
}

pub(super) fn parse(line: &[u8]) -> Option<Record<'_>> {
    serde_json::from_str(simdutf8::basic::from_utf8(line).ok()?.trim_start_matches('\u{feff}')).ok()
}
