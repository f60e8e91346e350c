//! Many calls that are sent at once, and when each was answered.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::refusals::Refusals;
use crate::Result;
use crate::call::Call;
use crate::client::Client;

/// The calls of one connection.
pub struct Batch {
    pub client: Client,
    pub calls: Vec<Call>,
}

pub struct Backlog {
    /// When the daemon had taken in every call.
    pub queued: Instant,
    /// When half of the calls had been answered.
    pub half_answered: Instant,
    pub refusals: Refusals,
}

struct Answer {
    arrived: Instant,
    message: Value,
}

struct Answers {
    queued: Instant,
    /// They are in the order of the calls.
    answers: Vec<Answer>,
}

impl Backlog {
    /// Sends all the batches side by side, and waits for every answer.
    pub fn run(batches: &mut [Batch]) -> Result<Self> {
        let mut queued = Instant::now();
        let outcomes: Vec<_> = thread::scope(|scope| {
            let senders: Vec<_> = batches
                .iter_mut()
                .map(|batch| scope.spawn(|| batch.exchange()))
                .collect();
            senders.into_iter().map(|sender| sender.join()).collect()
        });
        let mut arrivals = Vec::new();
        let mut refusals = Refusals::default();
        for (batch, outcome) in batches.iter().zip(outcomes) {
            let outcome = outcome.map_err(|_| "a client panicked")??;
            queued = queued.max(outcome.queued);
            for (call, answer) in batch.calls.iter().zip(outcome.answers) {
                refusals.check(call, &answer.message)?;
                arrivals.push(answer.arrived);
            }
        }
        arrivals.sort();
        Ok(Self {
            queued,
            half_answered: arrivals[arrivals.len() / 2],
            refusals,
        })
    }

    /// How long most of the calls were waiting.
    pub fn duration(&self) -> Duration {
        self.half_answered.saturating_duration_since(self.queued)
    }
}

impl Batch {
    fn exchange(&mut self) -> Result<Answers> {
        self.client.send(&self.calls)?;
        // A ping is answered as soon as it is read, which shows that the calls before it were read too.
        self.client.send(&[Call::ping()])?;
        let mut queued = Instant::now();
        let mut answers = Vec::new();
        for _ in 0..=self.calls.len() {
            let message = self.client.next_answer()?;
            let arrived = Instant::now();
            if message["id"] == self.client.last_id() {
                queued = arrived;
            } else {
                answers.push(Answer { arrived, message });
            }
        }
        answers.sort_by_key(|answer| answer.message["id"].as_u64());
        Ok(Answers { queued, answers })
    }
}
