//! The streams, pages and attributes of the Home that a native test gets.

#![cfg(feature = "files-client")]

use std::time::{Duration, UNIX_EPOCH};

use alcove_guest::files::Home;
use alcove_guest::streaming::{ByteRange, Part, ReadRange, Target, Upload, WriteStream};
use alcove_guest::testing::{operator, read_streamed, write_streamed};
use alcove_guest::{Caller, Condition, Content, ErrorKind, Result, Uri, Write};

/// A provider that passes its calls on to a Home.
struct Passthrough(Home);

impl ReadRange for Passthrough {
    fn read_range(&mut self, _: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        self.0.open(&uri.path(), range)
    }
}

impl Write for Passthrough {
    fn write(&mut self, _: &Caller, uri: &Uri, file: Content, condition: Condition) -> Result<()> {
        self.0.write(&uri.path(), &file.data, condition)?;
        Ok(())
    }
}

impl WriteStream for Passthrough {
    fn begin_upload(&mut self, _: &Caller, uri: &Uri, upload: &Upload) -> Result<Target> {
        self.0.create(&uri.path(), upload)
    }
}

fn upload_to(home: Home, path: &str, upload: &Upload, content: &[u8]) -> Result<Option<String>> {
    let uri = Uri::root("x").join(path);
    write_streamed(&mut Passthrough(home), &operator(), &uri, upload, content)
}

#[test]
fn an_upload_is_read_back_in_several_parts() -> Result<()> {
    let content: Vec<u8> = (0..3 * Part::MAX_BYTES)
        .map(|at| (at % 251) as u8)
        .collect();
    let etag = upload_to(Home::own(), "a/f", &Upload::default(), &content)?;

    let mut provider = Passthrough(Home::own());
    let range = ByteRange::new(7, u64::MAX);
    let read = read_streamed(&mut provider, &operator(), &"x:///a/f".parse()?, range)?;

    assert!(read == content[7..]);
    assert_eq!(Home::own().metadata("a/f")?.etag, etag);
    assert_eq!(Home::own().space()?.used, content.len() as u64);
    Ok(())
}

#[test]
fn an_upload_keeps_to_its_condition() -> Result<()> {
    let mut upload = Upload::default();
    upload.condition = Condition::Absent;
    upload_to(Home::own(), "f", &upload, b"one")?;

    let refusal = upload_to(Home::own(), "f", &upload, b"two").unwrap_err();

    assert_eq!(refusal.kind(), ErrorKind::Exists);
    Ok(())
}

#[test]
fn an_upload_to_a_team_needs_no_condition() -> Result<()> {
    let team = Home::own().in_team("web");
    upload_to(team.clone().into(), "f", &Upload::default(), b"one")?;
    assert_eq!(team.read("f")?.data, b"one");
    Ok(())
}

#[test]
fn attributes_follow_a_rename() -> Result<()> {
    let mut upload = Upload::default();
    upload.attributes.modified = Some(UNIX_EPOCH + Duration::from_secs(1));
    upload.attributes.executable = Some(true);
    upload_to(Home::own(), "f", &upload, b"")?;

    Home::own().rename("f", "g", /* fail_if_exists */ true)?;

    let metadata = Home::own().metadata("g")?;
    assert_eq!(metadata.modified, upload.attributes.modified);
    assert!(metadata.executable);
    Ok(())
}

#[test]
fn a_page_goes_on_from_its_cursor() -> Result<()> {
    for path in ["a/inner", "b", "c"] {
        Home::own().write(path, b"xy", Condition::Any)?;
    }

    let first = Home::own().list_page("", None, 2)?;
    let last = Home::own().list_page("", first.next.as_deref(), 2)?;

    let entries = first.entries.iter().chain(&last.entries);
    let sizes: Vec<_> = entries
        .map(|entry| (&*entry.name, entry.metadata.size))
        .collect();
    assert_eq!(sizes, [("a", None), ("b", Some(2)), ("c", Some(2))]);
    assert_eq!(last.next, None);
    Ok(())
}
