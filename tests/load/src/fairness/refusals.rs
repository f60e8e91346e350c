//! A refusal is counted and does not end the scenario, so that its other figures are still reported.

use serde_json::Value;

use crate::Result;
use crate::call::{Call, refusal};
use crate::report::Figure::Count;
use crate::report::{Table, Target};

#[derive(Default)]
pub struct Refusals(Vec<String>);

impl Refusals {
    /// Keeps the message of a refusal, and fails on any other wrong answer.
    pub fn check(&mut self, call: &Call, answer: &Value) -> Result {
        match refusal(answer) {
            Some(message) => self.0.push(message.to_owned()),
            None => call.check(answer)?,
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `calls` names what was refused, such as "copies".
    pub fn report(&self, calls: &str, table: &mut Table) {
        table.add(
            &format!("{calls} refused"),
            Count(self.0.len() as f64),
            Target::AtMost(Count(0.0)),
        );
        if let Some(first) = self.0.first() {
            table.note(format!("The first refusal of {calls}: {first}"));
        }
    }
}
