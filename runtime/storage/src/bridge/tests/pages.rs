//! Listings in pages, of a Home and of a team's folder.

use std::fs;

use alcove_core::resource::{ErrorKind, Kind, PageRequest};

use super::*;
use crate::bridge::view::View;
use crate::bridge::{InfoPage, TeamFolder};

async fn page_of(
    home: &ScopedStore,
    folder: &str,
    cursor: Option<String>,
    limit: usize,
) -> InfoPage {
    let request = PageRequest { cursor, limit };
    let page = home.list_page(folder, request).await.unwrap();
    assert!(page.entries.len() <= limit);
    page
}

/// Returns the sorted paths of all pages, with a slash after each directory.
async fn listed(home: &ScopedStore, folder: &str, limit: usize) -> Vec<String> {
    let mut paths = Vec::new();
    let mut cursor = None;
    loop {
        let page = page_of(home, folder, cursor, limit).await;
        for entry in page.entries {
            let slash = if entry.kind == Kind::Directory {
                "/"
            } else {
                ""
            };
            paths.push(format!("{}{slash}", entry.path));
        }
        cursor = page.next;
        if cursor.is_none() {
            paths.sort();
            return paths;
        }
    }
}

/// Returns the views that `members` have of one team's folder, which holds some files.
async fn team_views<const N: usize>(members: [TeamFolder; N]) -> (TempDir, [ScopedStore; N]) {
    let directory = tempfile::tempdir().unwrap();
    let store = DirStore::open(directory.path()).unwrap();
    let homes = Homes::open(store).await.unwrap();
    let view = |folder| {
        let team = Owner::Team("t".into());
        ScopedStore::new(
            homes.clone(),
            &Owner::Operator,
            &team,
            Size::mib(1),
            View::of_team(folder),
        )
    };

    let writer = view(TeamFolder::new("t").writes("."));
    for path in ["docs/a", "secret/b", "top"] {
        put(&writer, path, "x", Attributes::new()).await.unwrap();
    }
    (directory, members.map(view))
}

#[tokio::test]
async fn pages_of_any_size_list_files_and_directories_and_nothing_else() {
    let (directory, home) = new_home().await;
    home.mkdir("d").await.unwrap();
    home.mkdir("d/empty").await.unwrap();
    put(&home, "d/f", "x", Attributes::new()).await.unwrap();
    put(&home, "d/implied/g", "x", Attributes::new())
        .await
        .unwrap();
    let on_disk = directory.path().join("operator/home/d");
    fs::create_dir(on_disk.join("left by a crash")).unwrap();
    std::os::unix::fs::symlink("f", on_disk.join("link")).unwrap();

    for limit in 1..6 {
        let paths = listed(&home, "d", limit).await;
        assert_eq!(paths, ["d/empty/", "d/f", "d/implied/"]);
    }
    assert!(listed(&home, "d/empty", 1).await.is_empty());
}

#[tokio::test]
async fn an_entry_that_stays_is_listed_once_although_others_come_and_go() {
    let (directory, home) = new_home().await;
    home.mkdir("d").await.unwrap();
    let on_disk = directory.path().join("operator/home/d");
    for index in 0..500 {
        fs::write(on_disk.join(format!("stays-{index}")), "").unwrap();
        fs::write(on_disk.join(format!("goes-{index}")), "").unwrap();
    }

    let mut paths = Vec::new();
    let mut cursor = None;
    for index in 0.. {
        let page = page_of(&home, "d", cursor, 10).await;
        paths.extend(page.entries.into_iter().map(|entry| entry.path));
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
        fs::remove_file(on_disk.join(format!("goes-{index}"))).unwrap();
        fs::write(on_disk.join(format!("comes-{index}")), "").unwrap();
    }

    paths.retain(|path| path.starts_with("d/stays"));
    assert_eq!(paths.len(), 500);
    paths.sort();
    paths.dedup();
    assert_eq!(paths.len(), 500);
}

#[tokio::test]
async fn only_a_directory_has_pages() {
    let (_directory, home) = new_home().await;
    assert!(listed(&home, "", 1).await.is_empty());
    put(&home, "f", "x", Attributes::new()).await.unwrap();

    for path in ["f", "none"] {
        let listed = home.list_page(path, PageRequest::at(None)).await;
        assert_eq!(listed.err().unwrap().kind(), ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn a_cursor_that_no_listing_gave_is_refused() {
    let (_directory, home) = new_home().await;
    home.mkdir("d").await.unwrap();

    for cursor in ["", "7", "s:", "s:../x", "s:-1", "s:18446744073709551615"] {
        let request = PageRequest::at(Some(cursor.into()));
        let error = home.list_page("d", request).await.err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{cursor}");
    }
}

#[tokio::test]
async fn a_members_folders_are_listed_once_whether_or_not_they_are_stored() {
    let grants = TeamFolder::new("t")
        .reads(".")
        .writes("docs")
        .writes("new/deep");
    let (_directory, [member]) = team_views([grants]).await;

    for limit in 1..6 {
        let paths = listed(&member, "", limit).await;
        assert_eq!(paths, ["docs/", "new/", "secret/", "top"]);
    }
    assert_eq!(listed(&member, "new", 1).await, ["new/deep/"]);
}

#[tokio::test]
async fn no_cursor_shows_a_member_what_is_not_granted() {
    let grants = TeamFolder::new("t").reads("docs");
    let (_directory, [member]) = team_views([grants]).await;

    assert_eq!(listed(&member, "", 1).await, ["docs/"]);
    let page = page_of(&member, "", Some("s:0".into()), 1).await;
    assert!(page.entries.is_empty() && page.next.is_none());
}
