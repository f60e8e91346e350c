//! Watches, which look at the refs whenever the repository may have changed.
//!
//! A watch above a revision reports the revision's directory when it moves. One on a revision, or
//! inside it, reports the files too. For that its cursor starts with a line that has the hash of
//! the directory as it was, which the cursor of a [`Listing`] follows.

use std::time::Duration;

use alcove_guest::poll::Listing;
use alcove_guest::tree::join;
use alcove_guest::{
    Caller, Change, ChangeKind, Error, ErrorKind, Progress, Result, Scope, Uri, Watch,
};
use gix_hash::ObjectId;
use gix_object::tree::EntryKind;

use crate::place::{Place, Report};
use crate::refs::RefEntry;
use crate::repositories::Target;
use crate::repository::Repository;
use crate::snapshot::{Snapshot, TreeEntry};
use crate::{Git, changes};

/// How often a watch looks where the root cannot tell of a change.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The most folders and repositories that one watch looks at in each poll.
const MAX_FOLDERS: usize = 500;

/// What one poll has found at a path of its scope.
#[derive(Default)]
struct Found {
    /// The paths from there, each with the hash and the mode that are its version.
    versions: Vec<(String, Option<TreeEntry>)>,
    /// The names of the folders and repositories in it.
    folders: Vec<String>,
    /// The hash of the directory, if it is one in a revision.
    tree: Option<ObjectId>,
    /// What has changed inside that directory.
    changes: Vec<Change>,
    poll_again: Option<Duration>,
}

impl Watch for Git {
    fn poll(&mut self, _reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        let mut parts = cursor.unwrap_or_default().splitn(2, |&byte| byte == b'\n');
        let old_tree = parts.next().and_then(|hex| ObjectId::from_hex(hex).ok());
        let listing_cursor = parts.next();

        let mut top = self.look_at(&scope.root, scope, old_tree)?;
        let mut listing = Listing::new(scope);
        for (path, version) in &top.versions {
            listing.add(path, version);
        }
        self.add_folders(&mut listing, scope, std::mem::take(&mut top.folders))?;

        let mut progress = listing.since(listing_cursor, POLL_INTERVAL);
        let first_line = top.tree.map(|id| id.to_string()).unwrap_or_default() + "\n";
        progress.cursor.splice(..0, first_line.into_bytes());
        progress.changes.extend(top.changes);
        // The refs were read before the root was asked to tell of their changes, so the poll that
        // opens a watch is always followed by another.
        if cursor.is_some() {
            progress.poll_again = top.poll_again;
        }
        Ok(progress)
    }
}

impl Git {
    /// Adds the folders and repositories at `pending`, and as much in them as the scope covers.
    fn add_folders(
        &mut self,
        listing: &mut Listing,
        scope: &Scope,
        mut pending: Vec<String>,
    ) -> Result<()> {
        let mut count = 0;
        while let Some(path) = pending.pop() {
            listing.add(&path, None::<TreeEntry>);
            if !scope.recursive {
                continue;
            }
            count += 1;
            if count > MAX_FOLDERS {
                return Err(Error::unsupported(format!(
                    "{} has more than {MAX_FOLDERS} folders: watch one repository",
                    scope.root
                )));
            }

            // One repository that cannot be read must not end the watch of the others.
            let found = self.look_at(&scope.root.join(&path), scope, None);
            let found = found.unwrap_or_default();
            for (inner, version) in found.versions {
                listing.add(join(&path, &inner), version);
            }
            pending.extend(found.folders.iter().map(|name| join(&path, name)));
        }
        Ok(())
    }

    fn look_at(&mut self, uri: &Uri, scope: &Scope, old_tree: Option<ObjectId>) -> Result<Found> {
        let found = self.repositories.visit(uri, |target| {
            let mut found = Found::default();
            let Target::Repository(repository, place) = target else {
                let entries = target.list_above_revisions(uri)?;
                found.folders = entries.into_iter().map(|entry| entry.name).collect();
                found.versions.push((String::new(), None));
                found.poll_again = Some(POLL_INTERVAL);
                return Ok(found);
            };

            if *uri == scope.root {
                found.poll_again = repository
                    .root
                    .watch(&repository.git_dir, /* recursive */ true)?;
            }
            found.add_place(repository, place, scope, old_tree)?;
            Ok(found)
        });
        Ok(Error::optional(found)?.unwrap_or(Found {
            poll_again: Some(POLL_INTERVAL),
            ..Found::default()
        }))
    }
}

impl Found {
    fn add_place(
        &mut self,
        repository: &mut Repository,
        place: Place,
        scope: &Scope,
        old_tree: Option<ObjectId>,
    ) -> Result<()> {
        match place {
            Place::Refs(report, folder) => {
                self.add_refs(repository, &folder, scope)?;
                if report.is_none() && folder.is_empty() && scope.recursive {
                    self.add_reports_of_refs();
                }
            }
            Place::Report(_, revision) => {
                self.versions
                    .push((String::new(), Some(version_of(revision.commit.id))));
            }
            Place::InTree(revision, path) => {
                let mut snapshot = Snapshot::new(repository, &revision);
                let (_, entry) = snapshot.find(&path, /* follow */ true)?;
                // A branch has moved even if its files are the same.
                let version = if path.is_empty() {
                    version_of(revision.commit.id)
                } else {
                    entry
                };
                self.versions.push((String::new(), Some(version)));

                self.tree = (entry.mode == EntryKind::Tree).then_some(entry.id);
                if let Some(id) = old_tree {
                    let old = TreeEntry {
                        mode: EntryKind::Tree,
                        id,
                    };
                    self.changes = changed_files(repository, scope, old, entry)?;
                }
            }
        }
        Ok(())
    }

    fn add_refs(&mut self, repository: &mut Repository, top: &str, scope: &Scope) -> Result<()> {
        self.versions.push((String::new(), None));
        let mut pending = vec![String::new()];
        while let Some(folder) = pending.pop() {
            for (name, entry) in repository.refs.list(&join(top, &folder))? {
                let path = join(&folder, &name);
                match entry {
                    RefEntry::Ref(id) => self.versions.push((path, Some(version_of(id)))),
                    RefEntry::Damaged => self.versions.push((path, None)),
                    RefEntry::Folder => {
                        pending.extend(scope.recursive.then(|| path.clone()));
                        self.versions.push((path, None));
                    }
                }
            }
        }
        Ok(())
    }

    fn add_reports_of_refs(&mut self) {
        for (path, version) in self.versions.clone() {
            for report in Report::ALL {
                self.versions.push((join(report.folder(), &path), version));
            }
        }
    }
}

fn changed_files(
    repository: &mut Repository,
    scope: &Scope,
    old: TreeEntry,
    new: TreeEntry,
) -> Result<Vec<Change>> {
    let changed = match changes::between(repository, Some(old), Some(new)) {
        // Too much has changed, or the old tree has been pruned. The root is reported in any case,
        // which tells a client to look again.
        Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Other) => Vec::new(),
        changed => changed?,
    };

    let mut changes = Vec::new();
    for changed in changed {
        let kind = match (changed.old, changed.new) {
            _ if !scope.recursive && changed.path.contains('/') => continue,
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            (Some(old), Some(new)) if old.mode == EntryKind::Tree && old.mode == new.mode => {
                continue;
            }
            _ => ChangeKind::Updated,
        };
        changes.push(Change::new(scope.root.join(&changed.path), kind));
    }
    Ok(changes)
}

/// Returns the version of what is known by the hash of a commit or of a tag.
fn version_of(id: ObjectId) -> TreeEntry {
    let mode = EntryKind::Commit;
    TreeEntry { mode, id }
}
