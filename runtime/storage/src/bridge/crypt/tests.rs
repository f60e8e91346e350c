//! Checks the format against what rclone writes, and streams against whole objects.

use sha2::{Digest, Sha256};

use super::*;
use crate::bridge::DirStore;

fn crypt(salt: Option<&str>) -> Crypt {
    let directory = tempfile::tempdir().unwrap();
    let store = DirStore::open(directory.path()).unwrap();
    Crypt::new(store, "correct horse", salt).unwrap()
}

#[test]
fn names_are_as_rclone_writes_them() {
    let cases = [
        (
            "home/memory/notes.md",
            "qbhafq3p7jb8eoe8jif1o4fd6c/hdedmaaletfb9nna0t9ogcbsg4/jnhq7odtqctqsrjjr9j6708l7s",
        ),
        (
            "0123456789abcdef",
            "vi5tuu66d9gcrbike3asef0togmifk1fngsqu38goaursbq67pp0",
        ),
        ("café.txt", "htlmbg5ba8erg7qjbr94g7o5dg"),
        (
            "a name that spans three AES blocks.txt",
            "9abkcn2jp8m7tvgshofomv4e627gogr6ri613tqioq3vh3hmq29bcbupudskprh04ihbq3v2ucfl8",
        ),
    ];

    let names = crypt(None).names;
    for (plain, stored) in cases {
        assert_eq!(names.encrypt(plain).unwrap(), stored);
        assert_eq!(names.decrypt(&stored.to_uppercase()).unwrap(), plain);
    }
}

#[test]
fn a_salt_changes_names_as_it_does_in_rclone() {
    let names = crypt(Some("pepper")).names;
    assert_eq!(names.encrypt("home").unwrap(), "teftn4rmnkjmfau6gbmhsstee0");
}

#[test]
fn contents_are_as_rclone_writes_them() {
    let stored = "52434c4f4e4500008afbfd36d218554296dbdf3fec159823a7645aa561a3234b\
                  6e03907c26047d052d396c1c48183ac57c67a5444a11";
    let stored = hex::decode(stored).unwrap();

    let plain = blocks::decrypt(&crypt(None).content_key, &stored).unwrap();
    assert_eq!(plain, b"hello\n");
}

#[test]
fn the_largest_nonce_wraps_for_the_second_block() {
    let key = crypt(None).content_key;
    let stored = blocks::encrypt(&key, &[0xff; 24], &[0; 65_537]).unwrap();

    assert_eq!(
        hex::encode(Sha256::digest(stored)),
        "f4cb7538e49a2bbe2de85e17ffd285955b3553f9b8c07f8fbacc4c64a0ecb556"
    );
}

#[test]
fn plain_and_stored_sizes_convert_both_ways() {
    let cases = [
        (0, 32),
        (1, 49),
        (65_536, 65_584),
        (65_537, 65_601),
        (4_194_304, 4_195_360),
    ];
    for (plain, stored) in cases {
        assert_eq!(blocks::stored_size(plain), stored);
        assert_eq!(blocks::plain_size(stored), plain);
    }
}

#[tokio::test]
async fn a_folder_with_a_stamp_is_written_to_only_if_it_is_there() {
    let directory = tempfile::tempdir().unwrap();
    let crypt = Crypt::new(DirStore::open(directory.path()).unwrap(), "password", None).unwrap();
    let key = "home/b-v2024-01-02-030405-000/a";
    let put = || crypt.put(key, Bytes::new(), Condition::Any);
    assert!(put().await.unwrap_err().to_string().contains("stamp"));

    let stored_key = crypt.names.encrypt(key).unwrap();
    let as_a_release_did = crypt.inner.put(&stored_key, Bytes::new(), Condition::Any);
    as_a_release_did.await.unwrap();
    put().await.unwrap();
}
