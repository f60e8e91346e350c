//! Finishes a change in place that a kill cut off.
//!
//! The entry holds a checksum of each block that is to be replaced, and then the new bytes. The
//! change is finished only if each block is still old or already new, and at least one is new. So
//! nothing that another program wrote while the daemon was away is overwritten.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::{Entry, Journal, Note};
use crate::file::path::{Name, Stat, View, sync};
use alcove_core::resource::{Error, Result, Uri};

/// The kernel copies a write page by page, and heeds a kill only between two pages.
const BLOCK: u64 = 4096;
const CHECKSUM_BYTES: u64 = 4;

/// The bytes from `start` are replaced, and the file then ends at `end`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::file) struct Extent {
    pub start: u64,
    pub end: u64,
    pub old_size: u64,
}

pub(in crate::file) enum NewBytes<'a> {
    Given(&'a [u8]),
    /// The source of a copy, which may be far too large for the journal.
    InFile(&'a Name, &'a Stat),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Rewrite {
    file: String,
    #[serde(flatten)]
    extent: Extent,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
}

#[derive(Serialize, Deserialize)]
struct Source {
    file: String,
    etag: String,
}

#[derive(PartialEq)]
enum State {
    NotBegun,
    Begun,
    ChangedByAnother,
}

impl Extent {
    /// Whether one system call makes the change, which no kill can cut in two.
    pub fn is_atomic(&self) -> bool {
        let only_truncates = self.start == self.end;
        only_truncates
            || (self.end >= self.old_size && self.start / BLOCK == (self.end - 1) / BLOCK)
    }

    fn replaced(&self) -> Range<u64> {
        self.start..self.end.min(self.old_size)
    }
}

/// The lengths of the pieces into which the file's blocks divide `range`.
fn blocks(mut range: Range<u64>) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let length = (BLOCK - range.start % BLOCK).min(range.end.saturating_sub(range.start));
        range.start += length;
        (length > 0).then_some(length as usize)
    })
}

/// Reads a file piece by piece, from some position.
struct Pieces<'a> {
    reader: BufReader<&'a File>,
    piece: [u8; BLOCK as usize],
}

impl<'a> Pieces<'a> {
    fn new(mut file: &'a File, position: u64) -> io::Result<Self> {
        file.seek(SeekFrom::Start(position))?;
        Ok(Self {
            reader: BufReader::with_capacity(128 * 1024, file),
            piece: [0; BLOCK as usize],
        })
    }

    fn next(&mut self, length: usize) -> io::Result<&[u8]> {
        self.reader.read_exact(&mut self.piece[..length])?;
        Ok(&self.piece[..length])
    }
}

impl Journal {
    /// Keep the entry until the change has been made.
    pub fn note_rewrite(&self, target: &Name, extent: Extent, new: NewBytes) -> Entry {
        if self.directory.is_none() || extent.is_atomic() {
            return Entry::default();
        }
        // A file that cannot be read back, such as one in /sys, could not be checked later either.
        let Some(checksums) = checksums(target, extent.replaced()) else {
            return Entry::default();
        };
        let uri = |name: &Name| Uri::of_file(&name.path).to_string();
        let (bytes, source) = match new {
            NewBytes::Given(bytes) => (bytes, None),
            NewBytes::InFile(name, stat) => (
                &[][..],
                Some(Source {
                    file: uri(name),
                    etag: stat.etag(),
                }),
            ),
        };
        let mut entry = self.begin();
        entry.append(
            &Note::Rewrite(Rewrite {
                file: uri(target),
                extent,
                source,
            }),
            |writer| {
                writer.write_all(&checksums)?;
                writer.write_all(bytes)
            },
        );
        entry
    }
}

fn checksums(target: &Name, range: Range<u64>) -> Option<Vec<u8>> {
    let mut checksums = Vec::new();
    if !range.is_empty() {
        let (file, _) = target.open_file(OFlags::RDONLY).ok()?;
        let mut old = Pieces::new(&file, range.start).ok()?;
        for length in blocks(range) {
            checksums.extend(crc32fast::hash(old.next(length).ok()?).to_le_bytes());
        }
    }
    Some(checksums)
}

impl Rewrite {
    /// The checksums begin at `body` in the entry.
    pub(super) fn finish(&self, entry: &File, body: u64) -> Result<()> {
        let Extent {
            start,
            end,
            old_size,
        } = self.extent;
        let (name, target, _) = open(&self.file, OFlags::RDWR)?;
        let failure = |error: io::Error| name.error(error);
        let entry_size = entry.metadata().map_err(failure)?.len();
        if start > end.min(old_size) {
            return Err(Error::invalid("the entry is damaged"));
        }
        let bounded = start
            ..self
                .extent
                .replaced()
                .end
                .min(start.saturating_add(entry_size.saturating_mul(BLOCK)));
        let checksums_size = blocks(bounded).count() as u64 * CHECKSUM_BYTES;
        let given_size = if self.source.is_some() {
            0
        } else {
            end - start
        };
        // The file is not touched until its entry is whole.
        if entry_size < (body + checksums_size).saturating_add(given_size) {
            return Ok(());
        }
        let mut checksums = vec![0; checksums_size as usize];
        entry.read_exact_at(&mut checksums, body).map_err(failure)?;

        let source = self.source.as_ref().map(Source::open).transpose()?;
        let (mut new, position) = source
            .as_ref()
            .map_or((entry, body + checksums_size), |source| (source, 0));
        let new_pieces = Pieces::new(new, position).map_err(failure)?;
        match self
            .state(&target, &checksums, new_pieces)
            .map_err(failure)?
        {
            State::NotBegun => Ok(()),
            State::ChangedByAnother => Err(Error::conflict(format!(
                "{} has changed since",
                name.path.display()
            ))),
            State::Begun => {
                let mut write = || {
                    new.seek(SeekFrom::Start(position))?;
                    (&target).seek(SeekFrom::Start(start))?;
                    io::copy(&mut new.take(end - start), &mut &target)?;
                    target.set_len(end)?;
                    sync(&target)
                };
                write().map_err(failure)?;
                tracing::info!(file = self.file, "finished a write that was cut off");
                Ok(())
            }
        }
    }

    fn state(&self, target: &File, checksums: &[u8], mut new: Pieces) -> io::Result<State> {
        let Extent {
            start,
            end,
            old_size,
        } = self.extent;
        let size = target.metadata()?.len();
        if size != old_size && size != end && !(old_size..end).contains(&size) {
            return Ok(State::ChangedByAnother);
        }
        let mut state = if size == old_size {
            State::NotBegun
        } else {
            State::Begun
        };
        let mut present = Pieces::new(target, start)?;
        // What lies past the old end has no checksum, and so must be new.
        let mut checksums = checksums.chunks(CHECKSUM_BYTES as usize);
        for length in blocks(self.extent.replaced()).chain(blocks(old_size..size)) {
            let present = present.next(length)?;
            let new = new.next(length)?;
            if checksums.next() == Some(&crc32fast::hash(present).to_le_bytes()) {
                continue;
            }
            if present != new {
                return Ok(State::ChangedByAnother);
            }
            state = State::Begun;
        }
        Ok(state)
    }
}

impl Source {
    fn open(&self) -> Result<File> {
        let (name, file, stat) = open(&self.file, OFlags::RDONLY)?;
        if stat.etag() != self.etag {
            return Err(Error::conflict(format!(
                "{}, which was being copied, has changed since",
                name.path.display()
            )));
        }
        Ok(file)
    }
}

/// The path was a real one when it was noted. If a link is on it now, it leads to some other file.
fn open(uri: &str, access: OFlags) -> Result<(Name, File, Stat)> {
    let uri = Uri::parse(uri)?;
    let (name, found) = View::default().follow(uri.as_path())?;
    if name.path != uri.as_path() {
        return Err(Error::conflict(format!("{uri} leads through a link now")));
    }
    name.require_regular(&found)?;
    let (file, stat) = name.open_file(access)?;
    Ok((name, file, stat))
}
