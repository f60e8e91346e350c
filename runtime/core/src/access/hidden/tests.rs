//! Checks hidden globs against a watch's, which `globset` matches.

use super::{Folder, HiddenGlobs};
use crate::resource::Filter;

const GLOB_NAMES: [&str; 20] = [
    "a",
    "b",
    "ab",
    ".a",
    "é",
    "*",
    "**",
    "a*",
    "*b",
    "*a*b",
    "a**",
    "?",
    "?b",
    "[ab]",
    "[!a]*",
    "[]a-c-]",
    "{a,b/a}",
    "{**/b,*.{a,b}}",
    "\\*",
    "[id]",
];

const PATH_NAMES: [&str; 11] = [
    "a", "b", "ab", "aab", ".a", "b.a", "é", "*", "]", "[id]", "a\nb",
];

/// Returns each path of one to `most` of `names`.
fn paths_of(names: &[&str], most: usize) -> Vec<String> {
    let mut paths: Vec<_> = names.iter().map(ToString::to_string).collect();
    if most > 1 {
        for below in paths_of(names, most - 1) {
            paths.extend(names.iter().map(|name| format!("{name}/{below}")));
        }
    }
    paths
}

fn compile(globs: &[&str]) -> crate::resource::Result<HiddenGlobs> {
    let globs: Vec<_> = globs.iter().map(ToString::to_string).collect();
    HiddenGlobs::new(&globs)
}

/// `root_depths` has the number of names in each root.
fn covers(globs: &HiddenGlobs, path: &str, root_depths: &[usize]) -> bool {
    let mut progress = globs.start();
    path.split('/').enumerate().any(|(depth, name)| {
        let is_root = root_depths.contains(&depth);
        progress.enter(if is_root { Folder::Root } else { Folder::Other });
        progress.read(name.as_bytes())
    })
}

#[track_caller]
fn assert_matches_as_a_watch_does(globs: &[String], paths: &[String]) {
    let hidden = HiddenGlobs::new(globs).unwrap();
    let filter = Filter::new(&[], globs).unwrap();
    for path in paths {
        let expected = filter.excludes(path.as_bytes());
        assert_eq!(covers(&hidden, path, &[0]), expected, "{globs:?} {path:?}");
    }
}

#[test]
fn a_hidden_glob_matches_what_a_watch_excludes() {
    let paths = [paths_of(&PATH_NAMES, 2), paths_of(&["a", "b", "ab"], 3)].concat();
    let is_plain = |glob: &String| {
        // `globset` reads a `**` that begins a group as if it began the glob, and it leaves a `\`
        // alone when it escapes a glob that is also to be matched literally.
        let is_misescaped = glob.contains('\\') && glob.contains(['[', '{']);
        !glob.contains("/{**") && !is_misescaped
    };
    for glob in paths_of(&GLOB_NAMES, 2).into_iter().filter(is_plain) {
        assert_matches_as_a_watch_does(&[glob], &paths);
    }
}

#[test]
fn two_stars_stand_for_any_number_of_names() {
    let paths = paths_of(&["a", "b", "c"], 5);
    for glob in paths_of(&["a", "b", "**"], 4) {
        assert_matches_as_a_watch_does(&[glob], &paths);
    }
}

#[test]
fn globs_do_not_run_into_each_other_wherever_a_word_ends() {
    let paths = paths_of(&["a", "b", "ab", "c"], 4);
    for padding in 50..70 {
        let globs = ["x".repeat(padding), "c/a*".into(), "b/**/ab".into()];
        assert_matches_as_a_watch_does(&globs, &paths);
    }
}

#[test]
fn a_glob_begins_afresh_below_each_root() {
    let globs = compile(&["a/b"]).unwrap();
    assert!(!covers(&globs, "x/a/b", &[0]));
    assert!(covers(&globs, "x/a/b", &[0, 1]));
    assert!(covers(&globs, "a/b/c", &[0, 1]));
    assert!(!covers(&globs, "a/b/c", &[1]));
}

#[test]
fn an_empty_alternative_counts() {
    let globs = compile(&[".env{,.local}"]).unwrap();
    assert!(covers(&globs, ".env", &[0]));
    assert!(covers(&globs, ".env.local", &[0]));
}

#[test]
fn groups_that_would_multiply_are_refused_before_they_do() {
    for glob in ["{a,b}".repeat(32), "{,}".repeat(32)] {
        let error = compile(&[&glob]).err().unwrap();
        assert!(error.to_string().contains("2048 characters"), "{error}");
    }
}

#[test]
fn a_glob_that_could_not_be_honoured_is_refused() {
    let uri = "file:///a";
    for glob in [
        "",
        "/a",
        "a/../b",
        uri,
        "a{",
        "[a",
        "[é]",
        "[[:alpha:]]",
        "a\\",
    ] {
        assert!(compile(&[glob]).is_err(), "{glob}");
    }
}
