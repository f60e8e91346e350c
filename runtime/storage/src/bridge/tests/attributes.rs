//! The time and the executable bit of a file on a disk, and what they do to its version.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use alcove_core::resource::{ErrorKind, Reason};

use super::*;

#[tokio::test]
async fn a_version_is_made_of_the_time_the_inode_and_the_size() {
    let (directory, home) = new_home().await;
    home.mkdir("d").await.unwrap();
    let path = directory.path().join("operator/home/f");
    fs::write(&path, [0; 26]).unwrap();
    let file = fs::File::open(&path).unwrap();
    file.set_modified(UNIX_EPOCH + Duration::new(255, 17))
        .unwrap();

    let inode = file.metadata().unwrap().ino();
    let version = home.stat("f").await.unwrap().version.unwrap();
    assert_eq!(version, format!("ff.11-{inode:x}-1a"));
}

#[tokio::test]
async fn contents_of_one_size_and_time_never_share_a_version() {
    let (_directory, home) = new_home().await;

    let mut versions = HashSet::new();
    for byte in 0..20 {
        let version = put(&home, "f", vec![byte], dated()).await.unwrap();
        assert!(versions.insert(version));
        assert_eq!(modified_ms(&home, "f").await, GIVEN_MS);
    }
}

#[tokio::test]
async fn a_program_stays_one_until_a_writer_says_otherwise() {
    let (_directory, home) = new_home().await;
    let is_executable = async || home.stat("f").await.unwrap().executable;
    put(&home, "f", "1", dated().executable(true))
        .await
        .unwrap();

    home.write("f", "2".into(), Condition::Any).await.unwrap();
    assert!(is_executable().await);
    put(&home, "f", "3", Attributes::new()).await.unwrap();
    assert!(is_executable().await);
    put(&home, "f", "4", Attributes::new().executable(false))
        .await
        .unwrap();
    assert!(!is_executable().await);
}

#[tokio::test]
async fn setting_the_bit_keeps_the_time_and_gives_a_new_version() {
    let (_directory, home) = new_home().await;
    let old_version = put(&home, "f", "x", dated()).await.unwrap();

    let program = Attributes::new().executable(true);
    home.set_attributes("f", program).await.unwrap();

    let file = home.stat("f").await.unwrap();
    assert!(file.executable);
    assert_ne!(file.version, Some(old_version));
    assert_eq!(modified_ms(&home, "f").await, GIVEN_MS);
}

#[tokio::test]
async fn only_a_file_takes_attributes() {
    let (_directory, home) = new_home().await;
    home.mkdir("d").await.unwrap();

    let error = home.set_attributes("d", dated()).await.unwrap_err();
    assert_eq!(error.reason(), Some(Reason::IsDirectory));
    let error = home.set_attributes("none", dated()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    home.set_attributes("none", Attributes::new())
        .await
        .unwrap();
}

#[tokio::test]
async fn a_time_that_cannot_be_kept_is_refused() {
    let (_directory, home) = new_home().await;
    let version = put(&home, "f", "x", dated()).await.unwrap();

    let early = UNIX_EPOCH - Duration::from_millis(1);
    let late = UNIX_EPOCH + Duration::from_secs(1 << 40);
    for time in [early, late] {
        let attributes = Attributes::new().modified(time);
        let error = put(&home, "f", "y", attributes).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        let error = home.set_attributes("f", attributes).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
    }
    assert_eq!(home.stat("f").await.unwrap().version, Some(version));
}
