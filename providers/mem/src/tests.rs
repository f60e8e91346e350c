//! Tests of the provider's rules, against the SDK's mock of the host.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_guest::streaming::{
    ByteRange, ListPage, ReportSpace, SetAttributes, Upload, WriteStream,
};
use alcove_guest::testing::{self, operator, person, read_streamed, write_streamed};
use alcove_guest::{CopyTo, Delete, ErrorKind, Mkdir, MoveTo, memory_limit};

use super::*;

fn uri(path: &str) -> Uri {
    Uri::root("mem").join(path)
}

fn long_ago() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1000)
}

impl Mem {
    fn put(&mut self, path: &str) -> Result<()> {
        self.write(&operator(), &uri(path), "x".into(), Condition::Any)
    }

    fn put_old_program(&mut self, path: &str) -> Result<()> {
        let mut upload = Upload::default();
        upload.attributes.modified = Some(long_ago());
        upload.attributes.executable = Some(true);
        write_streamed(self, &operator(), &uri(path), &upload, b"x")?;
        Ok(())
    }

    fn stat(&mut self, path: &str) -> Result<Metadata> {
        self.resolve(&operator(), &uri(path), /* follow_links */ true)
    }
}

#[test]
fn a_move_announces_both_ends_of_everything() -> Result<()> {
    let mut mem = Mem::default();
    mem.mkdir(&operator(), &uri("a"))?;
    mem.put("a/f")?;
    // Discard the announcements of the setup.
    testing::announced();

    let fail_if_exists = false;
    mem.move_to(&operator(), &uri("a"), &uri("b"), fail_if_exists)?;

    let expected = [
        Change::added(&uri("b")),
        Change::added(&uri("b/f")),
        Change::deleted(&uri("a/f")),
        Change::deleted(&uri("a")),
    ];
    assert_eq!(testing::announced(), expected);
    Ok(())
}

#[test]
fn any_range_of_an_upload_is_read_back() -> Result<()> {
    let mut mem = Mem::default();
    let content: Vec<u8> = (0..2_500_000_u32).map(|at| (at % 251) as u8).collect();
    let etag = write_streamed(
        &mut mem,
        &operator(),
        &uri("f"),
        &Upload::default(),
        &content,
    )?;
    assert_eq!(etag, mem.stat("f")?.etag);

    for (offset, length) in [
        (0, u64::MAX),
        (16_383, 2),
        (16_384, 0),
        (5, 1 << 21),
        (1 << 40, 1),
    ] {
        let range = ByteRange::new(offset, length);
        let wanted = range.within(content.len() as u64);
        let read = read_streamed(&mut mem, &operator(), &uri("f"), range)?;
        assert!(read == content[wanted.start as usize..wanted.end as usize]);
    }
    Ok(())
}

#[test]
fn a_draft_belongs_to_whoever_began_it() -> Result<()> {
    let mut mem = Mem::default();
    let ana = person("ana");
    let upload = Upload::default();
    let draft = &mem.drafts.begin(&ana);
    mem.write_chunk(&ana, draft, 0, b"hers".into())?;

    for other in [person("bob"), operator()] {
        assert!(mem.write_chunk(&other, draft, 4, b"!".into()).is_err());
        assert!(
            mem.commit_upload(&other, draft, &uri("g"), &upload)
                .is_err()
        );
        mem.abort_upload(&other, draft);
        assert_eq!(mem.list(&other, &uri(""))?, []);
    }

    mem.commit_upload(&ana, draft, &uri("f"), &upload)?;
    assert_eq!(mem.read(&ana, &uri("f"))?.data, b"hers");
    Ok(())
}

#[test]
fn an_aborted_draft_frees_its_space() -> Result<()> {
    let mut mem = Mem::default();
    let before = mem.space(&operator(), &uri(""))?;
    let draft = &mem.drafts.begin(&operator());
    mem.write_chunk(&operator(), draft, 0, vec![0; 1000])?;
    assert_eq!(mem.space(&operator(), &uri(""))?.used, 1000);

    mem.abort_upload(&operator(), draft);

    assert_eq!(mem.space(&operator(), &uri(""))?, before);
    Ok(())
}

#[test]
fn a_commit_checks_the_condition_again() -> Result<()> {
    let mut mem = Mem::default();
    let mut upload = Upload::default();
    upload.condition = Condition::Absent;
    let draft = &mem.drafts.begin(&operator());
    mem.put("f")?;

    let result = mem.commit_upload(&operator(), draft, &uri("f"), &upload);

    assert_eq!(result.unwrap_err().kind(), ErrorKind::Exists);
    assert_eq!(mem.read(&operator(), &uri("f"))?.data, b"x");
    Ok(())
}

#[test]
fn an_upload_that_cannot_succeed_is_refused_at_its_start() -> Result<()> {
    let mut mem = Mem::default();
    mem.mkdir(&operator(), &uri("d"))?;
    let mut refusal = |path, size| {
        let mut upload = Upload::default();
        upload.size = Some(size);
        let result = mem.begin_upload(&operator(), &uri(path), &upload);
        result.unwrap_err().kind()
    };

    assert_eq!(refusal("d", 1), ErrorKind::Denied);
    assert_eq!(refusal("missing/f", 1), ErrorKind::NotFound);
    assert_eq!(refusal("f", memory_limit()), ErrorKind::Other);
    Ok(())
}

#[test]
fn pages_hold_each_child_once_while_others_come_and_go() -> Result<()> {
    let mut mem = Mem::default();
    mem.mkdir(&operator(), &uri("a/inner"))?;
    // These sort on both sides of what is inside `a`.
    for path in ["a.txt", "a0", "b"] {
        mem.put(path)?;
    }

    let mut names = Vec::new();
    let mut cursor = None;
    loop {
        let page = mem.list_page(&operator(), &uri(""), cursor.as_deref(), 1)?;
        names.extend(page.entries.into_iter().map(|entry| entry.name));
        cursor = page.next;
        match cursor.as_deref() {
            Some("a.txt") => mem.delete(&operator(), &uri("a.txt"), /* recursive */ false)?,
            Some(_) => mem.put("0")?,
            None => break,
        }
    }

    assert_eq!(names, ["a", "a.txt", "a0", "b"]);
    Ok(())
}

#[test]
fn an_overwrite_keeps_the_executable_bit_but_not_the_time() -> Result<()> {
    let mut mem = Mem::default();
    mem.put_old_program("f")?;

    mem.put("f")?;

    let metadata = mem.stat("f")?;
    assert!(metadata.executable);
    assert!(metadata.modified > Some(long_ago()));
    Ok(())
}

#[test]
fn a_move_keeps_both_attributes() -> Result<()> {
    let mut mem = Mem::default();
    mem.put_old_program("f")?;
    mem.put("g")?;

    mem.move_to(
        &operator(),
        &uri("f"),
        &uri("g"),
        /* fail_if_exists */ false,
    )?;

    let metadata = mem.stat("g")?;
    assert!(metadata.executable);
    assert_eq!(metadata.modified, Some(long_ago()));
    Ok(())
}

#[test]
fn a_copy_has_a_new_time_and_the_bit_of_what_it_replaces_or_else_its_source() -> Result<()> {
    let mut mem = Mem::default();
    mem.put_old_program("f")?;
    mem.put("plain")?;

    for (path, executable) in [("new", true), ("plain", false)] {
        mem.copy_to(
            &operator(),
            &uri("f"),
            &uri(path),
            /* fail_if_exists */ false,
        )?;

        let metadata = mem.stat(path)?;
        assert_eq!(metadata.executable, executable);
        assert!(metadata.modified > Some(long_ago()));
    }
    Ok(())
}

#[test]
fn setting_one_attribute_leaves_the_other() -> Result<()> {
    let mut mem = Mem::default();
    mem.put_old_program("f")?;
    let mut attributes = Attributes::default();
    attributes.executable = Some(false);

    mem.set_attributes(&operator(), &uri("f"), attributes)?;

    let metadata = mem.stat("f")?;
    assert!(!metadata.executable);
    assert_eq!(metadata.modified, Some(long_ago()));
    Ok(())
}
