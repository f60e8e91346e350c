//! `git:` shows each revision of the repositories under its root as a read-only directory.
//!
//! The root is the mount `/repos`, or the resource that `config.root` names.
//!
//! | URI | Is |
//! |---|---|
//! | `git:///<repo>/<revision>/<path>` | A file or a directory of that revision |
//! | `git:///<repo>/.log/<revision>` | Its history |
//! | `git:///<repo>/.diff/<revision>` | What its last commit changed |

// `tests/fuzz/providers` builds this crate as a program, whose `main` is the fuzzer's.
#![cfg_attr(fuzzing, no_main)]

mod cache;
mod changes;
mod diff;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod large_blobs;
mod log;
mod objects;
mod place;
mod refs;
mod reports;
mod repositories;
mod repository;
mod snapshot;
mod watch;

use alcove_guest::streaming::{
    ByteRange, ListPage, Page, PageEntry, Part, ReadRange, SetAttributes,
};
use alcove_guest::{
    Caller, Content, Describe, Description, Entry, Error, Kind, List, Metadata, Read, Resolve,
    Result, Uri,
};

use self::place::Place;
use self::repositories::{Repositories, Target};
use self::snapshot::Snapshot;

/// The provider of `git:`. All that it keeps is a cache.
#[derive(Default)]
struct Git {
    repositories: Repositories,
}

alcove_guest::export!(
    Git: Read, List, Resolve, Describe, Watch, ReadRange, ListPage, SetAttributes;
    schemes = ["git"],
    stateless,
    asks = ["dir:/repos", "resource:config.root"],
    config_schema = include_str!("../config.schema.json")
);

impl Read for Git {
    fn read(&mut self, caller: &Caller, uri: &Uri) -> Result<Content> {
        self.repositories.visit(uri, |target| match target {
            Target::Repository(repository, Place::InTree(revision, path)) => {
                let blob = Snapshot::new(repository, &revision).find_file(&path)?;
                Ok(repository.objects.read_blob(blob.id)?.into())
            }
            Target::Repository(repository, Place::Report(report, revision)) => {
                let rendered = repository.report(report, &revision, caller, uri.scheme())?;
                Ok(Content::typed(&*rendered.text, reports::MEDIA_TYPE))
            }
            _ => Err(is_directory_error(uri)),
        })
    }
}

impl ReadRange for Git {
    fn read_range(&mut self, caller: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        self.repositories.visit(uri, |target| match target {
            Target::Repository(repository, Place::InTree(revision, path)) => {
                let blob = Snapshot::new(repository, &revision).find_file(&path)?;
                let objects = &mut repository.objects;
                let (size, data) = repository.large_blobs.read(objects, blob.id, range)?;
                Ok(Part::bytes(blob.file_metadata(size, &revision), data))
            }
            Target::Repository(repository, Place::Report(report, revision)) => {
                let rendered = repository.report(report, &revision, caller, uri.scheme())?;
                Ok(Part::cut(rendered.metadata.clone(), &rendered.text, range))
            }
            _ => Err(is_directory_error(uri)),
        })
    }
}

impl List for Git {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        self.repositories.visit(uri, |target| match target {
            Target::Repository(repository, Place::InTree(revision, path)) => {
                Snapshot::new(repository, &revision).list(&path)
            }
            other => other.list_above_revisions(uri),
        })
    }
}

impl ListPage for Git {
    fn list_page(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page> {
        self.repositories.visit(uri, |target| {
            if let Target::Repository(repository, Place::InTree(revision, path)) = target {
                return Snapshot::new(repository, &revision).list_page(&path, cursor, limit);
            }

            let entries = target.list_above_revisions(uri)?.into_iter();
            // A report has no size until it has been made, which is too slow for a listing.
            let details = |entry: Entry| PageEntry::new(entry.name, bare_metadata(entry.kind));
            Ok(Page::after(entries.map(details), cursor, limit))
        })
    }
}

impl Resolve for Git {
    fn resolve(&mut self, caller: &Caller, uri: &Uri, follow_links: bool) -> Result<Metadata> {
        self.repositories.visit(uri, |target| {
            let mut canonical = Uri::root(uri.scheme()).join(&target.canonical_path()?);
            let mut metadata = Metadata::directory();
            match target {
                Target::Folder(..) => {}
                Target::Repository(repository, Place::InTree(revision, path)) => {
                    let mut snapshot = Snapshot::new(repository, &revision);
                    let (real_path, entry) = snapshot.find(&path, follow_links)?;
                    metadata = snapshot.metadata(entry)?;
                    canonical = canonical.join(&revision.name).join(&real_path);
                }
                Target::Repository(repository, Place::Report(report, revision)) => {
                    let rendered = repository.report(report, &revision, caller, uri.scheme())?;
                    metadata = rendered.metadata.clone();
                    canonical = canonical.join(report.folder()).join(&revision.name);
                }
                Target::Repository(_, Place::Refs(report, folder)) => {
                    let top = report.map_or("", place::Report::folder);
                    canonical = canonical.join(top).join(&folder);
                }
            }

            // The host needs this to keep a link from leading a caller out of their reach.
            if canonical.path() != uri.path() {
                metadata.uri = Some(canonical);
            }
            Ok(metadata)
        })
    }
}

impl SetAttributes for Git {}

impl Describe for Git {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Git repositories").summary(
            "Any branch, tag or commit, read-only: git:///<repo>/<revision>/<path>. \
             Its history is at git:///<repo>/.log/<revision>, \
             and its last change at git:///<repo>/.diff/<revision>.",
        )
    }
}

/// Returns metadata that tells nothing but the kind.
fn bare_metadata(kind: Kind) -> Metadata {
    let mut metadata = Metadata::directory();
    metadata.kind = kind;
    metadata
}

fn is_directory_error(uri: &Uri) -> Error {
    Error::not_found(format!("{uri} is a directory; list it instead"))
}
