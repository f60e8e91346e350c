//! One open repository, and the commits that its revisions name.

use std::collections::BTreeSet;
use std::io::Read;
use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_guest::root::Root;
use alcove_guest::tree::join;
use alcove_guest::{Entry, Error, Kind, Result, memory_limit};
use gix_hash::{Kind as HashKind, ObjectId};
use gix_object::tree::EntryKind;
use gix_object::{CommitRef, Kind as ObjectKind, TagRef};

use crate::cache::Cache;
use crate::large_blobs::LargeBlobs;
use crate::objects::{Objects, damaged, read_whole};
use crate::place::Report;
use crate::refs::{RefEntry, Refs};
use crate::reports::Rendered;
use crate::snapshot::{Tree, TreeEntry};

/// The most tags in a row on the way to a commit.
const MAX_NESTED_TAGS: usize = 16;

/// The most bytes in a commit. Its message grows in a log, where each line is indented.
const MAX_COMMIT_BYTES: u64 = 4 * 1024 * 1024;

/// The number of commits that are kept parsed, by the ids that refs have for them.
const CACHED_COMMITS: usize = 64;

/// Parsed trees may take one part in this many of the provider's memory, for each instance.
const TREES_MEMORY_FRACTION: u64 = 64;

/// A file of text, such as `packed-refs`, may be one part in this many of the provider's memory.
const TEXT_MEMORY_FRACTION: u64 = 8;

pub struct Repository {
    /// Its path in a URI.
    pub name: String,
    pub root: Root,
    /// Its path in the root.
    folder: String,
    /// The path in the root of the directory that holds its refs and objects.
    pub git_dir: String,
    pub refs: Refs,
    pub objects: Objects,
    pub large_blobs: LargeBlobs,
    /// The report that was made last. A client reads one in several calls.
    pub last_report: Option<Rc<Rendered>>,
    commits: Cache<ObjectId, Commit>,
    trees: Cache<ObjectId, Rc<Tree>>,
}

/// What a revision's directory needs of its commit.
#[derive(Clone, Copy)]
pub struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
    pub time: Option<SystemTime>,
}

impl Commit {
    /// Returns what stands in for the commit of a tag that has none, such as the tag of a public
    /// key. It has no files, and its hash is all zeros.
    pub fn none(hash_kind: HashKind) -> Self {
        Self {
            id: hash_kind.null(),
            tree: ObjectId::empty_tree(hash_kind),
            time: None,
        }
    }

    /// Returns the entry of the revision's own directory.
    pub fn top(self) -> TreeEntry {
        TreeEntry {
            mode: EntryKind::Tree,
            id: self.tree,
        }
    }
}

impl Repository {
    pub fn open(root: &Root, name: &str, folder: &str, git_dir: String) -> Result<Self> {
        if root.metadata(&git_dir, /* follow_links */ true)?.kind != Kind::Directory {
            return Err(Error::other(
                "it is a linked worktree or a submodule: serve the repository that it belongs to",
            ));
        }
        if read_text(root, &join(&git_dir, "HEAD"))?.is_none() {
            return Err(Error::other("it has no HEAD"));
        }

        let config = read_text(root, &join(&git_dir, "config"))?.unwrap_or_default();
        if has_setting(&config, "refstorage", "reftable") {
            return Err(Error::other(
                "its refs are in a reftable: convert it with `git refs migrate --ref-format=files`",
            ));
        }
        let hash_kind = if has_setting(&config, "objectformat", "sha256") {
            HashKind::Sha256
        } else {
            HashKind::Sha1
        };

        Ok(Self {
            name: name.to_owned(),
            root: root.clone(),
            folder: folder.to_owned(),
            refs: Refs::new(root, &git_dir),
            objects: Objects::open(root, join(&git_dir, "objects"), hash_kind)?,
            git_dir,
            large_blobs: LargeBlobs::default(),
            last_report: None,
            commits: Cache::new(CACHED_COMMITS),
            trees: Cache::new((memory_limit() / TREES_MEMORY_FRACTION) as usize),
        })
    }

    /// Returns its path in a URI that leads through no link.
    pub fn canonical_name(&self) -> Result<String> {
        if self.folder.is_empty() {
            return Ok(self.name.clone());
        }
        self.root.canonical_path(&self.folder)
    }

    /// Returns the bytes of a commit, unless there are too many to be shown.
    pub fn read_commit(&mut self, id: ObjectId) -> Result<Vec<u8>> {
        let reader = self.objects.open_object(id, ObjectKind::Commit)?;
        if reader.size > MAX_COMMIT_BYTES {
            return Err(Error::invalid(format!(
                "the commit {id} has more than {MAX_COMMIT_BYTES} bytes"
            )));
        }
        read_whole(reader.size, reader)
    }

    /// Returns the commit that `id` is or is a tag of, or `None` if it leads to something else.
    pub fn peel(&mut self, id: ObjectId) -> Result<Option<Commit>> {
        if let Some(commit) = self.commits.get(&id) {
            return Ok(Some(commit));
        }

        let hash_kind = self.objects.hash_kind;
        let mut current = id;
        for _ in 0..MAX_NESTED_TAGS {
            match self.objects.kind(current)? {
                ObjectKind::Blob | ObjectKind::Tree => return Ok(None),
                ObjectKind::Tag => {
                    let data = self.objects.read(current, ObjectKind::Tag)?;
                    let tag = TagRef::from_bytes(&data, hash_kind);
                    current = tag.map_err(|cause| damaged(current, cause))?.target();
                }
                ObjectKind::Commit => {
                    let data = self.read_commit(current)?;
                    let parsed = parse_commit(current, &data)?;
                    let commit = Commit {
                        id: current,
                        tree: parsed.tree(),
                        time: time_of(&parsed),
                    };
                    self.commits.insert(id, commit, 1);
                    return Ok(Some(commit));
                }
            }
        }
        Err(damaged(id, "it leads through too many tags"))
    }

    pub fn tree(&mut self, id: ObjectId) -> Result<Rc<Tree>> {
        // Git knows the empty tree without storing it.
        if id.is_empty_tree() {
            return Ok(Rc::default());
        }
        if let Some(tree) = self.trees.get(&id) {
            return Ok(tree);
        }
        let tree = Rc::new(Tree::parse(id, &self.objects.read(id, ObjectKind::Tree)?)?);
        self.trees.insert(id, tree.clone(), tree.weight());
        Ok(tree)
    }

    /// Returns the commits whose parents a shallow clone lacks.
    pub fn shallow_commits(&self) -> Result<BTreeSet<ObjectId>> {
        let text = read_text(&self.root, &join(&self.git_dir, "shallow"))?.unwrap_or_default();
        let parse = |line: &str| parse_id(line, "the file shallow");
        text.lines().map(parse).collect()
    }

    /// Lists a folder of refs. Each ref is a file in the folder of a report, and else a directory.
    pub fn list_refs(&mut self, report: Option<Report>, folder: &str) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (name, entry) in self.refs.list(folder)? {
            entries.push(match (entry, report) {
                (RefEntry::Ref(_) | RefEntry::Damaged, Some(_)) => Entry::file(name),
                _ => Entry::directory(name),
            });
        }
        if report.is_none() && folder.is_empty() {
            entries.extend(Report::ALL.map(|report| Entry::directory(report.folder())));
        }
        Ok(entries)
    }
}

pub fn parse_commit(id: ObjectId, data: &[u8]) -> Result<CommitRef<'_>> {
    CommitRef::from_bytes(data, id.kind()).map_err(|cause| damaged(id, cause))
}

/// Returns when a commit was made, unless that cannot be told.
pub fn time_of(commit: &CommitRef) -> Option<SystemTime> {
    let seconds = commit.time().ok()?.seconds.try_into().ok()?;
    UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

/// Parses a hash in hex. `source` says where it was found.
pub fn parse_id(text: &str, source: &str) -> Result<ObjectId> {
    ObjectId::from_hex(text.trim().as_bytes())
        .map_err(|_| Error::other(format!("{source} is damaged: it should hold a hash")))
}

/// Returns the text of one of git's own files, or `None` if there is no such file.
pub fn read_text(root: &Root, path: &str) -> Result<Option<String>> {
    let Some(mut file) = Error::optional(root.open(path))? else {
        return Ok(None);
    };
    if file.size() > memory_limit() / TEXT_MEMORY_FRACTION {
        return Err(Error::other(format!(
            "{path} is larger than an eighth of limits.memory"
        )));
    }
    let mut bytes = vec![0; file.size() as usize];
    file.read_exact(&mut bytes)?;
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
}

/// Whether a line of a repository's config is `key = value`.
fn has_setting(config: &str, key: &str, value: &str) -> bool {
    let mut settings = config.lines().filter_map(|line| line.split_once('='));
    settings.any(|(name, set)| name.trim().eq_ignore_ascii_case(key) && set.trim() == value)
}
