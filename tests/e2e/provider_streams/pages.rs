//! The pages that a guest makes.

use alcove::ErrorKind::Failed;

use super::{assert_fails, rogue};
use crate::support::*;

#[tokio::test]
async fn empty_pages_are_passed_over_and_bad_names_left_out() {
    let site = Site::new();
    let session = rogue(&site, json!({})).await;

    let page = session.list_page("rogue://untidy", None).await.unwrap();

    let names: Vec<_> = page.entries.iter().map(|entry| &entry.name).collect();
    assert_eq!(names, ["a", "b"]);
    assert_eq!(page.next, None);
}

#[tokio::test]
async fn a_page_that_breaks_a_rule_fails_its_call_alone() {
    let site = Site::new();
    let session = rogue(&site, json!({ "limits": { "timeout": "60s" } })).await;

    for (action, cause) in [
        ("too-many", "gave 4097 entries for a page of 4096"),
        ("empty", "gave 1000 empty pages in a row"),
        ("circle", "is followed by itself"),
        ("long-cursor", "gave a cursor of over"),
        ("long-etag", "gave an etag of more than"),
    ] {
        let result = session.list_page(&format!("rogue://{action}"), None).await;
        assert_fails(result, Failed, cause);
        session.list_page("rogue://untidy", None).await.unwrap();
    }
}
