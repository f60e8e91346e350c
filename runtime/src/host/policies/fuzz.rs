//! The fuzz target for the rules by path: a policy's row and pattern, and a token's hidden glob.
//!
//! The oracle is the filter of a watch, whose globs have the same syntax.

use std::slice;
use std::sync::Arc;

use alcove_core::access::{Narrowing, Policies, Policy, PolicyScope, TokenScope};
use alcove_core::resource::{Caller, Filter, Operation, Uri};

use super::row;

const ROOT: &str = "x:///";

/// Tries `input` as a row, and as a glob on one line with a path on each line after it.
pub(crate) fn rules(input: &str) {
    check_row(input.as_bytes());

    let mut lines = input.split('\n');
    let glob = lines.next().unwrap_or_default().to_owned();
    let is_path = |path: &&str| path.split('/').all(|name| Uri::is_name(name.as_bytes()));
    let paths: Vec<_> = lines.filter(is_path).collect();
    let Ok(filter) = Filter::new(&[], slice::from_ref(&glob)) else {
        return;
    };

    if let Some(caller) = hiding(&glob) {
        for path in &paths {
            let is_hidden = is_out_of_reach(&caller, path);
            // In a watch, a class can match a slash, and a group can begin with a `**` of its own.
            let may_span_names = glob.contains('[') || glob.contains('{') && glob.contains("**");
            // `globset` leaves a `\` alone when it escapes a glob that is also matched literally.
            let is_misescaped = glob.contains('\\') && glob.contains(['[', '{']);
            let may_differ = is_misescaped || may_span_names && path.contains('/');
            if !may_differ {
                compare(is_hidden, &filter, &glob, path);
            }
        }
    }

    if let Some(caller) = denying(&glob) {
        for path in &paths {
            let is_denied = is_out_of_reach(&caller, path);
            // A pattern is a URI, in which escapes are decoded and empty names are dropped.
            if !glob.contains('%') && is_path(&glob.as_str()) && !glob.contains(['[', '{']) {
                compare(is_denied, &filter, &glob, path);
            }
        }
    }
}

/// A row that may be written means the same once it is stored, and can be compiled. One that could
/// not would keep all the other rows from being enforced.
fn check_row(json: &[u8]) {
    let Ok(written) = row::parse(json) else {
        return;
    };
    let stored = row::parse_stored(json).unwrap();
    assert_eq!(written.is_some(), stored.is_some());
    Policies::new(stored.into_iter().collect()).unwrap();
}

/// A rule covers all that the filter excludes. Only a group can make it cover more, by an empty
/// alternative or by stars that meet across its edge.
fn compare(is_covered: bool, filter: &Filter, glob: &str, path: &str) {
    if filter.excludes(path.as_bytes()) {
        assert!(is_covered, "{glob:?} leaves {path:?} in reach");
    } else if !glob.contains('{') {
        assert!(!is_covered, "{glob:?} covers {path:?}");
    }
}

/// Also checks that the folders above `path` are judged in a way that agrees.
fn is_out_of_reach(caller: &Caller, path: &str) -> bool {
    let access = caller.access();
    let uri = Uri::parse(ROOT).unwrap().join(path.as_ref());
    let is_allowed = access.allows(Operation::Get, &uri);

    for folder in std::iter::successors(uri.parent(), Uri::parent) {
        if is_allowed {
            let is_open = access.allows(Operation::Get, &folder);
            assert!(is_open, "{uri} is allowed inside {folder}, which is not");
        } else {
            let is_all_open = access.allows_tree(Operation::Get, &folder);
            assert!(!is_all_open, "all of {folder} is allowed, but {uri} is not");
        }
    }
    !is_allowed
}

/// Returns `None` if a token may not hide `glob`.
fn hiding(glob: &str) -> Option<Caller> {
    let root = Uri::parse(ROOT).unwrap();
    let narrowing = Narrowing::new(&[root], &[], &[glob.to_owned()]).ok()?;
    Some(with_token(narrowing))
}

/// Returns `None` if a policy may not deny `glob`.
fn denying(glob: &str) -> Option<Caller> {
    let policy = Policy::new(PolicyScope::All, &[format!("{ROOT}{glob}")]).ok()?;
    let policies = Policies::new(vec![policy]).unwrap();
    // No policy binds the operator, but one binds their tokens.
    Some(with_token(Narrowing::default()).with_policies(Arc::new(policies)))
}

fn with_token(narrowing: Narrowing) -> Caller {
    Caller::operator().with_token(Arc::new(TokenScope {
        id: "1".into(),
        name: "agent".into(),
        narrowing,
        parent: None,
    }))
}
