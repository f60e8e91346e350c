//! One build of a component: its instances, and the calls that wait for one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::timeout;
use wasmtime::component::InstancePre;

use super::abi::Indices;
use super::abi::host::Level;
use super::capability::Grants;
use super::deferred::Returned;
use super::engine::{self, BRIEF, TICK};
use super::fault::{Cause, Fault};
use super::feed::Audience;
use super::footprint::Footprint;
use super::guest::{CallContext, Guest};
use super::instance::{Instance, Work};
use super::memory::{Evict, InstanceMemory, ProviderMemory};
use alcove_core::resource::{Caller, Error, Result, Uri};
use alcove_core::sync::{FairPermit, FairSemaphore};
use alcove_core::text::printable;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A call begins on its caller's thread, since a hop costs more than most calls. A provider that
/// overstays there is kept away for this many times as long, which bounds its share of that thread.
const EXILE: u32 = 100;

/// What outlasts a reload.
#[derive(Default)]
pub(super) struct ProviderState {
    pub audience: Audience,
    pub faults: [AtomicU64; Cause::ALL.len()],
}

pub(super) struct Pool {
    pub indices: Indices,
    pub memory: Arc<ProviderMemory>,
    linked: InstancePre<Guest>,
    footprint: Footprint,
    grants: Arc<Grants>,
    lasting: Arc<ProviderState>,
    size: usize,
    fresh_per_call: bool,
    turns: FairSemaphore,
    /// FairSemaphore at holding locks. See [`Self::admit_change`].
    change_turns: FairSemaphore,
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

impl Evict for Pool {
    /// A single instance is never idle while a call wants memory, so no provider loses its state to this.
    fn evict_one(&self) -> bool {
        let evicted = self.state.lock().idle.pop();
        evicted.is_some()
    }
}

impl Pool {
    pub fn new(
        linked: InstancePre<Guest>,
        footprint: Footprint,
        grants: Arc<Grants>,
        lasting: Arc<ProviderState>,
        size: usize,
        fresh_per_call: bool,
    ) -> Result<Arc<Self>> {
        let indices = Indices::find(&linked).map_err(|error| {
            Error::invalid(format!(
                "an export is incomplete ({error:#}): rebuild it against Alcove's WIT"
            ))
        })?;
        let is_shared = size > 1 && grants.services.users.is_some();
        Ok(Arc::new_cyclic(|pool: &Weak<Self>| Self {
            indices,
            memory: ProviderMemory::new(
                grants.limits.memory,
                grants.services.memory.clone(),
                pool.clone(),
            ),
            linked,
            footprint,
            grants,
            lasting,
            size,
            fresh_per_call,
            turns: if is_shared {
                FairSemaphore::new(size).keep_one_free()
            } else {
                FairSemaphore::new(size)
            },
            change_turns: FairSemaphore::new(usize::MAX).per_person(size.saturating_sub(1).max(1)),
            state: Mutex::default(),
        }))
    }

    pub fn meter(&self) -> InstanceMemory {
        InstanceMemory::new(self.memory.clone(), self.grants.limits.table_elements)
    }

    /// Whose share of the memory a caller draws on. Without people there is nobody to leave room for.
    pub fn share_of<'a>(&self, caller: &'a Caller) -> Option<&'a str> {
        self.grants
            .services
            .users
            .is_some()
            .then(|| caller.fairness_key())
    }

    /// Whether all that the provider serves comes from its caller's Home.
    fn is_personal(&self) -> bool {
        let keeps_nothing = self.size > 1 || self.fresh_per_call;
        keeps_nothing && self.grants.reaches_only_callers_home()
    }

    /// The locks that a change of `uri` takes, each as the names of a path.
    ///
    /// `x://a/b` and `x:///a/b` may be one resource, so both lock the same names. Where each person has
    /// a tree of their own, so have their locks, and only an authority can name what they share.
    pub fn lock_paths<'a>(&self, uri: &'a Uri, caller: &'a Caller) -> Vec<Vec<&'a [u8]>> {
        let under = |top: &'a [u8]| [top].into_iter().chain(uri.names()).collect();
        // No person's id holds a slash.
        let shared = under(b"/");
        match (self.is_personal(), uri.authority()) {
            (false, _) => vec![shared],
            (true, "") => vec![under(caller.fairness_key().as_bytes())],
            (true, _) => vec![under(caller.fairness_key().as_bytes()), shared],
        }
    }

    /// The person whose own thing `uri` names, since the provider keeps nothing that callers share.
    pub fn owner_of<'a>(&self, uri: &Uri, caller: &'a Caller) -> Option<&'a str> {
        caller
            .id()
            .filter(|_| self.is_personal() && uri.authority().is_empty())
    }

    /// Once it has begun, the work runs to its end or its deadline, whatever becomes of the caller.
    /// Gives how long it ran, too.
    pub async fn run<T: Send + 'static>(
        self: Arc<Self>,
        context: CallContext,
        work: impl Work<T>,
    ) -> (Result<Returned<T>>, Duration) {
        let (shared, turn) =
            match engine::shared().and_then(|shared| self.check_backoff().map(|()| shared)) {
                Ok(shared) => (shared, self.turn(&self.turns, &context).await),
                Err(error) => return (Err(error), Duration::ZERO),
            };
        let (pool, began) = (self.clone(), Instant::now());
        let mut task = Box::pin(async move {
            let (_turn, _clock) = (turn?, shared.start_clock());
            pool.serve(context, work).await
        });
        if self
            .state
            .lock()
            .exiled_until
            .is_none_or(|until| until <= began)
        {
            let (first, stayed) = (futures_util::poll!(&mut task), began.elapsed());
            if stayed > 2 * TICK || (first.is_pending() && stayed > BRIEF) {
                self.state.lock().exiled_until = Some(began + stayed * EXILE);
            }
            if let Poll::Ready(outcome) = first {
                return (outcome, stayed);
            }
        }
        (
            shared
                .slow_calls
                .spawn(task)
                .await
                .map_err(Error::failed)
                .flatten(),
            began.elapsed(),
        )
    }

    /// Gives leave to take locks, which others may have to wait for.
    ///
    /// A lock must not be held for as long as its holder's own queue lasts. So a change waits out that
    /// queue here first, and goes to the front of it once it has its locks. A person gets leave for
    /// only as many changes as they can have instances.
    pub async fn admit_change(&self, context: &CallContext) -> Result<Option<FairPermit>> {
        let Some(person) = self.share_of(&context.caller) else {
            return Ok(None);
        };
        let leave = self.turn(&self.change_turns, context).await?;
        if self.turns.waiting(person) > 0 {
            drop(self.turn(&self.turns, context).await?);
        }
        Ok(Some(leave))
    }

    async fn turn(&self, turns: &FairSemaphore, context: &CallContext) -> Result<FairPermit> {
        let person = context.caller.fairness_key();
        if let Some(turn) = turns.try_acquire(person) {
            return Ok(turn);
        }
        let name = &self.grants.name;
        let limits = &self.grants.limits;
        if turns.waiting(person) >= limits.waiting {
            let most = limits.waiting;
            return Err(Error::failed(format!(
                "the {name}: provider has {most} calls waiting (limits.waiting)"
            )));
        }
        let waiting = timeout(
            limits.timeout.0,
            turns.acquire_with(person, context.priority),
        );
        let turn = match &context.client_gone {
            Some(gone) => gone
                .run_until_cancelled(waiting)
                .await
                .ok_or_else(|| Error::failed("the client has left"))?,
            None => waiting.await,
        };
        turn.map_err(|_| {
            Error::failed(format!(
                "the {name}: provider was busy for {} (limits.timeout)",
                limits.timeout
            ))
        })
    }

    async fn serve<T>(&self, context: CallContext, work: impl Work<T>) -> Result<Returned<T>> {
        let limits = &self.grants.limits;
        let deadline = tokio::time::Instant::now() + limits.timeout.0;
        let caller = context.caller.clone();
        // A single instance holds what everybody has stored, which is no one person's.
        let person = self.share_of(&caller).filter(|_| self.size > 1);
        let idle = self.state.lock().idle.pop();
        let idle = idle.and_then(|mut instance| {
            instance
                .guest()
                .meter
                .begin_call(person)
                .then_some(instance)
        });
        let mut instance = match idle {
            Some(instance) => instance,
            None => self.start(person, deadline).await?,
        };
        let began = Instant::now();
        let outcome =
            tokio::time::timeout_at(deadline, instance.serve(context, deadline, work)).await;
        let value = outcome
            .unwrap_or_else(|_| Err(Fault::timeout(limits)))
            .map_err(|fault| {
                self.lasting.audience.lose_track();
                self.report(fault, "")
            })?;
        let guest = instance.guest();
        let deferred = guest.deferred.take();
        self.lasting
            .audience
            .tell(std::mem::take(&mut guest.announced), |root| {
                self.owner_of(root, &caller)
            });
        // Memory never shrinks, so in a pool one swollen instance would starve the rest.
        let swollen = self.size > 1
            && guest.meter.held
                > (limits.memory.bytes() / self.size).max(limits.memory.bytes() / 8);
        if !self.fresh_per_call && !swollen {
            // Under the lock, so that a call which waits for memory finds the instance either running or idle.
            let mut state = self.state.lock();
            guest.meter.end_call();
            state.idle.push(instance);
        }
        Ok(Returned {
            value,
            deferred,
            took: began.elapsed(),
        })
    }

    async fn start(
        &self,
        person: Option<&str>,
        deadline: tokio::time::Instant,
    ) -> Result<Instance> {
        self.check_backoff()?;
        let starting = async {
            let mut meter = self.meter();
            meter.begin_call(person);
            meter
                .admit(self.footprint)
                .await
                .map_err(|limit| Fault::new(Cause::Memory, format!("passed {limit}")))?;
            Instance::start(&self.linked, &self.indices, self.grants.clone(), meter).await
        };
        let started = tokio::time::timeout_at(deadline, starting).await;
        let started = started.unwrap_or_else(|_| Err(Fault::timeout(&self.grants.limits)));
        let started = started.map_err(|fault| self.report(fault, "could not start: it "));
        let backoff = &mut self.state.lock().backoff;
        *backoff = started.as_ref().err().map(|error| {
            let wait = backoff
                .as_ref()
                .map_or(FIRST_BACKOFF, |last| (last.wait * 2).min(LONGEST_BACKOFF));
            Backoff {
                until: Instant::now() + wait,
                wait,
                error: error.clone(),
            }
        });
        started
    }

    fn check_backoff(&self) -> Result<()> {
        let state = self.state.lock();
        match &state.backoff {
            Some(Backoff { until, wait, error })
                if state.idle.is_empty() && Instant::now() < *until =>
            {
                Err(Error::failed(format!(
                    "{error}; it is tried again within {}",
                    humantime::format_duration(*wait)
                )))
            }
            _ => Ok(()),
        }
    }

    fn report(&self, fault: Fault, when: &str) -> Error {
        self.lasting.faults[fault.cause as usize].fetch_add(1, Relaxed);
        let message = format!(
            "the {}: provider {when}{}",
            self.grants.name,
            printable(&fault.what)
        );
        self.grants.log.line(Level::Error, &message);
        fault.frames.iter().for_each(|frame| {
            _ = self
                .grants
                .log
                .line(Level::Error, &format!("    at {frame}"))
        });
        Error::failed(message)
    }
}
