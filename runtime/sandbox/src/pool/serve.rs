//! The pool itself: it finds or starts an instance for a call, and runs the call on it.
//!
//! A call begins on its caller's thread, since a hop to another costs more than most calls do. One
//! that does not finish at once moves to the threads for slow calls.
//!
//! The pool's lock is taken before that of its [`ProviderMemory`], and never after it.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::{Duration, Instant};

use alcove_core::resource::{Caller, Error, Result};
use alcove_core::sync::FairPermit;
use alcove_core::text::printable;
use futures_util::poll;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout_at};
use wasmtime::component::InstancePre;

use super::backoff::Backoff;
use super::instance::Instance;
use super::queue::{Callers, Queue};
use super::watchers::{Delivery, Watcher, Watchers};
use super::work::{Failure, Returned, Work};
use crate::abi::ExportIndices;
use crate::abi::host::Level;
use crate::engine::{
    self, Cause, Evict, Fault, Footprint, InstanceMemory, ProviderMemory, SHORT_CALL, Shared, TICK,
};
use crate::guest::{CallContext, Guest, Incidents, PluginGrants, Remedy, Tenant};

/// A provider that held its caller's thread for too long is kept off such threads for this many
/// times as long, which bounds its share of them.
const OFFLOAD_FACTOR: u32 = 100;

/// However many instances a pool has, one is not swollen while it holds up to one part in this many
/// of the provider's memory.
const KEPT_MEMORY_FRACTION: usize = 8;

/// A swollen instance is kept only while one part in this many of the provider's memory is free.
const FREE_MEMORY_FRACTION: usize = 4;

/// How long a swollen instance is kept idle. What it holds may be costly to make again, such as the
/// index of an archive that a client reads in many calls.
const SWOLLEN_LIFETIME: Duration = Duration::from_secs(15);

/// A pool whose instances each belong to one caller keeps this many more idle than it may run, so
/// that callers who take turns each find their own.
const SPARE_INSTANCES: usize = 16;

/// What a provider keeps from one build to the next.
#[derive(Default)]
pub(crate) struct ProviderState {
    pub watchers: Watchers,
    pub traps: Incidents,
    /// The number of faults of each cause.
    faults: [AtomicU64; Cause::ALL.len()],
}

impl ProviderState {
    pub fn fault_count(&self, cause: Cause) -> u64 {
        self.faults[cause as usize].load(Relaxed)
    }
}

/// How a pool uses its instances.
#[derive(Clone, Copy)]
pub(crate) struct PoolOptions {
    /// The most instances that run at once.
    pub size: usize,
    pub reuse: Reuse,
}

/// Whom an instance may serve after its first call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reuse {
    Never,
    /// It serves the [`Tenant`] of that call alone, since it may remember what it read for them.
    SameTenant,
    Anybody,
}

/// The outcome of a call, and the time that its caller is charged for.
pub(crate) struct Timed<T> {
    pub outcome: Result<T, Failure>,
    /// It leaves out the wait for an instance.
    pub elapsed: Duration,
}

/// The instances of one build.
pub(crate) struct Pool {
    pub exports: ExportIndices,
    pub memory: Arc<ProviderMemory>,
    linked: InstancePre<Guest>,
    footprint: Footprint,
    grants: Arc<PluginGrants>,
    provider_state: Arc<ProviderState>,
    options: PoolOptions,
    queue: Queue,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The one that was used last is at the back. Each is boxed, since every call moves one.
    idle: VecDeque<Box<Instance>>,
    /// Until then, calls go straight to the threads for slow calls.
    offloaded_until: Option<Instant>,
    backoff: Backoff,
    /// Whether a task is waiting to drop the swollen ones.
    is_sweeping: bool,
}

impl Evict for Pool {
    /// A pool's only instance is never idle while a call wants memory, so no provider that
    /// [keeps state](Pool::keeps_state) loses it to this.
    fn evict_one(&self) -> bool {
        // The instance is dropped after the lock is released.
        let evicted = self.state.lock().idle.pop_front();
        evicted.is_some()
    }
}

impl Pool {
    pub fn new(
        linked: InstancePre<Guest>,
        footprint: Footprint,
        grants: Arc<PluginGrants>,
        provider_state: Arc<ProviderState>,
        options: PoolOptions,
    ) -> Result<Arc<Self>> {
        let exports = ExportIndices::find(&linked).map_err(|error| {
            Error::invalid(format!(
                "an export is incomplete ({error:#}): rebuild it against Alcove's WIT"
            ))
        })?;

        let callers = match grants.services.users {
            Some(_) => Callers::People,
            None => Callers::OperatorAlone,
        };
        let queue = Queue::new(&grants.name, options.size, callers, &grants.limits);
        let all_guests = grants.services.memory.clone();

        Ok(Arc::new_cyclic(|pool: &Weak<Self>| Self {
            exports,
            memory: ProviderMemory::new(grants.limits.memory, all_guests, pool.clone()),
            linked,
            footprint,
            grants,
            provider_state,
            options,
            queue,
            state: Mutex::default(),
        }))
    }

    /// Returns an empty part of the provider's memory.
    pub fn new_memory(&self) -> InstanceMemory {
        InstanceMemory::new(self.memory.clone(), self.grants.limits.table_elements)
    }

    /// Returns the person whose share of the memory `caller` draws on. On a host without people
    /// there are no shares, since there is nobody to leave room for.
    pub fn share_of<'a>(&self, caller: &'a Caller) -> Option<&'a str> {
        let has_people = self.grants.services.users.is_some();
        has_people.then(|| caller.fairness_key())
    }

    /// Whether each caller has a tree of their own. That is so if the provider keeps nothing
    /// itself, and can reach nothing but its caller's data.
    pub fn is_per_caller(&self) -> bool {
        !self.keeps_state() && self.grants.reaches_only_callers_data()
    }

    /// Whether one lasting instance serves every call, so that it can keep data in its memory.
    pub fn keeps_state(&self) -> bool {
        self.options.size == 1 && self.options.reuse == Reuse::Anybody
    }

    /// See [`Queue::admit_change`].
    pub async fn admit_change(&self, context: &CallContext) -> Result<Option<FairPermit>> {
        self.queue.admit_change(context).await
    }

    /// Waits for an instance and calls it. Once it has begun, the work runs to its end or its
    /// deadline, whatever becomes of the caller.
    pub async fn run<T: Send + 'static>(
        self: Arc<Self>,
        context: CallContext,
        work: impl Work<T>,
    ) -> Timed<Returned<T>> {
        let (shared, permit) = match self.admit(&context).await {
            Ok(admitted) => admitted,
            Err(error) => {
                return Timed {
                    outcome: Err(error.into()),
                    elapsed: Duration::ZERO,
                };
            }
        };

        let began = Instant::now();
        let pool = self.clone();
        let mut task = Box::pin(async move {
            let _permit = permit;
            let _clock = shared.start_clock();
            pool.serve(context, work).await
        });

        if !self.is_offloaded(began) {
            let first_poll = poll!(&mut task);
            let elapsed = began.elapsed();
            if elapsed > 2 * TICK || (first_poll.is_pending() && elapsed > SHORT_CALL) {
                self.state.lock().offloaded_until = Some(began + elapsed * OFFLOAD_FACTOR);
            }
            if let Poll::Ready(outcome) = first_poll {
                return Timed { outcome, elapsed };
            }
        }

        let joined = shared.slow_calls.spawn(task).await;
        Timed {
            outcome: joined.unwrap_or_else(|panic| Err(Error::failed(panic).into())),
            elapsed: began.elapsed(),
        }
    }

    /// Returns the engine to run a call on, and the call's permit to use an instance.
    async fn admit(&self, context: &CallContext) -> Result<(&'static Shared, FairPermit)> {
        let shared = engine::shared()?;
        self.check_backoff()?;
        Ok((shared, self.queue.admit(context).await?))
    }

    fn is_offloaded(&self, now: Instant) -> bool {
        let offloaded_until = self.state.lock().offloaded_until;
        offloaded_until.is_some_and(|until| now < until)
    }

    async fn serve<T>(
        self: &Arc<Self>,
        context: CallContext,
        work: impl Work<T>,
    ) -> Result<Returned<T>, Failure> {
        let limits = &self.grants.limits;
        let deadline = tokio::time::Instant::now() + limits.timeout.0;
        let caller = context.caller.clone();

        // A single instance holds what everybody has stored, which is no one person's.
        let person = self.share_of(&caller).filter(|_| self.options.size > 1);
        let tenant = self.grants.tenant_of(&caller);
        let mut instance = match self.take_idle(person, tenant.as_ref()) {
            Some(instance) => instance,
            // It is boxed, or each call would allocate and copy room for it.
            None => Box::pin(self.start(person, deadline)).await?,
        };
        instance.guest().tenant = tenant;

        let began = Instant::now();
        let value = match instance.serve(context, deadline, work).await {
            Ok(value) => value,
            Err(fault) => {
                // What the guest had stored or changed is unknown.
                self.provider_state.watchers.mark_lost();
                let error = self.report(fault);
                if instance.guest().memory.was_crowded() {
                    return Err(Failure::Crowded(error));
                }
                return Err(Failure::Other(error));
            }
        };

        let guest = instance.guest();
        let deferred = guest.deferred.take();
        let import_error = guest.import_error.take();
        let http_denial = guest.take_http_denial();
        let announced = mem::take(&mut guest.announced);
        let watchers = &self.provider_state.watchers;
        watchers.publish(announced, |watcher| self.delivery(watcher, &caller));

        if self.is_worth_keeping(&guest.memory) {
            self.put_idle(instance);
        }
        Ok(Returned {
            value,
            deferred,
            import_error,
            http_denial,
            guest_time: began.elapsed(),
        })
    }

    /// Returns what `watcher` is told of the changes that were announced in a call for `caller`.
    fn delivery(&self, watcher: &Watcher, caller: &Caller) -> Delivery {
        // What was announced may tell of what only this caller can read.
        if self.grants.acts_as_caller && !watcher.is_of(caller) {
            if self.grants.reaches_shared_data() {
                return Delivery::Rescan;
            }
            return Delivery::Nothing;
        }

        // A URI with an authority may name something that people share.
        let is_own_tree = self.is_per_caller() && watcher.scope.root.authority().is_empty();
        if is_own_tree && caller.id().is_some() && watcher.reader.id() != caller.id() {
            return Delivery::Nothing;
        }
        Delivery::Changes
    }

    /// Takes an idle instance for a call of `person`. One that holds more memory than is left of
    /// their share is dropped instead.
    fn take_idle(&self, person: Option<&str>, tenant: Option<&Tenant>) -> Option<Box<Instance>> {
        let is_usable = |instance: &Instance| {
            self.options.reuse == Reuse::Anybody || instance.tenant() == tenant
        };
        let mut instance = {
            let idle = &mut self.state.lock().idle;
            idle.remove(idle.iter().rposition(|instance| is_usable(instance))?)?
        };
        let fits = instance.guest().memory.begin_call(person);
        fits.then_some(instance)
    }

    fn put_idle(self: &Arc<Self>, mut instance: Box<Instance>) {
        let is_swollen = self.is_swollen(&instance.guest().memory);
        // The call ends under the lock, so that another which waits for memory finds the instance
        // either running or idle.
        let mut state = self.state.lock();
        instance.guest().memory.end_call();
        state.idle.push_back(instance);

        if is_swollen && !mem::replace(&mut state.is_sweeping, true) {
            tokio::spawn(Self::sweep(Arc::downgrade(self)));
        }
        let has_too_many = state.idle.len() > self.options.size + SPARE_INSTANCES;
        drop(state);
        if has_too_many {
            self.evict_one();
        }
    }

    /// Whether an instance that holds `memory` may serve another call.
    fn is_worth_keeping(&self, memory: &InstanceMemory) -> bool {
        if self.options.reuse == Reuse::Never {
            return false;
        }
        let limit = self.grants.limits.memory.bytes();
        !self.is_swollen(memory) || self.memory.used() <= limit - limit / FREE_MEMORY_FRACTION
    }

    /// Memory never shrinks, so in a pool a few swollen instances could starve the rest.
    fn is_swollen(&self, memory: &InstanceMemory) -> bool {
        let size = self.options.size;
        let fair_share = self.grants.limits.memory.bytes() / size.min(KEPT_MEMORY_FRACTION);
        size > 1 && memory.held() > fair_share
    }

    /// Drops each swollen instance that has been idle for long enough, until none is left.
    async fn sweep(pool: Weak<Self>) {
        loop {
            sleep(SWOLLEN_LIFETIME).await;
            let Some(pool) = pool.upgrade() else {
                return;
            };
            // These are dropped after the lock is released.
            let mut expired = Vec::new();
            let mut state = pool.state.lock();
            state.is_sweeping = false;

            for mut instance in mem::take(&mut state.idle) {
                let guest = instance.guest();
                let is_swollen = pool.is_swollen(&guest.memory);
                if is_swollen && guest.call_began.elapsed() >= SWOLLEN_LIFETIME {
                    expired.push(instance);
                } else {
                    state.is_sweeping |= is_swollen;
                    state.idle.push_back(instance);
                }
            }
            if !state.is_sweeping {
                return;
            }
        }
    }

    /// Starts an instance for a call of `person`, unless the pause after a failure forbids it.
    async fn start(
        &self,
        person: Option<&str>,
        deadline: tokio::time::Instant,
    ) -> Result<Box<Instance>> {
        self.state.lock().backoff.check()?;

        let started = timeout_at(deadline, self.instantiate(person)).await;
        match started.unwrap_or_else(|_| Err(Fault::timeout(&self.grants.limits))) {
            Ok(instance) => {
                self.state.lock().backoff.record_success();
                Ok(Box::new(instance))
            }
            Err(mut fault) => {
                fault.message.insert_str(0, "could not start: it ");
                let error = self.report(fault);
                self.state.lock().backoff.record_failure(error.clone());
                Err(error)
            }
        }
    }

    async fn instantiate(&self, person: Option<&str>) -> Result<Instance, Fault> {
        let mut memory = self.new_memory();
        memory.begin_call(person);
        if let Err(limit) = memory.reserve_footprint(self.footprint).await {
            return Err(Fault::out_of_memory(&limit));
        }
        Instance::start(&self.linked, &self.exports, self.grants.clone(), memory).await
    }

    /// Refuses a call that would have to start an instance during the pause after a failure.
    fn check_backoff(&self) -> Result<()> {
        let state = self.state.lock();
        if state.idle.is_empty() {
            state.backoff.check()?;
        }
        Ok(())
    }

    /// Counts and logs a fault, and returns the error for the caller.
    fn report(&self, fault: Fault) -> Error {
        self.provider_state.faults[fault.cause as usize].fetch_add(1, Relaxed);

        let remedy = fault.line_raising_limit(&self.grants.limits);
        let traps = &self.provider_state.traps;
        traps.record(&format!("it {}", fault.message), remedy.map(Remedy::limit));

        let PluginGrants { name, log, .. } = &*self.grants;
        let message = format!("the {name}: provider {}", printable(&fault.message));
        log.line(Level::Error, &message);
        for frame in &fault.frames {
            log.line(Level::Error, &format!("    at {frame}"));
        }

        match fault.cause {
            Cause::Timeout => Error::timed_out(message),
            _ => Error::failed(message),
        }
    }
}
