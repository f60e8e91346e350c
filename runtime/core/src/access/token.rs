//! How a token cuts down the access of its maker.

use std::sync::Arc;

use super::globs::{Pattern, PatternSet};
use super::spelling::team_of;
use super::{Naming, Reach, Roots};
use crate::resource::{Error, Group, Operation, Operations, Result, Uri};

/// The most roots that a token is given. Each may bring its real path with it.
const MAX_ROOTS: usize = 64;

/// The most bytes in all of those roots together. Each name takes a node of a trie.
const MAX_ROOT_BYTES: usize = 16 * 1024;

/// About what a node of that trie takes in memory, in bytes.
const NODE_BYTES: usize = 256;

/// The most tokens in a chain, each made by the one before. A call is judged by each of them.
const MAX_LINEAGE: usize = 8;

/// The most globs that one token hides. They are matched at each of its calls.
const MAX_HIDDEN: usize = 64;

/// The most bytes in all of those globs together, for the same reason.
const MAX_HIDDEN_BYTES: usize = 2 * 1024;

/// A token that `token create` made, as far as a call needs to know it.
pub struct TokenScope {
    /// What `token revoke` takes. It is no secret.
    pub id: String,
    /// What the audit log calls it.
    pub name: String,
    pub narrowing: Narrowing,
    /// The token that made this one, if one did. Its narrowing binds this one too.
    pub parent: Option<Arc<TokenScope>>,
}

impl TokenScope {
    /// Returns this token, the one that made it, and so on.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |token| token.parent.as_deref())
    }

    /// Fails if the chain that ends in this token would cost too much at each call.
    pub fn check_lineage(&self) -> Result<()> {
        if self.lineage().count() > MAX_LINEAGE {
            return Err(Error::invalid(format!(
                "a chain of tokens, each made by the one before, is {MAX_LINEAGE} long at most"
            )));
        }
        Ok(())
    }

    pub(super) fn narrowings(&self) -> impl Iterator<Item = &Narrowing> {
        self.lineage().map(|token| &token.narrowing)
    }
}

/// One token's `--read`, `--write` and `--hide`. The default narrows nothing.
#[derive(Default)]
pub struct Narrowing {
    /// If it is empty, the token has all of its maker's roots.
    roots: Roots,
    root_uris: Vec<Uri>,
    hidden: Vec<Pattern>,
    hidden_set: PatternSet,
}

impl Narrowing {
    /// Compiles a narrowing, which takes a while if it hides anything.
    pub fn new(read: &[Uri], write: &[Uri], hide: &[String]) -> Result<Self> {
        check_hidden_limits(hide)?;

        let mut roots = Roots::default();
        for root in read {
            roots.insert(root, Operations::all().in_group(Group::Read));
        }
        for root in write {
            roots.insert(root, Operations::all());
        }

        let root_uris: Vec<_> = read.iter().chain(write).cloned().collect();
        if let Some(root) = root_uris.iter().find(|root| root.query().is_some()) {
            return Err(Error::invalid(format!(
                "{root} cannot be a token's root, since it has a query"
            )));
        }

        let hidden: Result<Vec<_>> = hide.iter().map(|glob| parse_hidden(glob)).collect();
        let hidden = hidden?;
        Ok(Self {
            roots,
            root_uris,
            hidden_set: PatternSet::new(&hidden)?,
            hidden,
        })
    }

    /// Fails if a token may not be given so many roots, or such long ones.
    pub fn check_given_roots<'a>(roots: impl Iterator<Item = &'a String> + Clone) -> Result<()> {
        let bytes: usize = roots.clone().map(String::len).sum();
        if roots.count() > MAX_ROOTS || bytes > MAX_ROOT_BYTES {
            return Err(Error::invalid(format!(
                "a token has at most {MAX_ROOTS} roots, of {MAX_ROOT_BYTES} bytes together"
            )));
        }
        Ok(())
    }

    /// Returns about how many bytes of memory it takes.
    pub fn weight(&self) -> usize {
        let names = self.root_uris.iter().flat_map(Uri::names);
        names.map(|name| NODE_BYTES + 3 * name.len()).sum()
    }

    /// Returns the URIs of `--read` and `--write`.
    pub fn roots(&self) -> &[Uri] {
        &self.root_uris
    }

    pub(super) fn reach(&self, operation: Operation, uri: &Uri, naming: Naming) -> Reach {
        let mut reach = Reach::Allowed;
        if !self.roots.is_empty() {
            reach = self.roots.reach(operation, uri, naming);
        }
        if reach != Reach::None && self.hides(uri) {
            return Reach::None;
        }
        reach
    }

    pub(super) fn hides_anything(&self) -> bool {
        !self.hidden.is_empty()
    }

    pub(super) fn file_tops(&self, operation: Operation) -> Vec<Uri> {
        self.roots.file_tops(operation)
    }

    fn hides(&self, uri: &Uri) -> bool {
        if self.hidden.is_empty() {
            return false;
        }
        let paths = self.paths_from_roots(uri);
        let mut below_roots = paths.iter().filter(|path| !path.is_empty());
        below_roots.any(|path| self.hidden_set.covers(path))
    }

    /// Whether something below `uri` could be hidden, though `uri` is not.
    pub(super) fn may_hide_below(&self, uri: &Uri) -> bool {
        if self.hidden.is_empty() {
            return false;
        }
        // Every glob is matched afresh below a root, wherever that root lies.
        let holds_root = |root: &Uri| path_between(uri, root).is_some();
        let may_match_below = |path: &Vec<u8>| {
            path.is_empty() || self.hidden.iter().any(|glob| glob.may_match_below(path))
        };
        self.root_uris.iter().any(holds_root)
            || self.paths_from_roots(uri).iter().any(may_match_below)
    }

    pub(super) fn names_in(&self, uri: &Uri, naming: Naming) -> Vec<&[u8]> {
        self.roots.names_in(uri, naming)
    }

    pub(super) fn allows_more_below(&self, uri: &Uri, naming: Naming) -> bool {
        self.roots.allow_more_below(uri, naming)
    }

    /// Whether it treats some resources of `scheme` otherwise than others.
    pub(super) fn has_path_rules(&self, scheme: &str) -> bool {
        !self.hidden.is_empty() || !self.roots.on_parts_of(scheme).is_empty()
    }

    /// Whether it leaves `operation` on anything of `scheme`.
    pub(super) fn leaves_part(&self, scheme: &str, operation: Operation) -> bool {
        self.roots.is_empty()
            || self.roots.on_all_of(scheme).contains(operation)
            || self.roots.on_parts_of(scheme).contains(operation)
    }

    /// Whether it leaves all of the grant `subject:operation`.
    pub(super) fn leaves_whole(&self, subject: &str, operation: &str) -> bool {
        if !self.hidden.is_empty() {
            return false;
        }
        if self.roots.is_empty() {
            return true;
        }
        // An operation that the host does not know could be anything.
        let needed = Operations::from_name(operation).unwrap_or_else(Operations::all);
        let left = self.roots.on_all_of(&subject.to_ascii_lowercase());
        needed.iter().all(|operation| left.contains(operation))
    }

    /// Returns the path to `uri` from each root that it is in. A token with no roots has the top of
    /// each scheme and of each team's folder.
    fn paths_from_roots(&self, uri: &Uri) -> Vec<Vec<u8>> {
        if self.root_uris.is_empty() {
            let names: Vec<_> = names_in_tree(uri).collect();
            return vec![names.join(&b'/')];
        }
        let roots = self.root_uris.iter();
        roots.filter_map(|root| path_between(root, uri)).collect()
    }
}

fn check_hidden_limits(hide: &[String]) -> Result<()> {
    let bytes: usize = hide.iter().map(String::len).sum();
    if hide.len() > MAX_HIDDEN || bytes > MAX_HIDDEN_BYTES {
        return Err(Error::invalid(format!(
            "a token hides at most {MAX_HIDDEN} globs, of {MAX_HIDDEN_BYTES} bytes together"
        )));
    }
    Ok(())
}

/// Parses a glob, and refuses one that could never match, since its maker would trust it.
fn parse_hidden(glob: &str) -> Result<Pattern> {
    let trimmed = glob.trim_start_matches("./").trim_end_matches('/');
    let is_uri = trimmed
        .split_once(":/")
        .is_some_and(|(scheme, _)| Uri::is_scheme(scheme));
    if is_uri || !trimmed.split('/').all(|name| Uri::is_name(name.as_bytes())) {
        return Err(Error::invalid(format!(
            "{glob:?} would hide nothing: a glob matches below each root, as \"**/.env\" does"
        )));
    }
    Pattern::parse(trimmed)
}

/// Returns the names from `top` down to `uri`, joined by `/`, if `uri` could be at or below `top`.
fn path_between(top: &Uri, uri: &Uri) -> Option<Vec<u8>> {
    let team_name = |uri| team_of(uri).map(|(name, _)| name);
    if top.scheme() != uri.scheme() || team_name(top) != team_name(uri) {
        return None;
    }

    let mut names = names_in_tree(uri);
    if !names_in_tree(top).all(|name| names.next() == Some(name)) {
        return None;
    }
    Some(names.collect::<Vec<_>>().join(&b'/'))
}

/// Returns the names of `uri` below the top of its scheme, or of its team's folder.
fn names_in_tree(uri: &Uri) -> impl Iterator<Item = &[u8]> {
    uri.names().skip(usize::from(team_of(uri).is_some()))
}
