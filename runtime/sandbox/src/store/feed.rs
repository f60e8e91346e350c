//! The watch on a provider. The host keeps its state, so that it outlives any instance.
//!
//! Changes reach a watch in two ways. The guest announces those that it makes itself, and its
//! `narrow` then picks the ones that this reader may see. For those that are made elsewhere, the
//! host calls the guest's `poll` with the cursor that the last poll returned. It does that when
//! the guest asked it to, and when another resource has changed that the guest follows.

use std::future::pending;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::access::Reach;
use alcove_core::resource::{
    Call, Caller, Change, ChangeKind, Error, Feed, Group, Operation, Reason, Result, Scope,
};
use alcove_core::sync::{ConnectionBudget, Inbox};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, sleep_until};

use super::call::{Scheme, SchemeCall};
use crate::abi::exported::watcher::{self, Progress};
use crate::abi::{borrow_caller, lift_uri, types};
use crate::engine::InstanceMemory;
use crate::guest::{Announcement, Announcements, CallContext, Deferred, FollowedResources};
use crate::pool::{Returned, Watcher, export_call};

/// The wait after a call of the guest that failed.
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// The wait after a poll is at least this many times as long as the poll took, so that an idle
/// watch takes only a small part of its provider's time.
const WAIT_PER_POLL_TIME: u32 = 20;

/// The longest wait that a slow poll alone can bring about.
const MAX_WAIT_FOR_SLOW_POLL: Duration = Duration::from_secs(30);

impl SchemeCall<'_> {
    pub async fn watch(self, scope: Arc<Scope>) -> Result<Box<dyn Feed>> {
        let operations = self.scheme.description().operations;
        if operations.contains(Operation::Resolve) {
            self.resolve_target(&scope.root).await?;
        }

        let mut feed = ProviderFeed::subscribe(self, scope);
        let returned = feed.call_poll(self).await?;
        if let Some(Deferred::Feed(opening)) = returned.deferred {
            return opening.await;
        }
        feed.finish_poll(self, returned).await?;
        Ok(Box::new(feed))
    }
}

/// A watch that the guest serves. Its async methods take `&mut self` because it is not `Sync`.
struct ProviderFeed {
    scheme: Arc<Scheme>,
    watcher: Arc<Watcher>,
    budget: ConnectionBudget,
    /// Without one, the next poll starts afresh.
    cursor: Option<Cursor>,
    followed: FollowedResources,
    /// It is `None` if the guest announces every change.
    next_poll: Option<Instant>,
    last_poll: Instant,
    /// It is set after a failure. A trap marks every watch as lost, so without this pause the watch
    /// would wake at once and trap again.
    retry_at: Option<Instant>,
}

/// The guest's cursor, which counts as its provider's memory.
struct Cursor {
    bytes: Vec<u8>,
    _memory: InstanceMemory,
}

impl ProviderFeed {
    /// Returns a feed that is sent announcements from now on, and has not polled yet.
    fn subscribe(call: SchemeCall<'_>, scope: Arc<Scope>) -> Self {
        let watcher = Arc::new(Watcher {
            scope,
            reader: call.call.caller.clone(),
            inbox: Inbox::default(),
        });
        call.scheme.provider.state.watchers.add(&watcher);

        Self {
            scheme: call.scheme.clone(),
            watcher,
            budget: call.call.budget.clone(),
            cursor: None,
            followed: FollowedResources::default(),
            next_poll: None,
            last_poll: Instant::now(),
            retry_at: None,
        }
    }

    /// Returns the changes that the reader may see: those among `announced`, and then those that a
    /// poll finds, if one is due.
    async fn collect(
        &mut self,
        call: SchemeCall<'_>,
        announced: &[Arc<Announcements>],
    ) -> Result<Vec<Change>> {
        let limits = call.limits();
        let mut changes = Vec::new();

        let relevant = self.relevant_changes(announced);
        for batch in relevant.chunks(limits.changes.max(1)) {
            changes.extend(self.narrow(call, batch.to_vec()).await?);
            if self.next_poll.is_some() {
                self.next_poll = Some(self.last_poll + limits.shortest_poll.0);
            }
        }

        if self.followed.gather(call.grants(), &call.call.caller).await {
            self.next_poll = Some(self.last_poll + limits.shortest_poll.0);
        }

        let is_due = self.next_poll.is_some_and(|due| due <= Instant::now());
        if is_due || self.cursor.is_none() {
            let returned = self.call_poll(call).await?;
            changes.extend(self.finish_poll(call, returned).await?);
        }
        Ok(changes)
    }

    /// Returns those of the announced changes that are at, above or below the watch's root.
    fn relevant_changes(&self, announced: &[Arc<Announcements>]) -> Vec<types::Change> {
        let root = &self.watcher.scope.root;
        announced
            .iter()
            .flat_map(|announcements| &announcements.changes)
            .filter(|Announcement { uri, .. }| uri.overlaps(root))
            .map(|Announcement { change, .. }| change.clone())
            .collect()
    }

    /// Has the guest pick those of `announced` that the reader may see.
    async fn narrow(
        &mut self,
        call: SchemeCall<'_>,
        announced: Vec<types::Change>,
    ) -> Result<Vec<Change>> {
        let scope = self.lower_scope(call)?;
        let work = export_call!(watcher.call_narrow(borrow_caller(), &scope, &announced));
        let visible = call.complete_read(work).await?;
        self.lift_changes(call, &visible).await
    }

    /// Calls the guest's `poll`. That uses up the cursor, whether or not it succeeds.
    async fn call_poll(&mut self, call: SchemeCall<'_>) -> Result<Returned<Progress>> {
        let scope = self.lower_scope(call)?;
        let cursor = self.cursor.take().map(|cursor| cursor.bytes);
        let followed = Arc::new(Mutex::new(mem::take(&mut self.followed)));
        let context = CallContext {
            watch: Some(self.watcher.scope.clone()),
            followed: Some(followed.clone()),
            ..call.context(Some(Group::Read))
        };

        let work = export_call!(watcher.call_poll(borrow_caller(), &scope, cursor.as_deref()));
        let outcome = call.run(context, work).await;
        self.followed = mem::take(&mut followed.lock());
        self.followed.end_poll();
        outcome?.accepted()
    }

    /// Keeps the cursor of a poll, schedules the next one, and returns the changes that it found.
    async fn finish_poll(
        &mut self,
        call: SchemeCall<'_>,
        returned: Returned<Progress>,
    ) -> Result<Vec<Change>> {
        let poll_time = returned.guest_time;
        let progress = returned.finish().await?;
        self.cursor = Some(Cursor::new(call, progress.cursor)?);

        let shortest_wait = (poll_time * WAIT_PER_POLL_TIME)
            .min(MAX_WAIT_FOR_SLOW_POLL)
            .max(call.limits().shortest_poll.0);
        self.last_poll = Instant::now();
        self.next_poll = progress.poll_again_ms.map(|millis| {
            let wanted_wait = Duration::from_millis(millis.into());
            self.last_poll + wanted_wait.max(shortest_wait)
        });

        self.lift_changes(call, &progress.changes).await
    }

    fn lower_scope(&self, call: SchemeCall<'_>) -> Result<watcher::Scope> {
        let scope = &self.watcher.scope;
        Ok(watcher::Scope {
            root: call.lower(&scope.root)?,
            recursive: scope.recursive,
        })
    }

    /// Returns the guest's changes, or a rescan in their place if there are too many.
    ///
    /// Those that are hidden from the reader do not count, or the rescan would tell of them.
    async fn lift_changes(
        &mut self,
        call: SchemeCall<'_>,
        changes: &[types::Change],
    ) -> Result<Vec<Change>> {
        let root = &self.watcher.scope.root;
        let access = call.access_below(root);
        let may_hide = access.may_hide_in(root.scheme());
        let is_hidden = |it: &Change| may_hide && !access.allows(Operation::Watch, &it.uri);

        let mut lifted = Vec::new();
        let mut count = 0;
        for change in changes {
            consume_budget().await;
            let change = self.lift_change(change);
            if change.as_ref().is_some_and(is_hidden) {
                continue;
            }
            count += 1;
            if count > call.limits().changes {
                return Ok(vec![Change::rescan(root)]);
            }
            lifted.extend(change);
        }
        call.drop_indirect(root, lifted).await
    }

    fn lift_change(&self, change: &types::Change) -> Option<Change> {
        let root = &self.watcher.scope.root;
        let uri = lift_uri(&self.scheme.name, &change.uri)?;
        let kind = change.kind.into();

        // To this watch, the deletion of a folder above its root is the deletion of the root.
        if kind == ChangeKind::Deleted && root.relative_to(&uri).is_some() {
            return Some(Change::new(root.clone(), kind));
        }
        Some(Change::new(uri, kind))
    }
}

impl Cursor {
    /// Charges the provider's memory for a cursor, and refuses one that does not fit.
    fn new(call: SchemeCall<'_>, bytes: Vec<u8>) -> Result<Self> {
        let scheme = &call.scheme.name;
        let max_size = call.limits().cursor;
        if bytes.len() > max_size.bytes() {
            let error = Error::failed(format!(
                "the {scheme}: provider's cursor is larger than {max_size} (limits.cursor)"
            ));
            return Err(error.with_reason(Reason::TooLarge));
        }

        let pool = call.scheme.pool();
        let person = pool.share_of(&call.call.caller);
        let mut memory = pool.new_memory();
        if let Err(limit) = memory.charge(person, bytes.len()) {
            return Err(Error::failed(format!(
                "the {scheme}: provider's cursors would pass {limit}"
            )));
        }
        Ok(Self {
            bytes,
            _memory: memory,
        })
    }
}

#[async_trait]
impl Feed for ProviderFeed {
    async fn ready(&mut self) {
        if let Some(retry_at) = self.retry_at {
            return sleep_until(retry_at).await;
        }
        let next_poll = self.next_poll;
        let poll_is_due = async {
            match next_poll {
                Some(due) => sleep_until(due).await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = self.watcher.inbox.ready() => {}
            () = self.followed.ready() => {}
            () = poll_is_due => {}
        }
    }

    async fn take(&mut self, reader: &Caller) -> Vec<Change> {
        let announced = self.watcher.inbox.take();
        let is_retry = self.retry_at.take().is_some();
        let mut is_lost = announced.lost || is_retry;
        if is_lost {
            // The cursor may be another build's.
            self.cursor = None;
        }

        // The reader pays for opening the watch, and not for the time that it stands idle.
        let usage = None;
        let scheme = self.scheme.clone();
        let call = Call::new(reader.clone(), self.budget.clone());
        let subject = scheme.subject(reader, &self.watcher.scope.root, Reach::Allowed);
        let call = SchemeCall::new(&scheme, &call, usage).about(subject.as_ref());

        let mut changes = Vec::new();
        match self.collect(call, &announced.items).await {
            Ok(collected) => changes = collected,
            Err(error) => {
                let error = error.to_string();
                tracing::debug!(scheme = scheme.name, "a watch failed: {error:?}");
                self.retry_at = Some(Instant::now() + RETRY_DELAY);
                is_lost = true;
            }
        }

        if is_lost {
            changes.push(Change::rescan(&self.watcher.scope.root));
        }
        changes
    }

    fn withhold(&mut self) {
        self.watcher.inbox.withhold();
        self.cursor = None;
        self.followed = FollowedResources::default();
    }
}
