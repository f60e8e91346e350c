//! A semaphore that shares its permits fairly among people, however many requests each one makes.
//!
//! A free permit goes to the waiting person who holds the fewest, and among those to the one who
//! has gone longest without. So the length of one person's queue does not matter to anybody else.
//!
//! A request that has to wait gets its [`FairPermit`] before it has been granted anything. Dropping
//! that value withdraws the request if it is still queued, and gives the permit back if it has been
//! granted. Both happen under the one lock, so a cancelled request cannot leak a permit.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A number of permits that are shared out by person. Its clones share the same permits.
#[derive(Clone)]
pub struct FairSemaphore {
    state: Arc<Mutex<State>>,
}

struct State {
    /// The number of permits that nobody holds.
    free: usize,
    /// The most permits that one person may hold.
    per_person: usize,
    /// This many free permits go only to people who hold none.
    reserved: usize,
    /// Everybody who holds a permit or waits for one.
    people: HashMap<String, Person>,
    /// The people who wait, each once, with the one who has gone longest without a permit first.
    queue: VecDeque<String>,
    /// The number of the newest [`Ticket`].
    last_ticket: u64,
}

#[derive(Default)]
struct Person {
    /// The number of permits that the person holds.
    held: usize,
    /// The person's waiting requests. A map keeps the next one first, and lets any be withdrawn.
    waiting: BTreeMap<Ticket, oneshot::Sender<()>>,
}

/// Identifies a request. The derived order is the order in which one person's requests are served.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    priority: Priority,
    number: u64,
}

/// Orders one person's requests. It gives them no more permits than another person gets.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// The request goes before the same person's normal ones.
    High,
    /// The request is served in the order of arrival.
    #[default]
    Normal,
}

/// A permit of a [`FairSemaphore`], which is given back when this is dropped.
pub struct FairPermit {
    semaphore: FairSemaphore,
    person: String,
    ticket: Ticket,
}

impl FairSemaphore {
    /// Returns a semaphore with `total` permits, all of which one person may hold.
    pub fn new(total: usize) -> Self {
        let state = State {
            free: total,
            per_person: total,
            reserved: 0,
            people: HashMap::new(),
            queue: VecDeque::new(),
            last_ticket: 0,
        };
        Self {
            state: Arc::new(Mutex::new(state)),
        }
    }

    /// Limits each person to `limit` permits at a time.
    pub fn per_person(self, limit: usize) -> Self {
        self.state.lock().per_person = limit;
        self
    }

    /// Keeps the last free permit for a person who holds none, who then need not wait for somebody
    /// else's slow call to end.
    pub fn keep_one_free(self) -> Self {
        self.state.lock().reserved = 1;
        self
    }

    /// Returns the number of this person's requests that are waiting.
    pub fn waiting(&self, person: &str) -> usize {
        match self.state.lock().people.get(person) {
            Some(person) => person.waiting.len(),
            None => 0,
        }
    }

    /// Takes a permit, or returns `None` if the person would have to wait.
    pub fn try_acquire(&self, person: &str) -> Option<FairPermit> {
        let mut state = self.state.lock();
        // This jumps no queue. A waiter that could use a free permit would have been given it.
        if !state.can_grant(state.held_by(person)) {
            return None;
        }

        state.free -= 1;
        state.people.entry(person.to_owned()).or_default().held += 1;
        Some(self.new_permit(&mut state, person, Priority::Normal))
    }

    /// Waits for a permit. It is safe to cancel.
    pub async fn acquire(&self, person: &str) -> FairPermit {
        self.acquire_with(person, Priority::Normal).await
    }

    /// Waits for a permit, with a priority among this person's requests. It is safe to cancel.
    pub async fn acquire_with(&self, person: &str, priority: Priority) -> FairPermit {
        if let Some(permit) = self.try_acquire(person) {
            return permit;
        }

        let (waiter, granted) = oneshot::channel();
        let permit = self.enqueue(person, priority, waiter);
        // This cannot fail: while `permit` lives, the sender leaves the queue only by being used.
        let _ = granted.await;
        permit
    }

    /// Queues a request. The permit that is returned is not granted until `waiter` has been used.
    fn enqueue(&self, person: &str, priority: Priority, waiter: oneshot::Sender<()>) -> FairPermit {
        let state = &mut *self.state.lock();
        let permit = self.new_permit(state, person, priority);

        let waiting = &mut state.people.entry(person.to_owned()).or_default().waiting;
        if waiting.is_empty() {
            state.queue.push_back(person.to_owned());
        }
        waiting.insert(permit.ticket, waiter);

        // A permit may have come free since `try_acquire` released the lock.
        state.grant_free_permits();
        permit
    }

    fn new_permit(&self, state: &mut State, person: &str, priority: Priority) -> FairPermit {
        state.last_ticket += 1;
        FairPermit {
            semaphore: self.clone(),
            person: person.to_owned(),
            ticket: Ticket {
                priority,
                number: state.last_ticket,
            },
        }
    }
}

impl State {
    fn held_by(&self, name: &str) -> usize {
        self.people.get(name).map_or(0, |person| person.held)
    }

    /// Whether a person who holds `held` permits may have one more now.
    fn can_grant(&self, held: usize) -> bool {
        let reserved = if held == 0 { 0 } else { self.reserved };
        self.free > reserved && held < self.per_person
    }

    /// Removes from the queue the first of the people who hold the fewest permits, and returns
    /// their name. Returns `None` if nobody who waits can be granted a permit.
    fn dequeue_next(&mut self) -> Option<String> {
        let mut next = None;
        let mut fewest = usize::MAX;
        for (index, name) in self.queue.iter().enumerate() {
            let held = self.held_by(name);
            if held < fewest {
                next = Some(index);
                fewest = held;
            }
            // Few people can hold a permit at once, so this ends near the front of a long queue.
            if held == 0 {
                break;
            }
        }

        let index = next?;
        if !self.can_grant(fewest) {
            return None;
        }
        self.queue.remove(index)
    }

    /// Hands out permits until no waiting person can have another.
    fn grant_free_permits(&mut self) {
        while let Some(name) = self.dequeue_next() {
            let Some(person) = self.people.get_mut(&name) else {
                continue;
            };
            if let Some((_, waiter)) = person.waiting.pop_first() {
                self.free -= 1;
                person.held += 1;
                // A waiter that has just been cancelled gives the permit back when it is dropped.
                let _ = waiter.send(());
            }
            if !person.waiting.is_empty() {
                self.queue.push_back(name);
            }
        }
    }

    /// Withdraws the request of `ticket` if it is still waiting, or else gives its permit back.
    fn release(&mut self, name: &str, ticket: Ticket) {
        let Some(person) = self.people.get_mut(name) else {
            return;
        };
        let was_waiting = person.waiting.remove(&ticket).is_some();
        let has_other_waiters = !person.waiting.is_empty();

        if was_waiting {
            if has_other_waiters {
                // The person keeps their position, and no permit has come free.
                return;
            }
            self.queue.retain(|queued| queued != name);
        } else {
            person.held -= 1;
            self.free += 1;
            if has_other_waiters {
                // The person has just had a permit, so whoever arrived meanwhile goes first.
                self.queue.retain(|queued| queued != name);
                self.queue.push_back(name.to_owned());
            }
        }

        if person.held == 0 && !has_other_waiters {
            self.people.remove(name);
        }
        self.grant_free_permits();
    }
}

impl Drop for FairPermit {
    fn drop(&mut self) {
        let mut state = self.semaphore.state.lock();
        state.release(&self.person, self.ticket);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn a_newcomer_goes_before_a_long_queue() {
        let semaphore = FairSemaphore::new(1);
        let running = semaphore.acquire("ana").await;
        let mut queue: Vec<_> = (0..3).map(|_| semaphore.acquire("ana").boxed()).collect();
        for waiter in &mut queue {
            assert!(poll!(waiter).is_pending());
        }
        let mut newcomer = semaphore.acquire("bo").boxed();
        assert!(poll!(&mut newcomer).is_pending());

        drop(running);
        assert!(poll!(&mut queue[0]).is_pending());
        assert!(poll!(&mut newcomer).is_ready());
        assert!(poll!(&mut queue[0]).is_ready());
    }

    #[test]
    fn the_last_permit_is_kept_for_somebody_who_holds_none() {
        let semaphore = FairSemaphore::new(3).keep_one_free();
        let _held = [
            semaphore.try_acquire("ana").unwrap(),
            semaphore.try_acquire("ana").unwrap(),
        ];
        assert!(semaphore.try_acquire("ana").is_none());
        assert!(semaphore.try_acquire("bo").is_some());
    }

    #[tokio::test]
    async fn a_cancelled_waiter_leaves_nothing_behind() {
        let semaphore = FairSemaphore::new(4).per_person(1);
        let running = semaphore.acquire("ana").await;
        let mut granted_too_late = semaphore.acquire("ana").boxed();
        let mut never_granted = semaphore.acquire("ana").boxed();
        assert!(poll!(&mut granted_too_late).is_pending());
        assert!(poll!(&mut never_granted).is_pending());

        drop(running);
        drop(never_granted);
        drop(granted_too_late);
        let state = semaphore.state.lock();
        assert_eq!(state.free, 4);
        assert!(state.people.is_empty());
        assert!(state.queue.is_empty());
    }
}
