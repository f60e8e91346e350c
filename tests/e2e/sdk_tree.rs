//! The SDK's tree helper and `resources` against the real host, through the guests `drive` and
//! `view` in `tests/guests/toolkit`.

use crate::support::*;

/// Returns a site whose `view:` shows the `work` directory.
fn site() -> Site {
    let site = Site::new();
    site.configure(&format!(
        "[[plugins]]
         source = {:?}
         config.root = 'file://$WORK'
         allow.resources = [{{ uri = 'file://$WORK', write = true }}]",
        guest("toolkit_view")
    ));
    site
}

/// Asserts that the cases of delete, mkdir, move and copy passed, and so were not skipped.
#[track_caller]
fn assert_trees_passed(verdicts: &Value) {
    let outcome = |case: &str| {
        let mut verdicts = verdicts.as_array().unwrap().iter();
        verdicts.find(|it| it["case"] == case).unwrap()["outcome"].clone()
    };
    for case in [
        "a_directory_is_deleted_only_when_recursive",
        "mkdir_makes_parents_and_stops_at_a_file",
        "a_tree_is_copied_and_moved_but_not_into_itself",
    ] {
        assert_eq!(outcome(case), "pass", "{case}");
    }
}

#[test]
fn a_provider_with_only_the_primitives_passes_provider_check() {
    let component = guest("toolkit_drive");
    let command = format!("alcove provider check --json {}", component.display());

    let report: Value = serde_json::from_str(&Site::new().run(&command)).unwrap();

    assert_trees_passed(&report["drive"]);
}

#[tokio::test]
async fn a_view_of_another_scheme_passes_the_suite() {
    let daemon = site().serve(&[]);

    let url = daemon.url(&daemon.token());
    let printed = daemon.run(&format!("alcove suite {url} view:///"));

    let verdicts: Value = serde_json::from_str(&printed).unwrap();
    assert_trees_passed(&verdicts);
    assert!(!printed.contains("\"fail\""), "{printed}");
}

#[tokio::test]
async fn a_recursive_delete_does_not_follow_a_link() {
    let daemon = site().serve(&[]);
    daemon.put("kept/f", "x");
    daemon.put("d/f", "x");
    daemon.link("d/link", "../kept");
    let client = daemon.operator().await;

    client.delete("view:///d", true).await.unwrap();

    assert!(!daemon.has("d"));
    assert_eq!(daemon.text("kept/f"), "x");
}

#[tokio::test]
async fn a_tree_with_a_link_to_a_directory_is_refused_before_any_of_it_moves() {
    let daemon = site().serve(&[]);
    daemon.put("d/f", "x");
    daemon.link("d/link", ".");
    let client = daemon.operator().await;

    let moved = client.rename("view:///d", "view:///e").await;

    moved.fails(UNSUPPORTED, "is a link");
    assert!(daemon.has("d/f") && !daemon.has("e"));
}
