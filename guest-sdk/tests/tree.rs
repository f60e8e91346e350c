//! The rules of the tree helper, on a provider that has only the primitive operations.
//!
//! A tree is written as its paths with spaces between them. A directory's ends in a slash.

use std::collections::BTreeMap;

use alcove_guest::ErrorKind::{Denied, Exists, Invalid, NotFound, Other, TryLater};
use alcove_guest::testing::operator;
use alcove_guest::tree::Tree;
use alcove_guest::{
    Caller, Condition, Content, CopyTo, Delete, Entry, Error, ErrorKind, Kind, List, Metadata,
    Mkdir, MoveTo, Read, Resolve, Result, Uri, Write,
};

/// It ignores case, so each path has aliases. A write to a name that ends in `busy` fails as "try
/// later".
struct Store(BTreeMap<String, Kind>);

fn key_of(uri: &Uri) -> String {
    uri.path().to_lowercase()
}

impl Store {
    fn add(&mut self, uri: &Uri, kind: Kind) {
        let path = key_of(uri);
        let (parent, _) = path.rsplit_once('/').unwrap_or_default();
        assert_eq!(self.0.get(parent), Some(&Kind::Directory), "{path}");
        let replaced = self.0.insert(path, kind);
        assert!(replaced.is_none() || (replaced, kind) == (Some(Kind::File), Kind::File));
    }
}

impl Read for Store {
    fn read(&mut self, _: &Caller, uri: &Uri) -> Result<Content> {
        assert_eq!(self.0[&key_of(uri)], Kind::File);
        Ok("".into())
    }
}

impl List for Store {
    fn list(&mut self, _: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        let children = self.0.iter().filter_map(|(path, kind)| {
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
            (parent == key_of(uri) && !name.is_empty()).then(|| Entry::new(name, *kind))
        });
        Ok(children.collect())
    }
}

impl Resolve for Store {
    fn resolve(&mut self, _: &Caller, uri: &Uri, _: bool) -> Result<Metadata> {
        let mut metadata = Metadata::directory();
        metadata.kind = *self.0.get(&key_of(uri)).ok_or(Error::not_found(uri))?;
        metadata.uri = Some(Uri::root("x").join(&key_of(uri)));
        Ok(metadata)
    }
}

impl Write for Store {
    fn write(&mut self, _: &Caller, uri: &Uri, _: Content, _: Condition) -> Result<()> {
        if uri.path().ends_with("busy") {
            return Err(Error::try_later("the store is busy", None));
        }
        self.add(uri, Kind::File);
        Ok(())
    }
}

impl Tree for Store {
    fn create_directory(&mut self, _: &Caller, uri: &Uri) -> Result<()> {
        self.add(uri, Kind::Directory);
        Ok(())
    }

    fn remove(&mut self, caller: &Caller, uri: &Uri, kind: Kind) -> Result<()> {
        assert_eq!(self.list(caller, uri)?, []);
        assert_eq!(self.0.remove(&key_of(uri)), Some(kind));
        Ok(())
    }
}

/// Runs a command on the tree `before`, and returns the kind of its error and the tree after it.
fn run(before: &str, command: &str) -> (Option<ErrorKind>, String) {
    let mut store = Store(BTreeMap::from([(String::new(), Kind::Directory)]));
    for path in before.split(' ') {
        match path.strip_suffix('/') {
            Some(directory) => store.0.insert(directory.to_owned(), Kind::Directory),
            None => store.0.insert(path.to_owned(), Kind::File),
        };
    }

    let caller = &operator();
    let uri = |path: &str| format!("x://{path}").parse::<Uri>().unwrap();
    let outcome = match command.split(' ').collect::<Vec<_>>()[..] {
        ["rm", path] => store.delete(caller, &uri(path), false),
        ["rm", "-r", path] => store.delete(caller, &uri(path), true),
        ["mkdir", path] => store.mkdir(caller, &uri(path)),
        ["mv", from, to] => store.move_to(caller, &uri(from), &uri(to), false),
        ["mv", "-n", from, to] => store.move_to(caller, &uri(from), &uri(to), true),
        ["cp", from, to] => store.copy_to(caller, &uri(from), &uri(to), false),
        _ => panic!("{command} is no command"),
    };

    let paths = store.0.iter().skip(1).map(|(path, kind)| match kind {
        Kind::Directory => format!("{path}/"),
        _ => path.clone(),
    });
    let after = paths.collect::<Vec<_>>().join(" ");
    (outcome.err().map(|error| error.kind()), after)
}

macro_rules! changes {
    ($($name:ident: $before:literal, $command:literal => $after:literal;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(run($before, $command), (None, $after.to_owned()));
        }
    )*};
}

macro_rules! refuses {
    ($($name:ident: $tree:literal, $command:literal => $kind:ident;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(run($tree, $command), (Some($kind), $tree.to_owned()));
        }
    )*};
}

changes! {
    a_tree_is_deleted_without_its_sibling: "d/ d/e/ d/e/f d2", "rm -r d" => "d2";
    an_empty_directory_is_deleted: "d/ f", "rm d" => "f";
    mkdir_makes_the_parents: "a/", "mkdir a/b/c" => "a/ a/b/ a/b/c/";
    mkdir_of_what_exists_does_nothing: "a/", "mkdir a" => "a/";
    a_move_replaces_a_file: "a b", "mv a b" => "b";
    a_move_replaces_an_empty_directory: "a/ a/e/ a/f b/", "mv a b" => "b/ b/e/ b/f";
    a_move_onto_itself_does_nothing: "a", "mv a /a" => "a";
    a_move_onto_its_alias_loses_nothing: "a", "mv a A" => "a";
    a_copy_merges: "a/ a/d/ a/d/x b/ b/d/ b/y", "cp a b" => "a/ a/d/ a/d/x b/ b/d/ b/d/x b/y";
    a_copy_may_go_to_its_parent: "a/ a/b/ a/b/f", "cp a/b a" => "a/ a/b/ a/b/f a/f";
    a_name_may_begin_with_the_source: "a/", "cp a ab" => "a/ ab/";
}

refuses! {
    deleting_the_root: "a", "rm -r /" => Denied;
    deleting_entries_without_recursive: "d/ d/f", "rm d" => Denied;
    deleting_what_is_missing: "a", "rm b" => NotFound;
    deleting_with_a_query: "a", "rm a?b" => Invalid;
    mkdir_through_a_file: "a", "mkdir a/b" => Exists;
    a_missing_source: "a", "mv b c" => NotFound;
    a_missing_parent: "a", "cp a b/c" => NotFound;
    a_file_as_the_parent: "a b", "cp a b/c" => NotFound;
    fail_if_exists: "a b", "mv -n a b" => Exists;
    a_copy_onto_itself: "a", "cp a a" => Invalid;
    a_move_into_itself: "d/", "mv d d/in" => Invalid;
    a_move_into_its_alias: "d/ d/f", "mv d D/in" => Invalid;
    a_move_onto_the_root: "d/", "mv d /" => Invalid;
    a_copy_that_lands_in_its_source: "a/ a/b/ a/b/b/", "cp a/b a" => Invalid;
    a_move_onto_entries: "a/ b/ b/f", "mv a b" => Denied;
    a_file_onto_a_directory: "a b/", "mv a b" => Denied;
    a_directory_onto_a_file: "a/ b", "cp a b" => Denied;
    a_clash_deep_in_a_merge: "a/ a/d/ a/d/x a/z b/ b/d/ b/d/x/", "cp a b" => Denied;
    a_first_step_that_must_wait: "a", "mv a busy" => TryLater;
}

#[test]
fn a_move_that_fails_halfway_keeps_its_source_and_is_not_to_be_repeated() {
    let expected = (Some(Other), "a/ a/busy a/f b/ b/f".to_owned());
    assert_eq!(run("a/ a/busy a/f", "mv a b"), expected);
}
