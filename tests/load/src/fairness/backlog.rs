//! Sends many calls at once and records when they were answered, so that a case can tell whether
//! the bystander's calls overtook them.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::refusals::Refusals;
use crate::Result;
use crate::call::Call;
use crate::client::Client;

/// The calls to send on one connection.
pub struct Batch {
    pub client: Client,
    pub calls: Vec<Call>,
}

/// What became of all the batches together.
pub struct Backlog {
    /// The time by which the daemon had read every call.
    pub queued: Instant,
    /// The time by which half of the calls had been answered.
    pub half_answered: Instant,
    pub refusals: Refusals,
}

/// What became of one batch.
struct BatchOutcome {
    /// The time by which the daemon had read every call of the batch.
    queued: Instant,
    /// The responses, in the order of the calls.
    responses: Vec<TimedResponse>,
}

/// A response, and the time when it arrived.
struct TimedResponse {
    arrived: Instant,
    message: Value,
}

impl Backlog {
    /// Sends each batch from a thread of its own, and waits for every response.
    pub fn run(batches: &mut [Batch]) -> Result<Self> {
        let mut queued = Instant::now();
        let outcomes: Vec<_> = thread::scope(|scope| {
            let mut senders = Vec::new();
            for batch in batches.iter_mut() {
                senders.push(scope.spawn(|| batch.run()));
            }
            senders.into_iter().map(|sender| sender.join()).collect()
        });

        let mut arrivals = Vec::new();
        let mut refusals = Refusals::default();
        for (batch, outcome) in batches.iter().zip(outcomes) {
            let outcome = outcome.map_err(|_| "a client panicked")??;
            queued = queued.max(outcome.queued);
            for (call, response) in batch.calls.iter().zip(outcome.responses) {
                refusals.check(call, &response.message)?;
                arrivals.push(response.arrived);
            }
        }

        arrivals.sort();
        Ok(Self {
            queued,
            half_answered: arrivals[arrivals.len() / 2],
            refusals,
        })
    }

    /// Returns how long most of the calls were waiting.
    pub fn median_wait(&self) -> Duration {
        self.half_answered.saturating_duration_since(self.queued)
    }
}

impl Batch {
    fn run(&mut self) -> Result<BatchOutcome> {
        self.client.send(&self.calls)?;
        // A ping is answered as soon as it is read, so its response shows that the daemon has read
        // the calls before it too.
        self.client.send(&[Call::ping()])?;
        let ping_id = self.client.last_id();

        let mut queued = Instant::now();
        let mut responses = Vec::new();
        let responses_with_ping = self.calls.len() + 1;
        for _ in 0..responses_with_ping {
            let message = self.client.next_response()?;
            let arrived = Instant::now();
            if message["id"] == ping_id {
                queued = arrived;
            } else {
                responses.push(TimedResponse { arrived, message });
            }
        }

        responses.sort_by_key(|response| response.message["id"].as_u64());
        Ok(BatchOutcome { queued, responses })
    }
}
