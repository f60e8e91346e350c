//! Judges real paths by the caller's grants, token and policies, and by the host's roots.
//!
//! The pipeline has judged a request's URIs as they were spelled. A link can lead from there to
//! anywhere, so each name that a walk looks up is judged here too, before the kernel is asked about
//! it. A refusal therefore says nothing of what exists. The answers all come from
//! [`Access`], and this module only puts the questions.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use alcove_core::access::{Access, Reach};
use alcove_core::resource::{Caller, Error, Operation, Result, Uri, Verb};
use rustix::fs::FileType;

use crate::file::draft::is_draft_of_any_process;

/// The rules that bind one call, for a caller to whom not all paths are alike.
#[derive(Clone)]
pub(in crate::file) struct Rules {
    caller: Caller,
    operation: Operation,
    /// How far the end of a path must be in reach.
    needed: Reach,
}

impl Rules {
    /// Returns `None` if no rule tells one path from another.
    pub fn for_verb(caller: &Caller, verb: &Verb) -> Option<Self> {
        let needed = match verb {
            Verb::List | Verb::ListPage(_) | Verb::Resolve { .. } => Reach::WayDown,
            _ => Reach::Allowed,
        };
        Self::new(caller, verb.operation(), needed)
    }

    /// Returns the rules for the next batch of a watch.
    pub fn for_watch(reader: &Caller) -> Option<Self> {
        Self::new(reader, Operation::Watch, Reach::Allowed)
    }

    fn new(caller: &Caller, operation: Operation, needed: Reach) -> Option<Self> {
        caller.access().has_path_rules("file").then(|| Self {
            caller: caller.clone(),
            operation,
            needed,
        })
    }

    /// Returns a name that is the same for all callers who could be one party: a person with all of
    /// their tokens, or one of the operator's tokens with all that were made from it.
    pub fn holder(&self) -> &str {
        let first_token = self.caller.token().and_then(|token| token.lineage().last());
        let token_id = first_token.map(|token| token.id.as_str());
        self.caller.id().or(token_id).unwrap_or_default()
    }

    /// Returns how far the call's operation is allowed on `path`.
    pub fn reach(&self, path: &Path) -> Reach {
        // The draft of another daemon, or of a dead one, may be that of a hidden file.
        if !self.caller.is_operator() && path.iter().any(is_draft_of_any_process) {
            return Reach::None;
        }

        let uri = Uri::of_file(path);
        let reach = self.access().reach(self.operation, &uri);
        if self.operation == Operation::Copy {
            // The source need only be readable. `check_transfer` tells the two ends apart.
            return reach.max(self.access().reach(Operation::Get, &uri));
        }
        reach
    }

    pub fn allows(&self, path: &Path) -> bool {
        self.reach(path) == Reach::Allowed
    }

    /// Refuses a name that a walk may not even look up.
    pub fn check_passage(&self, path: &Path) -> Result<()> {
        self.require(self.reach(path) != Reach::None)
    }

    /// Refuses a path at which the call may not end. Nothing need exist there.
    pub fn check_end(&self, path: &Path) -> Result<()> {
        self.require(self.reach(path) >= self.needed)
    }

    /// Refuses what was found at the end of a path. A file is no way down to anything.
    pub fn check_found(&self, path: &Path, kind: FileType) -> Result<()> {
        if kind.is_dir() || kind.is_symlink() {
            return self.check_end(path);
        }
        self.require(self.allows(path))
    }

    /// Whether the size, the times and the etag of what is at `path` may be shown. Those of a
    /// directory would tell of whatever is hidden in it.
    pub fn shows_facts(&self, path: &Path, kind: FileType) -> bool {
        let uri = Uri::of_file(path);
        // A grant to list covers the facts of the entries, but a policy may still deny them.
        let ungranted = self.access().without_need_of_grants();
        if kind.is_dir() {
            return self.allows(path) && ungranted.allows_tree(Operation::Resolve, &uri);
        }
        self.allows(path) && ungranted.allows(Operation::Resolve, &uri)
    }

    /// Returns all the names that `directory` could list, if it is only a way down.
    pub fn ways_down(&self, directory: &Path) -> Option<Vec<OsString>> {
        if self.reach(directory) != Reach::WayDown {
            return None;
        }
        let names = self.access().names_in_rules(&Uri::of_file(directory));
        let names = names.into_iter().map(OsStr::from_bytes);
        Some(names.map(OsString::from).collect())
    }

    /// Refuses to do away with `path`, by a delete or by putting something in its place.
    pub fn check_removal(&self, path: &Path) -> Result<()> {
        let uri = Uri::of_file(path);
        self.require(self.access().allows_removal(self.operation, &uri))
    }

    /// Whether the call's operation is allowed on whatever could be below `path`.
    pub fn allows_tree(&self, path: &Path) -> bool {
        let uri = Uri::of_file(path);
        self.access().allows_tree(self.operation, &uri)
    }

    /// Refuses to move or copy one name, which stands for something of this `kind`.
    pub fn check_transfer(&self, from: &Path, to: &Path, kind: FileType) -> Result<()> {
        let access = self.access();
        let source = Uri::of_file(from);
        let destination = Uri::of_file(to);

        let would_move_root = kind.is_symlink() && access.leads_to_host_root(&destination);
        let is_allowed = access.allows_transfer(self.operation, &source, &destination);
        self.require(is_allowed && !would_move_root)
    }

    /// Whether [`Self::check_transfer`] says of each member of a tree what it says of the top.
    pub fn is_uniform_transfer(&self, from: &Path, to: &Path) -> bool {
        let access = self.access();
        let destination = Uri::of_file(to);
        access.is_uniform_below(&Uri::of_file(from))
            && access.is_uniform_below(&destination)
            && !access.leads_to_host_root(&destination)
    }

    /// Whether moving a directory leaves the caller's rights to all that it could hold as they are.
    pub fn is_neutral_move(&self, from: &Path, to: &Path) -> bool {
        self.is_uniform_transfer(from, to)
            && self.check_transfer(to, from, FileType::Directory).is_ok()
    }

    /// Whether a copy of the tree `top` passes over `member` without a word.
    pub fn copy_leaves_out(&self, top: &Path, member: &Path) -> bool {
        let access = self.access();
        !self.allows(member) || access.copy_leaves_out(&Uri::of_file(top), &Uri::of_file(member))
    }

    fn require(&self, is_allowed: bool) -> Result<()> {
        if is_allowed {
            Ok(())
        } else {
            Err(self.refusal())
        }
    }

    fn refusal(&self) -> Error {
        self.access().refusal(self.operation, "file")
    }

    fn access(&self) -> Access<'_> {
        self.caller.access()
    }
}
