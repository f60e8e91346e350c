//! The properties of grants that the fuzzer checks.

use super::grant::Grant;

/// Reads up to three grants from `text`, one a line, and panics if they break a property.
///
/// A grant must parse back from its own text, and cover its whole subject only if it has no path.
/// Covering must be transitive, or passing a grant on could widen it.
pub fn grants(text: &str) {
    let grants: Vec<_> = text
        .lines()
        .filter_map(|line| Grant::parse(line).ok())
        .take(3)
        .collect();
    let covers = |held: &Grant, wanted: &Grant| held.covers(&wanted.subject, &wanted.operation);

    for grant in &grants {
        assert_eq!(covers(grant, grant), grant.root.is_none());
        let reparsed = Grant::parse(&grant.to_string()).ok();
        assert_eq!(reparsed.as_ref(), Some(grant));
    }

    if let [a, b, c] = &grants[..]
        && covers(a, b)
        && covers(b, c)
    {
        assert!(covers(a, c));
    }
}
