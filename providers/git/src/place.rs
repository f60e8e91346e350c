//! What the names after a repository's own stand for.

use alcove_guest::tree::path_below;
use alcove_guest::{Error, Result};

use crate::refs::Lookup;
use crate::repository::{Commit, Repository};

/// The fewest digits that stand for a hash, as in git.
const MIN_ABBREVIATION: usize = 4;

/// A text that is made of a revision.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Report {
    Log,
    Diff,
}

impl Report {
    pub const ALL: [Self; 2] = [Self::Log, Self::Diff];

    /// Returns the name of the folder that holds these. No ref's name can start with a dot.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Log => ".log",
            Self::Diff => ".diff",
        }
    }
}

/// A commit, and the name that a URI has for it.
pub struct Revision {
    pub name: String,
    pub commit: Commit,
}

/// A resource in a repository.
pub enum Place {
    /// A folder of refs, by what their names start with. With a report, it is in that one's folder.
    Refs(Option<Report>, String),
    Report(Report, Revision),
    /// A path in a revision, where nothing need be.
    InTree(Revision, String),
}

impl Place {
    /// Finds out what `path` names. This always asks the root, so nothing that is cached can serve
    /// a caller who has lost access to the repository.
    pub fn find(repository: &mut Repository, path: &str) -> Result<Self> {
        let in_folder = |report: Report| Some((Some(report), path_below(report.folder(), path)?));
        let (report, path) = Report::ALL
            .into_iter()
            .find_map(in_folder)
            .unwrap_or((None, path));

        let Some(revision) = find_revision(repository, path)? else {
            return Ok(Self::Refs(report, path.to_owned()));
        };
        let rest = path_below(&revision.name, path).unwrap_or_default();
        match report {
            None => Ok(Self::InTree(revision, rest.to_owned())),
            Some(report) if rest.is_empty() => Ok(Self::Report(report, revision)),
            Some(report) => Err(Error::not_found(format!(
                "{}/{} is a file",
                report.folder(),
                revision.name
            ))),
        }
    }
}

/// Returns the revision that `path` starts with, or `None` if all of it is a folder of refs.
fn find_revision(repository: &mut Repository, path: &str) -> Result<Option<Revision>> {
    let first_name = path.split('/').next().unwrap_or_default();
    let hash_digits = repository.objects.hash_kind.len_in_hex();
    let is_hash = (MIN_ABBREVIATION..=hash_digits).contains(&first_name.len())
        && first_name
            .bytes()
            .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));

    // No ref may stand in for a whole hash, which people rely on to name one content.
    let lookup = if is_hash && first_name.len() == hash_digits {
        Lookup::Missing
    } else {
        repository.refs.look_up(path)?
    };
    let (name, commit) = match lookup {
        Lookup::Folder => return Ok(None),
        Lookup::Ref { name, id } => {
            let commit = repository.peel(id)?.unwrap_or(Commit::none(id.kind()));
            (name, Some(commit))
        }
        Lookup::Missing if is_hash => (first_name, commit_by_hash(repository, first_name)?),
        Lookup::Missing => (path, None),
    };

    let Some(commit) = commit else {
        return Err(Error::not_found(format!(
            "the repository {} has no commit by the name {name}",
            repository.name
        )));
    };
    let name = name.to_owned();
    Ok(Some(Revision { name, commit }))
}

/// Returns the one commit whose hash, or whose tag's, starts with `digits`.
fn commit_by_hash(repository: &mut Repository, digits: &str) -> Result<Option<Commit>> {
    let mut found: Option<Commit> = None;
    for id in repository.objects.starting_with(digits)? {
        let Some(commit) = repository.peel(id)? else {
            continue;
        };
        if found.is_some_and(|other| other.id != commit.id) {
            return Err(Error::invalid(format!(
                "several commits start with {digits}: give more of the hash"
            )));
        }
        found = Some(commit);
    }
    Ok(found)
}
