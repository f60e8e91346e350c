//! A test provider in which one resource has many URIs, and which knows nothing of anybody's reach.
//!
//! Names ignore case. A write of `-> a/b` makes a link to `alias:///a/b`. A read with a query reads
//! the path in the query instead. A write makes the folders that it needs. Its own search names the
//! lines of the file `index`, two at a time, whatever the query is.

use std::collections::BTreeMap;
use std::time::Duration;

use alcove_guest::search::{Candidates, Query, Search};
use alcove_guest::{
    Caller, Change, Condition, Content, CopyTo, Delete, Entry, Error, Kind, List, Metadata, Mkdir,
    MoveTo, Read, Resolve, Result, Uri, Watch, Write, announce,
};

/// How long the listing of a folder called `slow` takes.
const SLOW_LISTING: Duration = Duration::from_millis(500);

/// The provider of `alias:`. The root is no node.
#[derive(Default)]
struct Aliases(BTreeMap<String, Node>);

#[derive(Clone)]
enum Node {
    File(Vec<u8>),
    Folder,
    Link(String),
}

alcove_guest::export!(
    Aliases: Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo, Watch, Search;
    schemes = ["alias"]
);

impl Aliases {
    /// Returns the path by way of no link, but perhaps for its last name.
    fn real_path(&self, path: &str, follow_last: bool) -> String {
        let path = path.to_lowercase();
        let mut names = path.split('/').peekable();
        let mut real = String::new();
        while let Some(name) = names.next() {
            real = join(&real, name);
            if let Some(Node::Link(target)) = self.0.get(&real)
                && (follow_last || names.peek().is_some())
            {
                real.clone_from(target);
            }
        }
        real
    }

    fn node(&self, real: &str) -> Result<&Node> {
        match self.0.get(real) {
            Some(node) => Ok(node),
            None if real.is_empty() => Ok(&Node::Folder),
            None => Err(Error::not_found(format!("there is no {real}"))),
        }
    }

    fn names_in(&self, folder: &str) -> Vec<String> {
        let paths = self.0.keys().filter(|path| split(path).0 == folder);
        paths.map(|path| split(path).1.to_owned()).collect()
    }

    fn insert(&mut self, real: &str, node: Node) {
        let (folder, _name) = split(real);
        if !folder.is_empty() && !self.0.contains_key(folder) {
            self.insert(folder, Node::Folder);
        }
        self.0.insert(real.to_owned(), node);
    }

    /// Removes a tree, and returns its nodes by the rest of their paths.
    fn remove(&mut self, real: &str) -> Vec<(String, Node)> {
        let below = format!("{real}/");
        let is_member = |path: &String, _: &mut Node| path == real || path.starts_with(&below);
        let removed = self.0.extract_if(.., is_member);
        removed
            .map(|(path, node)| (path[real.len()..].to_owned(), node))
            .collect()
    }

    /// Copies what each link leads to, and writes through each link that it meets.
    fn copy(&mut self, from: &str, to: &str) -> Result<()> {
        let from = self.real_path(from, true);
        let to = self.real_path(to, true);
        let node = self.node(&from)?.clone();
        self.insert(&to, node);
        for name in self.names_in(&from) {
            self.copy(&join(&from, &name), &join(&to, &name))?;
        }
        Ok(())
    }
}

impl Read for Aliases {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        let path = uri.query().map_or_else(|| uri.path(), str::to_owned);
        match self.node(&self.real_path(&path, true))? {
            Node::File(data) => Ok(data.clone().into()),
            _ => Err(Error::not_found("it is no file")),
        }
    }
}

impl List for Aliases {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        let folder = self.real_path(&uri.path(), true);
        if !matches!(self.node(&folder)?, Node::Folder) {
            return Err(Error::not_found("it is no folder"));
        }
        if split(&folder).1 == "slow" {
            std::thread::sleep(SLOW_LISTING);
        }

        let entry = |name: String| match self.0[&join(&folder, &name)] {
            Node::Folder => Entry::directory(name),
            _ => Entry::file(name),
        };
        Ok(self.names_in(&folder).into_iter().map(entry).collect())
    }
}

impl Resolve for Aliases {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, follow_links: bool) -> Result<Metadata> {
        let real = self.real_path(&uri.path(), follow_links);
        let mut metadata = Metadata::directory();
        match self.node(&real)? {
            Node::File(data) => metadata = Metadata::file(data.len() as u64),
            Node::Folder => metadata.etag = Some(self.names_in(&real).join(",")),
            Node::Link(_) => metadata.kind = Kind::Symlink,
        }
        metadata.uri = Some(uri_of(&real));
        Ok(metadata)
    }
}

impl Write for Aliases {
    /// Announces the file, each link to it, and its folder.
    fn write(&mut self, _: &Caller, uri: &Uri, content: Content, _: Condition) -> Result<()> {
        let real = self.real_path(&uri.path(), true);
        let node = match content.data.strip_prefix(b"-> ") {
            Some(target) => Node::Link(String::from_utf8_lossy(target).into_owned()),
            None => Node::File(content.data),
        };
        self.insert(&real, node);

        for (path, node) in &self.0 {
            let is_link_to_it = matches!(node, Node::Link(target) if *target == real);
            if is_link_to_it || *path == real || path == split(&real).0 {
                announce(Change::updated(&uri_of(path)));
            }
        }
        Ok(())
    }
}

impl Delete for Aliases {
    fn delete(&mut self, _caller: &Caller, uri: &Uri, _recursive: bool) -> Result<()> {
        let real = self.real_path(&uri.path(), false);
        self.node(&real)?;
        self.remove(&real);
        Ok(())
    }
}

impl Mkdir for Aliases {
    fn mkdir(&mut self, _caller: &Caller, uri: &Uri) -> Result<()> {
        self.insert(&self.real_path(&uri.path(), true), Node::Folder);
        Ok(())
    }
}

impl MoveTo for Aliases {
    /// Replaces whatever is at the destination, even a folder that is not empty.
    fn move_to(&mut self, _: &Caller, source: &Uri, destination: &Uri, _: bool) -> Result<()> {
        let from = self.real_path(&source.path(), false);
        let to = self.real_path(&destination.path(), true);
        self.node(&from)?;

        let moved = self.remove(&from);
        self.remove(&to);
        for (rest, node) in moved {
            self.insert(&format!("{to}{rest}"), node);
        }
        Ok(())
    }
}

impl CopyTo for Aliases {
    fn copy_to(&mut self, _: &Caller, source: &Uri, destination: &Uri, _: bool) -> Result<()> {
        self.copy(&source.path(), &destination.path())
    }
}

impl Watch for Aliases {}

impl Search for Aliases {
    fn search(&mut self, _caller: &Caller, _root: &Uri, query: &Query) -> Result<Candidates> {
        let Some(Node::File(index)) = self.0.get("index").filter(|_| !query.is_regex) else {
            return Err(Error::unsupported("it takes an index and a plain text"));
        };
        let index = String::from_utf8_lossy(index);
        let start = query.cursor.as_ref().map_or(0, String::len);
        let paths: Vec<_> = index.lines().skip(start).take(2).map(Into::into).collect();

        let next = match paths.first().map(String::as_str) {
            Some("!repeat") => query.cursor.clone(),
            Some(_) => Some(".".repeat(start + 2)),
            None => None,
        };
        Ok(Candidates::new(paths, next))
    }
}

fn uri_of(path: &str) -> Uri {
    Uri::root("alias").join(path)
}

fn join(folder: &str, name: &str) -> String {
    match folder {
        "" => name.to_owned(),
        _ => format!("{folder}/{name}"),
    }
}

/// Returns the folder and the name of `path`.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
