//! Watches, which poll the mount and compare listings.
//!
//! Listing the members means opening every archive in the scope, which is too slow to do at every
//! poll. So a cursor is a digest of the archives' file versions, followed by the cursor of the full
//! listing. While the digest stays the same, a poll opens no archive.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::Duration;

use alcove_guest::poll::Listing;
use alcove_guest::{Caller, Error, ErrorKind, Progress, Result, Scope, Watch};

use crate::Zip;
use crate::archive::FileVersion;
use crate::mount::{self, Location};

/// How often a watch looks at the mount.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

impl Watch for Zip {
    fn poll(&mut self, _reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        let digest = digest_of(Scanner::scan(self, scope, Depth::Archives)?);

        let mut progress = match cursor.and_then(|cursor| cursor.split_first_chunk()) {
            Some((old_digest, listing_cursor)) if *old_digest == digest => {
                no_changes(listing_cursor)
            }
            previous => {
                let listing_cursor = previous.map(|(_digest, rest)| rest);
                let listing = Scanner::scan(self, scope, Depth::Members)?;
                listing.since(listing_cursor, POLL_INTERVAL)
            }
        };

        progress.cursor.splice(..0, digest);
        Ok(progress)
    }
}

/// Returns a hash of the listing's paths and versions, all of which its cursor holds.
fn digest_of(listing: Listing) -> [u8; 8] {
    let mut hasher = DefaultHasher::new();
    listing.since(None, POLL_INTERVAL).cursor.hash(&mut hasher);
    hasher.finish().to_le_bytes()
}

/// Returns the result of a poll that found the listing to be as `listing_cursor` has it.
fn no_changes(listing_cursor: &[u8]) -> Progress {
    let mut progress = Progress::default();
    progress.cursor = listing_cursor.to_vec();
    progress.poll_again = Some(POLL_INTERVAL);
    progress
}

/// How far down a scan goes.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    /// The scan lists directories and archives, and opens no archive.
    Archives,
    /// The scan also lists the members of each archive.
    Members,
}

/// The state of one walk over a watch's scope. Each `path` here is relative to the scope's root.
struct Scanner<'a> {
    provider: &'a mut Zip,
    scope: &'a Scope,
    depth: Depth,
    listing: Listing,
}

impl<'a> Scanner<'a> {
    /// Lists what is in `scope`, down to `depth`.
    fn scan(provider: &'a mut Zip, scope: &'a Scope, depth: Depth) -> Result<Listing> {
        let mut scanner = Self {
            provider,
            scope,
            depth,
            listing: Listing::new(scope),
        };
        scanner.add("")?;
        Ok(scanner.listing)
    }

    /// Adds whatever is at `path`, and as much of what is inside it as the scope covers.
    fn add(&mut self, path: &str) -> Result<()> {
        let uri = self.scope.root.join(path);
        match Error::optional(mount::locate(&uri))? {
            Some(Location::Directory(directory)) => self.add_directory(path, &directory)?,
            Some(Location::InArchive { file, member_path }) => {
                self.add_archive(path, &file, &member_path);
            }
            None => {}
        }
        Ok(())
    }

    fn add_directory(&mut self, path: &str, directory: &Path) -> Result<()> {
        self.listing.add(path, ());
        if !self.covers_children_of(path) {
            return Ok(());
        }

        for name in mount::list(directory)? {
            // Skip a child that cannot be entered, such as `lost+found`, or that has just gone.
            if let Err(error) = self.add(&join(path, &name))
                && !matches!(error.kind(), ErrorKind::Denied | ErrorKind::NotFound)
            {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Adds the archive `file`, or the part of it at `member_path`.
    fn add_archive(&mut self, path: &str, file: &Path, member_path: &str) {
        // An archive has a version of its own, so that one that is replaced is reported as updated.
        // The digest needs that version even if the watch is on a member.
        if member_path.is_empty() || self.depth == Depth::Archives {
            self.listing.add(path, FileVersion::of(file).ok());
        }
        if self.depth == Depth::Archives || !self.covers_children_of(path) {
            return;
        }

        // An archive that is still being written cannot be opened, and so has no members yet.
        let Ok(archive) = self.provider.open(file) else {
            return;
        };
        for (relative_path, member) in archive.descendants(member_path) {
            if self.scope.recursive || !relative_path.contains('/') {
                self.listing.add(join(path, relative_path), member.etag());
            }
        }
        if !member_path.is_empty()
            && let Ok(member) = archive.find(member_path)
        {
            self.listing.add(path, member.etag());
        }
    }

    fn covers_children_of(&self, path: &str) -> bool {
        self.scope.recursive || path.is_empty()
    }
}

fn join(parent: &str, child: &str) -> String {
    if parent.is_empty() {
        child.to_owned()
    } else {
        format!("{parent}/{child}")
    }
}
