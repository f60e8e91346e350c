//! One scheme of a provider, as a store. Nothing that the guest answers is taken on trust.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use tokio::time::timeout;

use super::abi::{authorizer::ReadOperation, lent_caller, lift_uri, lower_uri, types};
use super::deferred::Returned;
use super::feed::ProviderFeed;
use super::guest::CallContext;
use super::instance::{Work, export_call};
use super::provider::Provider;
use alcove_core::resource::{
    Call, Content, Description, Entry, Error, Feed, Group, Kind, Metadata, Operation, Reply,
    Result, Scope, Store, Uri, Verb, Write, sort_entries,
};
use alcove_core::sync::{FairPermit, Priority, Reserved, TreeGuard, TreeLocks, blocking};
use alcove_core::text::truncated;
use alcove_storage::usage::UsageCounter;

/// For an etag or a media type.
const MAX_LABEL: usize = 1024;
const MAX_NAME: usize = 4096;
/// Longer listings are sorted off the runtime.
const SHORT_LISTING: usize = 1024;

#[derive(Clone)]
pub(super) struct ComponentStore {
    pub provider: Arc<Provider>,
    /// As the plugin wrote it.
    pub scheme: String,
    /// Among the provider's schemes.
    pub index: usize,
    pub meter: Option<Arc<UsageCounter>>,
    /// A splice reads and then writes, and no other change may come between the two.
    pub writers: Arc<TreeLocks>,
    /// Set on the copy that reads the old content for a splice.
    pub is_splicing: bool,
    /// It is high on the copy that works under a lock.
    pub priority: Priority,
}

/// The store, for the calls of a change that holds its locks.
pub(super) struct Locked {
    pub store: ComponentStore,
    _guard: TreeGuard,
    _leave: Option<FairPermit>,
}

impl ComponentStore {
    pub fn lower(&self, uri: &Uri) -> Result<types::Uri> {
        lower_uri(&self.scheme, uri)
    }

    pub fn context(&self, call: &Call, group: Option<Group>) -> CallContext {
        let client_gone = call.client_gone.clone();
        CallContext {
            is_splice: self.is_splicing,
            client_gone,
            priority: self.priority,
            ..CallContext::new(call.caller.clone(), group)
        }
    }

    async fn run<T: Send + 'static>(
        &self,
        context: CallContext,
        work: impl Work<T>,
    ) -> Result<Returned<T>> {
        let pool = self.provider.build.load().pool.clone();
        let caller = context.caller.clone();
        let (outcome, ran) = pool.run(context, work).await;
        if let Some(meter) = &self.meter {
            meter.charge_time(&caller, ran);
        }
        outcome
    }

    /// What a guest that refuses has left to the host is dropped.
    pub async fn begin<T: Send + 'static>(
        &self,
        context: CallContext,
        work: impl Work<Result<T, types::Error>>,
    ) -> Result<Returned<T>> {
        let Returned {
            value,
            deferred,
            took,
        } = self.run(context, work).await?;
        Ok(Returned {
            value: value?,
            deferred,
            took,
        })
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        call: &Call,
        group: Group,
        work: impl Work<Result<T, types::Error>>,
    ) -> Result<T> {
        self.begin(self.context(call, Some(group)), work)
            .await?
            .finish()
            .await
    }

    /// Keeps this daemon's other changes away from `uris`, and from all that is below them.
    pub async fn lock(&self, call: &Call, uris: &[&Uri]) -> Result<Locked> {
        let pool = self.provider.build.load().pool.clone();
        let leave = pool.admit_change(&self.context(call, None)).await?;
        let paths: Vec<_> = uris
            .iter()
            .flat_map(|uri| pool.lock_paths(uri, &call.caller))
            .collect();
        let locking = timeout(
            self.provider.grants.limits.timeout.0,
            self.writers.lock(&paths),
        );
        let guard = locking.await.map_err(|_| self.busy(uris[0]))?;
        let priority = if leave.is_some() {
            Priority::High
        } else {
            Priority::Normal
        };
        Ok(Locked {
            store: Self {
                priority,
                ..self.clone()
            },
            _guard: guard,
            _leave: leave,
        })
    }

    pub fn busy(&self, uri: &Uri) -> Error {
        let limit = self.provider.grants.limits.timeout;
        Error::failed(format!(
            "{uri} was being written by others for {limit} (limits.timeout)"
        ))
    }

    /// A call that changes `uris`. A job that it leaves to the host guards its own trees.
    async fn change(
        &self,
        call: &Call,
        uris: &[&Uri],
        work: impl Work<Result<(), types::Error>>,
    ) -> Result<()> {
        let locked = self.lock(call, uris).await?;
        let returned = self
            .begin(locked.store.context(call, Some(Group::Write)), work)
            .await?;
        drop(locked);
        returned.finish().await
    }

    async fn fetch(&self, call: &Call, uri: &Uri) -> Result<Content> {
        let target = self.lower(uri)?;
        let content = self
            .ask(
                call,
                Group::Read,
                export_call!(reader.call_read(lent_caller(), &target)),
            )
            .await?;
        self.provider
            .grants
            .services
            .limits
            .check_resource(uri, content.data.len() as u64)?;
        Ok(Content::new(
            content.data,
            content
                .content_type
                .map(|label| truncated(label, MAX_LABEL)),
        ))
    }
}

#[async_trait]
impl Store for ComponentStore {
    fn description(&self) -> Arc<Description> {
        self.provider.build.load().faces[self.index]
            .description
            .clone()
    }

    async fn authorize(&self, call: &Call, uri: &Uri, operation: Operation) -> bool {
        let operation = match operation {
            Operation::Get => ReadOperation::Get,
            Operation::List => ReadOperation::List,
            Operation::Resolve => ReadOperation::Resolve,
            Operation::Watch => ReadOperation::Watch,
            _ => return false,
        };
        let asked = self.provider.build.load().pool.indices.has("authorizer");
        let (true, Ok(target)) = (asked, self.lower(uri)) else {
            return false;
        };
        let work = export_call!(authorizer.call_authorize(lent_caller(), &target, operation));
        self.run(self.context(call, None), work)
            .await
            .is_ok_and(|returned| returned.value)
    }

    async fn perform(&self, call: &Call, uri: &Uri, verb: Verb) -> Result<Reply> {
        match verb {
            Verb::Get => return self.read(call, uri).await.map(Reply::Content),
            Verb::List => return self.list(call, uri).await.map(Reply::Entries),
            Verb::Resolve { follow_links } => {
                return self
                    .resolve(call, uri, follow_links)
                    .await
                    .map(Reply::Metadata);
            }
            Verb::Watch(scope) => return self.watch(call, scope).await.map(Reply::Feed),
            Verb::Put(write) => self.write(call, uri, write).await?,
            Verb::Delete { recursive } => self.delete(call, uri, recursive).await?,
            Verb::Mkdir => self.mkdir(call, uri).await?,
            Verb::Move(to) => {
                self.rename(call, uri, &to.destination, to.fail_if_exists)
                    .await?
            }
            Verb::Copy(to) => {
                self.copy(call, uri, &to.destination, to.fail_if_exists)
                    .await?
            }
            other => return Err(Error::no_such_operation(uri.scheme(), other.into())),
        }
        Ok(Reply::Done)
    }
}

impl ComponentStore {
    pub async fn read(&self, call: &Call, uri: &Uri) -> Result<Reserved<Content>> {
        let content = self.fetch(call, uri).await?;
        let size = content.data.len();
        if let Ok(reservation) = call.budget.try_reserve(size) {
            return Ok(Reserved {
                value: content,
                reservation,
            });
        }
        // Waiting with the bytes in hand would defeat the budget.
        drop(content);
        let mut reservation = call.budget.reserve(size).await?;
        let content = self.fetch(call, uri).await?;
        reservation.merge(
            call.budget
                .try_reserve(content.data.len().saturating_sub(size))?,
        );
        Ok(Reserved {
            value: content,
            reservation,
        })
    }

    async fn list(&self, call: &Call, uri: &Uri) -> Result<Reserved<Vec<Entry>>> {
        let target = self.lower(uri)?;
        let listed = self
            .ask(
                call,
                Group::Read,
                export_call!(lister.call_list(lent_caller(), &target)),
            )
            .await?;
        let (count, limit) = (listed.len(), self.provider.grants.services.limits.entries);
        if count > limit {
            return Err(Error::failed(format!(
                "{uri} has more than {limit} entries (limits.entries)"
            )));
        }
        let budget = call.budget.clone();
        let tidy = move || {
            let named = listed.into_iter().filter(|entry| {
                entry.name.len() <= MAX_NAME && Uri::is_name(entry.name.as_bytes())
            });
            let kind = |kind| {
                if kind == types::Kind::Directory {
                    Kind::Directory
                } else {
                    Kind::File
                }
            };
            let mut entries: Vec<_> = named
                .map(|entry| Entry::new(entry.name, kind(entry.kind)))
                .collect();
            let reservation = budget.try_reserve(entries.iter().map(Entry::weight).sum())?;
            sort_entries(&mut entries);
            entries.dedup();
            Ok(Reserved {
                value: entries,
                reservation,
            })
        };
        if count <= SHORT_LISTING {
            tidy()
        } else {
            blocking(tidy).await
        }
    }

    pub async fn resolve(&self, call: &Call, uri: &Uri, follow_links: bool) -> Result<Metadata> {
        let target = self.lower(uri)?;
        let found = self
            .ask(
                call,
                Group::Read,
                export_call!(resolver.call_resolve(lent_caller(), &target, follow_links)),
            )
            .await?;
        if found
            .etag
            .as_ref()
            .is_some_and(|etag| etag.len() > MAX_LABEL)
        {
            return Err(Error::failed(format!(
                "the {}: provider gave an etag of more than {MAX_LABEL} bytes",
                self.scheme
            )));
        }
        let uri = found
            .uri
            .and_then(|canonical| lift_uri(&self.scheme, &canonical))
            .as_ref()
            .unwrap_or(uri)
            .to_string();
        let mut metadata = Metadata::new(uri, found.kind.into());
        metadata.size = found.size.filter(|&size| i64::try_from(size).is_ok());
        metadata.modified = found.modified_ms.and_then(time);
        metadata.created = found.created_ms.and_then(time);
        metadata.content_type = found.content_type.map(|label| truncated(label, MAX_LABEL));
        metadata.etag = found.etag;
        Ok(metadata)
    }

    async fn write(&self, call: &Call, uri: &Uri, write: Write) -> Result<()> {
        self.splice(call, uri, write).await
    }

    async fn delete(&self, call: &Call, uri: &Uri, recursive: bool) -> Result<()> {
        let target = self.lower(uri)?;
        self.change(
            call,
            &[uri],
            export_call!(deleter.call_delete(lent_caller(), &target, recursive)),
        )
        .await
    }

    async fn mkdir(&self, call: &Call, uri: &Uri) -> Result<()> {
        let target = self.lower(uri)?;
        self.ask(
            call,
            Group::Write,
            export_call!(directory_maker.call_mkdir(lent_caller(), &target)),
        )
        .await
    }

    async fn rename(
        &self,
        call: &Call,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()> {
        let (from, to) = (self.lower(source)?, self.lower(destination)?);
        self.change(
            call,
            &[source, destination],
            export_call!(mover.call_rename(lent_caller(), &from, &to, fail_if_exists)),
        )
        .await
    }

    async fn copy(
        &self,
        call: &Call,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()> {
        let (from, to) = (self.lower(source)?, self.lower(destination)?);
        self.change(
            call,
            &[destination],
            export_call!(copier.call_copy(lent_caller(), &from, &to, fail_if_exists)),
        )
        .await
    }

    async fn watch(&self, call: &Call, scope: Arc<Scope>) -> Result<Box<dyn Feed>> {
        if self.description().operations.contains(Operation::Resolve) {
            self.resolve(call, &scope.root, true).await?;
        }
        ProviderFeed::open(self.clone(), call, scope).await
    }
}

fn time(millis: i64) -> Option<SystemTime> {
    let distance = Duration::from_millis(millis.unsigned_abs());
    if millis < 0 {
        UNIX_EPOCH.checked_sub(distance)
    } else {
        UNIX_EPOCH.checked_add(distance)
    }
}
