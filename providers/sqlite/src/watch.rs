//! Watches, which look at the files of each database once a second.
//!
//! Which rows a commit has changed cannot be told. So a database or a table is reported as updated
//! whenever those files are, which has a client look again.

use std::hash::Hash;
use std::time::Duration;

use alcove_guest::poll::Listing;
use alcove_guest::root::Root;
use alcove_guest::tree::join;
use alcove_guest::{Caller, Error, Progress, Resolve, Result, Scope, Watch};

use crate::Sqlite;
use crate::location::{self, Location, Place};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The most directories and databases that one watch looks at in each poll.
const MAX_WATCHED: usize = 500;

impl Watch for Sqlite {
    fn poll(&mut self, reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        let root = location::root()?;
        let mut listing = Listing::new(scope);
        let mut pending = vec![String::new()];
        let mut count = 0;

        while let Some(path) = pending.pop() {
            count += 1;
            if count > MAX_WATCHED {
                return Err(Error::unsupported(format!(
                    "{} has more than {MAX_WATCHED} folders and databases: watch a part of it",
                    scope.root
                )));
            }

            let uri = scope.root.refuse_query()?.join(&path);
            match Error::optional(Location::find(&root, &uri))? {
                None => {}
                Some(Location::Directory(directory)) => {
                    if scope.recursive || path.is_empty() {
                        // A folder that cannot be entered must not end the watch of the others.
                        let names = location::list(&root, &directory).unwrap_or_default();
                        pending.extend(names.iter().map(|name| join(&path, name)));
                    }
                    listing.add(path, ());
                }
                Some(Location::InDatabase(file, Place::Top | Place::Table(_))) => {
                    listing.add(path, version_of(&root, &file)?);
                }
                Some(Location::InDatabase(..)) => {
                    let resolved = self.resolve(reader, &uri, /* follow_links */ true);
                    if let Some(found) = Error::optional(resolved)? {
                        listing.add(path, found.etag);
                    }
                }
            }
        }
        Ok(listing.since(cursor, POLL_INTERVAL))
    }
}

/// Returns the versions of a database's file and of its log, unless that is missing or empty.
fn version_of(root: &Root, file: &str) -> Result<Vec<impl Hash + use<>>> {
    let file = root.canonical_path(file)?;
    let mut versions = Vec::new();
    for path in [format!("{file}-wal"), file] {
        let found = Error::optional(root.metadata(&path, /* follow_links */ true))?;
        let found = found.filter(|found| found.size != Some(0));
        versions.extend(found.map(|found| (found.etag, found.size, found.modified)));
    }
    Ok(versions)
}
