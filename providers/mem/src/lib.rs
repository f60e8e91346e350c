//! `mem:`, a scratch tree that lasts as long as its instance.

mod tree;

use alcove_guest::{
    Caller, Change, ChangeKind, Condition, Content, CopyTo, Delete, Describe, Description, Entry,
    Error, List, Metadata, Mkdir, MoveTo, Read, Resolve, Result, Uri, Watch, Write, announce,
};

use self::tree::{Node, Tree};

#[derive(Default)]
struct Mem(Tree);

alcove_guest::export!(
    Mem: Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo, Describe, Watch;
    schemes = ["mem"]
);

fn path_of(uri: &Uri) -> Result<String> {
    uri.refuse_query().map(Uri::path)
}

fn tell(uri: &Uri, path: &str, kind: ChangeKind) {
    announce(Change::new(Uri::root(uri.scheme()).join(path), kind));
}

impl Mem {
    /// Stores all of `nodes` or none, and announces them.
    fn store(&mut self, uri: &Uri, nodes: Vec<(String, Node)>) -> Result<()> {
        self.0
            .insert_all(nodes)?
            .into_iter()
            .for_each(|(path, kind)| tell(uri, &path, kind));
        Ok(())
    }

    fn remove(&mut self, uri: &Uri) {
        self.0
            .remove(&uri.path())
            .iter()
            .for_each(|path| tell(uri, path, ChangeKind::Deleted));
    }

    /// What a copy of `source` at `destination` is made of.
    fn duplicate(
        &mut self,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
        is_move: bool,
    ) -> Result<Vec<(String, Node)>> {
        let (from, to) = (path_of(source)?, path_of(destination)?);
        self.0.find(&from)?;
        self.0.require_parent(&to)?;
        if fail_if_exists && self.0.find(&to).is_ok() {
            return Err(Error::exists(format!("{destination} already exists")));
        }
        let into_itself = || {
            Error::invalid(format!(
                "{source} cannot go onto or into itself, or onto the root"
            ))
        };
        if to.is_empty() || tree::holds(&from, &to) {
            return Err(into_itself());
        }
        let nodes = self.0.duplicate(&from, &to)?;
        if is_move
            && self
                .0
                .children(&to)
                .is_ok_and(|children| !children.is_empty())
        {
            return Err(Error::denied(format!(
                "{destination} is a directory that is not empty"
            )));
        }
        if nodes.iter().any(|(path, _)| tree::holds(&from, path)) {
            Err(into_itself())
        } else {
            Ok(nodes)
        }
    }
}

impl Read for Mem {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        match self.0.find(&path_of(uri)?)? {
            Node::File(file) => file.content(),
            Node::Directory => Err(Error::not_found(format!(
                "{uri} is a directory; list it instead"
            ))),
        }
    }
}

impl List for Mem {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        self.0.children(&path_of(uri)?)
    }
}

impl Resolve for Mem {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        Ok(self.0.find(&path_of(uri)?)?.metadata())
    }
}

impl Write for Mem {
    fn write(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()> {
        let path = path_of(uri)?;
        self.0.require_parent(&path)?;
        condition.check(
            self.0
                .find(&path)
                .ok()
                .map(|old| old.metadata().etag.unwrap_or_default())
                .as_deref(),
        )?;
        let file = self.0.new_file(&path, content);
        self.store(uri, vec![(path, file)])
    }
}

impl Delete for Mem {
    fn delete(&mut self, _caller: &Caller, uri: &Uri, recursive: bool) -> Result<()> {
        match self.0.find(&path_of(uri)?)? {
            Node::Directory if uri.is_root() => {
                return Err(Error::denied("the root cannot be deleted"));
            }
            Node::Directory if !recursive && !self.0.children(&uri.path())?.is_empty() => {
                return Err(Error::denied(format!(
                    "{uri} is a directory that is not empty; deleting it needs recursive"
                )));
            }
            _ => self.remove(uri),
        }
        Ok(())
    }
}

impl Mkdir for Mem {
    fn mkdir(&mut self, _caller: &Caller, uri: &Uri) -> Result<()> {
        let path = path_of(uri)?;
        let mut missing = Vec::new();
        for folder in path
            .match_indices('/')
            .map(|(end, _)| &path[..end])
            .chain([path.as_str()])
        {
            match self.0.find(folder) {
                Ok(Node::Directory) => {}
                Ok(Node::File(_)) => return Err(Error::exists(format!("{folder} is a file"))),
                Err(_) => missing.push((tree::checked(folder)?, Node::Directory)),
            }
        }
        self.store(uri, missing)
    }
}

impl MoveTo for Mem {
    fn move_to(
        &mut self,
        _caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()> {
        if path_of(source)? == path_of(destination)? && !fail_if_exists {
            return self.0.find(&source.path()).map(drop);
        }
        let nodes = self.duplicate(source, destination, fail_if_exists, true)?;
        self.store(destination, nodes)?;
        self.remove(source);
        Ok(())
    }
}

impl CopyTo for Mem {
    fn copy_to(
        &mut self,
        _caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()> {
        let nodes = self.duplicate(source, destination, fail_if_exists, false)?;
        self.store(destination, nodes)
    }
}

impl Describe for Mem {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Memory").summary("A scratch tree that is gone when the daemon stops.")
    }
}

impl Watch for Mem {}

#[cfg(test)]
mod tests {
    use alcove_guest::testing;

    use super::*;

    #[test]
    fn a_move_announces_both_ends_of_everything() {
        let (mut mem, caller, uri) = (Mem::default(), testing::operator(), |path| {
            Uri::root("mem").join(path)
        });
        mem.mkdir(&caller, &uri("a")).unwrap();
        mem.write(&caller, &uri("a/f"), "x".into(), Condition::Any)
            .unwrap();
        testing::announced();
        mem.move_to(&caller, &uri("a"), &uri("b"), false).unwrap();
        let (added, deleted) = (
            |path| Change::added(&uri(path)),
            |path| Change::deleted(&uri(path)),
        );
        assert_eq!(
            testing::announced(),
            [added("b"), added("b/f"), deleted("a/f"), deleted("a")]
        );
    }
}
