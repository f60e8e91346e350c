//! What every verb needs in order to call the guest, and the locks that a change takes.

use std::iter;
use std::sync::Arc;

use alcove_core::access::{Access, Reach};
use alcove_core::resource::{
    Call, Caller, Description, Error, Group, Limits, Operation, Result, Uri,
};
use alcove_core::sync::{FairPermit, Priority, TreeGuard, TreeLocks};
use alcove_storage::usage::UsageCounter;
use tokio::time::timeout;

use crate::abi::{lower_uri, types};
use crate::guest::{CallContext, PluginGrants, Subject};
use crate::limits::ProviderLimits;
use crate::pool::{Failure, Pool, Returned, Timed, Work};
use crate::provider::{Manifest, Provider};

/// The first name of the lock on a resource that callers share. The first name of any other lock is
/// a person's id, which never holds a slash.
const SHARED_TREE: &[u8] = b"/";

/// How often a read is tried when it runs out of memory beside other calls. Each failure frees what
/// it held, so the next attempt meets a smaller crowd. A read that would not fit alone gives up.
const MAX_READ_ATTEMPTS: usize = 4;

/// One scheme of a provider.
pub(super) struct Scheme {
    pub provider: Arc<Provider>,
    /// Its name, spelt as the plugin wrote it.
    pub name: String,
    /// Its place among the provider's schemes.
    index: usize,
    /// A splice reads and then writes, and a tree is judged and then changed. These keep any other
    /// change from coming between the two.
    locks: TreeLocks,
}

impl Scheme {
    pub fn new(provider: Arc<Provider>, index: usize) -> Self {
        Self {
            name: provider.schemes()[index].clone(),
            provider,
            index,
            locks: TreeLocks::default(),
        }
    }

    /// Returns what the provider's current build says of the scheme.
    pub fn description(&self) -> Arc<Description> {
        let build = self.provider.build.load();
        build.schemes[self.index].description.clone()
    }

    /// Returns the scheme's manifest in the provider's current build.
    pub fn manifest(&self) -> Option<Arc<Manifest>> {
        let build = self.provider.build.load();
        build.schemes[self.index].manifest.clone()
    }

    /// Returns `uri` as the subject of a call, unless `caller` holds the same grants everywhere.
    pub fn subject(&self, caller: &Caller, uri: &Uri, least_reach: Reach) -> Option<Arc<Subject>> {
        let has_path_grants = caller
            .person()
            .is_some_and(|it| !it.path_grants().is_empty());
        if !has_path_grants && !caller.is_narrowed() {
            return None;
        }
        Some(Arc::new(Subject {
            uri: uri.clone(),
            shape: self.description().shape,
            least_reach,
        }))
    }

    /// Returns the pool of the provider's current build.
    pub fn pool(&self) -> Arc<Pool> {
        self.provider.build.load().pool.clone()
    }
}

/// One caller's request to a scheme, which may take several calls of the guest.
#[derive(Clone, Copy)]
pub(super) struct SchemeCall<'a> {
    pub scheme: &'a Arc<Scheme>,
    pub call: &'a Call,
    subject: Option<&'a Arc<Subject>>,
    /// What is charged for the time that the guest runs.
    usage: Option<&'a Arc<UsageCounter>>,
    /// The locks that the request holds.
    guard: Option<&'a ChangeGuard>,
    priority: Priority,
}

/// A [`SchemeCall`] that a stream keeps, for the calls that it makes after the reply.
pub(super) struct OwnedSchemeCall {
    scheme: Arc<Scheme>,
    call: Call,
    subject: Option<Arc<Subject>>,
    usage: Option<Arc<UsageCounter>>,
    priority: Priority,
}

impl OwnedSchemeCall {
    pub fn borrow(&self) -> SchemeCall<'_> {
        SchemeCall {
            subject: self.subject.as_ref(),
            priority: self.priority,
            ..SchemeCall::new(&self.scheme, &self.call, self.usage.as_ref())
        }
    }
}

/// The locks of one change, which are released when this is dropped.
pub(super) struct ChangeGuard {
    _locks: TreeGuard,
    /// The pool's permit to hold locks, on a host with people.
    permit: Option<FairPermit>,
}

impl<'a> SchemeCall<'a> {
    pub fn new(
        scheme: &'a Arc<Scheme>,
        call: &'a Call,
        usage: Option<&'a Arc<UsageCounter>>,
    ) -> Self {
        Self {
            scheme,
            call,
            subject: None,
            usage,
            guard: None,
            priority: Priority::Normal,
        }
    }

    /// Returns this request as one about `subject`.
    pub fn about(self, subject: Option<&'a Arc<Subject>>) -> Self {
        Self { subject, ..self }
    }

    /// Returns what decides which of the scheme's resources the caller may reach.
    pub fn access(self) -> Access<'a> {
        let shape = self.scheme.description().shape;
        self.call.caller.access().with_shape(shape)
    }

    /// Returns the error for `operation` on what is out of the caller's reach.
    pub fn refusal(self, operation: Operation, uri: &Uri) -> Error {
        self.access().refusal(operation, uri.scheme())
    }

    /// A stream is dropped when its client goes, so the copy need not be told of that.
    pub fn to_owned_call(self) -> OwnedSchemeCall {
        OwnedSchemeCall {
            scheme: self.scheme.clone(),
            call: Call::new(self.call.caller.clone(), self.call.budget.clone()),
            subject: self.subject.cloned(),
            usage: self.usage.cloned(),
            priority: self.priority,
        }
    }

    /// Whether the scheme has `operation`.
    pub fn has(self, operation: Operation) -> bool {
        self.scheme.description().operations.contains(operation)
    }

    pub fn host_limits(self) -> &'a Limits {
        &self.grants().services.limits
    }

    pub fn grants(self) -> &'a PluginGrants {
        &self.scheme.provider.grants
    }

    pub fn limits(self) -> &'a ProviderLimits {
        &self.grants().limits
    }

    /// Returns `uri` as the guest gets it.
    pub fn lower(self, uri: &Uri) -> Result<types::Uri> {
        lower_uri(&self.scheme.name, uri)
    }

    /// Returns the context for a call of the guest that serves an operation in `group`.
    pub fn context(self, group: Option<Group>) -> CallContext {
        let has_resources = self.grants().has_resources();
        CallContext {
            subject: self.subject.cloned(),
            budget: has_resources.then(|| self.call.budget.clone()),
            client_gone: self.call.client_gone.clone(),
            priority: self.priority,
            ..CallContext::new(self.call.caller.clone(), group)
        }
    }

    /// Calls the guest, and charges the caller for its time.
    pub async fn run<T: Send + 'static>(
        self,
        context: CallContext,
        work: impl Work<T>,
    ) -> Result<Returned<T>> {
        self.run_on(self.scheme.pool(), context, work).await
    }

    /// Does what [`Self::run`] does, with a build that need not be the current one.
    pub async fn run_on<T: Send + 'static>(
        self,
        pool: Arc<Pool>,
        context: CallContext,
        work: impl Work<T>,
    ) -> Result<Returned<T>> {
        Ok(self.charge(pool.run(context, work).await)?)
    }

    /// Does what [`Self::run`] does, for a call that changes nothing. It is made again if other
    /// calls held the memory that it needed.
    pub async fn run_read<T: Send + 'static>(
        self,
        context: CallContext,
        work: impl Work<T> + Clone,
    ) -> Result<Returned<T>> {
        let mut attempts = 1;
        loop {
            let running = self.scheme.pool().run(context.clone(), work.clone());
            match self.charge(running.await) {
                Err(Failure::Crowded(_)) if attempts < MAX_READ_ATTEMPTS => attempts += 1,
                outcome => return Ok(outcome?),
            }
        }
    }

    fn charge<T>(self, timed: Timed<T>) -> Result<T, Failure> {
        if let Some(usage) = self.usage {
            usage.charge_time(&self.call.caller, timed.elapsed);
        }
        timed.outcome
    }

    /// Calls an export that reads and can refuse, and then runs the job that it left to the host.
    pub async fn complete_read<T: Send + 'static>(
        self,
        work: impl Work<Result<T, types::Error>> + Clone,
    ) -> Result<T> {
        let returned = self.run_read(self.context(Some(Group::Read)), work).await?;
        returned.accepted()?.finish().await
    }

    /// Does the same for an export that changes something, which is never called twice.
    pub async fn complete_write<T: Send + 'static>(
        self,
        work: impl Work<Result<T, types::Error>>,
    ) -> Result<T> {
        let returned = self.run(self.context(Some(Group::Write)), work).await?;
        returned.accepted()?.finish().await
    }

    /// Keeps this daemon's other changes away from `uris`, and from all that is below them.
    pub async fn lock(self, uris: &[&Uri]) -> Result<ChangeGuard> {
        let pool = self.scheme.pool();
        let permit = pool.admit_change(&self.context(None)).await?;

        let paths = self.lock_paths(&pool, uris);
        let locking = self.scheme.locks.lock(&paths);
        let Ok(locks) = timeout(self.limits().timeout.0, locking).await else {
            return Err(self.contended(uris[0]));
        };
        Ok(ChangeGuard {
            _locks: locks,
            permit,
        })
    }

    /// Returns this request, for the calls that it makes while it holds `guard`.
    ///
    /// Other people may be waiting for those locks, so the calls go ahead of the caller's others.
    pub fn holding(self, guard: &'a ChangeGuard) -> Self {
        let priority = match guard.permit {
            Some(_) => Priority::High,
            None => Priority::Normal,
        };
        Self {
            guard: Some(guard),
            priority,
            ..self
        }
    }

    /// Whether this request holds the locks of its change already.
    pub fn is_locked(self) -> bool {
        self.guard.is_some()
    }

    /// Returns the error for a change of `uri` that other changes kept waiting for too long.
    pub fn contended(self, uri: &Uri) -> Error {
        let limit = self.limits().timeout;
        Error::busy(format!(
            "{uri} was being written by others for {limit} (limits.timeout)"
        ))
    }

    /// Returns the locks that a change of `uris` takes, each as the names of a path.
    ///
    /// `x://a/b` and `x:///a/b` may be one resource, so both lock the same names. Where each person
    /// has a tree of their own, they have their own locks too, and only a URI with an authority can
    /// name something that they share.
    fn lock_paths<'u>(self, pool: &Pool, uris: &[&'u Uri]) -> Vec<Vec<&'u [u8]>>
    where
        'a: 'u,
    {
        let is_per_caller = pool.is_per_caller();
        let own_tree = self.call.caller.fairness_key().as_bytes();

        let mut paths = Vec::new();
        for uri in uris {
            let path_in = |tree| iter::once(tree).chain(uri.names()).collect();
            if is_per_caller {
                paths.push(path_in(own_tree));
            }
            if !is_per_caller || !uri.authority().is_empty() {
                paths.push(path_in(SHARED_TREE));
            }
        }
        paths
    }
}
