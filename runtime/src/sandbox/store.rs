//! One scheme of a provider, as a store. Nothing that the guest answers is taken on trust.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use tokio::time::timeout;

use super::abi::{authorizer::ReadOperation, lent_caller, lift_uri, lower_uri, types};
use super::deferred::Returned;
use super::feed::ProviderFeed;
use super::guest::Errand;
use super::instance::{Work, export_call};
use super::provider::Provider;
use crate::resource::{
    Call, Charged, Content, Description, Entry, Error, Feed, Group, Kind, Metadata, Operation,
    Priority, Result, Scope, Store, TreeGuard, TreeLocks, Turn, Uri, Write, blocking, shortened,
    sort_entries,
};
use crate::usage::Meter;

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
    pub meter: Option<Arc<Meter>>,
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
    _leave: Option<Turn>,
}

impl ComponentStore {
    pub fn lower(&self, uri: &Uri) -> Result<types::Uri> {
        lower_uri(&self.scheme, uri)
    }

    pub fn errand(&self, call: &Call, group: Option<Group>) -> Errand {
        let client_gone = call.client_gone.clone();
        Errand {
            is_splice: self.is_splicing,
            client_gone,
            priority: self.priority,
            ..Errand::new(call.caller.clone(), group)
        }
    }

    async fn run<T: Send + 'static>(
        &self,
        errand: Errand,
        work: impl Work<T>,
    ) -> Result<Returned<T>> {
        let pool = self.provider.build.load().pool.clone();
        let caller = errand.caller.clone();
        let (outcome, ran) = pool.run(errand, work).await;
        if let Some(meter) = &self.meter {
            meter.charge_time(&caller, ran);
        }
        outcome
    }

    /// What a guest that refuses has left to the host is dropped.
    pub async fn begin<T: Send + 'static>(
        &self,
        errand: Errand,
        work: impl Work<Result<T, types::Error>>,
    ) -> Result<Returned<T>> {
        let Returned {
            value,
            deferred,
            took,
        } = self.run(errand, work).await?;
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
        self.begin(self.errand(call, Some(group)), work)
            .await?
            .finish()
            .await
    }

    /// Keeps this daemon's other changes away from `uris`, and from all that is below them.
    pub async fn lock(&self, call: &Call, uris: &[&Uri]) -> Result<Locked> {
        let pool = self.provider.build.load().pool.clone();
        let leave = pool.admit_change(&self.errand(call, None)).await?;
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
            .begin(locked.store.errand(call, Some(Group::Write)), work)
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
        Ok(Content {
            data: content.data,
            content_type: content
                .content_type
                .map(|label| shortened(label, MAX_LABEL)),
        })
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
        self.run(self.errand(call, None), work)
            .await
            .is_ok_and(|returned| returned.value)
    }

    async fn read(&self, call: &Call, uri: &Uri) -> Result<Charged<Content>> {
        let content = self.fetch(call, uri).await?;
        let size = content.data.len();
        if let Ok(lease) = call.allowance.try_take(size) {
            return Ok(Charged {
                value: content,
                lease,
            });
        }
        // Waiting with the bytes in hand would defeat the budget.
        drop(content);
        let mut lease = call.allowance.take(size).await?;
        let content = self.fetch(call, uri).await?;
        lease.absorb(
            call.allowance
                .try_take(content.data.len().saturating_sub(size))?,
        );
        Ok(Charged {
            value: content,
            lease,
        })
    }

    async fn list(&self, call: &Call, uri: &Uri) -> Result<Charged<Vec<Entry>>> {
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
        let allowance = call.allowance.clone();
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
                .map(|entry| Entry {
                    kind: kind(entry.kind),
                    name: entry.name,
                })
                .collect();
            let lease = allowance.try_take(entries.iter().map(Entry::weight).sum())?;
            sort_entries(&mut entries);
            entries.dedup();
            Ok(Charged {
                value: entries,
                lease,
            })
        };
        if count <= SHORT_LISTING {
            tidy()
        } else {
            blocking(tidy).await
        }
    }

    async fn resolve(&self, call: &Call, uri: &Uri, follow_links: bool) -> Result<Metadata> {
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
        Ok(Metadata {
            uri: found
                .uri
                .and_then(|canonical| lift_uri(&self.scheme, &canonical))
                .as_ref()
                .unwrap_or(uri)
                .to_string(),
            kind: found.kind.into(),
            size: found.size.filter(|&size| i64::try_from(size).is_ok()),
            modified: found.modified_ms.and_then(time),
            created: found.created_ms.and_then(time),
            content_type: found.content_type.map(|label| shortened(label, MAX_LABEL)),
            etag: found.etag,
        })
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
