//! Finding the repository that a URI leads into, and keeping the last few open.

use alcove_guest::root::Root;
use alcove_guest::tree::{join, path_below};
use alcove_guest::{Entry, Error, ErrorKind, Kind, Result, Uri, config_as};
use serde::Deserialize;

use crate::place::Place;
use crate::repository::Repository;

/// The guest path at which the operator mounts the repositories.
const MOUNT: &str = "/repos";

/// What a repository is called if it is the root itself, whose name the guest cannot see.
const ROOT_NAME: &str = "repo";

/// The most repositories that an instance keeps open. Each has caches and open files.
const MAX_OPEN: usize = 3;

#[derive(Deserialize)]
struct Config {
    root: Option<String>,
}

/// What a URI names.
pub enum Target<'a> {
    /// A directory that is in no repository, by its path in the root.
    Folder(&'a Root, String),
    Repository(&'a mut Repository, Place),
}

#[derive(Default)]
pub struct Repositories {
    /// It is `None` until the config has been read.
    root: Option<Root>,
    /// The most recently used is last.
    open: Vec<Repository>,
}

impl Repositories {
    /// Calls `operation` on what `uri` names.
    ///
    /// A conflict means that git has replaced a file meanwhile, as it does when it repacks. So the
    /// operation is tried once more, with nothing cached.
    pub fn visit<T>(&mut self, uri: &Uri, operation: impl Fn(Target) -> Result<T>) -> Result<T> {
        let path = uri.refuse_query()?.path();
        match self.visit_once(&path, &operation) {
            Err(error) if error.kind() == ErrorKind::Conflict => self.visit_once(&path, &operation),
            outcome => outcome,
        }
    }

    fn visit_once<T>(&mut self, path: &str, operation: impl Fn(Target) -> Result<T>) -> Result<T> {
        let Some(mut repository) = self.take(path)? else {
            return operation(Target::Folder(self.root()?, path.to_owned()));
        };

        let rest = path_below(&repository.name, path).unwrap_or_default();
        let outcome = Place::find(&mut repository, rest)
            .and_then(|place| operation(Target::Repository(&mut repository, place)));

        match outcome {
            // What has been cached may be part of the fault, so the repository is not kept.
            Err(error) if matches!(error.kind(), ErrorKind::Other | ErrorKind::Conflict) => {
                Err(unreadable(&repository.name, error))
            }
            outcome => {
                if self.open.len() == MAX_OPEN {
                    self.open.remove(0);
                }
                self.open.push(repository);
                outcome
            }
        }
    }

    pub fn root(&mut self) -> Result<&Root> {
        let root = match self.root.take() {
            Some(root) => root,
            None => Root::resource_or_mount(config_as::<Config>()?.root.as_deref(), MOUNT)?,
        };
        Ok(self.root.insert(root))
    }

    /// Returns the repository that `path` leads into, or `None` if it names a plain folder.
    fn take(&mut self, path: &str) -> Result<Option<Repository>> {
        let holds_path = |open: &Repository| path_below(&open.name, path).is_some();
        if let Some(index) = self.open.iter().position(holds_path) {
            return Ok(Some(self.open.remove(index)));
        }

        let root = self.root()?;
        let not_found = || Error::not_found(format!("/{path} is in no repository"));
        if path.is_empty() {
            return Ok(None);
        }
        if let Some(git_dir) = git_dir_of(root, "")? {
            path_below(ROOT_NAME, path).ok_or_else(not_found)?;
            return open(root, ROOT_NAME, "", git_dir).map(Some);
        }

        let ends = path.match_indices('/').map(|(end, _)| end);
        for end in ends.chain([path.len()]) {
            let folder = &path[..end];
            let found = Error::optional(root.metadata(folder, /* follow_links */ true))?;
            if found.is_none_or(|found| found.kind != Kind::Directory) {
                return Err(not_found());
            }
            if let Some(git_dir) = git_dir_of(root, folder)? {
                return open(root, folder, folder, git_dir).map(Some);
            }
        }
        Ok(None)
    }
}

impl Target<'_> {
    /// Returns the path of the folder or of the repository, by way of no link.
    pub fn canonical_path(&self) -> Result<String> {
        match self {
            Self::Folder(root, path) => root.canonical_path(path),
            Self::Repository(repository, _) => repository.canonical_name(),
        }
    }

    /// Lists a folder of repositories or of refs.
    pub fn list_above_revisions(self, uri: &Uri) -> Result<Vec<Entry>> {
        match self {
            Self::Folder(root, path) => list_folder(root, &path),
            Self::Repository(repository, Place::Refs(report, folder)) => {
                repository.list_refs(report, &folder)
            }
            Self::Repository(..) => Err(Error::not_found(format!("{uri} is not a directory"))),
        }
    }
}

/// Returns the directories in `path`. A link to one is left out, because it could form a cycle.
fn list_folder(root: &Root, path: &str) -> Result<Vec<Entry>> {
    if path.is_empty() && git_dir_of(root, "")?.is_some() {
        return Ok(vec![Entry::directory(ROOT_NAME)]);
    }
    let mut entries = root.list(path)?;
    entries.retain(|entry| entry.kind == Kind::Directory);
    Ok(entries)
}

fn open(root: &Root, name: &str, folder: &str, git_dir: String) -> Result<Repository> {
    Repository::open(root, name, folder, git_dir).map_err(|error| unreadable(name, error))
}

/// Returns the directory that holds the refs and the objects, if `folder` is a repository.
fn git_dir_of(root: &Root, folder: &str) -> Result<Option<String>> {
    let kind_of = |name| match root.metadata(&join(folder, name), /* follow_links */ true) {
        Ok(found) => Ok(Some(found.kind)),
        // A caller may reach only a repository that is further down.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) => Ok(None),
        Err(error) => Err(error),
    };

    if kind_of(".git")?.is_some() {
        return Ok(Some(join(folder, ".git")));
    }
    let is_bare =
        kind_of("HEAD")? == Some(Kind::File) && kind_of("objects")? == Some(Kind::Directory);
    Ok(is_bare.then(|| folder.to_owned()))
}

fn unreadable(name: &str, error: Error) -> Error {
    error.context(format_args!("cannot read the repository {name}"))
}
