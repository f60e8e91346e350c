use super::grant::Grant;

/// A grant a line. Covering is transitive, or passing a grant on could widen it.
pub fn grants(text: &str) {
    let grants: Vec<_> = text
        .lines()
        .filter_map(|line| Grant::parse(line).ok())
        .take(3)
        .collect();
    let covers = |held: &Grant, wanted: &Grant| held.covers(&wanted.subject, &wanted.operation);
    for grant in &grants {
        assert!(
            covers(grant, grant)
                && Grant::parse(&grant.to_string()).is_ok_and(|again| again == *grant)
        );
    }
    if let [a, b, c] = &grants[..] {
        assert!(!covers(a, b) || !covers(b, c) || covers(a, c));
    }
}
