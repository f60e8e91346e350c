//! How a token cuts down the access of its maker.

use std::sync::Arc;

use super::hidden::{self, Folder, HiddenGlobs};
use super::spelling::team_of;
use super::{Caller, Naming, Reach, Roots};
use crate::resource::{Error, Group, Operation, Operations, Result, Uri};

/// The most roots that a token is given. Each may bring its real path with it.
const MAX_ROOTS: usize = 64;

/// The most bytes in all of those roots together. Each name takes a node of a trie.
const MAX_ROOT_BYTES: usize = 16 * 1024;

/// About what a node of that trie takes in memory, in bytes.
const NODE_BYTES: usize = 256;

/// The most tokens in a chain, each made by the one before. A call is judged by each of them.
const MAX_LINEAGE: usize = 8;

/// The most globs that one token hides. They are parsed whenever its file is first read.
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
        let positions = self.narrowings().map(|it| it.hidden.positions());
        if positions.sum::<usize>() > hidden::MAX_POSITIONS {
            return Err(hidden::too_long());
        }
        Ok(())
    }

    pub(super) fn narrowings(&self) -> impl Iterator<Item = &Narrowing> {
        self.lineage().map(|token| &token.narrowing)
    }
}

/// One token's `--read`, `--write` and `--hide`, or a plugin's `allow.resources`. The default
/// narrows nothing.
#[derive(Default)]
pub struct Narrowing {
    /// If it is empty, the token has all of its maker's roots.
    roots: Roots,
    root_uris: Vec<Uri>,
    hidden: HiddenGlobs,
}

impl Narrowing {
    /// Compiles a narrowing, which takes a moment if it hides anything.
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

        Ok(Self {
            roots,
            root_uris,
            hidden: HiddenGlobs::new(hide)?,
        })
    }

    /// Returns the narrowing to `roots`, which hides nothing. There is none for an empty set, since
    /// a narrowing with no roots would leave everything.
    pub fn to_roots(roots: Roots) -> Option<Self> {
        (!roots.is_empty()).then(|| Self {
            roots,
            ..Self::default()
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
        let roots: usize = names.map(|name| NODE_BYTES + 3 * name.len()).sum();
        roots + self.hidden.weight()
    }

    /// Returns the URIs of `--read` and `--write`.
    pub fn roots(&self) -> &[Uri] {
        &self.root_uris
    }

    pub(super) fn reach(
        &self,
        maker: &Caller,
        operation: Operation,
        uri: &Uri,
        naming: Naming,
    ) -> Reach {
        let mut reach = Reach::Allowed;
        if !self.roots.is_empty() {
            reach = self.roots.reach(operation, uri, naming);
        }
        if reach != Reach::None && self.hiding(maker, uri, naming) == Hiding::Here {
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

    /// Whether something below `uri` could be hidden, though `uri` is not.
    pub(super) fn may_hide_below(&self, maker: &Caller, uri: &Uri, naming: Naming) -> bool {
        if self.hidden.is_empty() {
            return false;
        }
        // Every glob is matched afresh below a root, wherever that root lies.
        let holds_root = match &self.root_uris[..] {
            [] => maker.own_roots().any(|roots| roots.lie_below(uri, naming)),
            roots => roots.iter().any(|root| depth_above(uri, root).is_some()),
        };
        holds_root || self.hiding(maker, uri, naming) != Hiding::Nowhere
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

    /// Matches the hidden globs from each root that `uri` is in, all in one pass.
    fn hiding(&self, maker: &Caller, uri: &Uri, naming: Naming) -> Hiding {
        if self.hidden.is_empty() {
            return Hiding::Nowhere;
        }
        let mut root_depths = self.root_depths(maker, uri, naming).into_iter().peekable();
        let mut folder_at = |depth| match root_depths.next_if_eq(&depth) {
            Some(_) => Folder::Root,
            None => Folder::Other,
        };

        let mut progress = self.hidden.start();
        let mut may_match = progress.enter(folder_at(0));
        for (index, name) in names_in_tree(uri).enumerate() {
            if may_match && progress.read(name) {
                return Hiding::Here;
            }
            may_match = progress.enter(folder_at(index + 1));
        }
        if may_match {
            return Hiding::PerhapsBelow;
        }
        Hiding::Nowhere
    }

    /// Returns the number of names in each root that `uri` is in, in order and each once. A token
    /// with no roots has its maker's, and the top of each scheme and of each team's folder.
    fn root_depths(&self, maker: &Caller, uri: &Uri, naming: Naming) -> Vec<usize> {
        let roots = self.root_uris.iter();
        let mut depths: Vec<_> = roots.filter_map(|root| depth_above(root, uri)).collect();
        if self.root_uris.is_empty() {
            let depth = names_in_tree(uri).count();
            let distances = maker
                .own_roots()
                .flat_map(|it| it.distances_to(uri, naming));
            depths.extend(distances.map(|distance| depth - distance));
            depths.push(0);
        }
        depths.sort_unstable();
        depths.dedup();
        depths
    }
}

/// What the hidden globs say of one resource.
#[derive(PartialEq, Eq)]
enum Hiding {
    /// It is hidden, or a folder above it is.
    Here,
    PerhapsBelow,
    Nowhere,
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

/// Returns the number of names in `top`, if `uri` could be at or below it.
fn depth_above(top: &Uri, uri: &Uri) -> Option<usize> {
    let team_name = |uri| team_of(uri).map(|(name, _)| name);
    if top.scheme() != uri.scheme() || team_name(top) != team_name(uri) {
        return None;
    }

    let mut names = names_in_tree(uri);
    let is_above = names_in_tree(top).all(|name| names.next() == Some(name));
    is_above.then(|| names_in_tree(top).count())
}

/// Returns the names of `uri` below the top of its scheme, or of its team's folder.
fn names_in_tree(uri: &Uri) -> impl Iterator<Item = &[u8]> {
    uri.names().skip(usize::from(team_of(uri).is_some()))
}
