//! The fuzz target for an archive.

use std::collections::VecDeque;
use std::ops::Range;

use alcove_guest::streaming::{ByteRange, ListPage};
use alcove_guest::testing::{operator, read_streamed, set_config};
use alcove_guest::tree::is_name;
use alcove_guest::{Condition, Entry, List, Read, Resolve, Uri, resources};

use crate::Zip;

/// The most resources that one input has looked at. Links can make a tree endless.
const MAX_VISITED: usize = 16;

/// The size of a tar header, and the places of two of its fields.
const TAR_HEADER_BYTES: usize = 512;
const TAR_CHECKSUM: Range<usize> = 148..156;
const TAR_MAGIC: Range<usize> = 257..262;

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check(input);
});

/// Walks `input` as an archive, and panics if it gives a bad name or contradicts itself. Returns
/// the paths of the files that could be read.
fn check(input: &[u8]) -> Vec<String> {
    let (name, archive) = if input.starts_with(b"PK") {
        ("a.zip", input.to_vec())
    } else {
        ("a.tar", with_tar_checksums(input))
    };
    let stored = Uri::root("mem").join(name);
    resources::write(&stored, &archive.into(), Condition::Any).unwrap();
    set_config(r#"{ "root": "mem:///" }"#);

    let mut zip = Zip::default();
    let mut files = Vec::new();
    let mut waiting = VecDeque::from([Uri::root("zip").join(name)]);
    for _ in 0..MAX_VISITED {
        let Some(uri) = waiting.pop_front() else {
            break;
        };
        if let Ok(entries) = zip.list(&operator(), &uri) {
            check_folder(&mut zip, &uri, &entries);
            waiting.extend(entries.iter().map(|entry| uri.join(&entry.name)));
        } else if let Ok(content) = zip.read(&operator(), &uri) {
            check_file(&mut zip, &uri, &content.data);
            files.push(uri.path());
        }
    }
    files
}

/// Each entry can be named and resolved, and a listing in pages has the same entries.
fn check_folder(zip: &mut Zip, uri: &Uri, entries: &[Entry]) {
    let mut cursor = None::<String>;
    for entry in entries {
        assert!(is_name(&entry.name), "{:?}", entry.name);
        let member = uri.join(&entry.name);
        let resolved = zip.resolve(&operator(), &member, /* follow_links */ false);

        let page = zip
            .list_page(&operator(), uri, cursor.as_deref(), 1)
            .unwrap();
        assert_eq!(page.entries[0].name, entry.name);
        assert_eq!(page.entries[0].metadata.kind, resolved.unwrap().kind);
        cursor = page.next;
    }
    assert_eq!(cursor, None);
}

/// A resolve and a ranged read agree with the content.
fn check_file(zip: &mut Zip, uri: &Uri, content: &[u8]) {
    let metadata = zip.resolve(&operator(), uri, /* follow_links */ true);
    assert_eq!(metadata.unwrap().size, Some(content.len() as u64));

    let half = content.len() / 2;
    let range = ByteRange::new(half as u64, (content.len() - half) as u64);
    let streamed = read_streamed(zip, &operator(), uri, range).unwrap();
    assert_eq!(streamed, content[half..]);
}

/// Mends the checksum of each header, or hardly any change of one would get past that.
fn with_tar_checksums(archive: &[u8]) -> Vec<u8> {
    let mut archive = archive.to_vec();
    for block in archive.as_chunks_mut::<TAR_HEADER_BYTES>().0 {
        if block[TAR_MAGIC] == *b"ustar" {
            block[TAR_CHECKSUM].fill(b' ');
            let sum: u32 = block.iter().copied().map(u32::from).sum();
            block[TAR_CHECKSUM].copy_from_slice(format!("{sum:06o}\0 ").as_bytes());
        }
    }
    archive
}

#[test]
fn every_seed_passes() {
    let seeds = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../tests/fuzz/providers/seeds/zip"
    );
    let mut files = Vec::new();
    for seed in std::fs::read_dir(seeds).unwrap() {
        files.extend(check(&std::fs::read(seed.unwrap().path()).unwrap()));
    }
    for path in [
        "a.zip/deflated",
        "a.zip/link",
        "a.tar/hard",
        "a.tar/in-gzip",
    ] {
        assert!(files.contains(&path.to_owned()), "{files:?}");
    }
}
