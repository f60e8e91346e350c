//! Watches, which compare listings whenever the root may have changed.
//!
//! Listing the members means opening every archive in the scope, which is too slow to do at every
//! poll. So a cursor is a digest of the archives' file versions, followed by the cursor of the full
//! listing. While the digest stays the same, a poll opens no archive.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use alcove_guest::poll::Listing;
use alcove_guest::root::Root;
use alcove_guest::tree::join;
use alcove_guest::{Caller, Error, ErrorKind, Progress, Result, Scope, Watch};

use crate::Zip;
use crate::location::{self, ArchiveFile, Location};
use crate::settings::Settings;

/// How soon a watch looks again if its place is missing, or an archive could not be fetched. The
/// root has no change to tell of then.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

impl Watch for Zip {
    fn poll(&mut self, _reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        let settings = Settings::load()?;
        // This comes before the scan, so that no change can fall between the two.
        let mut poll_again = watch_root(&settings.root, scope)?;
        let mut digest = digest_of(Scanner::scan(self, &settings, scope, Depth::Archives)?.listing);

        let mut progress = Progress::default();
        match cursor.and_then(|cursor| cursor.split_first_chunk()) {
            Some((old_digest, listing_cursor)) if *old_digest == digest => {
                progress.cursor = listing_cursor.to_vec();
            }
            previous => {
                let listing_cursor = previous.map(|(_digest, rest)| rest);
                let scanner = Scanner::scan(self, &settings, scope, Depth::Members)?;
                if scanner.must_retry {
                    // No scan has this digest, so the next poll opens the archives again.
                    digest = [0; 8];
                    poll_again = Some(RETRY_INTERVAL);
                }
                progress = scanner.listing.since(listing_cursor, RETRY_INTERVAL);
            }
        }

        progress.cursor.splice(..0, digest);
        progress.poll_again = poll_again;
        Ok(progress)
    }
}

/// Has the root tell of changes to the files behind `scope`, and returns when to poll regardless.
fn watch_root(root: &Root, scope: &Scope) -> Result<Option<Duration>> {
    match Error::optional(location::locate(root, &scope.root))? {
        Some(Location::Directory(path)) => root.watch(&path, scope.recursive),
        Some(Location::InArchive { file, .. }) => {
            root.watch(&file.path, /* recursive */ false)
        }
        None => Ok(Some(RETRY_INTERVAL)),
    }
}

/// Returns a hash of the listing's paths and versions, all of which its cursor holds.
fn digest_of(listing: Listing) -> [u8; 8] {
    let mut hasher = DefaultHasher::new();
    listing.since(None, Duration::ZERO).cursor.hash(&mut hasher);
    hasher.finish().to_le_bytes()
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
    settings: &'a Settings,
    scope: &'a Scope,
    depth: Depth,
    listing: Listing,
    /// Whether an archive could not be opened for a reason that will pass.
    must_retry: bool,
}

impl<'a> Scanner<'a> {
    /// Lists what is in `scope`, down to `depth`.
    fn scan(
        provider: &'a mut Zip,
        settings: &'a Settings,
        scope: &'a Scope,
        depth: Depth,
    ) -> Result<Self> {
        let mut scanner = Self {
            provider,
            settings,
            scope,
            depth,
            listing: Listing::new(scope),
            must_retry: false,
        };
        scanner.add("")?;
        Ok(scanner)
    }

    /// Adds whatever is at `path`, and as much of what is inside it as the scope covers.
    fn add(&mut self, path: &str) -> Result<()> {
        let uri = self.scope.root.join(path);
        match Error::optional(location::locate(&self.settings.root, &uri))? {
            Some(Location::Directory(directory)) => self.add_directory(path, &directory)?,
            Some(Location::InArchive { file, member_path }) => {
                self.add_archive(path, &file, &member_path);
            }
            None => {}
        }
        Ok(())
    }

    fn add_directory(&mut self, path: &str, directory: &str) -> Result<()> {
        self.listing.add(path, ());
        if !self.covers_children_of(path) {
            return Ok(());
        }

        for name in location::list(&self.settings.root, directory)? {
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
    fn add_archive(&mut self, path: &str, file: &ArchiveFile, member_path: &str) {
        // An archive has a version of its own, so that one that is replaced is reported as updated.
        // The digest needs that version even if the watch is on a member.
        if member_path.is_empty() || self.depth == Depth::Archives {
            let found = &file.metadata;
            self.listing
                .add(path, (&found.etag, found.size, found.modified));
        }
        if self.depth == Depth::Archives || !self.covers_children_of(path) {
            return;
        }

        let archive = match self.provider.open(self.settings, file) {
            Ok(archive) => archive,
            // An archive that is still being written cannot be opened, and so has no members yet.
            Err(error) => {
                self.must_retry |=
                    matches!(error.kind(), ErrorKind::Conflict | ErrorKind::TryLater);
                return;
            }
        };
        let Ok((real_path, watched)) = archive.find(member_path, /* follow */ true) else {
            return;
        };

        for (relative_path, member) in archive.index().descendants(&real_path) {
            if self.scope.recursive || !relative_path.contains('/') {
                self.listing.add(join(path, relative_path), member.etag());
            }
        }
        if !member_path.is_empty() {
            self.listing.add(path, watched.etag());
        }
    }

    fn covers_children_of(&self, path: &str) -> bool {
        self.scope.recursive || path.is_empty()
    }
}
