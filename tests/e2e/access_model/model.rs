//! What the rules allow, and where a path really leads, worked out in the plainest way.
//!
//! It shares no code with the daemon, so that a fault there is not repeated here.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use crate::gate::rules::{Grant, Rules, Token};
use crate::gate::store::{Node, Tree};

pub const READS: [&str; 4] = ["get", "list", "resolve", "watch"];
pub const WRITES: [&str; 5] = ["put", "delete", "mkdir", "move", "copy"];

/// A path that passes more links than this is taken for a loop.
const MAX_LINKS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    None,
    WayDown,
    Allowed,
}

pub struct Model {
    rules: Rules,
    /// The reaches that have been worked out, since matching globs plainly is slow.
    known: RefCell<BTreeMap<String, Reach>>,
}

impl Model {
    /// A token's root also stands for the real path that it has in `tree`. A grant's does not.
    pub fn new(mut rules: Rules, tree: &Tree) -> Self {
        for token in &mut rules.tokens {
            for roots in [&mut token.read, &mut token.write] {
                for root in roots.clone() {
                    roots.push(Route::of(&root, tree, LastLink::Follow).end);
                }
            }
        }
        Self {
            rules,
            known: RefCell::default(),
        }
    }

    pub fn reach(&self, operation: &str, path: &Path) -> Reach {
        let mut known = self.known.borrow_mut();
        let entry = known.entry([operation, path.to_str().unwrap()].concat());
        *entry.or_insert_with(|| self.work_out_reach(operation, path))
    }

    fn work_out_reach(&self, operation: &str, path: &Path) -> Reach {
        if self.denies(operation, path) {
            return Reach::None;
        }
        let mut reach = Reach::Allowed;
        if self.rules.is_for_person() {
            reach = granted_reach(&self.rules.grants, operation, path);
        }
        let mut rooted = None;
        for token in &self.rules.tokens {
            // A token with no roots has those of the token that made it.
            if !token.read.is_empty() || !token.write.is_empty() {
                rooted = Some(token);
            }
            let rooted = rooted.unwrap_or(token);
            reach = reach.min(token_reach(
                rooted,
                &self.rules.grants,
                &token.hide,
                operation,
                path,
            ));
        }
        reach
    }

    pub fn allows(&self, operation: &str, path: &Path) -> bool {
        self.reach(operation, path) == Reach::Allowed
    }

    /// Returns the paths that the caller's grants and tokens name, which need not exist.
    pub fn roots(&self) -> Vec<&Path> {
        let granted = self.rules.grants.iter().filter_map(|it| it.path.as_ref());
        let tokens = self.rules.tokens.iter();
        let of_tokens = tokens.flat_map(|token| token.read.iter().chain(&token.write));
        granted.chain(of_tokens).map(PathBuf::as_path).collect()
    }

    /// Whether a policy denies it.
    pub fn denies(&self, operation: &str, path: &Path) -> bool {
        self.rules.policies.iter().any(|policy| {
            let is_in_scope = match policy.scope {
                "all" => true,
                "user:ana" | "team:web" => self.rules.is_for_person(),
                _ => false,
            };
            is_in_scope && includes(policy.operation, operation) && covers(&policy.glob, path)
        })
    }

    pub fn allows_all_reads(&self, path: &Path) -> bool {
        READS.iter().all(|operation| self.allows(operation, path))
    }

    pub fn allows_everything(&self, path: &Path) -> bool {
        self.allows_all_reads(path) && WRITES.iter().all(|it| self.allows(it, path))
    }

    /// Whether any operation reaches `path` or something below it, so that its name is no secret.
    pub fn knows_of(&self, path: &Path) -> bool {
        let mut operations = READS.iter().chain(&WRITES);
        operations.any(|operation| self.reach(operation, path) != Reach::None)
    }
}

fn includes(granted: &str, operation: &str) -> bool {
    match granted {
        "*" => true,
        "read" => READS.contains(&operation),
        "write" => WRITES.contains(&operation),
        _ => granted == operation,
    }
}

fn reach_from(root: &Path, path: &Path) -> Reach {
    if path.starts_with(root) {
        Reach::Allowed
    } else if root.starts_with(path) {
        Reach::WayDown
    } else {
        Reach::None
    }
}

fn granted_reach(grants: &[Grant], operation: &str, path: &Path) -> Reach {
    let mut reach = Reach::None;
    for grant in grants {
        if includes(grant.operation, operation) {
            let root = grant.path.as_deref().unwrap_or(Path::new("/"));
            reach = reach.max(reach_from(root, path));
        }
    }
    reach
}

/// Returns the reach of the roots of `token`, less what `hide` matches below them. With no roots
/// of its own, the paths of its maker's `grants` count as roots for that.
fn token_reach(
    token: &Token,
    grants: &[Grant],
    hide: &[String],
    operation: &str,
    path: &Path,
) -> Reach {
    let mut write = token.write.clone();
    if token.read.is_empty() && write.is_empty() {
        write.push("/".into());
        write.extend(grants.iter().filter_map(|grant| grant.path.clone()));
    }

    for root in token.read.iter().chain(&write) {
        if let Ok(below) = path.strip_prefix(root)
            && hide.iter().any(|glob| covers(Path::new(glob), below))
        {
            return Reach::None;
        }
    }

    let mut roots = write;
    if READS.contains(&operation) {
        roots.extend(token.read.clone());
    }
    let reaches = roots.iter().map(|root| reach_from(root, path));
    reaches.max().unwrap_or(Reach::None)
}

/// Whether `glob` matches `path` or a folder above it.
fn covers(glob: &Path, path: &Path) -> bool {
    let glob = names(glob);
    let path = names(path);
    (1..=path.len()).any(|length| matches(&glob, &path[..length]))
}

fn names(path: &Path) -> Vec<&str> {
    path.iter().map(|name| name.to_str().unwrap()).collect()
}

fn matches(glob: &[&str], path: &[&str]) -> bool {
    match (glob, path) {
        ([], []) => true,
        (["**"], _) => !path.is_empty(),
        (["**", rest @ ..], _) => (0..path.len()).any(|skip| matches(rest, &path[skip..])),
        ([pattern, glob @ ..], [name, path @ ..]) => {
            matches_name(pattern, name) && matches(glob, path)
        }
        _ => false,
    }
}

/// A pattern has at most one `*`.
fn matches_name(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|it| it.ends_with(end)),
        None => pattern == name,
    }
}

/// Whether a link that is a path's last name is followed.
#[derive(Clone, Copy, PartialEq)]
pub enum LastLink {
    Follow,
    Keep,
}

/// Where a path leads.
pub struct Route {
    /// The real path. Past a name that is missing or no folder, it goes on as it was written.
    pub end: PathBuf,
    /// Each real path that was looked at on the way, links included.
    pub passed: Vec<PathBuf>,
    /// Whether the path leads nowhere that can be named: into a loop, or up from what is no folder.
    pub is_lost: bool,
}

impl Route {
    pub fn of(path: &Path, tree: &Tree, last_link: LastLink) -> Self {
        let mut route = Self {
            end: PathBuf::new(),
            passed: Vec::new(),
            is_lost: false,
        };
        let mut links_followed = 0;
        let mut rest = path.to_owned();

        while let Some(component) = rest.components().next() {
            let mut after: PathBuf = rest.components().skip(1).collect();
            if component == Component::ParentDir {
                route.is_lost |= tree.get(&route.end) != Some(&Node::Folder);
                route.end.pop();
            } else {
                route.end.push(component);
            }
            route.passed.push(route.end.clone());

            let is_kept = last_link == LastLink::Keep && after.as_os_str().is_empty();
            if let Some(Node::Link(target)) = tree.get(&route.end)
                && !is_kept
            {
                links_followed += 1;
                if links_followed > MAX_LINKS {
                    route.is_lost = true;
                    break;
                }
                route.end.pop();
                after = target.join(after);
            }
            rest = after;
        }
        route
    }
}
