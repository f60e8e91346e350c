//! A provider that keeps notes in its own Home, which is a folder that the host stores for it.
//!
//! Each operation is a trait, and `export!` lists those that the provider has.

use alcove_guest::files::Home;
use alcove_guest::{
    Caller, Change, Condition, Content, Describe, Description, Entry, List, Metadata, Read,
    Resolve, Result, Uri, Watch, Write, announce,
};

/// The provider. It has no fields, because all of its data is in the Home.
#[derive(Default)]
struct Notes;

alcove_guest::export!(
    Notes: Read, List, Resolve, Write, Describe, Watch;
    schemes = ["my-scheme"], stateless, asks = ["home"]
);

impl Read for Notes {
    fn read(&mut self, _: &Caller, uri: &Uri) -> Result<Content> {
        let note = Home::own().read(&uri.path())?;
        Ok(note.data.into())
    }
}

impl List for Notes {
    fn list(&mut self, _: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        let notes = Home::own().list(&uri.path(), /* recursive */ false)?;
        Ok(notes.into_iter().map(Entry::from).collect())
    }
}

impl Resolve for Notes {
    fn resolve(&mut self, _: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        let info = Home::own().stat(&uri.path())?;
        Ok(info.into())
    }
}

impl Write for Notes {
    fn write(&mut self, _: &Caller, uri: &Uri, note: Content, condition: Condition) -> Result<()> {
        let path = uri.refuse_query()?.path();
        let change = match Home::own().stat(&path) {
            Ok(_) => Change::updated(uri),
            Err(_) => Change::added(uri),
        };
        Home::own().write(&path, &note.data, condition)?;
        announce(change);
        Ok(())
    }
}

impl Describe for Notes {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Notes").summary("Notes that outlast the daemon.")
    }
}

// Every change is announced and every reader may see it, so the default methods are enough.
impl Watch for Notes {}

#[cfg(test)]
mod tests {
    use super::*;
    use alcove_guest::testing;

    #[test]
    fn a_note_is_kept_and_announced() -> Result<()> {
        let ana = testing::person("ana");
        let uri: Uri = "my-scheme:///todo".parse()?;

        Notes.write(&ana, &uri, "milk".into(), Condition::Absent)?;

        assert_eq!(Notes.read(&ana, &uri)?.data, b"milk");
        assert_eq!(testing::announced(), [Change::added(&uri)]);
        Ok(())
    }
}
