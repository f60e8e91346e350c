//! One committed state of a database that another program may be writing.
//!
//! A guest can take no lock, so it reads first and checks afterwards. A page comes from the
//! write-ahead log if that has it, and otherwise from the database's file. What has been read is
//! the state at the start if all of these hold:
//!
//! 1. No rollback journal showed at the start that the file was half written.
//! 2. The log has not been restarted, which would overwrite its frames.
//! 3. No page that came from the file has been overwritten. Either the file's metadata is the same,
//!    or the log has none of those pages: a checkpoint writes only pages that are in the log.
//!
//! Otherwise the attempt fails as a conflict. It is no proof that a page is the same when it is read
//! again, since a writer may have changed it and changed it back.

mod wal;

use std::collections::HashSet;
use std::io::{Read, Seek, SeekFrom};
use std::mem;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_guest::root::{File, Root};
use alcove_guest::{Error, Metadata, Result, time_left};

pub use self::wal::Wal;

/// What a database's file starts with. The size of its pages follows.
const SIGNATURE: &[u8; 16] = b"SQLite format 3\0";

/// A disk's clock moves in steps. So metadata shows a further change of a file only if the last was
/// longer ago than a step. Linux's is up to 10 ms, and a disk that keeps only seconds may have two.
const FINE_CLOCK_STEP: Duration = Duration::from_millis(20);
const COARSE_CLOCK_STEP: Duration = Duration::from_secs(2);

/// The two files as they were found at one moment.
struct Files {
    database: File,
    log: Option<File>,
}

pub struct Snapshot {
    root: Root,
    path: String,
    files: Files,
    pub wal: Wal,
    page_size: u64,
    /// The metadata of the file at the start, if any later change would show in it.
    settled: Option<Metadata>,
    /// The pages that have been read from the file, by their numbers from 1.
    pages_from_file: HashSet<u32>,
    /// Why a read failed, if one did.
    pub failure: Option<Error>,
}

impl Snapshot {
    /// `wal` is what is known of the log. The snapshot takes it, unless this fails.
    pub fn take(root: &Root, path: &str, wal: &mut Wal) -> Result<Self> {
        // The clock is read first, so that the metadata is no older than it is taken to be.
        let now = SystemTime::now();
        let metadata = root.metadata(path, /* follow_links */ true)?;
        let settled = is_settled(&metadata, now).then_some(metadata);

        let mut files = Files::open(root, path, wal)?;
        if settled.is_none() && wal.generation().is_none() {
            return Err(changed_error());
        }
        Ok(Self {
            root: root.clone(),
            path: path.to_owned(),
            page_size: files.page_size(wal)?,
            files,
            wal: mem::take(wal),
            settled,
            pages_from_file: HashSet::new(),
            failure: None,
        })
    }

    pub fn size(&self) -> u64 {
        match self.wal.page_count() {
            Some(count) => u64::from(count) * self.page_size,
            None => self.files.database.size(),
        }
    }

    /// Fills `buffer` from within one page, and returns the count, which is short at the end.
    pub fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let number = u32::try_from(offset / self.page_size + 1).map_err(Error::other)?;
        let (file, position) = match (self.wal.position_of(number), &mut self.files.log) {
            (Some(start), Some(log)) => (log, start + offset % self.page_size),
            _ => {
                self.pages_from_file.insert(number);
                (&mut self.files.database, offset)
            }
        };

        let count = file
            .size()
            .saturating_sub(position)
            .min(buffer.len() as u64) as usize;
        file.seek(SeekFrom::Start(position))?;
        file.read_exact(&mut buffer[..count])?;
        Ok(count)
    }

    /// Fails as a conflict unless all that has been read is of the state at the start.
    pub fn verify(&mut self) -> Result<()> {
        let now = self.root.metadata(&self.path, /* follow_links */ true)?;
        let mut is_intact = self.settled.as_ref() == Some(&now);

        if let Some(generation) = self.wal.generation() {
            let mut log = open_log(&self.root, &self.path)?;
            self.wal.catch_up(log.as_mut())?;
            let is_in_log = |&number: &u32| self.wal.position_of(number).is_some();
            is_intact |= !self.pages_from_file.iter().any(is_in_log);
            is_intact &= self.wal.generation() == Some(generation);
        }
        is_intact.then_some(()).ok_or_else(changed_error)
    }
}

impl Files {
    /// Opens both files, and brings `wal` up to the last commit.
    fn open(root: &Root, path: &str, wal: &mut Wal) -> Result<Self> {
        let mut log = open_log(root, path)?;
        wal.catch_up(log.as_mut())?;

        // A writer fills in the journal's first byte before it touches the database.
        let journal = Error::optional(root.open_unversioned(&format!("{path}-journal")))?;
        if let Some(mut journal) = journal {
            let mut first_byte = [0];
            if journal.read(&mut first_byte)? == 1 && first_byte != [0] {
                return Err(Error::conflict(
                    "a transaction is being written, or broke off and needs SQLite to undo it",
                ));
            }
        }
        let database = root.open_unversioned(path)?;
        Ok(Self { database, log })
    }

    fn page_size(&mut self, wal: &Wal) -> Result<u64> {
        if let Some(size) = wal.page_size() {
            return Ok(size);
        }
        let mut header = Vec::new();
        let length = SIGNATURE.len() as u64 + 2;
        self.database
            .by_ref()
            .take(length)
            .read_to_end(&mut header)?;

        match header.strip_prefix(SIGNATURE) {
            // The largest size does not fit in two bytes, and is written as 1.
            Some([0, 1]) => Ok(1 << 16),
            Some(&[high, 0]) if high.is_power_of_two() => Ok(u64::from(high) << 8),
            // An empty file is a database with no table, and no page.
            None if header.is_empty() => Ok(1 << 12),
            _ => Err(Error::other("it is encrypted, or is no SQLite database")),
        }
    }
}

fn open_log(root: &Root, path: &str) -> Result<Option<File>> {
    Error::optional(root.open_unversioned(&format!("{path}-wal")))
}

/// Whether any change after `now` would give the file other metadata than it has.
fn is_settled(file: &Metadata, now: SystemTime) -> bool {
    let Some(modified) = file.modified else {
        return file.etag.is_some();
    };
    let since_epoch = modified.duration_since(UNIX_EPOCH).unwrap_or_default();
    let step = match since_epoch.subsec_nanos() {
        0 => COARSE_CLOCK_STEP,
        _ => FINE_CLOCK_STEP,
    };
    match now.duration_since(modified) {
        Ok(age) => age > step,
        // A time that is far ahead was set by hand or by another machine, and no write would give it.
        Err(ahead) => ahead.duration() > time_left(),
    }
}

fn changed_error() -> Error {
    Error::conflict("it kept changing while it was read")
}
