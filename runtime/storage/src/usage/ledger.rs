//! Files of JSON lines, `YYYY-MM-<kind>.jsonl`, which are only ever appended to. All here blocks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::index::{Day, Index, MAX_LINE, parse};
use super::record::Total;
use alcove_core::resource::{Error, Result};

/// How many bytes are kept for a file that cannot be written.
const MAX_UNSAVED: usize = 16 << 20;

pub struct Ledger {
    directory: PathBuf,
    zone: TimeZone,
    index: Mutex<Index>,
    /// Lines by the name of their file.
    unsaved: Mutex<BTreeMap<String, String>>,
}

impl Ledger {
    pub fn new(directory: PathBuf, zone: TimeZone) -> Self {
        Self {
            directory,
            zone,
            index: Mutex::default(),
            unsaved: Mutex::default(),
        }
    }

    pub fn today(&self) -> Date {
        self.zone.to_datetime(Timestamp::now()).date()
    }

    /// A record without `at` is of now.
    pub fn append(&self, record: Value) -> Result<()> {
        let (name, line) = file_and_line(record)?;
        self.write(&name, &line)
    }

    /// What the disk refuses is kept, and goes with the next of these calls.
    pub fn append_or_keep(&self, records: Vec<Value>) -> Result<()> {
        let (mut unsaved, mut outcome) = (self.unsaved.lock(), Ok(()));
        for record in records {
            match file_and_line(record) {
                Ok((name, line)) => unsaved.entry(name).or_default().push_str(&line),
                Err(error) => outcome = Err(error),
            }
        }
        unsaved.retain(|name, lines| {
            let Err(error) = self.write(name, lines) else {
                return false;
            };
            outcome = Err(error);
            let kept = &lines[..lines.floor_char_boundary(MAX_UNSAVED)];
            lines.truncate(kept.rfind('\n').map_or(0, |last| last + 1));
            true
        });
        outcome
    }

    fn write(&self, name: &str, lines: &str) -> Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.directory)
            .map_err(Error::at(&self.directory))?;
        let path = self.directory.join(name);
        append(&path, lines).map_err(Error::at(&path))
    }

    fn index(&self) -> Result<MutexGuard<'_, Index>> {
        let mut index = self.index.lock();
        index
            .catch_up(&self.directory, &self.zone)
            .map_err(Error::at(&self.directory))?;
        Ok(index)
    }

    pub fn pools(&self) -> Result<Vec<String>> {
        let index = self.index()?;
        Ok(index
            .files
            .values()
            .flat_map(|file| file.pools.keys())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .cloned()
            .collect())
    }

    pub fn total(&self, pool: &str, days: RangeInclusive<Date>) -> Result<Total> {
        let mut total = Total::default();
        days_of(&*self.index()?, pool, &days).for_each(|(_, _, day)| total.add(&day.total));
        Ok(total)
    }

    /// The newest first.
    pub fn records(
        &self,
        pool: &str,
        days: RangeInclusive<Date>,
        most: usize,
    ) -> Result<Vec<String>> {
        let mut extents: Vec<_> = days_of(&*self.index()?, pool, &days)
            .map(|(date, path, day)| (date, path.to_owned(), day.extent.clone()))
            .collect();
        extents.sort_by_key(|(date, ..)| Reverse(*date));
        let mut found = Vec::new();
        for day in extents.chunk_by(|a, b| a.0 == b.0) {
            for (date, path, extent) in day {
                let enough = found.len() + most;
                let visit = |line: &[u8]| {
                    let record = parse(line)
                        .filter(|record| record.pools.iter().any(|charged| charged.0 == pool));
                    let at = record
                        .and_then(|record| record.at())
                        .filter(|at| self.zone.to_datetime(*at).date() == *date);
                    found.extend(at.map(|at| {
                        (
                            at,
                            String::from_utf8_lossy(line)
                                .trim_start_matches('\u{feff}')
                                .to_owned(),
                        )
                    }));
                    found.len() < enough
                };
                backwards(path, extent.clone(), visit).map_err(Error::at(path))?;
            }
            if found.len() >= most {
                break;
            }
        }
        found.sort_by_key(|(at, _)| Reverse(*at));
        Ok(found.into_iter().take(most).map(|(_, line)| line).collect())
    }
}

fn file_and_line(record: Value) -> Result<(String, String)> {
    let Value::Object(mut record) = record else {
        return Err(Error::invalid("a usage record is a JSON object"));
    };
    record
        .entry("at")
        .or_insert_with(|| format!("{:.3}", Timestamp::now()).into());
    let line = format!("{}\n", Value::from(record));
    let record = parse(line.as_bytes())
        .filter(|record| is_kind(&record.kind) && (line.len() as u64) < MAX_LINE);
    let name = record.and_then(|record| {
        Some(format!(
            "{}-{}.jsonl",
            record.at()?.strftime("%Y-%m"),
            record.kind
        ))
    });
    name.map(|name| (name, line)).ok_or_else(|| {
        Error::invalid(
            "a usage record has a `kind` in a-z, a list of `pools`, and numbers as its measures",
        )
    })
}

fn is_kind(kind: &str) -> bool {
    (1..=32).contains(&kind.len()) && kind.bytes().all(|byte| byte.is_ascii_lowercase())
}

fn days_of<'a>(
    index: &'a Index,
    pool: &'a str,
    days: &'a RangeInclusive<Date>,
) -> impl Iterator<Item = (Date, &'a Path, &'a Day)> {
    let files = index
        .files
        .iter()
        .filter_map(move |(path, file)| Some((path, file.pools.get(pool)?)));
    files.flat_map(move |(path, all)| {
        all.iter()
            .filter(|(date, _)| days.contains(date))
            .map(|(date, day)| (*date, path.as_path(), day))
    })
}

fn append(path: &Path, lines: &str) -> io::Result<()> {
    let mut file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?;
    file.lock()?;
    let (size, mut last) = (file.metadata()?.len(), [b'\n']);
    if size > 0 {
        file.read_exact_at(&mut last, size - 1)?;
    }
    // A torn line must not take the next one with it.
    let text = if last == [b'\n'] {
        lines.to_owned()
    } else {
        format!("\n{lines}")
    };
    // All or nothing, since the caller tries again.
    file.write_all(text.as_bytes())
        .and_then(|()| file.sync_data())
        .inspect_err(|_| _ = file.set_len(size))
}

/// Visits the lines of `extent` from the last, for as long as `visit` is true.
fn backwards(
    path: &Path,
    mut extent: Range<u64>,
    mut visit: impl FnMut(&[u8]) -> bool,
) -> io::Result<()> {
    let file = File::open(path)?;
    while !extent.is_empty() {
        let start = extent.end.saturating_sub(4 * MAX_LINE).max(extent.start);
        let mut block = vec![0; (extent.end - start) as usize];
        file.read_exact_at(&mut block, start)?;
        // The block's first line may begin before it.
        let cut = if start == extent.start {
            0
        } else {
            block.iter().position(|&byte| byte == b'\n').unwrap_or(0)
        };
        if !block[cut..].rsplit(|&byte| byte == b'\n').all(&mut visit) {
            break;
        }
        extent.end = start + cut as u64;
    }
    Ok(())
}
