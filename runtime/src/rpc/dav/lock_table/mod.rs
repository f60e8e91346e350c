//! The locks that WebDAV clients hold. They are kept in memory, and bind only other such clients.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::NamespacePath;
use alcove_storage::tokens::Token;
use axum::http::StatusCode;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::refusal::{DavResult, Refusal};
use crate::host::ResourceKey;
use crate::rpc::transfer::Requester;

/// The longest that a lock lasts unless it is refreshed, and so the longest that a client that
/// crashed keeps others out.
const MAX_TIMEOUT: Duration = Duration::from_secs(600);

/// The most locks of one person. A client holds one for each file that it has open for writing.
const MAX_LOCKS_PER_PERSON: usize = 512;

/// The most locks of everybody together.
const MAX_LOCKS: usize = 16 * 1024;

/// The most shared locks on one resource, all of which each call on it has to look through.
const MAX_LOCKS_PER_RESOURCE: usize = 64;

/// The longest path that can be locked, in bytes. It bounds a lock's memory, and a look-up's work.
const MAX_PATH: usize = 2048;

/// How far a lock reaches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Resource,
    /// The resource and all that is in it.
    Tree,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    Exclusive,
    Shared,
}

/// Whoever takes a lock. A token that `token create` made does not share its maker's locks, which
/// may be on what it cannot reach.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Holder {
    /// The `fairness_key` under which the lock is counted.
    person: String,
    made_token: Option<Arc<Token>>,
}

impl Holder {
    pub fn of(requester: &Requester) -> Self {
        Self {
            person: requester.call.caller.fairness_key().to_owned(),
            made_token: requester.who.token().cloned(),
        }
    }

    /// Whether the holder is a token that has expired or been revoked.
    fn has_ended(&self) -> bool {
        let token = self.made_token.as_ref();
        token.is_some_and(|token| token.check().is_err())
    }
}

/// What never changes about a lock.
pub(super) struct Lock {
    pub token: String,
    /// The only caller who can use the token.
    pub holder: Holder,
    /// The path as the holder spelt it.
    pub path: NamespacePath,
    /// The element `owner`, in which the client describes its user.
    pub owner_xml: Option<String>,
    pub extent: Extent,
    pub sharing: Sharing,
}

#[derive(Clone)]
pub(super) struct ActiveLock {
    pub lock: Arc<Lock>,
    expires: Instant,
}

impl ActiveLock {
    fn new(lock: Arc<Lock>, timeout: Option<Duration>) -> Self {
        let timeout = timeout.map_or(MAX_TIMEOUT, |asked| asked.min(MAX_TIMEOUT));
        Self {
            lock,
            expires: Instant::now() + timeout,
        }
    }

    /// Returns the time that is left, rounded up to whole seconds.
    pub fn seconds_left(&self) -> u64 {
        let left = self.expires.saturating_duration_since(Instant::now());
        left.as_secs() + u64::from(left.subsec_nanos() > 0)
    }

    fn is_live(&self) -> bool {
        Instant::now() < self.expires && !self.lock.holder.has_ended()
    }
}

/// A lock on a resource, or on a tree that it is in.
pub(super) struct CoveringLock {
    pub active: ActiveLock,
    /// How many folders above the resource the lock's root is.
    pub levels_above: usize,
}

/// The tokens that a request came with, and whose request it is.
#[derive(Clone, Copy)]
pub(super) struct Claim<'a> {
    pub holder: &'a Holder,
    pub tokens: &'a [String],
}

impl Claim<'_> {
    fn holds(self, active: &ActiveLock) -> bool {
        active.lock.holder == *self.holder && self.tokens.contains(&active.lock.token)
    }
}

#[derive(Default)]
pub(in crate::rpc) struct LockTable {
    /// A lock that has expired counts for nothing, and is removed when the next one is taken.
    locks: Mutex<Locks>,
}

#[derive(Default)]
struct Locks(BTreeMap<ResourceKey, Vec<ActiveLock>>);

impl Locks {
    /// Returns the locks on `key` and on the trees that it is in, each with the key of its root.
    fn covering(&self, key: &ResourceKey) -> impl Iterator<Item = (&ResourceKey, &ActiveLock)> {
        key.lineage()
            .take_while(|root| root.len() <= MAX_PATH)
            .filter_map(|root| self.0.get_key_value(root))
            .flat_map(|(root, locks)| locks.iter().map(move |active| (root, active)))
            .filter(move |(root, active)| *root == key || active.lock.extent == Extent::Tree)
            .filter(|(_, active)| active.is_live())
    }

    fn below(&self, key: &ResourceKey) -> impl Iterator<Item = &ActiveLock> {
        let locks = self.0.range(key.below()).flat_map(|(_, locks)| locks);
        locks.filter(|active| active.is_live())
    }

    /// Whether nothing locks `key`, or `claim` holds one of the locks that do.
    fn allows(&self, key: &ResourceKey, claim: Claim) -> bool {
        let mut covering = self.covering(key).peekable();
        covering.peek().is_none() || covering.any(|(_, active)| claim.holds(active))
    }

    /// Returns the list that has the lock of `claim` that covers `key`, and its index there.
    fn find(&mut self, key: &ResourceKey, claim: Claim) -> Option<(&mut Vec<ActiveLock>, usize)> {
        let (root, _) = self.covering(key).find(|(_, active)| claim.holds(active))?;
        let root = root.clone();
        let locks = self.0.get_mut(&root)?;
        let index = locks.iter().position(|active| claim.holds(active))?;
        Some((locks, index))
    }

    fn remove_expired(&mut self) {
        self.0.retain(|_, locks| {
            locks.retain(ActiveLock::is_live);
            !locks.is_empty()
        });
    }

    fn check_room(&self, key: &ResourceKey, holder: &Holder) -> DavResult<()> {
        let all = || self.0.values().flatten();
        let own = all().filter(|active| active.lock.holder.person == holder.person);

        let message = if own.count() >= MAX_LOCKS_PER_PERSON {
            format!("one person may hold {MAX_LOCKS_PER_PERSON} locks at most")
        } else if all().count() >= MAX_LOCKS {
            format!("this host keeps {MAX_LOCKS} locks at most")
        } else if self.0.get(key).map_or(0, Vec::len) >= MAX_LOCKS_PER_RESOURCE {
            format!("one resource may have {MAX_LOCKS_PER_RESOURCE} locks at most")
        } else {
            return Ok(());
        };
        Err(Refusal::new(StatusCode::INSUFFICIENT_STORAGE, message))
    }

    fn conflicts(&self, key: &ResourceKey, new: &Lock) -> bool {
        let conflicts = |active: &ActiveLock| {
            new.sharing == Sharing::Exclusive || active.lock.sharing == Sharing::Exclusive
        };
        self.covering(key).any(|(_, active)| conflicts(active))
            || (new.extent == Extent::Tree && self.below(key).any(conflicts))
    }
}

impl LockTable {
    pub(super) fn is_empty(&self) -> bool {
        self.locks.lock().0.is_empty()
    }

    pub(super) fn lock(
        &self,
        key: ResourceKey,
        lock: Lock,
        timeout: Option<Duration>,
    ) -> DavResult<ActiveLock> {
        if lock.path.as_bytes().len().max(key.as_bytes().len()) > MAX_PATH {
            let message = format!("a path of about {MAX_PATH} bytes or more cannot be locked");
            return Err(Refusal::new(StatusCode::URI_TOO_LONG, message));
        }

        let mut locks = self.locks.lock();
        locks.remove_expired();
        if locks.conflicts(&key, &lock) {
            let message = format!("{} is locked already, or something in it is", lock.path);
            let refusal = Refusal::new(StatusCode::LOCKED, message);
            return Err(refusal.with_precondition("no-conflicting-lock"));
        }
        locks.check_room(&key, &lock.holder)?;

        let active = ActiveLock::new(Arc::new(lock), timeout);
        locks.0.entry(key).or_default().push(active.clone());
        Ok(active)
    }

    /// Starts the time of a lock afresh. Returns `None` unless `claim` holds one that covers `key`.
    pub(super) fn refresh(
        &self,
        key: &ResourceKey,
        claim: Claim,
        timeout: Option<Duration>,
    ) -> Option<ActiveLock> {
        let mut locks = self.locks.lock();
        let (list, index) = locks.find(key, claim)?;
        list[index] = ActiveLock::new(list[index].lock.clone(), timeout);
        Some(list[index].clone())
    }

    /// Ends a lock. Returns `None` unless `claim` holds one that covers `key`.
    pub(super) fn unlock(&self, key: &ResourceKey, claim: Claim) -> Option<ActiveLock> {
        let mut locks = self.locks.lock();
        let (list, index) = locks.find(key, claim)?;
        let ended = list.remove(index);
        locks.remove_expired();
        Some(ended)
    }

    /// Whether `claim` holds a lock that covers `key`.
    pub(super) fn is_held(&self, key: &ResourceKey, claim: Claim) -> bool {
        self.locks.lock().find(key, claim).is_some()
    }

    /// Whether the locks let `claim` change `key` itself.
    pub(super) fn allows(&self, key: &ResourceKey, claim: Claim) -> bool {
        self.locks.lock().allows(key, claim)
    }

    /// Whether the locks let `claim` change each member of `key` of which `counts` holds.
    pub(super) fn allows_members(
        &self,
        key: &ResourceKey,
        claim: Claim,
        counts: impl Fn(&ResourceKey) -> bool,
    ) -> bool {
        let locks = self.locks.lock();
        let mut members = locks.0.range(key.below());
        members.all(|(member, _)| locks.allows(member, claim) || !counts(member))
    }

    /// Returns up to `limit` of the locks that cover `key`.
    pub(super) fn covering(&self, key: &ResourceKey, limit: usize) -> Vec<CoveringLock> {
        let locks = self.locks.lock();
        let covering = locks.covering(key).map(|(root, active)| CoveringLock {
            active: active.clone(),
            levels_above: key.path_from(root).iter().count(),
        });
        covering.take(limit).collect()
    }

    /// Whether any lock covers `key` or something in it.
    pub(super) fn touches(&self, key: &ResourceKey) -> bool {
        let locks = self.locks.lock();
        locks.covering(key).next().is_some() || locks.below(key).next().is_some()
    }

    /// Ends the locks on `key` and on all that was in it.
    pub(super) fn forget_tree(&self, key: &ResourceKey) {
        self.locks.lock().0.retain(|root, _| !key.contains(root));
    }

    /// Ends the locks on all that was in `key`, and keeps its own.
    pub(super) fn forget_members(&self, key: &ResourceKey) {
        let mut locks = self.locks.lock();
        locks.0.retain(|root, _| root == key || !key.contains(root));
    }
}

#[cfg(test)]
mod tests;
