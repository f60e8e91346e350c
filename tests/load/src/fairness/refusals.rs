//! Counts the calls that the daemon refused. A refusal misses a target but does not end the case,
//! so that the case's other figures are still reported.

use serde_json::Value;

use crate::Result;
use crate::call::{Call, refusal_message};
use crate::report::Figure::Count;
use crate::report::{Table, Target};

/// The refusals of one kind of call.
#[derive(Default)]
pub struct Refusals {
    messages: Vec<String>,
}

impl Refusals {
    /// Records `response` if it is a refusal, and fails if it is wrong in any other way.
    pub fn check(&mut self, call: &Call, response: &Value) -> Result {
        match refusal_message(response) {
            Some(message) => self.messages.push(message.to_owned()),
            None => call.check(response)?,
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Adds a row with the count, and a note with the first message. `calls_name` names what was
    /// refused, such as "copies".
    pub fn report(&self, calls_name: &str, table: &mut Table) {
        table.add(
            &format!("{calls_name} refused"),
            Count(self.messages.len() as f64),
            Target::ZERO,
        );
        if let Some(first) = self.messages.first() {
            table.note(format!("The first refusal of {calls_name}: {first}"));
        }
    }
}
