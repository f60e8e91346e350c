//! The audit log: one line for each change and each refusal. Only the host writes it.

use std::fmt::{self, Display};

use alcove_core::access::TokenScope;
use alcove_core::resource::{Caller, ErrorKind, Result, Uri};
use alcove_storage::access::Who;
use alcove_storage::tokens::Token;

pub(super) struct Audit {
    pub is_on: bool,
}

/// Whoever makes an attempt. They are shown as the person or the operator whom they act as.
pub(super) trait Actor: Display {
    /// Returns the narrowed token that they came with.
    fn token_scope(&self) -> Option<&TokenScope>;

    /// Returns the provider that made the attempt for them.
    fn provider(&self) -> Option<&str> {
        None
    }
}

impl Actor for Caller {
    fn token_scope(&self) -> Option<&TokenScope> {
        Some(self.token()?)
    }

    fn provider(&self) -> Option<&str> {
        Some(&self.delegation()?.provider)
    }
}

impl Actor for Who {
    fn token_scope(&self) -> Option<&TokenScope> {
        Some(self.token()?.scope())
    }
}

/// Who tried what. Its parts are formatted only if a line is written.
pub(super) struct Attempt<'a> {
    pub who: &'a dyn Actor,
    pub operation: &'a str,
    pub uris: &'a dyn Display,
}

impl Audit {
    /// Writes a line whatever the outcome, since a change that failed may have landed in part.
    pub fn record_change<T>(&self, attempt: Attempt, outcome: &Result<T>) {
        self.write(attempt, None, code_of(outcome));
    }

    /// Writes a line whatever the outcome. `target` is the token that was made or revoked.
    pub fn record_token_change<T>(
        &self,
        who: &Who,
        operation: &str,
        target: Option<&Token>,
        outcome: &Result<T>,
    ) {
        let attempt = Attempt {
            who,
            operation,
            uris: &"",
        };
        self.write(attempt, target, code_of(outcome));
    }

    pub fn record_if_refused<T>(&self, attempt: Attempt, outcome: &Result<T>) {
        let code = code_of(outcome);
        if is_refusal(code) {
            self.write(attempt, None, code);
        }
    }

    fn write(&self, attempt: Attempt, target: Option<&Token>, code: i32) {
        if !self.is_on {
            return;
        }
        let message = if is_refusal(code) { "refused" } else { "write" };
        let token = attempt.who.token_scope();
        let target = target.map(Token::record);
        tracing::info!(
            target: "alcove::audit",
            who = attempt.who.to_string(),
            token = token.map(|token| token.name.as_str()),
            token_id = token.map(|token| token.id.as_str()),
            via = attempt.who.provider(),
            operation = attempt.operation,
            uri = attempt.uris.to_string(),
            target_token = target.map(|record| record.name.as_str()),
            target_token_id = target.map(|record| record.id.as_str()),
            code,
            "{message}"
        );
    }
}

/// Returns the code that the caller is answered with, which is 0 for success.
pub(super) fn code_of<T>(outcome: &Result<T>) -> i32 {
    let Err(error) = outcome else {
        return 0;
    };
    match error.relayed() {
        Some(relayed) => relayed.code,
        None => error.kind().code(),
    }
}

fn is_refusal(code: i32) -> bool {
    code == ErrorKind::Denied.code() || code == ErrorKind::SignIn.code()
}

/// A request's URI, and after a space the destination if it has one.
pub(super) struct Uris<'a> {
    uri: &'a Uri,
    destination: Option<&'a Uri>,
}

impl<'a> Uris<'a> {
    pub fn new(uri: &'a Uri, destination: Option<&'a Uri>) -> Self {
        Self { uri, destination }
    }
}

impl Display for Uris<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.destination {
            Some(destination) => write!(f, "{} {destination}", self.uri),
            None => self.uri.fmt(f),
        }
    }
}
