//! FairSemaphore at something scarce, shared out by person.
//!
//! A free turn goes to the waiting person who holds the fewest, and among those to the one who has
//! gone longest without. So the length of one person's queue does not matter to anybody else.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Clone)]
pub struct FairSemaphore(Arc<Mutex<State>>);

struct State {
    free: usize,
    /// The most that one person may hold.
    per_person: usize,
    /// This many free turns go only to people who hold none.
    reserved: usize,
    /// Everybody who holds a turn or waits for one.
    people: HashMap<String, Person>,
    /// The people who wait, with the next to be served first.
    line: VecDeque<String>,
    last_ticket: u64,
}

#[derive(Default)]
struct Person {
    held: usize,
    /// By ticket, so that the next is first and any of them can be withdrawn.
    waiting: BTreeMap<Ticket, oneshot::Sender<()>>,
}

type Ticket = (Priority, u64);

/// It orders one person's requests, and gives them no more turns than another person gets.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    High,
    #[default]
    Normal,
}

/// A turn, which is given back when this is dropped.
pub struct FairPermit {
    turns: FairSemaphore,
    person: String,
    ticket: Ticket,
}

impl FairSemaphore {
    pub fn new(total: usize) -> Self {
        let state = State {
            free: total,
            per_person: total,
            reserved: 0,
            people: HashMap::new(),
            line: VecDeque::new(),
            last_ticket: 0,
        };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn per_person(self, most: usize) -> Self {
        self.0.lock().per_person = most;
        self
    }

    /// Keeps the last free turn for a person who holds none, who then need not wait for a slow call to end.
    pub fn keep_one_free(self) -> Self {
        self.0.lock().reserved = 1;
        self
    }

    /// How many of this person's requests are waiting.
    pub fn waiting(&self, person: &str) -> usize {
        self.0
            .lock()
            .people
            .get(person)
            .map_or(0, |person| person.waiting.len())
    }

    /// None if the person would have to wait.
    pub fn try_acquire(&self, person: &str) -> Option<FairPermit> {
        let mut state = self.0.lock();
        let held = state.people.get(person).map_or(0, |person| person.held);
        // Whoever waits cannot use a turn that is free, or they would have been given it.
        if !state.allows(held) {
            return None;
        }
        state.free -= 1;
        state.people.entry(person.to_owned()).or_default().held += 1;
        Some(self.new_turn(&mut state, person, Priority::Normal))
    }

    /// It is safe to cancel.
    pub async fn acquire(&self, person: &str) -> FairPermit {
        self.acquire_with(person, Priority::Normal).await
    }

    pub async fn acquire_with(&self, person: &str, priority: Priority) -> FairPermit {
        if let Some(turn) = self.try_acquire(person) {
            return turn;
        }
        let (sender, granted) = oneshot::channel();
        let turn = {
            let state = &mut *self.0.lock();
            let turn = self.new_turn(state, person, priority);
            let waiting = &mut state.people.entry(person.to_owned()).or_default().waiting;
            if waiting.is_empty() {
                state.line.push_back(person.to_owned());
            }
            waiting.insert(turn.ticket, sender);
            state.share_out();
            turn
        };
        // The sender is dropped only by being used, since `turn` keeps its ticket alive.
        let _ = granted.await;
        turn
    }

    fn new_turn(&self, state: &mut State, person: &str, priority: Priority) -> FairPermit {
        state.last_ticket += 1;
        FairPermit {
            turns: self.clone(),
            person: person.to_owned(),
            ticket: (priority, state.last_ticket),
        }
    }
}

impl State {
    /// Whether a person who holds this many may have one more now.
    fn allows(&self, held: usize) -> bool {
        let reserved = if held == 0 { 0 } else { self.reserved };
        self.free > reserved && held < self.per_person
    }

    /// The place in the line of whoever is to be served next.
    fn next_in_line(&self) -> Option<usize> {
        let held = || {
            self.line
                .iter()
                .map(|name| self.people.get(name).map_or(0, |person| person.held))
        };
        // Few people can hold a turn at once, so this usually ends near the front of a long line.
        let empty_handed = held().position(|held| held == 0).map(|place| (place, 0));
        let (place, held) =
            empty_handed.or_else(|| held().enumerate().min_by_key(|(_, held)| *held))?;
        self.allows(held).then_some(place)
    }

    fn share_out(&mut self) {
        while let Some(name) = self
            .next_in_line()
            .and_then(|place| self.line.remove(place))
        {
            let Some(person) = self.people.get_mut(&name) else {
                continue;
            };
            if let Some((_, waiter)) = person.waiting.pop_first() {
                self.free -= 1;
                person.held += 1;
                // A waiter that has just been cancelled gives the turn back when it is dropped.
                let _ = waiter.send(());
            }
            if !person.waiting.is_empty() {
                self.line.push_back(name);
            }
        }
    }
}

impl Drop for FairPermit {
    fn drop(&mut self) {
        let state = &mut *self.turns.0.lock();
        let Some(person) = state.people.get_mut(&self.person) else {
            return;
        };
        let was_waiting = person.waiting.remove(&self.ticket).is_some();
        if was_waiting && !person.waiting.is_empty() {
            return;
        }
        if !was_waiting {
            person.held -= 1;
            state.free += 1;
        }
        if was_waiting || !person.waiting.is_empty() {
            state.line.retain(|name| *name != self.person);
        }
        if !person.waiting.is_empty() {
            // They have just had a turn, so whoever came during it goes first.
            state.line.push_back(self.person.clone());
        } else if person.held == 0 {
            state.people.remove(&self.person);
        }
        state.share_out();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn a_newcomer_goes_before_a_long_queue() {
        let turns = FairSemaphore::new(1);
        let running = turns.acquire("ana").await;
        let mut queue: Vec<_> = (0..3).map(|_| turns.acquire("ana").boxed()).collect();
        for waiter in &mut queue {
            assert!(poll!(waiter).is_pending());
        }
        let mut newcomer = turns.acquire("bo").boxed();
        assert!(poll!(&mut newcomer).is_pending());

        drop(running);
        assert!(poll!(&mut queue[0]).is_pending());
        assert!(poll!(&mut newcomer).is_ready());
        assert!(poll!(&mut queue[0]).is_ready());
    }

    #[test]
    fn the_last_turn_is_kept_for_somebody_who_holds_none() {
        let turns = FairSemaphore::new(3).keep_one_free();
        let _held = [
            turns.try_acquire("ana").unwrap(),
            turns.try_acquire("ana").unwrap(),
        ];
        assert!(turns.try_acquire("ana").is_none());
        assert!(turns.try_acquire("bo").is_some());
    }

    #[tokio::test]
    async fn a_cancelled_waiter_leaves_nothing_behind() {
        let turns = FairSemaphore::new(4).per_person(1);
        let running = turns.acquire("ana").await;
        let mut granted_too_late = turns.acquire("ana").boxed();
        let mut never_granted = turns.acquire("ana").boxed();
        assert!(poll!(&mut granted_too_late).is_pending());
        assert!(poll!(&mut never_granted).is_pending());

        drop(running);
        drop(never_granted);
        drop(granted_too_late);
        let state = turns.0.lock();
        assert_eq!(state.free, 4);
        assert!(state.people.is_empty() && state.line.is_empty());
    }
}
