//! The tree, and the care that keeps it from running out of memory, which would lose all of it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::time::SystemTime;

use alcove_guest::{ChangeKind, Content, Entry, Error, Metadata, Result, memory_limit};

const MAX_PATH: usize = 4096;
/// What a node costs beside its path, with the lists that an operation on it makes.
const NODE_COST: usize = 512;
/// For a call's URIs and messages.
const SLACK: usize = 1 << 20;

#[derive(Clone)]
pub enum Node {
    Directory,
    File(File),
}

#[derive(Clone)]
pub struct File {
    /// Shared between copies.
    content: Rc<Content>,
    version: u64,
    created: SystemTime,
    modified: SystemTime,
}

/// By path, with no slash at either end.
pub struct Tree {
    nodes: BTreeMap<String, Node>,
    last_version: u64,
    /// What an operation on every node at once needs.
    working_room: usize,
}

impl Default for Tree {
    fn default() -> Self {
        // A random start, so that no etag of an earlier instance matches.
        let last_version = RandomState::new().hash_one(()) >> 1;
        Self {
            nodes: BTreeMap::from([(String::new(), Node::Directory)]),
            last_version,
            working_room: 0,
        }
    }
}

impl File {
    pub fn content(&self) -> Result<Content> {
        require_room(self.content.data.len())?;
        Ok(Content::clone(&self.content))
    }
}

impl Node {
    pub fn metadata(&self) -> Metadata {
        let Self::File(file) = self else {
            return Metadata::directory();
        };
        let mut metadata = Metadata::file(file.content.data.len() as u64)
            .with_etag(format!("\"{:x}\"", file.version));
        metadata.content_type = file.content.content_type.clone();
        (metadata.created, metadata.modified) = (Some(file.created), Some(file.modified));
        metadata
    }

    fn size(&self) -> usize {
        let Self::File(file) = self else { return 0 };
        file.content.data.len() + file.content.content_type.as_ref().map_or(0, String::len)
    }
}

impl Tree {
    pub fn find(&self, path: &str) -> Result<&Node> {
        self.nodes
            .get(path)
            .ok_or_else(|| Error::not_found(format!("/{path} is not there")))
    }

    fn require_directory(&self, path: &str) -> Result<()> {
        match self.find(path)? {
            Node::Directory => Ok(()),
            Node::File(_) => Err(Error::not_found(format!("/{path} is not a directory"))),
        }
    }

    pub fn require_parent(&self, path: &str) -> Result<()> {
        self.require_directory(
            checked(path)?
                .rsplit_once('/')
                .map_or("", |(parent, _)| parent),
        )
    }

    pub fn children(&self, path: &str) -> Result<Vec<Entry>> {
        self.require_directory(path)?;
        let prefix = if path.is_empty() {
            String::new()
        } else {
            format!("{path}/")
        };
        let (mut entries, mut from) = (Vec::new(), format!("{prefix}\0"));
        while let Some((path, node)) = self.nodes.range(from..).next()
            && let Some(way) = path.strip_prefix(&prefix)
        {
            // '0' follows '/', so this steps over all that is inside a child.
            from = way.split_once('/').map_or_else(
                || format!("{path}\0"),
                |(child, _)| format!("{prefix}{child}0"),
            );
            if !way.contains('/') {
                entries.push(Entry::new(way, node.metadata().kind));
            }
        }
        Ok(entries)
    }

    /// `path`, which is not the root, and all inside it.
    fn subtree(&self, path: &str) -> impl Iterator<Item = (&String, &Node)> {
        self.nodes
            .get_key_value(path)
            .into_iter()
            .chain(self.nodes.range(format!("{path}/")..format!("{path}0")))
    }

    pub fn new_file(&mut self, path: &str, content: Content) -> Node {
        let modified = SystemTime::now();
        let created = self
            .find(path)
            .ok()
            .and_then(|old| old.metadata().created)
            .unwrap_or(modified);
        Node::File(File {
            content: Rc::new(content),
            version: 0,
            created,
            modified,
        })
    }

    pub fn duplicate(&self, from: &str, to: &str) -> Result<Vec<(String, Node)>> {
        require_room(
            2 * self
                .subtree(from)
                .map(|(path, _)| cost(path) + to.len())
                .sum::<usize>(),
        )?;
        let moved = |path: &str| checked(&format!("{to}{}", &path[from.len()..]));
        self.subtree(from)
            .map(|(path, node)| Ok((moved(path)?, node.clone())))
            .collect()
    }

    /// Stores all of `nodes` or none, and says what became of each.
    pub fn insert_all(&mut self, nodes: Vec<(String, Node)>) -> Result<Vec<(String, ChangeKind)>> {
        let (mut added, mut grows) = (0, false);
        for (path, node) in &nodes {
            match (self.nodes.get(path), node) {
                (None, _) => added += cost(path),
                (Some(Node::Directory), Node::Directory) => {}
                // What it replaces may be shared with a copy, and then is not freed.
                (Some(Node::File(_)), Node::File(_)) => grows |= node.size() > 0,
                _ => {
                    return Err(Error::denied(format!(
                        "/{path}: a file and a directory cannot replace each other"
                    )));
                }
            }
        }
        if grows || added > 0 {
            // The host hands over a write before this code can refuse it, and sends none larger
            // than a quarter of the limit. So that much must always be left.
            require_room(memory_limit() as usize / 4 + self.working_room + 2 * added)?;
        }
        self.working_room += added;
        let mut changes = Vec::new();
        for (path, mut node) in nodes {
            if let Node::File(file) = &mut node {
                self.last_version += 1;
                file.version = self.last_version;
            }
            match self.nodes.insert(path.clone(), node) {
                None => changes.push((path, ChangeKind::Added)),
                Some(Node::File(_)) => changes.push((path, ChangeKind::Updated)),
                Some(Node::Directory) => {}
            }
        }
        Ok(changes)
    }

    /// The paths that were removed, the deepest first.
    pub fn remove(&mut self, path: &str) -> Vec<String> {
        let mut paths: Vec<String> = self.subtree(path).map(|(path, _)| path.clone()).collect();
        paths.reverse();
        for path in &paths {
            self.nodes.remove(path);
            self.working_room -= cost(path);
        }
        paths
    }
}

fn cost(path: &str) -> usize {
    path.len() + NODE_COST
}

/// Asks the allocator, since no count of bytes knows how the heap is fragmented.
fn require_room(bytes: usize) -> Result<()> {
    let mut probe = Vec::<u8>::new();
    let reserved = probe.try_reserve_exact(bytes.saturating_add(SLACK));
    std::hint::black_box(&probe);
    reserved.map_err(|_| {
        Error::other("the scratch tree is full: delete something, or raise its limits.memory")
    })
}

pub fn checked(path: &str) -> Result<String> {
    if path.len() > MAX_PATH || path.matches('/').count() >= 256 {
        return Err(Error::invalid(format!(
            "a path may be {MAX_PATH} bytes long and 256 names deep at most"
        )));
    }
    Ok(path.to_owned())
}

pub fn holds(folder: &str, path: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| folder.is_empty() || rest.is_empty() || rest.starts_with('/'))
}
