//! The resources that a native test gets, and files on each kind of root.

#![cfg(feature = "resources")]

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::symlink;

use alcove_guest::files::Home;
use alcove_guest::root::{File, Root};
use alcove_guest::streaming::ByteRange;
use alcove_guest::{ChangeKind, Condition, Content, Entry, ErrorKind, Result, Uri, resources};

fn uri(text: &str) -> Uri {
    text.parse().unwrap()
}

fn put(text: &str, data: &[u8]) -> Result<()> {
    resources::write(&uri(text), &data.to_vec().into(), Condition::Any)
}

fn pattern(size: usize) -> Vec<u8> {
    (0..size).map(|at| (at % 251) as u8).collect()
}

fn read_at(file: &mut File, position: SeekFrom, length: u64) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    file.seek(position)?;
    file.take(length).read_to_end(&mut data)?;
    Ok(data)
}

#[test]
fn a_resource_keeps_its_type_and_its_condition() -> Result<()> {
    let note = uri("mem:///d").join("a b?.md");
    let content = Content::typed("x", "text/markdown");
    resources::write(&note, &content, Condition::Absent)?;

    assert_eq!(resources::read(&note)?, content);
    assert_eq!(resources::resolve(&note, true)?.uri, note);
    assert_eq!(resources::list(&uri("mem://d"))?, [Entry::file("a b?.md")]);
    let again = resources::write(&note, &content, Condition::Absent);
    assert_eq!(again.unwrap_err().kind(), ErrorKind::Exists);
    Ok(())
}

#[test]
fn the_scheme_home_is_the_callers_home() -> Result<()> {
    put("home:///a", b"own")?;
    put("home://web/a", b"shared")?;
    assert_eq!(Home::of_caller().read("a")?.data, b"own");
    assert_eq!(Home::of_caller().in_team("web").read("a")?.data, b"shared");
    Ok(())
}

#[test]
fn a_joined_path_cannot_leave_its_root() -> Result<()> {
    put("mem:///secret", b"")?;
    let root = uri("mem:///public");

    let read = resources::read(&root.join("../secret"));
    assert_eq!(read.unwrap_err().kind(), ErrorKind::Invalid);
    let opened = Root::resource(root).open("../secret");
    assert_eq!(opened.unwrap_err().kind(), ErrorKind::Invalid);
    Ok(())
}

#[test]
fn a_watch_gives_the_changes_since_its_last_call() -> Result<()> {
    put("mem:///d/old", b"")?;
    let watch = || resources::watch(&uri("mem:///d"), /* recursive */ true);
    assert_eq!(watch()?, []);

    resources::rename(&uri("mem:///d/old"), &uri("mem:///d/new"), false)?;

    let events: Vec<_> = watch()?.into_iter().map(|it| (it.path, it.kind)).collect();
    let expected = [
        ("old".to_owned(), ChangeKind::Deleted),
        ("new".to_owned(), ChangeKind::Added),
    ];
    assert_eq!(events, expected);
    Ok(())
}

#[test]
fn any_range_is_read_from_each_kind_of_root() -> Result<()> {
    let content = pattern(1_500_000);
    let mount = tempfile::tempdir()?;
    fs::write(mount.path().join("f"), &content)?;
    put("home:///f", &content)?;

    for root in [
        Root::resource_or_mount(None, mount.path().to_str().unwrap())?,
        Root::resource_or_mount(Some("home:"), "/none")?,
        Root::home(Home::of_caller()),
    ] {
        assert_eq!(root.list("")?, [Entry::file("f")]);
        let file = &mut root.open("f")?;

        assert!(read_at(file, SeekFrom::End(-5), 99)? == content[1_499_995..]);
        assert!(read_at(file, SeekFrom::Start(8190), 4)? == content[8190..8194]);
        assert!(read_at(file, SeekFrom::Current(-1), u64::MAX)? == content[8193..]);
        assert!(read_at(file, SeekFrom::End(7), 1)?.is_empty());
        assert!(file.seek(SeekFrom::End(-1_500_001)).is_err());
    }
    Ok(())
}

#[test]
fn a_file_that_is_replaced_or_removed_is_a_conflict() -> Result<()> {
    put("mem:///f", &pattern(100_000))?;
    let file = &mut Root::resource(uri("mem:")).open("f")?;

    put("mem:///f", &pattern(100_000))?;
    let read = read_at(file, SeekFrom::End(-1), 1);
    assert_eq!(read.unwrap_err().kind(), ErrorKind::Conflict);

    resources::delete(&uri("mem:///f"), /* recursive */ false)?;
    let part = file.part(ByteRange::ALL);
    assert_eq!(part.unwrap_err().kind(), ErrorKind::Conflict);
    Ok(())
}

#[test]
fn a_canonical_path_has_no_link_and_stays_in_the_mount() -> Result<()> {
    let mount = tempfile::tempdir()?;
    fs::create_dir_all(mount.path().join("a/b"))?;
    for (link, target) in [
        ("deep", "./a/b"),
        ("a/b/up", ".."),
        ("out", ".."),
        ("loop", "loop"),
    ] {
        symlink(target, mount.path().join(link))?;
    }
    let root = Root::mount(mount.path().to_str().unwrap())?;
    let canonical = |path| root.canonical_path(path).map_err(|error| error.kind());

    assert_eq!(canonical("deep/up/f"), Ok("a/f".to_owned()));
    assert_eq!(canonical(""), Ok(String::new()));
    assert_eq!(canonical("out/f"), Err(ErrorKind::Denied));
    assert_eq!(canonical("loop"), Err(ErrorKind::Other));
    Ok(())
}

#[test]
fn only_a_resource_tells_of_its_changes() -> Result<()> {
    assert_eq!(Root::resource(uri("mem:")).watch("", true)?, None);
    assert!(Root::home(Home::own()).watch("", true)?.is_some());
    Ok(())
}
