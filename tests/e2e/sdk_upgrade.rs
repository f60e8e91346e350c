//! `alcove provider upgrade-sdk`. `tests/interop` builds what it upgrades.

use std::fs;

use crate::support::*;

const OLD_WIT: &str = "package alcove:provider@0.1.0;";

#[test]
fn a_new_project_is_up_to_date() {
    let site = Site::new();
    site.run("alcove provider new notes");

    assert_has(&site.run("alcove provider upgrade-sdk notes"), "up to date");
    assert!(!site.has("notes/sdk.old"));
}

#[test]
fn an_old_sdk_is_replaced_and_no_file_is_lost() {
    let site = Site::new();
    site.run("alcove provider new fresh");
    let own = ["src/lib.rs", "Cargo.toml", "sdk/NOTES.md", "sdk.old/mine"];
    let replaced = ["sdk/src/lib.rs", "sdk/src/http.rs"];
    for path in own.iter().chain(&replaced) {
        site.put(&format!("notes/{path}"), path);
    }
    site.put("notes/sdk/wit/provider.wit", OLD_WIT);

    assert_has(&site.run("alcove provider upgrade-sdk notes"), "sdk.old.2");

    for path in own {
        assert_eq!(site.text(&format!("notes/{path}")), path);
    }
    for path in replaced {
        assert_eq!(site.text(&format!("notes/sdk.old.2/{path}")), path);
    }
    fs::remove_file(site.path("notes/sdk/NOTES.md")).unwrap();
    site.run("diff -r fresh/sdk notes/sdk");
}

#[test]
fn only_our_wit_is_replaced_in_another_language() {
    let site = Site::new();
    site.run("alcove provider new notes --lang python");
    let wit = "notes/wit/deps/alcove/provider.wit";
    let current = site.text(wit);
    site.put(wit, OLD_WIT);
    site.put("notes/wit/world.wit", "mine");

    site.run("alcove provider upgrade-sdk notes");

    assert!(site.text(wit) == current);
    assert_eq!(site.text("notes/wit/world.wit"), "mine");
    let kept = site.text("notes/sdk.old/wit/deps/alcove/provider.wit");
    assert_eq!(kept, OLD_WIT);
}

#[test]
fn a_folder_with_no_copy_of_its_own_is_left_alone() {
    let site = Site::new();
    site.put("other/sdk/src/lib.rs", "another SDK");
    let refusal = site.run_failing("alcove provider upgrade-sdk other");
    assert_has(&refusal, "no copy of the SDK");

    site.put("shared/wit/provider.wit", OLD_WIT);
    site.link("sdk", "shared");
    assert_has(
        &site.run_failing("alcove provider upgrade-sdk"),
        "is a link",
    );
    assert_eq!(site.text("shared/wit/provider.wit"), OLD_WIT);
}
