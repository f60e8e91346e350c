//! Logs what is wrong with the rows when it begins, and not again at each poll.

use std::collections::HashSet;

use alcove_core::text::printable;

/// The problems that have been logged and are not over.
#[derive(Default)]
pub(super) struct Problems {
    logged: HashSet<Problem>,
}

/// A problem without its cause, whose words may differ from one attempt to the next.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Problem {
    /// The rows cannot be listed or compiled.
    Rows,
    /// The paths of the `file:` patterns cannot be looked up.
    Links,
    /// The row with this URI has a pattern that leads through a link.
    LinkInRow(String),
    /// The row with this URI cannot be read or parsed.
    DamagedRow(String),
    /// The row with this URI has a scope or a scheme that this host does not know.
    UnknownName { row: String, name: String },
}

impl Problems {
    /// Logs `message`, unless `problem` has been logged already.
    pub fn report(&mut self, problem: Problem, message: &str) {
        let is_warning = matches!(problem, Problem::UnknownName { .. });
        if !self.logged.insert(problem) {
            return;
        }
        let message = printable(message);
        if is_warning {
            tracing::warn!("{message}");
        } else {
            tracing::error!("{message}");
        }
    }

    /// Reports `present`, and takes every other problem to be over.
    pub fn replace(&mut self, present: Vec<(Problem, String)>) {
        let lasting: HashSet<_> = present.iter().map(|(problem, _)| problem).collect();
        if self.logged.contains(&Problem::Rows) && !lasting.contains(&Problem::Rows) {
            tracing::warn!("the policies can be read again");
        }
        self.logged.retain(|problem| lasting.contains(problem));

        for (problem, message) in present {
            self.report(problem, &message);
        }
    }
}
