//! An index in memory of the ledger's files, with a total for each pool and day.
//!
//! The files only grow, so the index is kept up to date by reading what each has gained. A file
//! that has been replaced or has shrunk is read again from its start. Where much is unread, as when
//! the host starts, it is cut into chunks that several threads parse at once.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, Read};
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, panic, thread};

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::ledger_file::open_extent;
use super::record::{MAX_LINE, Record, Total, Traffic};

/// The fewest bytes that are worth starting a thread for.
const MIN_CHUNK_BYTES: u64 = 256 * 1024;

/// The most chunks that one file is cut into, and so the most threads that the index keeps busy.
const MAX_CHUNKS: u64 = 4;

/// The index of a whole ledger.
#[derive(Default)]
pub(super) struct Index {
    files: HashMap<PathBuf, FileIndex>,
}

/// The index of one file.
#[derive(Default)]
struct FileIndex {
    /// The file's inode, by which a replaced file is noticed.
    inode: u64,
    /// The offset of the first byte that has not been indexed.
    read_up_to: u64,
    pools: HashMap<String, BTreeMap<Date, DaySummary>>,
}

/// What one file holds for one pool on one day.
pub(super) struct DaySummary {
    pub total: Total,
    /// The traffic of each scheme, sorted by name. There are few, so a map would waste memory.
    pub schemes: Vec<(Box<str>, Traffic)>,
    /// The bytes of the file that hold all of these records. Other records may lie among them.
    pub extent: Range<u64>,
}

impl DaySummary {
    /// Adds records that come later in the same file.
    fn add(&mut self, later: &Self) {
        self.total.add(&later.total);
        for (scheme, traffic) in &later.schemes {
            self.add_traffic(scheme, *traffic);
        }
        self.extent.end = later.extent.end;
    }

    fn add_traffic(&mut self, scheme: &str, traffic: Traffic) {
        let place = self.schemes.binary_search_by_key(&scheme, |(name, _)| name);
        match place {
            Ok(index) => self.schemes[index].1.add(traffic),
            Err(index) => self.schemes.insert(index, (scheme.into(), traffic)),
        }
    }
}

/// A [`DaySummary`] with the day and the file that it is for.
pub(super) struct IndexedDay<'a> {
    pub date: Date,
    pub path: &'a Path,
    pub summary: &'a DaySummary,
}

impl Index {
    /// Brings the index up to date with the `.jsonl` files in `directory`. `zone` decides on which
    /// day a record falls.
    pub fn catch_up(&mut self, directory: &Path, zone: &TimeZone) -> io::Result<()> {
        let paths = list_directory(directory)?;
        self.files.retain(|path, _| paths.contains(path));

        for path in paths {
            if is_ledger_file(&path) {
                let file = self.files.entry(path.clone()).or_default();
                file.catch_up(&path, zone)?;
            }
        }
        Ok(())
    }

    /// Returns the name of each pool, once for every file that charges it.
    pub fn pools(&self) -> impl Iterator<Item = &String> {
        self.files.values().flat_map(|file| file.pools.keys())
    }

    /// Returns what each file holds for `pool` on each of `days`, in no particular order.
    pub fn days<'a>(
        &'a self,
        pool: &'a str,
        days: &'a RangeInclusive<Date>,
    ) -> impl Iterator<Item = IndexedDay<'a>> {
        self.files.iter().flat_map(move |(path, file)| {
            let summaries = file.pools.get(pool).into_iter().flatten();
            summaries
                .filter(|(date, _)| days.contains(date))
                .map(|(&date, summary)| IndexedDay {
                    date,
                    path,
                    summary,
                })
        })
    }
}

/// Returns the paths in `directory`. It does not exist before the first append, and is empty then.
fn list_directory(directory: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(directory) {
        Ok(entries) => entries.map(|entry| Ok(entry?.path())).collect(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

fn is_ledger_file(path: &Path) -> bool {
    path.is_file() && path.extension() == Some("jsonl".as_ref())
}

impl FileIndex {
    fn catch_up(&mut self, path: &Path, zone: &TimeZone) -> io::Result<()> {
        let metadata = path.metadata()?;
        let size = metadata.len();
        if metadata.ino() != self.inode || size < self.read_up_to {
            *self = Self {
                inode: metadata.ino(),
                ..Self::default()
            };
        }
        if size == self.read_up_to {
            return Ok(());
        }

        let chunks = split_into_chunks(path, self.read_up_to..size)?;
        for chunk in index_chunks(path, &chunks, zone)? {
            self.merge(chunk);
        }
        Ok(())
    }

    /// Adds the chunk that follows what has been indexed so far.
    fn merge(&mut self, chunk: ChunkIndex) {
        self.read_up_to = chunk.read_up_to;
        for (date, pools) in chunk.days {
            for (pool, summary) in pools {
                let days = self.pools.entry(pool).or_default();
                days.entry(date)
                    .and_modify(|earlier| earlier.add(&summary))
                    .or_insert(summary);
            }
        }
    }
}

/// Cuts `unread` between lines, into one chunk for each thread that is worth using. There is always
/// at least one.
fn split_into_chunks(path: &Path, unread: Range<u64>) -> io::Result<Vec<Range<u64>>> {
    let size = unread.end - unread.start;
    let count = (size / MIN_CHUNK_BYTES).clamp(1, MAX_CHUNKS);

    let mut chunks = Vec::new();
    let mut start = unread.start;
    for index in 1..count {
        let even_split = unread.start + size / count * index;
        let rest_of_line = open_extent(path, even_split..unread.end)?.skip_until(b'\n')?;
        let end = even_split + rest_of_line as u64;

        // A very long line can run past the next split, or to the end.
        if start < end && end < unread.end {
            chunks.push(start..end);
            start = end;
        }
    }
    chunks.push(start..unread.end);
    Ok(chunks)
}

/// Indexes the first chunk on this thread, and each other on a thread of its own. The results are
/// in the order of `chunks`.
fn index_chunks(
    path: &Path,
    chunks: &[Range<u64>],
    zone: &TimeZone,
) -> io::Result<Vec<ChunkIndex>> {
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for chunk in &chunks[1..] {
            let work = move || ChunkIndex::read(path, chunk.clone(), zone);
            workers.push(thread::Builder::new().spawn_scoped(scope, work)?);
        }

        let mut indexed = Vec::with_capacity(chunks.len());
        indexed.push(ChunkIndex::read(path, chunks[0].clone(), zone)?);
        for worker in workers {
            match worker.join() {
                Ok(result) => indexed.push(result?),
                Err(payload) => panic::resume_unwind(payload),
            }
        }
        Ok(indexed)
    })
}

/// The index of one chunk of a file.
struct ChunkIndex {
    /// The summaries, by day and then by pool. Lines come in the order of their days, so this keeps
    /// the sums that are being added to in the processor's cache.
    days: BTreeMap<Date, HashMap<String, DaySummary>>,
    /// The offset in the file of the first byte that has not been indexed.
    read_up_to: u64,
}

impl ChunkIndex {
    /// Indexes the lines in `chunk`, and skips those that are not records.
    fn read(path: &Path, chunk: Range<u64>, zone: &TimeZone) -> io::Result<Self> {
        let mut index = Self {
            days: BTreeMap::new(),
            read_up_to: chunk.start,
        };
        let mut reader = open_extent(path, chunk)?;
        let mut line = Vec::new();
        let mut dates = DateCache::default();

        loop {
            line.clear();
            let mut one_line = reader.by_ref().take(MAX_LINE);
            let length = one_line.read_until(b'\n', &mut line)? as u64;

            if let Some(record) = &Record::parse(&line) {
                if let Some(date) = dates.date_of(record, zone) {
                    index.add(record, date, length);
                }
            } else if length < MAX_LINE && !line.ends_with(b"\n") {
                // This is the end of the chunk, or a line that is still being written and will be
                // read again.
                return Ok(index);
            }
            index.read_up_to += length;
        }
    }

    /// Adds a record whose line starts at `read_up_to` and is `length` bytes long.
    fn add(&mut self, record: &Record, date: Date, length: u64) {
        let pools = self.days.entry(date).or_default();
        let total = record.total();
        let scheme = record.scheme();
        let traffic = record.traffic();
        let extent = self.read_up_to..self.read_up_to + length;

        for pool in &record.pools {
            // The entry API would copy the pool's name for every record.
            if let Some(earlier) = pools.get_mut(pool.as_str()) {
                earlier.total.add(&total);
                earlier.add_traffic(scheme, traffic);
                earlier.extent.end = extent.end;
            } else {
                let summary = DaySummary {
                    total,
                    schemes: vec![(scheme.into(), traffic)],
                    extent: extent.clone(),
                };
                pools.insert(pool.as_str().to_owned(), summary);
            }
        }
    }
}

/// Remembers the day of the last record. The records of one append share their time, so most times
/// need not be parsed.
#[derive(Default)]
struct DateCache {
    at: String,
    date: Option<Date>,
}

impl DateCache {
    /// Returns the day of `record` in `zone`, or `None` if its time is malformed.
    fn date_of(&mut self, record: &Record, zone: &TimeZone) -> Option<Date> {
        if record.at != self.at {
            self.at.clear();
            self.at.push_str(&record.at);
            self.date = record.timestamp().map(|at| zone.to_datetime(at).date());
        }
        self.date
    }
}
