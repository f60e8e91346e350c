//! A tree in one scheme, which a test makes and inspects past the gate.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::support::*;

/// The file that keeps a directory of a Home in existence.
const DIRECTORY_MARKER: &str = ".alcove-dir";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StoreKind {
    File,
    OwnHome,
    TeamFolder,
    Mem,
}

impl StoreKind {
    pub const ALL: [Self; 4] = [Self::File, Self::OwnHome, Self::TeamFolder, Self::Mem];

    pub fn scheme(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::OwnHome | Self::TeamFolder => "home",
            Self::Mem => "mem",
        }
    }

    pub fn team(self) -> Option<&'static str> {
        (self == Self::TeamFolder).then_some("web")
    }

    /// Returns the URI of `path`, which must need no escapes.
    pub fn uri(self, path: &Path) -> String {
        let authority = self.team().unwrap_or_default();
        format!("{}://{authority}{}", self.scheme(), path.display())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Folder,
    File(String),
    Link(PathBuf),
}

/// Each node by its path. A folder comes before its members.
pub type Tree = BTreeMap<PathBuf, Node>;

/// Returns all that is at or below `top`.
pub fn members<'a>(tree: &'a Tree, top: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Node)> {
    let from_top = tree.range(top.to_owned()..);
    from_top.take_while(move |(path, _)| path.starts_with(top))
}

/// What a store holds at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub tree: Tree,
    /// The modification times that the store keeps, in milliseconds.
    pub times: BTreeMap<PathBuf, u64>,
}

pub struct Store {
    pub kind: StoreKind,
    /// The folder that holds the whole tree.
    pub top: PathBuf,
    /// Where the root of the scheme is on the disk. `mem:` is reached through the operator instead.
    pub disk_root: Option<PathBuf>,
    pub operator: Client,
}

impl Store {
    pub fn uri(&self, path: &Path) -> String {
        self.kind.uri(path)
    }

    /// Replaces all that is at and below the top with `tree`, which must include the top.
    pub async fn plant(&self, tree: &Tree) {
        self.restore(tree, &self.top).await;
    }

    /// Makes all that is at and below `part` as `tree` has it.
    pub async fn restore(&self, tree: &Tree, part: &Path) {
        self.remove(part).await;
        for (path, node) in members(tree, part) {
            self.put(path, node).await;
        }
    }

    /// Makes one node, or overwrites a file.
    async fn put(&self, path: &Path, node: &Node) {
        let Some(on_disk) = self.on_disk(path) else {
            return self.put_as_operator(path, node).await;
        };
        match node {
            Node::File(content) => fs::write(on_disk, content).unwrap(),
            Node::Link(target) => symlink(target, on_disk).unwrap(),
            Node::Folder => {
                fs::create_dir_all(&on_disk).unwrap();
                if self.kind != StoreKind::File {
                    fs::write(on_disk.join(DIRECTORY_MARKER), "").unwrap();
                }
            }
        }
    }

    /// Makes a file or a folder through the daemon, whose watches then hear of it at once.
    pub async fn put_as_operator(&self, path: &Path, node: &Node) {
        let result = match node {
            Node::File(content) => self.operator.write(&self.uri(path), content).await,
            Node::Folder => self.operator.mkdir(&self.uri(path)).await,
            Node::Link(_) => panic!("the daemon makes no links"),
        };
        result.unwrap();
    }

    /// Removes a file or a whole folder, if it is there.
    pub async fn remove(&self, path: &Path) {
        match self.on_disk(path) {
            Some(folder) if folder.is_dir() => fs::remove_dir_all(folder).unwrap(),
            Some(file) if file.exists() => fs::remove_file(file).unwrap(),
            Some(_) => {}
            None => {
                let result = self.operator.delete(&self.uri(path), true).await;
                assert!(matches!(result.code(), 0 | NOT_FOUND), "{result:?}");
            }
        }
    }

    pub async fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        if self.disk_root.is_some() {
            self.add_from_disk(&self.top, &mut snapshot);
        } else {
            self.add_as_operator(&mut snapshot).await;
        }
        snapshot
    }

    fn add_from_disk(&self, path: &Path, snapshot: &mut Snapshot) {
        let on_disk = self.on_disk(path).unwrap();
        let Ok(metadata) = on_disk.symlink_metadata() else {
            return;
        };

        let node = if metadata.is_symlink() {
            Node::Link(on_disk.read_link().unwrap())
        } else if metadata.is_file() {
            Node::File(fs::read_to_string(&on_disk).unwrap())
        } else {
            for entry in fs::read_dir(&on_disk).unwrap() {
                let name = entry.unwrap().file_name();
                if name != DIRECTORY_MARKER {
                    self.add_from_disk(&path.join(name), snapshot);
                }
            }
            Node::Folder
        };

        let time = metadata.modified().unwrap().duration_since(UNIX_EPOCH);
        let time_ms = time.unwrap().as_millis() as u64;
        snapshot.times.insert(path.to_owned(), time_ms);
        snapshot.tree.insert(path.to_owned(), node);
    }

    async fn add_as_operator(&self, snapshot: &mut Snapshot) {
        let mut folders = vec![self.top.clone()];
        while let Some(folder) = folders.pop() {
            let params = json!({ "uri": self.uri(&folder), "_meta": { "alcove.page": {} } });
            let page = self.operator.call("resourceList", params).await.unwrap();
            assert_eq!(page["_meta"]["alcove.next"], Value::Null);

            for entry in page["entries"].as_array().unwrap() {
                let path = folder.join(entry["name"].as_str().unwrap());
                if let Some(time_ms) = entry["modifiedMs"].as_u64() {
                    snapshot.times.insert(path.clone(), time_ms);
                }
                if entry["type"] == "directory" {
                    folders.push(path);
                } else {
                    let content = self.operator.read(&self.uri(&path)).await.unwrap();
                    snapshot.tree.insert(path, Node::File(content));
                }
            }
            snapshot.tree.insert(folder, Node::Folder);
        }
    }

    fn on_disk(&self, path: &Path) -> Option<PathBuf> {
        let root = self.disk_root.as_ref()?;
        Some(root.join(path.strip_prefix("/").unwrap()))
    }
}
