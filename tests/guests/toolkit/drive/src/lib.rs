//! A test provider that keeps a tree in its own Home, with only the primitive operations.

use alcove_guest::files::Home;
use alcove_guest::tree::Tree;
use alcove_guest::{
    Caller, Condition, Content, Entry, Kind, List, Metadata, Read, Resolve, Result, Uri, Write,
};

/// The provider of `drive:`. Its name is that of a common type parameter, which `export!` must not
/// hide.
#[derive(Default)]
struct T;

alcove_guest::export!(
    T: Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo;
    schemes = ["drive"], stateless, asks = ["home"]
);

impl Read for T {
    fn read(&mut self, _: &Caller, uri: &Uri) -> Result<Content> {
        Ok(Home::own().read(&uri.path())?.data.into())
    }
}

impl List for T {
    fn list(&mut self, _: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        let children = Home::own().list(&uri.path(), /* recursive */ false)?;
        Ok(children.into_iter().map(Entry::from).collect())
    }
}

impl Resolve for T {
    fn resolve(&mut self, _: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        Ok(Home::own().stat(&uri.path())?.into())
    }
}

impl Write for T {
    fn write(&mut self, _: &Caller, uri: &Uri, file: Content, condition: Condition) -> Result<()> {
        Home::own().write(&uri.refuse_query()?.path(), &file.data, condition)?;
        Ok(())
    }
}

impl Tree for T {
    fn create_directory(&mut self, _: &Caller, uri: &Uri) -> Result<()> {
        Home::own().mkdir(&uri.path())
    }

    fn remove(&mut self, _: &Caller, uri: &Uri, _: Kind) -> Result<()> {
        Home::own().delete(&uri.path(), Condition::Any, /* recursive */ false)
    }
}
