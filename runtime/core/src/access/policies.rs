//! All of a host's policies, indexed so that a question costs a few look-ups.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::globs::{Pattern, PatternSet};
use super::{Caller, Naming, Policy, PolicyScope};
use crate::resource::{Operations, Result, Uri};

/// All of a host's policies at one moment.
#[derive(Default)]
pub struct Policies {
    by_scheme: BTreeMap<String, SchemePolicies>,
}

/// The patterns of every policy on one scheme.
struct SchemePolicies {
    set: PatternSet,
    /// What each pattern of the set denies.
    by_pattern: Vec<Denials>,
    prefixes: PrefixTree,
}

impl Policies {
    /// Compiles the policies, which takes a while.
    pub fn new(policies: Vec<Policy>) -> Result<Self> {
        let mut rules = BTreeMap::<&str, Vec<_>>::new();
        for policy in &policies {
            for (scheme, pattern) in &policy.patterns {
                rules.entry(scheme).or_default().push((pattern, policy));
            }
        }

        let mut by_scheme = BTreeMap::new();
        for (scheme, rules) in rules {
            by_scheme.insert(scheme.to_owned(), SchemePolicies::new(&rules)?);
        }
        Ok(Self { by_scheme })
    }

    /// Returns the operations that are denied to `caller` on `uri`.
    pub(super) fn denied_on(&self, caller: &Caller, uri: &Uri, naming: Naming) -> Operations {
        let mut denied = Operations::default();
        let Some(of_scheme) = self.by_scheme.get(uri.scheme()) else {
            return denied;
        };
        for spelling in naming.possible_spellings(uri) {
            for index in of_scheme.set.covering(spelling.to_bytes()) {
                denied |= of_scheme.by_pattern[index].to(caller);
            }
        }
        denied
    }

    /// Returns the operations that could be denied to `caller` below `uri`, and not on it.
    pub(super) fn denied_below(&self, caller: &Caller, uri: &Uri, naming: Naming) -> Operations {
        let mut denied = Operations::default();
        let Some(of_scheme) = self.by_scheme.get(uri.scheme()) else {
            return denied;
        };
        for spelling in naming.possible_spellings(uri) {
            let folder = spelling.to_bytes();
            denied |= of_scheme.prefixes.denied_below(caller, &folder);
        }
        denied
    }

    /// Whether any of `operations` is denied to `caller` anywhere in `scheme`.
    pub(super) fn deny_any(&self, caller: &Caller, scheme: &str, operations: Operations) -> bool {
        let of_scheme = self.by_scheme.get(scheme);
        of_scheme.is_some_and(|it| it.prefixes.anywhere.to(caller).overlaps(operations))
    }
}

impl SchemePolicies {
    fn new(rules: &[(&Pattern, &Policy)]) -> Result<Self> {
        let mut prefixes = PrefixTree::default();
        // A pattern that several policies have is matched once.
        let mut by_text = BTreeMap::new();
        for &(pattern, policy) in rules {
            prefixes.add(pattern, policy);
            let entry = by_text.entry(pattern.text());
            let (_, denials) = entry.or_insert_with(|| (pattern, Denials::default()));
            denials.add(policy);
        }

        let (patterns, by_pattern): (Vec<_>, _) = by_text.into_values().unzip();
        Ok(Self {
            set: PatternSet::new(patterns)?,
            by_pattern,
            prefixes,
        })
    }
}

/// The plain names that patterns begin with. It answers `Pattern::may_match_below` for all of
/// them in one walk.
struct PrefixTree {
    /// The first is the root. They refer to each other by index, so that dropping a deep tree takes
    /// no recursion.
    nodes: Vec<PrefixNode>,
    anywhere: Denials,
}

#[derive(Default)]
struct PrefixNode {
    children: BTreeMap<Vec<u8>, usize>,
    /// What the patterns deny whose plain names lead further down.
    further_down: Denials,
    /// What the patterns deny whose plain names end here, by their [depth](Pattern::depth).
    ending_here: BTreeMap<Option<usize>, Denials>,
}

impl Default for PrefixTree {
    fn default() -> Self {
        Self {
            nodes: vec![PrefixNode::default()],
            anywhere: Denials::default(),
        }
    }
}

impl PrefixTree {
    fn add(&mut self, pattern: &Pattern, policy: &Policy) {
        self.anywhere.add(policy);

        let mut index = 0;
        for name in pattern.prefix() {
            let unused = self.nodes.len();
            let node = &mut self.nodes[index];
            node.further_down.add(policy);
            index = *node.children.entry(name.clone().into()).or_insert(unused);
            if index == unused {
                self.nodes.push(PrefixNode::default());
            }
        }
        let by_depth = &mut self.nodes[index].ending_here;
        by_depth.entry(pattern.depth()).or_default().add(policy);
    }

    fn denied_below(&self, caller: &Caller, folder: &[u8]) -> Operations {
        let mut names = folder.split(|&byte| byte == b'/');
        let folder_depth = names.clone().count();

        let mut denied = Operations::default();
        let mut node = &self.nodes[0];
        loop {
            for (depth, denials) in &node.ending_here {
                if depth.is_none_or(|depth| folder_depth < depth) {
                    denied |= denials.to(caller);
                }
            }
            let Some(name) = names.next() else {
                denied |= node.further_down.to(caller);
                return denied;
            };
            match node.children.get(name) {
                Some(&child) => node = &self.nodes[child],
                None => return denied,
            }
        }
    }
}

/// What some policies deny, by whom they bind.
#[derive(Default)]
struct Denials {
    all: Schedule,
    by_user: BTreeMap<String, Schedule>,
    by_team: BTreeMap<String, TeamDenials>,
}

#[derive(Default)]
struct TeamDenials {
    whole_team: Schedule,
    by_project: BTreeMap<String, Schedule>,
    /// Those of all its projects together, for a member of `team:*`.
    any_project: Schedule,
}

impl Denials {
    fn add(&mut self, policy: &Policy) {
        match &policy.scope {
            PolicyScope::All => self.all.add(policy),
            PolicyScope::User(id) => self.by_user.entry(id.clone()).or_default().add(policy),
            PolicyScope::Team(team) => {
                let of_team = self.by_team.entry(team.clone()).or_default();
                of_team.whole_team.add(policy);
            }
            PolicyScope::Project { team, project } => {
                let of_team = self.by_team.entry(team.clone()).or_default();
                of_team.any_project.add(policy);
                let of_project = of_team.by_project.entry(project.clone()).or_default();
                of_project.add(policy);
            }
        }
    }

    /// Returns the operations that are denied to `caller` at this moment.
    fn to(&self, caller: &Caller) -> Operations {
        let mut denied = self.all.now();
        let Some(person) = caller.person() else {
            return denied;
        };
        if let Some(of_user) = self.by_user.get(person.id()) {
            denied |= of_user.now();
        }
        if self.by_team.is_empty() {
            return denied;
        }

        for membership in person.memberships() {
            let (team, project) = membership.split_once(':').unwrap_or((membership, ""));
            let Some(of_team) = self.by_team.get(team) else {
                continue;
            };
            denied |= of_team.whole_team.now();
            if project == "*" {
                denied |= of_team.any_project.now();
            } else if let Some(of_project) = of_team.by_project.get(project) {
                denied |= of_project.now();
            }
        }
        denied
    }
}

/// What some policies deny, by when they bind.
#[derive(Default)]
struct Schedule {
    always: Operations,
    periods: Vec<Period>,
}

#[derive(PartialEq)]
struct Period {
    from: Option<SystemTime>,
    until: Option<SystemTime>,
    operations: Operations,
}

impl Schedule {
    fn add(&mut self, policy: &Policy) {
        let period = Period {
            from: policy.from,
            until: policy.until,
            operations: policy.operations,
        };
        if period.from.is_none() && period.until.is_none() {
            self.always |= period.operations;
        } else if !self.periods.contains(&period) {
            self.periods.push(period);
        }
    }

    fn now(&self) -> Operations {
        let mut denied = self.always;
        if self.periods.is_empty() {
            return denied;
        }
        let now = SystemTime::now();
        for period in &self.periods {
            let has_begun = period.from.is_none_or(|from| from <= now);
            if has_begun && period.until.is_none_or(|until| now <= until) {
                denied |= period.operations;
            }
        }
        denied
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATTERNS: [&str; 8] = [
        "x:/a",
        "x:/a/b/c",
        "x:/a/*",
        "x:/a/*/c",
        "x:/a/**",
        "x:/**/c",
        "x:/b/{c,d/e}",
        "x:/*/b",
    ];

    fn policy(pattern: &str) -> Policy {
        Policy::new(PolicyScope::All, &[pattern.to_owned()]).unwrap()
    }

    fn covers(policy: &Policy, path: &[u8]) -> bool {
        let patterns = policy.patterns.iter().map(|(_, pattern)| pattern);
        PatternSet::new(patterns).unwrap().covers(path)
    }

    #[test]
    fn the_tree_of_prefixes_agrees_with_each_pattern() {
        for (first, second) in PATTERNS.iter().flat_map(|a| PATTERNS.map(|b| (*a, b))) {
            let policies = [policy(first), policy(second)];
            let patterns = policies.each_ref().map(|policy| &policy.patterns[0].1);
            let mut tree = PrefixTree::default();
            tree.add(patterns[0], &policies[0]);
            tree.add(patterns[1], &policies[1]);

            for folder in ["", "/a", "/a/b", "/a/x", "/a/b/c", "/b", "/b/d", "/z/z"] {
                let bytes = folder.as_bytes();
                let expected = patterns.iter().any(|it| it.may_match_below(bytes));
                let denied = tree.denied_below(&Caller::operator(), bytes);
                assert_eq!(!denied.is_empty(), expected, "{first} {second} {folder}");
            }
        }
    }

    #[test]
    fn two_stars_at_the_end_cover_what_is_in_a_folder_and_not_the_folder() {
        let policy = policy("x:/a/**");
        assert!(covers(&policy, b"/a/b") && covers(&policy, b"/a/b/c"));
        assert!(!covers(&policy, b"/a") && !covers(&policy, b"/ab"));
    }

    #[test]
    fn a_full_part_of_wildcards_compiles_and_the_next_part_is_matched_too() {
        let long = "?*".repeat(500);
        let policies: Vec<_> = (0..40).map(|n| policy(&format!("x:/{n}/{long}"))).collect();
        let set = PatternSet::new(policies.iter().map(|it| &it.patterns[0].1)).unwrap();

        let path = format!("/39/{}", "a".repeat(500));
        assert_eq!(set.covering(path.into_bytes()), [39]);
    }
}
