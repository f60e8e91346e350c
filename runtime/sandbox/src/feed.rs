//! The watch on a provider. Its state is here, so that it outlives any instance.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::abi::{lent_caller, lift_uri, types, watcher};
use super::deferred::{Deferred, Returned};
use super::guest::CallContext;
use super::instance::export_call;
use super::memory::InstanceMemory;
use super::store::ComponentStore;
use alcove_core::resource::{
    Call, Caller, Change, ChangeKind, Error, Feed, Group, Result, Scope, Uri,
};
use alcove_core::sync::{ConnectionBudget, Inbox};

const MAX_ANNOUNCED_BYTES: usize = 4 << 20;
/// Up to this many changes are matched against each watch at once; more are left to the watch.
const FEW: usize = 16;
/// The wait after a poll that failed.
const RETRY: Duration = Duration::from_secs(2);
/// The wait after a poll is at least this many times as long as the poll took, up to [`LONGEST_REST`].
const REST_PER_COST: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(30);

/// What one call announced.
#[derive(Default)]
pub(super) struct Announcements {
    changes: Vec<(Uri, types::Change)>,
    bytes: usize,
    overflowed: bool,
}

impl Announcements {
    pub fn add(&mut self, changes: Vec<types::Change>, most: usize) {
        for change in changes {
            let types::Uri {
                scheme,
                authority,
                path,
                query,
            } = &change.uri;
            let texts = [scheme, authority]
                .into_iter()
                .chain(path)
                .chain(query)
                .chain(&change.note);
            self.bytes += texts
                .map(|text| 2 * text.len() + size_of::<String>())
                .sum::<usize>();
            self.overflowed |= self.changes.len() >= most || self.bytes > MAX_ANNOUNCED_BYTES;
            if self.overflowed {
                return;
            }
            self.changes
                .extend(lift_uri(scheme, &change.uri).map(|uri| (uri, change)));
        }
    }
}

struct Listener {
    scope: Arc<Scope>,
    reader: Option<String>,
    inbox: Inbox<Arc<Announcements>>,
}

/// The open watches of a provider.
#[derive(Default)]
pub(super) struct Audience(Mutex<Vec<Weak<Listener>>>);

impl Audience {
    fn join(&self, listener: &Arc<Listener>) {
        let mut listeners = self.0.lock();
        if listeners.len() == listeners.capacity() {
            listeners.retain(|listener| listener.strong_count() > 0);
        }
        listeners.push(Arc::downgrade(listener));
    }

    fn each(&self, act: impl Fn(&Listener)) {
        self.0.lock().retain(|listener| {
            listener
                .upgrade()
                .inspect(|listener| act(listener))
                .is_some()
        });
    }

    /// `owner_of` a root is the one reader whom news under it concerns, if there is just one.
    pub fn tell<'a>(&self, news: Announcements, owner_of: impl Fn(&Uri) -> Option<&'a str>) {
        if news.overflowed {
            return self.lose_track();
        }
        if news.changes.is_empty() {
            return;
        }
        let news = Arc::new(news);
        self.each(|listener| {
            let root = &listener.scope.root;
            let is_theirs =
                owner_of(root).is_none_or(|owner| listener.reader.as_deref() == Some(owner));
            if is_theirs
                && (news.changes.len() > FEW
                    || news.changes.iter().any(|(uri, _)| uri.overlaps(root)))
            {
                listener.inbox.push(news.clone(), news.bytes);
            }
        });
    }

    /// Anything may have changed.
    pub fn lose_track(&self) {
        self.each(|listener| listener.inbox.mark_lost());
    }
}

pub(super) struct ProviderFeed {
    store: ComponentStore,
    listener: Arc<Listener>,
    budget: ConnectionBudget,
    /// It counts as the provider's memory.
    cursor: Option<(Vec<u8>, InstanceMemory)>,
    /// None where every change is announced.
    next_poll: Option<Instant>,
    last_poll: Instant,
    /// Its own trap would otherwise wake it at once, to trap again.
    resting_until: Option<Instant>,
}

impl ProviderFeed {
    pub async fn open(
        store: ComponentStore,
        call: &Call,
        scope: Arc<Scope>,
    ) -> Result<Box<dyn Feed>> {
        let listener = Arc::new(Listener {
            scope,
            reader: call.caller.id().map(str::to_owned),
            inbox: Inbox::default(),
        });
        store.provider.lasting.audience.join(&listener);
        let budget = call.budget.clone();
        let mut feed = Self {
            store,
            listener,
            budget,
            cursor: None,
            next_poll: None,
            last_poll: Instant::now(),
            resting_until: None,
        };
        let returned = feed.call_poll(call).await?;
        let took = returned.took;
        let progress = match returned {
            Returned {
                deferred: Some(Deferred::Feed(opening)),
                ..
            } => return opening.await,
            returned => returned.finish().await?,
        };
        feed.note_progress(call, progress, took)?;
        // Its reader pays for opening the watch, and not for the time that it stands idle.
        feed.store.meter = None;
        Ok(Box::new(feed))
    }

    fn scope(&self) -> Result<watcher::Scope> {
        Ok(watcher::Scope {
            root: self.store.lower(&self.listener.scope.root)?,
            recursive: self.listener.scope.recursive,
        })
    }

    async fn call_poll(&mut self, call: &Call) -> Result<Returned<watcher::Progress>> {
        let scope = self.scope()?;
        let cursor = self.cursor.take().map(|(cursor, _)| cursor);
        let work = export_call!(watcher.call_poll(lent_caller(), &scope, cursor.as_deref()));
        let context = CallContext {
            watch: Some(self.listener.scope.clone()),
            ..self.store.context(call, Some(Group::Read))
        };
        self.store.begin(context, work).await
    }

    async fn poll(&mut self, call: &Call) -> Result<Vec<Change>> {
        let returned = self.call_poll(call).await?;
        let took = returned.took;
        let progress = returned.finish().await?;
        self.note_progress(call, progress, took)
    }

    fn note_progress(
        &mut self,
        call: &Call,
        progress: watcher::Progress,
        took: Duration,
    ) -> Result<Vec<Change>> {
        let (scheme, limits) = (&self.store.scheme, &self.store.provider.grants.limits);
        if progress.cursor.len() > limits.cursor.bytes() {
            return Err(Error::failed(format!(
                "the {scheme}: provider's cursor is larger than {} (limits.cursor)",
                limits.cursor
            )));
        }
        let pool = self.store.provider.build.load().pool.clone();
        let mut paid = pool.meter();
        paid.charge(pool.share_of(&call.caller), progress.cursor.len())
            .map_err(|limit| {
                Error::failed(format!(
                    "the {scheme}: provider's cursors would pass {limit}"
                ))
            })?;
        self.last_poll = Instant::now();
        let rest = (took * REST_PER_COST)
            .min(LONGEST_REST)
            .max(limits.shortest_poll.0);
        let wait = |millis: u32| Duration::from_millis(millis.into()).max(rest);
        self.next_poll = progress
            .poll_again_ms
            .map(|millis| self.last_poll + wait(millis));
        self.cursor = Some((progress.cursor, paid));
        Ok(self.lift(&progress.changes))
    }

    async fn narrow(&self, call: &Call, announced: Vec<types::Change>) -> Result<Vec<Change>> {
        let scope = self.scope()?;
        let work = export_call!(watcher.call_narrow(lent_caller(), &scope, &announced));
        Ok(self.lift(&self.store.ask(call, Group::Read, work).await?))
    }

    fn lift(&self, changes: &[types::Change]) -> Vec<Change> {
        let root = &self.listener.scope.root;
        if changes.len() > self.store.provider.grants.limits.changes {
            return vec![Change::rescan(root)];
        }
        let lift = |change: &types::Change| {
            let (uri, kind) = (
                lift_uri(&self.store.scheme, &change.uri)?,
                change.kind.into(),
            );
            let takes_root_along = kind == ChangeKind::Deleted && root.relative_to(&uri).is_some();
            Some(Change::new(
                if takes_root_along { root.clone() } else { uri },
                kind,
            ))
        };
        changes.iter().filter_map(lift).collect()
    }

    async fn gather(&mut self, call: &Call, news: &[Arc<Announcements>]) -> Result<Vec<Change>> {
        let (root, limits) = (
            &self.listener.scope.root,
            &self.store.provider.grants.limits,
        );
        let near = news
            .iter()
            .flat_map(|news| &news.changes)
            .filter(|(uri, _)| uri.overlaps(root));
        let announced: Vec<_> = near.map(|(_, change)| change.clone()).collect();
        let mut changes = Vec::new();
        for some in announced.chunks(limits.changes.max(1)) {
            changes.extend(self.narrow(call, some.to_vec()).await?);
            self.next_poll = self
                .next_poll
                .map(|_| self.last_poll + limits.shortest_poll.0);
        }
        if self.cursor.is_none() || self.next_poll.is_some_and(|due| due <= Instant::now()) {
            changes.extend(self.poll(call).await?);
        }
        Ok(changes)
    }
}

#[async_trait]
impl Feed for ProviderFeed {
    async fn ready(&mut self) {
        match (self.resting_until, self.next_poll) {
            (Some(until), _) => sleep_until(until).await,
            (None, Some(due)) => {
                _ = tokio::time::timeout_at(due, self.listener.inbox.ready()).await
            }
            (None, None) => self.listener.inbox.ready().await,
        }
    }

    async fn take(&mut self, reader: &Caller) -> Vec<Change> {
        let alcove_core::sync::Taken {
            items: news,
            mut lost,
        } = self.listener.inbox.take();
        lost |= self.resting_until.take().is_some();
        if lost {
            // The cursor may be another build's.
            self.cursor = None;
        }
        let call = Call::new(reader.clone(), self.budget.clone());
        let mut changes = self.gather(&call, &news).await.unwrap_or_else(|error| {
            tracing::debug!(
                scheme = self.store.scheme,
                "a watch failed: {:?}",
                error.to_string()
            );
            (self.resting_until, lost) = (Some(Instant::now() + RETRY), true);
            Vec::new()
        });
        changes.extend(lost.then(|| Change::rescan(&self.listener.scope.root)));
        changes
    }

    fn withhold(&mut self) {
        self.listener.inbox.withhold();
        self.cursor = None;
    }
}
