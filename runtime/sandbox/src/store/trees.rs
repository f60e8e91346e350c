//! Judges each member of a tree before a caller with rules by path deletes, moves or copies it.
//!
//! A guest knows nothing of those rules, so the host walks its listings. The caller of these
//! functions holds the trees' locks until the change is made.
//!
//! A walk keeps its own stack, since futures that were nested as deep as a tree would overflow the
//! thread's.

use std::vec;

use alcove_core::access::Access;
use alcove_core::resource::{
    Confinement, Entry, Error, ErrorKind, Kind, Links, Operation, Reason, Result, Transfer, Uri,
};
use alcove_core::sync::{Reservation, Reserved};
use tokio::task::coop::consume_budget;
use tokio::time::Instant;

use super::call::SchemeCall;
use super::partial_copy::{Action, Parts, Step};
use super::place::Place;

/// The deepest tree that is walked. Aliases can make a tree endless.
const MAX_DEPTH: usize = 128;

/// How much of its source a move or a copy takes.
pub(super) enum Share {
    Whole,
    /// It is a folder, and a copy leaves out something below it.
    Parts(Parts),
}

/// A folder whose entries are being judged.
struct OpenFolder {
    place: Place,
    remaining: vec::IntoIter<Entry>,
    reservation: Reservation,
}

/// A folder whose entries are being judged for a transfer.
struct OpenTransfer {
    from: OpenFolder,
    to: Place,
    /// The index of the first step that is below it.
    first_step: usize,
    /// Whether anything below it is left out.
    is_partial: bool,
}

impl SchemeCall<'_> {
    /// Whether a change of the tree at `uri` may come upon something that is out of reach.
    pub fn must_judge_members(self, uri: &Uri) -> bool {
        let access = self.access();
        self.scheme.description().confinement != Confinement::ByStore
            && access.has_path_rules(uri.scheme())
            && (self.tells_of_aliases() || !access.is_uniform_below(uri))
    }

    /// Refuses a recursive delete if the tree holds anything that the caller may not remove.
    pub async fn judge_delete(self, uri: &Uri) -> Result<()> {
        let mut walk = Walk::new(self, Operation::Delete, uri);
        let judging = async {
            let top = walk.top(uri, Links::NoFollow).await?;
            walk.judge_removal(top).await
        };
        judging.await.map_err(|error| walk.reworded(error))
    }

    /// Refuses a move or a copy unless it is allowed of each member, or returns what it takes.
    pub async fn judge_transfer(
        self,
        operation: Operation,
        source: &Uri,
        transfer: &Transfer,
    ) -> Result<Share> {
        let mut walk = Walk::new(self, operation, source);
        let judging = async {
            let from = walk.top(source, walk.links_in_source()).await?;
            let mut to = walk.top(&transfer.destination, Links::Follow).await?;
            if transfer.fail_if_exists {
                // Nothing is replaced, and what is there is none of this call's business.
                to.kind = None;
            }
            walk.judge_transfer(from, to).await
        };
        judging.await.map_err(|error| walk.reworded(error))
    }
}

/// One change's walk over its trees.
struct Walk<'a> {
    call: SchemeCall<'a>,
    access: Access<'a>,
    operation: Operation,
    /// The request's own URI.
    top: &'a Uri,
    has_aliases: bool,
    entries_seen: usize,
    /// Other changes wait for the locks meanwhile, and give up after as long.
    deadline: Instant,
}

impl<'a> Walk<'a> {
    fn new(call: SchemeCall<'a>, operation: Operation, top: &'a Uri) -> Self {
        Self {
            call,
            access: call.access(),
            operation,
            top,
            has_aliases: call.tells_of_aliases(),
            entries_seen: 0,
            deadline: Instant::now() + call.limits().timeout.0,
        }
    }

    async fn judge_removal(&mut self, top: Place) -> Result<()> {
        let mut open = Vec::new();
        open.extend(self.enter_removal(top, 0).await?);

        while let Some(folder) = open.last_mut() {
            let Some(entry) = folder.remaining.next() else {
                open.pop();
                continue;
            };
            let member = self.member(&folder.place, &entry, Links::NoFollow).await?;
            let entered = self.enter_removal(member, open.len()).await?;
            open.extend(entered);
        }
        Ok(())
    }

    /// Judges the removal of one resource, and opens it if its members must be judged too.
    async fn enter_removal(&mut self, place: Place, depth: usize) -> Result<Option<OpenFolder>> {
        let may_remove = |uri| self.access.allows_removal(self.operation, uri);
        if !place.uris().all(may_remove) {
            return Err(self.refusal());
        }
        if !place.is_folder() || self.is_all_removable(&place.uri) {
            return Ok(None);
        }
        self.open(place, depth).await.map(Some)
    }

    fn is_all_removable(&self, folder: &Uri) -> bool {
        let needed = [self.operation, Operation::Delete];
        if self.has_aliases {
            let is_allowed = |operation| self.access.allows_everywhere(operation, folder.scheme());
            return needed.into_iter().all(is_allowed);
        }
        let is_allowed = |operation| self.access.allows_tree(operation, folder);
        self.access.is_uniform_below(folder) || needed.into_iter().all(is_allowed)
    }

    async fn judge_transfer(&mut self, from: Place, to: Place) -> Result<Share> {
        let mut parts = Parts::default();
        let mut open = Vec::new();
        open.extend(self.enter_transfer(from, to, 0, 0).await?);

        while let Some(mut folder) = open.pop() {
            if let Some(entry) = folder.from.remaining.next() {
                let ends = self.ends_of(&folder.from.place, &folder.to, &entry).await?;
                folder.is_partial |= ends.is_none();
                open.push(folder);

                if let Some((from, to)) = ends {
                    let depth = open.len();
                    parts.steps.push(Step::new(depth, entry.name));
                    let first_step = parts.steps.len();
                    open.extend(self.enter_transfer(from, to, depth, first_step).await?);
                }
            } else if folder.is_partial {
                parts.reservation.merge(folder.from.reservation);
                let Some(parent) = open.last_mut() else {
                    return Ok(Share::Parts(parts));
                };
                parent.is_partial = true;
                parts.steps[folder.first_step - 1].action = Action::MakeFolder;
            } else {
                // The folder's own step copies all of it.
                parts.steps.truncate(folder.first_step);
            }
        }
        Ok(Share::Whole)
    }

    /// Judges the transfer of one resource, and opens it if its members must be judged too.
    async fn enter_transfer(
        &mut self,
        from: Place,
        to: Place,
        depth: usize,
        first_step: usize,
    ) -> Result<Option<OpenTransfer>> {
        let may_transfer = |source| {
            let mut destinations = to.uris();
            destinations.all(|it| self.access.allows_transfer(self.operation, source, it))
        };
        if !from.uris().all(may_transfer) {
            return Err(self.refusal());
        }

        let is_merge = self.operation == Operation::Copy && from.is_folder() && to.is_folder();
        if from.kind.is_some() && to.kind.is_some() && !is_merge {
            self.judge_removal(to.clone()).await?;
        }

        let is_uniform = |place: &Place| self.access.is_uniform_below(&place.uri);
        if !from.is_folder() || !self.has_aliases && is_uniform(&from) && is_uniform(&to) {
            return Ok(None);
        }
        Ok(Some(OpenTransfer {
            from: self.open(from, depth).await?,
            to,
            first_step,
            is_partial: false,
        }))
    }

    /// Returns where an entry of the folder `from` is, and where it goes in the folder `to`.
    /// Returns `None` if a copy leaves it out.
    async fn ends_of(
        &self,
        from: &Place,
        to: &Place,
        entry: &Entry,
    ) -> Result<Option<(Place, Place)>> {
        let is_copy = self.operation == Operation::Copy;
        let source = match self.member(from, entry, self.links_in_source()).await {
            // It is a dangling link, or the guest keeps it from the caller.
            Err(error) if is_copy && error.is(ErrorKind::Denied) => return Ok(None),
            source => source?,
        };
        let is_left_out = |uri| self.access.copy_leaves_out(self.top, uri);
        if is_copy && source.uris().any(is_left_out) {
            return Ok(None);
        }

        let mut destination = self.child(to, &entry.name);
        if self.has_aliases && to.is_folder() {
            let found = self.call.look_up(&destination.uri, Links::Follow).await?;
            destination = found.unwrap_or(destination);
        }
        Ok(Some((source, destination)))
    }

    /// A guest may well copy what a link leads to, but it moves the link itself.
    fn links_in_source(&self) -> Links {
        match self.operation {
            Operation::Copy => Links::Follow,
            _ => Links::NoFollow,
        }
    }

    /// Finds out what is at one of the request's URIs. With no `resolve`, it could be a folder.
    async fn top(&self, uri: &Uri, links: Links) -> Result<Place> {
        if !self.call.has(Operation::Resolve) {
            return Ok(Place::new(uri.clone(), Some(Kind::Directory)));
        }
        self.call.locate(uri, links).await
    }

    async fn member(&self, folder: &Place, entry: &Entry, links: Links) -> Result<Place> {
        // A quick call never yields by itself, and most members need none.
        consume_budget().await;
        if Instant::now() >= self.deadline {
            let (top, limit) = (self.top, self.call.limits().timeout);
            return Err(Error::timed_out(format!(
                "the members of {top} took {limit} to check (limits.timeout), so nothing changed"
            )));
        }

        let mut member = self.child(folder, &entry.name);
        member.kind = Some(entry.kind);
        if self.has_aliases
            && let Some(found) = self.call.look_up(&member.uri, links).await?
        {
            member.kind = found.kind;
            member.canonical = found.canonical.or(member.canonical);
        }
        Ok(member)
    }

    fn child(&self, folder: &Place, name: &str) -> Place {
        let shape = self.call.scheme.description().shape;
        Place {
            canonical: folder.canonical.as_ref().map(|it| it.child(name, shape)),
            ..Place::new(folder.uri.child(name, shape), None)
        }
    }

    async fn open(&mut self, place: Place, depth: usize) -> Result<OpenFolder> {
        if !self.call.has(Operation::List) {
            return Err(self.refusal());
        }
        if depth == MAX_DEPTH {
            return Err(self.too_large(format!("is more than {MAX_DEPTH} folders deep")));
        }

        let limit = self.call.host_limits().entries;
        let too_many = || format!("holds more than {limit} entries (limits.entries)");
        let listing = match self.call.list(&place.uri).await {
            Ok(listing) => listing,
            Err(error) if error.is(ErrorKind::NotFound) => Reserved {
                value: Vec::new(),
                reservation: Reservation::default(),
            },
            Err(error) if error.reason() == Some(Reason::TooLarge) => {
                return Err(self.too_large(too_many()));
            }
            Err(error) => return Err(self.call.masked(self.top, error)),
        };

        self.entries_seen += listing.value.len();
        if self.entries_seen > limit {
            return Err(self.too_large(too_many()));
        }
        Ok(OpenFolder {
            place,
            remaining: listing.value.into_iter(),
            reservation: listing.reservation,
        })
    }

    fn too_large(&self, how: String) -> Error {
        let top = self.top;
        let message = format!("{top} cannot be checked against the caller's reach, since it {how}");
        Error::failed(message).with_reason(Reason::TooLarge)
    }

    /// Gives every refusal the words of the operation that was asked for.
    fn reworded(&self, error: Error) -> Error {
        if error.is(ErrorKind::Denied) {
            return self.refusal();
        }
        error
    }

    fn refusal(&self) -> Error {
        self.call.refusal(self.operation, self.top)
    }
}
