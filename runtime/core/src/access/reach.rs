//! Weighs all the rules that bind a caller.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Caller, DEFAULT_ACCOUNT, Identity, Naming, Narrowing, Policies, Roots};
use crate::resource::{Error, Group, Kind, Operation, Operations, Result, Shape, Uri};

/// How far an operation is allowed on one resource. The variants are in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// It is refused here and on everything below, whether or not they exist.
    None,
    /// It is refused here, but allowed on something below. Such a folder is seen, with no facts but
    /// its name, and lists only the way down.
    WayDown,
    /// It is allowed here. Something below may still be hidden or denied.
    Allowed,
}

impl Reach {
    /// Whether a listing shows an entry of this reach. A file leads down to nothing, so on the way
    /// down it is as absent as a missing folder.
    pub fn shows(self, kind: Kind) -> bool {
        self == Self::Allowed || self == Self::WayDown && kind == Kind::Directory
    }
}

/// Answers which resources one caller may reach, by their URIs alone.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    caller: &'a Caller,
    /// Whose grants bind. It is `None` where none are needed.
    grantee: Option<&'a dyn Identity>,
    policies: Option<&'a Policies>,
    file_roots: Option<&'a Roots>,
    naming: Naming<'a>,
}

impl<'a> Access<'a> {
    pub(super) fn of(caller: &'a Caller) -> Self {
        let policies = caller.policies.as_deref();
        Self {
            caller,
            grantee: caller.person(),
            policies: policies.filter(|_| !caller.is_operator()),
            file_roots: caller.file_roots.as_deref(),
            naming: Naming {
                shape: Shape::Tree,
                account: caller.person().map_or(DEFAULT_ACCOUNT, Identity::account),
            },
        }
    }

    /// Returns the access to a scheme of this shape. The default is a tree.
    pub fn with_shape(mut self, shape: Shape) -> Self {
        self.naming.shape = shape;
        self
    }

    /// Returns the access to what a store has opened by `authorize`. That stands in for a grant,
    /// and for no other rule.
    pub fn without_need_of_grants(mut self) -> Self {
        self.grantee = None;
        self
    }

    /// Returns what the caller holds and so may give out. Policies and the host's roots are left
    /// out, since they bind whoever is given it in their own right.
    pub fn as_held(mut self) -> Self {
        self.policies = None;
        self.file_roots = None;
        self
    }

    pub fn reach(self, operation: Operation, uri: &Uri) -> Reach {
        let mut reach = self.granted_reach(operation, uri);
        for narrowing in self.narrowings() {
            reach = reach.min(narrowing.reach(self.caller, operation, uri, self.naming));
        }
        if let Some(roots) = self.roots_of(uri.scheme()) {
            reach = reach.min(roots.reach(operation, uri, self.naming));
        }

        if reach != Reach::None && self.denied_on(uri).contains(operation) {
            return Reach::None;
        }
        reach
    }

    pub fn allows(self, operation: Operation, uri: &Uri) -> bool {
        self.reach(operation, uri) == Reach::Allowed
    }

    /// Fails with [`Self::refusal`] unless `operation` is allowed on `uri`.
    pub fn check(self, operation: Operation, uri: &Uri) -> Result<()> {
        if !self.allows(operation, uri) {
            return Err(self.refusal(operation, uri.scheme()));
        }
        Ok(())
    }

    /// Returns the one error for whatever is out of reach. It names no path and no rule, so it
    /// tells nothing of where a link leads or of what a folder holds.
    pub fn refusal(self, operation: Operation, scheme: &str) -> Error {
        Error::not_granted(&self.caller.name_in_refusals(), scheme, operation)
    }

    /// Whether `uri` belongs in a listing of its folder.
    pub fn lists(self, uri: &Uri) -> bool {
        self.reach(Operation::List, uri) != Reach::None
    }

    /// Whether `operation` is allowed on `uri` and on whatever could be below it. If not, each name
    /// below must be judged by itself.
    pub fn allows_tree(self, operation: Operation, uri: &Uri) -> bool {
        self.allows(operation, uri) && !self.refused_below(uri).contains(operation)
    }

    /// Whether whatever could be below `uri` is judged as `uri` itself is, for every operation.
    pub fn is_uniform_below(self, uri: &Uri) -> bool {
        let mut roots = self.path_grants().chain(self.roots_of(uri.scheme()));
        let mut narrowings = self.narrowings();

        !roots.any(|roots| roots.allow_more_below(uri, self.naming))
            && !narrowings.any(|narrowing| narrowing.allows_more_below(uri, self.naming))
            && self.refused_below(uri).is_empty()
    }

    /// Whether `operation` is allowed on all of `scheme`, so that it does not matter where a link,
    /// a query or a canonical URI leads.
    pub fn allows_everywhere(self, operation: Operation, scheme: &str) -> bool {
        let name = operation.as_str();
        let is_on_all = |roots: &Roots| roots.on_all_of(scheme).contains(operation);
        let is_granted = self.grantee.is_none_or(|person| person.can(scheme, name))
            || self.path_grants().any(is_on_all);

        is_granted
            && self.narrowings().all(|it| it.leaves_whole(scheme, name))
            && self.roots_of(scheme).is_none_or(is_on_all)
            && !self.is_any_denied_in(scheme, operation.into())
    }

    /// Whether the grants, the token and the host's roots leave `operation` on any of `scheme`.
    pub fn allows_somewhere(self, operation: Operation, scheme: &str) -> bool {
        let name = operation.as_str();
        let is_on_any = |roots: &Roots| {
            roots.on_all_of(scheme).contains(operation)
                || roots.on_parts_of(scheme).contains(operation)
        };
        let is_granted = self.grantee.is_none_or(|person| person.can(scheme, name))
            || self.path_grants().any(is_on_any);

        is_granted
            && self
                .narrowings()
                .all(|it| it.leaves_part(scheme, operation))
            && self.roots_of(scheme).is_none_or(is_on_any)
    }

    /// Whether any rule tells the resources of `scheme` apart. If none does, the gate's check of a
    /// request's own URIs holds for all that the request comes upon.
    pub fn has_path_rules(self, scheme: &str) -> bool {
        let mut roots = self.path_grants().chain(self.roots_of(scheme));
        roots.any(|roots| !roots.on_parts_of(scheme).is_empty())
            || self.narrowings().any(|it| it.has_path_rules(scheme))
            || self.is_any_denied_in(scheme, Operations::all())
    }

    /// Whether a token's glob or a policy could rule out something below what is allowed in
    /// `scheme`.
    pub fn may_hide_in(self, scheme: &str) -> bool {
        self.narrowings().any(Narrowing::hides_anything)
            || self.is_any_denied_in(scheme, Operations::all())
    }

    /// Whether any of the rules by path in `scheme` is a grant or a policy. Those can change under
    /// an open connection, as a token and the host's roots cannot.
    pub fn has_changeable_path_rules(self, scheme: &str) -> bool {
        let mut roots = self.path_grants();
        roots.any(|roots| !roots.on_parts_of(scheme).is_empty())
            || self.is_any_denied_in(scheme, Operations::all())
    }

    /// Whether `resourceRequest` says yes to using `uri` for the operations of `group`.
    ///
    /// The grant for asking is in the write group. A token or a policy that only makes a resource
    /// read-only does not stop anyone from asking to read it.
    pub fn allows_request(self, group: Group, uri: &Uri) -> bool {
        let used = match group {
            Group::Read => Operation::Get,
            Group::Write => Operation::Put,
        };
        self.granted_reach(Operation::Access, uri) == Reach::Allowed
            && self.without_need_of_grants().allows(used, uri)
            && !self.is_singled_out(Operation::Access, uri)
    }

    /// Whether the caller holds the grant `subject:operation` for a call on `uri`, as a provider
    /// asks it. A grant by path or a token counts if it reaches `uri` at least as far as `least`.
    ///
    /// Of another scheme than the URI's, only a whole grant counts. Policies are not asked.
    pub fn holds_at(self, subject: &str, operation: &str, uri: &Uri, least: Reach) -> bool {
        let is_own_scheme = subject.eq_ignore_ascii_case(uri.scheme());
        if !is_own_scheme && subject != "*" {
            return self.caller.can(subject, operation);
        }

        let known = Operations::from_name(operation);
        let needed = known.unwrap_or_else(Operations::all);
        let is_enough = |operation: Operation, reach: Reach| match operation.group() {
            Group::Read => reach >= least,
            Group::Write => reach == Reach::Allowed,
        };
        let is_granted_by_path = |operation| {
            let mut roots = self.path_grants();
            roots.any(|roots| is_enough(operation, roots.reach(operation, uri, self.naming)))
        };
        let is_left_by_tokens = |operation| {
            let mut narrowings = self.narrowings();
            narrowings.all(|it| {
                is_enough(
                    operation,
                    it.reach(self.caller, operation, uri, self.naming),
                )
            })
        };

        let is_granted = self.grantee.is_none_or(|it| it.can(subject, operation))
            || is_own_scheme && known.is_some() && needed.iter().all(is_granted_by_path);
        is_granted && needed.iter().all(is_left_by_tokens)
    }

    /// Returns the paths of `file:` that a grant, a token or the host's roots name, and on which
    /// all the rules allow `operation`. They are sorted, and need not exist.
    pub fn file_tops(self, operation: Operation) -> Vec<Uri> {
        let roots = self.path_grants().chain(self.file_roots);
        let mut tops: Vec<_> = roots.flat_map(|it| it.file_tops(operation)).collect();
        tops.extend(self.narrowings().flat_map(|it| it.file_tops(operation)));

        tops.retain(|top| self.allows(operation, top));
        tops.sort();
        tops.dedup();
        tops
    }

    /// Whether one resource may be moved or copied, as `operation` says, to `destination`.
    ///
    /// In a tree this must hold of each member, unless both ends are
    /// [uniform](Self::is_uniform_below).
    pub fn allows_transfer(self, operation: Operation, source: &Uri, destination: &Uri) -> bool {
        let may_take = match operation {
            Operation::Copy => self.allows_copying_from(source),
            _ => self.allows_removal(operation, source),
        };
        let may_place = self.allows(operation, destination)
            && !self.denied_on(destination).contains(Operation::Put);

        // Otherwise whoever may write one folder and read another could read both.
        let would_reveal = Operations::all()
            .in_group(Group::Read)
            .iter()
            .filter(|&read| read != Operation::Watch)
            .any(|read| self.allows(read, destination) && !self.allows(read, source));
        may_take && may_place && !would_reveal
    }

    /// Whether `operation` may do away with `uri`, as a delete does, a move with its source, and a
    /// move or a copy with what it replaces.
    pub fn allows_removal(self, operation: Operation, uri: &Uri) -> bool {
        self.allows(operation, uri) && !self.denied_on(uri).contains(Operation::Delete)
    }

    /// Whether a copy of the tree `top` passes over `member`, and all below it, without a word.
    ///
    /// Whoever may copy a tree without reading it, as in a drop box, still copies all of it.
    pub fn copy_leaves_out(self, top: &Uri, member: &Uri) -> bool {
        let is_lost = |operation| self.allows(operation, top) && !self.allows(operation, member);
        is_lost(Operation::Get) || is_lost(Operation::List) || self.is_closed_to_copy(member)
    }

    /// Returns the names that a rule has in the folder `uri`. A folder that is [`Reach::WayDown`]
    /// [lists](Self::lists) no others, so a store need not read it.
    pub fn names_in_rules(self, uri: &Uri) -> BTreeSet<&'a [u8]> {
        let mut names = BTreeSet::new();
        for roots in self.path_grants().chain(self.roots_of(uri.scheme())) {
            names.extend(roots.names_in(uri, self.naming));
        }
        for narrowing in self.narrowings() {
            names.extend(narrowing.names_in(uri, self.naming));
        }
        names
    }

    /// Whether `uri` is one of the host's roots, or a folder above one. The next start would follow
    /// a link that was put there.
    pub fn leads_to_host_root(self, uri: &Uri) -> bool {
        self.roots_of(uri.scheme())
            .is_some_and(|roots| roots.pass_through(uri))
    }

    fn is_closed_to_copy(self, uri: &Uri) -> bool {
        !self.allows(Operation::Get, uri) && !self.allows(Operation::Copy, uri)
    }

    /// What may be read may be copied, so a policy that only makes it read-only does not stop that.
    /// One that singles out `copy` does.
    fn allows_copying_from(self, source: &Uri) -> bool {
        !self.is_singled_out(Operation::Copy, source)
            && (self.allows(Operation::Get, source) || self.allows(Operation::Copy, source))
    }

    /// Whether a policy denies `operation`, which is in the write group, and yet leaves writing.
    fn is_singled_out(self, operation: Operation, uri: &Uri) -> bool {
        let denied = self.denied_on(uri);
        denied.contains(operation) && !denied.contains(Operation::Put)
    }

    fn granted_reach(self, operation: Operation, uri: &Uri) -> Reach {
        let name = operation.as_str();
        if self.grantee.is_none_or(|it| it.can(uri.scheme(), name)) {
            return Reach::Allowed;
        }
        let of_roles = self.path_grants();
        let reaches = of_roles.map(|roots| roots.reach(operation, uri, self.naming));
        reaches.max().unwrap_or(Reach::None)
    }

    /// Returns the operations that a glob could refuse somewhere below `uri`.
    fn refused_below(self, uri: &Uri) -> Operations {
        if self
            .narrowings()
            .any(|it| it.may_hide_below(self.caller, uri, self.naming))
        {
            return Operations::all();
        }
        match self.policies {
            Some(policies) => policies.denied_below(self.caller, uri, self.naming),
            None => Operations::default(),
        }
    }

    fn denied_on(self, uri: &Uri) -> Operations {
        match self.policies {
            Some(policies) => policies.denied_on(self.caller, uri, self.naming),
            None => Operations::default(),
        }
    }

    fn is_any_denied_in(self, scheme: &str, operations: Operations) -> bool {
        self.policies
            .is_some_and(|policies| policies.deny_any(self.caller, scheme, operations))
    }

    fn path_grants(self) -> impl Iterator<Item = &'a Roots> {
        let of_roles = self.grantee.into_iter().flat_map(Identity::path_grants);
        of_roles.map(Arc::as_ref)
    }

    fn narrowings(self) -> impl Iterator<Item = &'a Narrowing> {
        self.caller.narrowings()
    }

    /// Returns the roots at which the host ends `scheme`.
    fn roots_of(self, scheme: &str) -> Option<&'a Roots> {
        self.file_roots.filter(|_| scheme == "file")
    }
}
