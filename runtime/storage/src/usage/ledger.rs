//! The usage ledger: a directory of files named `YYYY-MM-<kind>.jsonl`, with one record a line.
//!
//! The files are only ever appended to. An append does not touch the index. Each query first brings
//! the index up to date from the files, so it also sees what another process has appended.
//! Everything here blocks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, Range, RangeInclusive};
use std::path::PathBuf;

use alcove_core::fs::create_private_directory;
use alcove_core::resource::{Error, Result};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::index::Index;
use super::ledger_file;
use super::record::{BYTE_ORDER_MARK, MAX_LINE, Record, Total, Traffic, current_timestamp};

/// The most bytes that are kept for a file that cannot be written, so that a full disk does not
/// fill the memory too. Lines past this are lost.
const MAX_UNSAVED: usize = 16 << 20;

/// The longest `kind` of a record, in bytes. It becomes a part of a file's name.
const MAX_KIND: usize = 32;

/// The records of usage in one directory.
pub struct Ledger {
    directory: PathBuf,
    /// The time zone in which days begin and end.
    zone: TimeZone,
    /// Held while the index catches up and is queried. It is never held together with `unsaved`.
    index: Mutex<Index>,
    /// The lines that could not be written yet, by the name of their file. It is held while they
    /// are written.
    unsaved: Mutex<BTreeMap<String, String>>,
}

/// A record that is ready to be appended.
struct EncodedRecord {
    file_name: String,
    /// The record's JSON and a newline.
    line: String,
}

/// The part of one file that holds a pool's records of one day.
struct DayExtent {
    date: Date,
    path: PathBuf,
    extent: Range<u64>,
}

/// A line that a query found, with the time to sort it by.
struct FoundRecord {
    at: Timestamp,
    line: String,
}

impl Ledger {
    /// Returns the ledger in `directory`, which is created at the first append.
    pub fn new(directory: PathBuf, zone: TimeZone) -> Self {
        Self {
            directory,
            zone,
            index: Mutex::default(),
            unsaved: Mutex::default(),
        }
    }

    /// Returns the present day in the ledger's time zone.
    pub fn today(&self) -> Date {
        self.date_of(Timestamp::now())
    }

    fn date_of(&self, at: Timestamp) -> Date {
        self.zone.to_datetime(at).date()
    }

    /// Appends one record. A record without `at` is given the present time.
    pub fn append(&self, record: Value) -> Result<()> {
        let encoded = encode(record)?;
        self.append_lines(&encoded.file_name, &encoded.line)
    }

    /// Appends records, and keeps those that the disk refuses for the next call to try again.
    ///
    /// A malformed record or a failed file does not stop the others. The last error is returned.
    pub fn append_or_keep(&self, records: Vec<Value>) -> Result<()> {
        let mut unsaved = self.unsaved.lock();
        let mut outcome = Ok(());

        for record in records {
            match encode(record) {
                Ok(encoded) => {
                    let lines = unsaved.entry(encoded.file_name).or_default();
                    lines.push_str(&encoded.line);
                }
                Err(error) => outcome = Err(error),
            }
        }

        for (file_name, mut lines) in std::mem::take(&mut *unsaved) {
            if let Err(error) = self.append_lines(&file_name, &lines) {
                outcome = Err(error);
                truncate_to_whole_lines(&mut lines, MAX_UNSAVED);
                unsaved.insert(file_name, lines);
            }
        }
        outcome
    }

    fn append_lines(&self, file_name: &str, lines: &str) -> Result<()> {
        create_private_directory(&self.directory)?;

        let path = self.directory.join(file_name);
        ledger_file::append(&path, lines).map_err(Error::at(&path))
    }

    /// Locks the index, and brings it up to date with the files.
    fn current_index(&self) -> Result<MutexGuard<'_, Index>> {
        let mut index = self.index.lock();
        index
            .catch_up(&self.directory, &self.zone)
            .map_err(Error::at(&self.directory))?;
        Ok(index)
    }

    /// Returns the names of all pools that have been charged, sorted.
    pub fn pools(&self) -> Result<Vec<String>> {
        let index = self.current_index()?;
        let pools: BTreeSet<_> = index.pools().collect();
        Ok(pools.into_iter().cloned().collect())
    }

    /// Returns the sum of what was charged to `pool` on `days`.
    pub fn total(&self, pool: &str, days: RangeInclusive<Date>) -> Result<Total> {
        let index = self.current_index()?;
        let mut total = Total::default();
        for day in index.days(pool, &days) {
            total.add(&day.summary.total);
        }
        Ok(total)
    }

    /// Returns the calls and the bytes that were charged to `pool` on `days`, by day and scheme.
    pub fn traffic(
        &self,
        pool: &str,
        days: RangeInclusive<Date>,
    ) -> Result<BTreeMap<(Date, String), Traffic>> {
        let index = self.current_index()?;
        let mut sums = BTreeMap::<_, Traffic>::new();
        for day in index.days(pool, &days) {
            for (scheme, traffic) in &day.summary.schemes {
                let sum = sums.entry((day.date, scheme.to_string())).or_default();
                sum.add(*traffic);
            }
        }
        Ok(sums)
    }

    /// Returns the lines of up to `limit` records that charge `pool` on `days`, the newest first.
    pub fn records(
        &self,
        pool: &str,
        days: RangeInclusive<Date>,
        limit: usize,
    ) -> Result<Vec<String>> {
        let mut extents = self.day_extents(pool, &days)?;
        extents.sort_by_key(|extent| Reverse(extent.date));

        // A day's records can be in several files, and any of them may hold the newest. So the
        // search stops only between days.
        let mut found = Vec::new();
        for same_day in extents.chunk_by(|a, b| a.date == b.date) {
            for extent in same_day {
                self.read_last_records(pool, extent, limit, &mut found)?;
            }
            if found.len() >= limit {
                break;
            }
        }

        found.sort_by_key(|record| Reverse(record.at));
        found.truncate(limit);
        Ok(found.into_iter().map(|record| record.line).collect())
    }

    /// Copies the extents out of the index, so that its lock is not held while they are read.
    fn day_extents(&self, pool: &str, days: &RangeInclusive<Date>) -> Result<Vec<DayExtent>> {
        let index = self.current_index()?;
        let extents = index.days(pool, days).map(|day| DayExtent {
            date: day.date,
            path: day.path.to_owned(),
            extent: day.summary.extent.clone(),
        });
        Ok(extents.collect())
    }

    /// Adds to `found` the last `limit` records in `day` that charge `pool`.
    fn read_last_records(
        &self,
        pool: &str,
        day: &DayExtent,
        limit: usize,
        found: &mut Vec<FoundRecord>,
    ) -> Result<()> {
        let enough = found.len() + limit;
        let on_line = |line: &[u8]| {
            if let Some(record) = self.match_line(line, pool, day.date) {
                found.push(record);
            }
            if found.len() < enough {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        ledger_file::read_lines_backwards(&day.path, day.extent.clone(), on_line)
            .map_err(Error::at(&day.path))
    }

    /// Returns the record on `line` if it charges `pool` on `date`.
    fn match_line(&self, line: &[u8], pool: &str, date: Date) -> Option<FoundRecord> {
        let record = Record::parse(line)?;
        if !record.pools.iter().any(|charged| charged.as_str() == pool) {
            return None;
        }
        let at = record.timestamp()?;
        if self.date_of(at) != date {
            return None;
        }

        let text = String::from_utf8_lossy(line);
        let line = text.trim_start_matches(BYTE_ORDER_MARK).to_owned();
        Some(FoundRecord { at, line })
    }
}

/// Turns a record into its line. It fails if the index could not read that line back.
fn encode(record: Value) -> Result<EncodedRecord> {
    let Value::Object(mut fields) = record else {
        return Err(Error::invalid("a usage record is a JSON object"));
    };
    if !fields.contains_key("at") {
        fields.insert("at".to_owned(), current_timestamp().into());
    }

    let line = format!("{}\n", Value::Object(fields));
    let Some(file_name) = file_name_for(&line) else {
        return Err(Error::invalid(
            "a usage record has a `kind` in a-z, a list of `pools`, and numbers as its measures",
        ));
    };
    Ok(EncodedRecord { file_name, line })
}

/// Returns the name of the file that `line` belongs in, or `None` if it is not a valid record. The
/// month is that of UTC, whatever the ledger's time zone.
fn file_name_for(line: &str) -> Option<String> {
    let record = Record::parse(line.as_bytes())?;
    if !is_valid_kind(&record.kind) || line.len() as u64 >= MAX_LINE {
        return None;
    }
    let month = record.timestamp()?.strftime("%Y-%m");
    Some(format!("{month}-{}.jsonl", record.kind))
}

fn is_valid_kind(kind: &str) -> bool {
    (1..=MAX_KIND).contains(&kind.len()) && kind.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// Keeps the whole lines that fit in the first `max_bytes` of `lines`.
fn truncate_to_whole_lines(lines: &mut String, max_bytes: usize) {
    let head = &lines[..lines.floor_char_boundary(max_bytes)];
    let length = head.rfind('\n').map_or(0, |newline| newline + 1);
    lines.truncate(length);
}
