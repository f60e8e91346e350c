//! The fuzz target for a repository: its refs, a pack with its index, a tree and a commit.

use std::collections::VecDeque;
use std::io::Write;

use alcove_guest::streaming::ByteRange;
use alcove_guest::testing::{operator, read_streamed, set_config};
use alcove_guest::tree::is_name;
use alcove_guest::{Condition, Kind, List, Read, Resolve, Uri, resources};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use gix_object::Kind as ObjectKind;
use sha1::{Digest, Sha1};

use crate::Git;

/// What stands between two parts of an input.
const SEPARATOR: &[u8] = b"\n--\n";

/// The most resources that one input has looked at. Links can make a tree endless.
const MAX_VISITED: usize = 32;

/// Where the repository is in the mock of the host.
const REPOSITORY: &str = "mem:///repo.git";

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check(input);
});

/// Walks a repository, and panics if it gives a bad name or a wrong file. Returns the paths of the
/// files that could be read.
///
/// The parts of `input` are `packed-refs`, an index, a pack, a tree, and what follows the first
/// line of a commit. The last two are stored under their true hashes, which no fuzzer would find.
fn check(mut input: &[u8]) -> Vec<String> {
    write("packed-refs", take_part(&mut input));
    write("objects/pack/a.idx", take_part(&mut input));
    write("objects/pack/a.pack", take_part(&mut input));
    let tree = write_object(ObjectKind::Tree, take_part(&mut input));
    let commit = [format!("tree {tree}\n").as_bytes(), input].concat();
    write("HEAD", write_object(ObjectKind::Commit, &commit).as_bytes());

    set_config(r#"{ "root": "mem:///" }"#);
    let files = walk(&mut Git::default());
    resources::delete(&REPOSITORY.parse().unwrap(), /* recursive */ true).unwrap();
    files
}

fn walk(git: &mut Git) -> Vec<String> {
    let mut files = Vec::new();
    let mut waiting = VecDeque::from([Uri::root("git").join("repo.git")]);
    for _ in 0..MAX_VISITED {
        let Some(uri) = waiting.pop_front() else {
            break;
        };
        if let Ok(content) = git.read(&operator(), &uri) {
            check_file(git, &uri, &content.data);
            files.push(uri.path());
        }
        for entry in git.list(&operator(), &uri).unwrap_or_default() {
            assert!(is_name(&entry.name), "{:?}", entry.name);
            assert!(!entry.name.eq_ignore_ascii_case(".git"));
            waiting.push_back(uri.join(&entry.name));
        }
    }
    files
}

/// A resolve and a ranged read agree with the content, and a blob has the hash that is its etag.
fn check_file(git: &mut Git, uri: &Uri, content: &[u8]) {
    let metadata = git.resolve(&operator(), uri, /* follow_links */ true);
    let metadata = metadata.unwrap();
    assert_eq!(metadata.kind, Kind::File);
    assert_eq!(metadata.size, Some(content.len() as u64));

    let half = content.len() / 2;
    let range = ByteRange::new(half as u64, (content.len() - half) as u64);
    let streamed = read_streamed(git, &operator(), uri, range).unwrap();
    assert_eq!(streamed, content[half..]);

    let is_report = uri.segments()[1].starts_with('.');
    if !is_report {
        let id = hash_of(&with_header(ObjectKind::Blob, content));
        assert_eq!(metadata.etag, Some(format!("\"{id}\"")));
    }
}

fn take_part<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let end = input
        .windows(SEPARATOR.len())
        .position(|it| it == SEPARATOR);
    let (part, rest) = input.split_at(end.unwrap_or(input.len()));
    *input = rest.strip_prefix(SEPARATOR).unwrap_or(rest);
    part
}

fn write(path: &str, data: &[u8]) {
    let uri = REPOSITORY.parse::<Uri>().unwrap().join(path);
    resources::write(&uri, &data.to_vec().into(), Condition::Any).unwrap();
}

/// Stores a loose object, and returns its hash.
fn write_object(kind: ObjectKind, data: &[u8]) -> String {
    let object = with_header(kind, data);
    let id = hash_of(&object);
    let (folder, name) = id.split_at(2);

    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(&object).unwrap();
    write(
        &format!("objects/{folder}/{name}"),
        &encoder.finish().unwrap(),
    );
    id
}

fn with_header(kind: ObjectKind, data: &[u8]) -> Vec<u8> {
    [format!("{kind} {}\0", data.len()).as_bytes(), data].concat()
}

fn hash_of(object: &[u8]) -> String {
    gix_hash::ObjectId::from_bytes_or_panic(&Sha1::digest(object)).to_string()
}

#[test]
fn every_seed_passes() {
    let seeds = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../tests/fuzz/providers/seeds/git"
    );
    let mut files = Vec::new();
    for seed in std::fs::read_dir(seeds).unwrap() {
        files.extend(check(&std::fs::read(seed.unwrap().path()).unwrap()));
    }
    for path in ["HEAD/by-offset", "HEAD/by-hash", "old/whole", ".diff/HEAD"] {
        assert!(files.contains(&format!("repo.git/{path}")), "{files:?}");
    }
}
