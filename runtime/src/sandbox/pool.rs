//! One build of a component: its instances, and the calls that wait for one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use wasmtime::component::InstancePre;

use super::abi::Indices;
use super::abi::host::Level;
use super::capability::Grants;
use super::engine::{self, TICK};
use super::fault::{Cause, Fault};
use super::feed::Audience;
use super::footprint::Footprint;
use super::guest::{Errand, Guest};
use super::instance::{Instance, Work};
use super::memory::{MemoryBudget, Meter};
use crate::resource::{Caller, Error, Result, Uri, printable};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A call begins on its caller's thread, since a hop costs more than most calls. A provider that
/// overstays there is kept away for this many times as long, which bounds its share of that thread.
const EXILE: u32 = 100;

/// What outlasts a reload.
#[derive(Default)]
pub(super) struct Lasting {
    pub audience: Audience,
    pub faults: [AtomicU64; Cause::ALL.len()],
}

pub(super) struct Pool {
    pub indices: Indices,
    pub memory: Arc<MemoryBudget>,
    linked: InstancePre<Guest>,
    footprint: Footprint,
    grants: Arc<Grants>,
    lasting: Arc<Lasting>,
    size: usize,
    fresh_per_call: bool,
    turns: Arc<Semaphore>,
    waiting: AtomicUsize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: Vec<Instance>,
    exiled_until: Option<Instant>,
    backoff: Option<Backoff>,
}

struct Backoff {
    until: Instant,
    wait: Duration,
    error: Error,
}

struct Waiter<'a>(&'a AtomicUsize);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Pool {
    pub fn new(
        linked: InstancePre<Guest>,
        footprint: Footprint,
        grants: Arc<Grants>,
        lasting: Arc<Lasting>,
        size: usize,
        fresh_per_call: bool,
    ) -> Result<Arc<Self>> {
        let indices = Indices::find(&linked).map_err(|error| {
            Error::invalid(format!("an export is incomplete ({error:#}): rebuild it against Alcove's WIT"))
        })?;
        Ok(Arc::new(Self {
            indices,
            memory: MemoryBudget::new(grants.limits.memory),
            linked,
            footprint,
            grants,
            lasting,
            size,
            fresh_per_call,
            turns: Arc::new(Semaphore::new(size)),
            waiting: AtomicUsize::new(0),
            state: Mutex::default(),
        }))
    }

    pub fn meter(&self) -> Meter {
        Meter::new(self.memory.clone(), self.grants.services.memory.clone(), self.grants.limits.table_elements)
    }

    /// The person whose own thing `uri` names, since the provider keeps nothing that callers share.
    pub fn owner_of<'a>(&self, uri: &Uri, caller: &'a Caller) -> Option<&'a str> {
        let keeps_nothing = self.size > 1 || self.fresh_per_call;
        caller.id().filter(|_| keeps_nothing && uri.authority().is_empty() && self.grants.reaches_only_callers_home())
    }

    /// Once it has begun, the work runs to its end or its deadline, whatever becomes of the caller.
    /// Gives how long it ran, too.
    pub async fn run<T: Send + 'static>(self: Arc<Self>, errand: Errand, work: impl Work<T>) -> (Result<T>, Duration) {
        let (shared, turn) = match engine::shared().and_then(|shared| self.check_backoff().map(|()| shared)) {
            Ok(shared) => (shared, self.turn().await),
            Err(error) => return (Err(error), Duration::ZERO),
        };
        let (pool, began) = (self.clone(), Instant::now());
        let mut task = Box::pin(async move {
            let (_turn, _clock) = (turn?, shared.start_clock());
            pool.serve(errand, work).await
        });
        if self.state.lock().exiled_until.is_none_or(|until| until <= began) {
            let (first, stayed) = (futures_util::poll!(&mut task), began.elapsed());
            if stayed > 2 * TICK || (first.is_pending() && stayed > TICK / 4) {
                self.state.lock().exiled_until = Some(began + stayed * EXILE);
            }
            if let Poll::Ready(outcome) = first {
                return (outcome, stayed);
            }
        }
        (shared.slow_calls.spawn(task).await.map_err(Error::failed).flatten(), began.elapsed())
    }

    async fn turn(&self) -> Result<OwnedSemaphorePermit> {
        if let Ok(turn) = self.turns.clone().try_acquire_owned() {
            return Ok(turn);
        }
        let (name, limits) = (&self.grants.name, &self.grants.limits);
        let (ahead, _waiter) = (self.waiting.fetch_add(1, Relaxed), Waiter(&self.waiting));
        if ahead >= limits.waiting {
            return Err(Error::failed(format!(
                "the {name}: provider has {} calls waiting (limits.waiting)",
                limits.waiting
            )));
        }
        let turn = timeout(limits.timeout.0, self.turns.clone().acquire_owned()).await.ok().and_then(Result::ok);
        turn.ok_or_else(|| {
            Error::failed(format!("the {name}: provider was busy for {} (limits.timeout)", limits.timeout))
        })
    }

    async fn serve<T>(&self, errand: Errand, work: impl Work<T>) -> Result<T> {
        let limits = &self.grants.limits;
        let deadline = tokio::time::Instant::now() + limits.timeout.0;
        let idle = self.state.lock().idle.pop();
        let mut instance = match idle {
            Some(instance) => instance,
            None => self.start(deadline).await?,
        };
        let caller = errand.caller.clone();
        let outcome = tokio::time::timeout_at(deadline, instance.serve(errand, work)).await;
        let value = outcome.unwrap_or_else(|_| Err(Fault::timeout(limits))).map_err(|fault| {
            self.lasting.audience.lose_track();
            self.report(fault, "")
        })?;
        let guest = instance.guest();
        self.lasting.audience.tell(std::mem::take(&mut guest.announced), |root| self.owner_of(root, &caller));
        // Memory never shrinks, so in a pool one swollen instance would starve the rest.
        let swollen =
            self.size > 1 && guest.meter.held > (limits.memory.bytes() / self.size).max(limits.memory.bytes() / 8);
        if !self.fresh_per_call && !swollen {
            self.state.lock().idle.push(instance);
        }
        Ok(value)
    }

    async fn start(&self, deadline: tokio::time::Instant) -> Result<Instance> {
        self.check_backoff()?;
        let starting = async {
            let mut meter = self.meter();
            meter.admit(self.footprint).map_err(|limit| Fault::new(Cause::Memory, format!("passed {limit}")))?;
            Instance::start(&self.linked, &self.indices, self.grants.clone(), meter).await
        };
        let started = tokio::time::timeout_at(deadline, starting).await;
        let started = started.unwrap_or_else(|_| Err(Fault::timeout(&self.grants.limits)));
        let started = started.map_err(|fault| self.report(fault, "could not start: it "));
        let backoff = &mut self.state.lock().backoff;
        *backoff = started.as_ref().err().map(|error| {
            let wait = backoff.as_ref().map_or(FIRST_BACKOFF, |last| (last.wait * 2).min(LONGEST_BACKOFF));
            Backoff { until: Instant::now() + wait, wait, error: error.clone() }
        });
        started
    }

    fn check_backoff(&self) -> Result<()> {
        let state = self.state.lock();
        match &state.backoff {
            Some(Backoff { until, wait, error }) if state.idle.is_empty() && Instant::now() < *until => {
                Err(Error::failed(format!("{error}; it is tried again within {}", humantime::format_duration(*wait))))
            }
            _ => Ok(()),
        }
    }

    fn report(&self, fault: Fault, when: &str) -> Error {
        self.lasting.faults[fault.cause as usize].fetch_add(1, Relaxed);
        let message = format!("the {}: provider {when}{}", self.grants.name, printable(&fault.what));
        self.grants.log.line(Level::Error, &message);
        fault.frames.iter().for_each(|frame| _ = self.grants.log.line(Level::Error, &format!("    at {frame}")));
        Error::failed(message)
    }
}
