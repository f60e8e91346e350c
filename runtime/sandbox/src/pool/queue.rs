//! The calls that wait for an instance.
//!
//! Each person has a line of their own, and a free instance goes to whoever holds the fewest. One
//! person's long line therefore delays nobody else.
//!
//! A change also takes locks, which other people may have to wait for. It must not hold them for
//! as long as its own person's line lasts. So it first waits out that line without them, in
//! [`Queue::admit_change`], then takes them, and then goes to the front of the line.

use alcove_core::resource::{Error, Result};
use alcove_core::sync::{FairPermit, FairSemaphore, Priority};
use alcove_core::units::TimeSpan;
use tokio::time::timeout;

use crate::guest::CallContext;
use crate::limits::ProviderLimits;

/// Who calls a provider.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Callers {
    /// The host has no users file, so there is nobody to leave room for.
    OperatorAlone,
    People,
}

/// Hands out the permits to use a pool's instances.
pub(super) struct Queue {
    /// The provider's name, for messages.
    name: String,
    callers: Callers,
    /// The most calls that one person may have waiting.
    max_waiting: usize,
    timeout: TimeSpan,
    /// It has a permit for each instance.
    instances: FairSemaphore,
    /// It gives a person as many permits to take locks as they can have instances.
    changes: FairSemaphore,
}

impl Queue {
    /// Returns the queue of a pool of `size` instances.
    pub fn new(name: &str, size: usize, callers: Callers, limits: &ProviderLimits) -> Self {
        let mut instances = FairSemaphore::new(size);
        if size > 1 && callers == Callers::People {
            // A person who has no instance then need not wait for another's slow call to end.
            instances = instances.keep_one_free();
        }
        let instances_per_person = size.saturating_sub(1).max(1);

        Self {
            name: name.to_owned(),
            callers,
            max_waiting: limits.waiting,
            timeout: limits.timeout,
            instances,
            changes: FairSemaphore::new(usize::MAX).per_person(instances_per_person),
        }
    }

    /// Waits for the permit to use an instance.
    pub async fn admit(&self, context: &CallContext) -> Result<FairPermit> {
        self.acquire(&self.instances, context).await
    }

    /// Waits until a change may take its locks. If this returns a permit, the change keeps that for
    /// as long as it holds them, and makes its calls with a high priority.
    pub async fn admit_change(&self, context: &CallContext) -> Result<Option<FairPermit>> {
        if self.callers == Callers::OperatorAlone {
            return Ok(None);
        }

        let permit = self.acquire(&self.changes, context).await?;
        if self.instances.waiting(context.caller.fairness_key()) > 0 {
            // This waits out the line. The change has no use for the instance until it has locked.
            drop(self.admit(context).await?);
        }
        Ok(Some(permit))
    }

    async fn acquire(
        &self,
        semaphore: &FairSemaphore,
        context: &CallContext,
    ) -> Result<FairPermit> {
        let person = context.caller.fairness_key();
        if let Some(permit) = semaphore.try_acquire(person) {
            return Ok(permit);
        }

        let name = &self.name;
        // A call with a high priority ends work that has begun, so there is at most one for each
        // change or upload under way.
        let is_new_work = context.priority == Priority::Normal;
        if is_new_work && semaphore.waiting(person) >= self.max_waiting {
            return Err(Error::busy(format!(
                "the {name}: provider has {} calls waiting (limits.waiting)",
                self.max_waiting
            )));
        }

        let acquiring = semaphore.acquire_with(person, context.priority);
        let waiting = timeout(self.timeout.0, acquiring);
        let outcome = match &context.client_gone {
            Some(client_gone) => client_gone.run_until_cancelled(waiting).await,
            None => Some(waiting.await),
        };

        match outcome {
            Some(Ok(permit)) => Ok(permit),
            // The call has not begun, so it is safe to try again.
            Some(Err(_)) => Err(Error::busy(format!(
                "the {name}: provider was busy for {} (limits.timeout)",
                self.timeout
            ))),
            None => Err(Error::failed("the client has left")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use alcove_core::access::{Caller, Identity};
    use alcove_core::resource::Reason;
    use futures_util::future::BoxFuture;
    use futures_util::{FutureExt, poll};
    use tokio::time::Instant;
    use tokio_util::sync::CancellationToken;

    use super::*;

    const TIMEOUT: TimeSpan = TimeSpan::seconds(10);
    const MAX_WAITING: usize = 2;

    struct Person(&'static str);

    impl Identity for Person {
        fn id(&self) -> &str {
            self.0
        }

        fn memberships(&self) -> &[String] {
            &[]
        }

        fn primary(&self) -> Option<&str> {
            None
        }

        fn can(&self, _: &str, _: &str) -> bool {
            true
        }
    }

    fn queue(size: usize, callers: Callers) -> Queue {
        let limits = ProviderLimits {
            timeout: TIMEOUT,
            waiting: MAX_WAITING,
            ..ProviderLimits::default()
        };
        Queue::new("mem", size, callers, &limits)
    }

    fn call_of(person: &'static str) -> CallContext {
        CallContext::new(Caller::of_person(Arc::new(Person(person))), None)
    }

    /// Returns the result of `future`, which must be there without a wait.
    fn at_once<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
        future.now_or_never().expect("it had to wait")
    }

    /// Starts `future`, which must then be waiting.
    async fn waiting<'a, T>(future: impl Future<Output = T> + Send + 'a) -> BoxFuture<'a, T> {
        let mut future = future.boxed();
        assert!(poll!(&mut future).is_pending(), "it did not wait");
        future
    }

    #[tokio::test(start_paused = true)]
    async fn one_persons_calls_are_admitted_in_order() {
        let queue = queue(1, Callers::People);
        let ana = call_of("ana");
        let running = at_once(queue.admit(&ana)).unwrap();
        let first = waiting(queue.admit(&ana)).await;
        let mut second = waiting(queue.admit(&ana)).await;

        drop(running);
        assert!(poll!(&mut second).is_pending());
        let running = at_once(first).unwrap();

        drop(running);
        assert!(at_once(second).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_past_the_waiting_limit_is_refused_at_once() {
        let queue = queue(1, Callers::People);
        let ana = call_of("ana");
        let _running = at_once(queue.admit(&ana)).unwrap();
        let _first = waiting(queue.admit(&ana)).await;
        let _second = waiting(queue.admit(&ana)).await;

        let refusal = at_once(queue.admit(&ana)).err().unwrap();

        assert_eq!(
            refusal.to_string(),
            "the mem: provider has 2 calls waiting (limits.waiting)"
        );
        assert_eq!(refusal.reason(), Some(Reason::Busy));
    }

    #[tokio::test(start_paused = true)]
    async fn one_persons_full_line_does_not_shut_out_another() {
        let queue = queue(1, Callers::People);
        let ana = call_of("ana");
        let bo = call_of("bo");
        let running = at_once(queue.admit(&ana)).unwrap();
        let _first = waiting(queue.admit(&ana)).await;
        let _second = waiting(queue.admit(&ana)).await;

        let newcomer = waiting(queue.admit(&bo)).await;

        drop(running);
        assert!(at_once(newcomer).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_ends_at_the_timeout() {
        let queue = queue(1, Callers::People);
        let ana = call_of("ana");
        let _running = at_once(queue.admit(&ana)).unwrap();
        let began = Instant::now();

        let refusal = queue.admit(&ana).await.err().unwrap();

        assert_eq!(began.elapsed(), TIMEOUT.0);
        assert_eq!(
            refusal.to_string(),
            "the mem: provider was busy for 10s (limits.timeout)"
        );
        assert_eq!(refusal.reason(), Some(Reason::Busy));
        assert_eq!(queue.instances.waiting("ana"), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_left_gives_up_its_place() {
        let queue = queue(1, Callers::People);
        let ana = call_of("ana");
        let client_gone = CancellationToken::new();
        let leaving = CallContext {
            client_gone: Some(client_gone.clone()),
            ..call_of("ana")
        };
        let running = at_once(queue.admit(&ana)).unwrap();
        let first = waiting(queue.admit(&leaving)).await;
        let second = waiting(queue.admit(&ana)).await;

        client_gone.cancel();
        let refusal = at_once(first).err().unwrap();
        assert_eq!(refusal.to_string(), "the client has left");

        drop(running);
        assert!(at_once(second).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn the_last_instance_is_kept_for_another_person() {
        let queue = queue(2, Callers::People);
        let ana = call_of("ana");
        let _running = at_once(queue.admit(&ana)).unwrap();

        let _second = waiting(queue.admit(&ana)).await;

        assert!(at_once(queue.admit(&call_of("bo"))).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn the_operator_alone_may_use_every_instance() {
        let queue = queue(2, Callers::OperatorAlone);
        let operator = CallContext::new(Caller::operator(), None);

        let _running = at_once(queue.admit(&operator)).unwrap();

        assert!(at_once(queue.admit(&operator)).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_of_the_operator_alone_needs_no_permit() {
        let queue = queue(1, Callers::OperatorAlone);
        let operator = CallContext::new(Caller::operator(), None);
        let _running = at_once(queue.admit(&operator)).unwrap();
        let _read = waiting(queue.admit(&operator)).await;

        assert!(at_once(queue.admit_change(&operator)).unwrap().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_person_has_only_as_many_changes_as_they_can_have_instances() {
        let queue = queue(3, Callers::People);
        let ana = call_of("ana");
        let first = at_once(queue.admit_change(&ana)).unwrap();
        let _second = at_once(queue.admit_change(&ana)).unwrap();

        let third = waiting(queue.admit_change(&ana)).await;
        assert!(at_once(queue.admit_change(&call_of("bo"))).is_ok());

        drop(first);
        assert!(at_once(third).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_waits_out_its_persons_line_and_keeps_no_instance() {
        let queue = queue(1, Callers::People);
        let ana = call_of("ana");
        let running = at_once(queue.admit(&ana)).unwrap();
        let read = waiting(queue.admit(&ana)).await;
        let mut change = waiting(queue.admit_change(&ana)).await;

        drop(running);
        let running = at_once(read).unwrap();
        assert!(poll!(&mut change).is_pending());

        drop(running);
        let permit = at_once(change).unwrap();
        assert!(permit.is_some());
        assert!(at_once(queue.admit(&call_of("bo"))).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_that_holds_its_locks_goes_to_the_front_of_its_line() {
        let queue = queue(1, Callers::People);
        let ana = call_of("ana");
        let locked = CallContext {
            priority: Priority::High,
            ..call_of("ana")
        };
        let running = at_once(queue.admit(&ana)).unwrap();
        let mut read = waiting(queue.admit(&ana)).await;
        let change = waiting(queue.admit(&locked)).await;

        drop(running);

        assert!(poll!(&mut read).is_pending());
        assert!(at_once(change).is_ok());
    }
}
