//! How a case of the suite is declared, and how it passes, fails or is skipped.

use alcove_core::resource::{Error, ErrorKind, Operation, Result};
use futures_util::future::LocalBoxFuture;

use super::context::CaseContext;

/// One check of a scheme's behaviour.
pub(super) struct Case {
    /// The name of its function, which is also the name that users see.
    pub name: &'static str,
    /// The operations without which it is skipped.
    pub needs: &'static [Operation],
    pub body: for<'a> fn(&'a CaseContext<'a>) -> LocalBoxFuture<'a, CaseResult>,
}

impl Case {
    /// Runs the case, or skips it if the scheme lacks an operation that it needs.
    pub async fn run(&self, cx: &CaseContext<'_>) -> CaseResult {
        for &operation in self.needs {
            if !cx.supports(operation) {
                return skip(format!("it has no {}", operation.as_str()));
            }
        }
        (self.body)(cx).await
    }
}

/// Defines a module's `CASES` from lines of the form `function: [the operations it needs],`.
macro_rules! cases {
    ($($function:ident: [$($operation:ident),*],)*) => {
        /// The cases of this module, in the order in which they run.
        pub(super) const CASES: &[$crate::suite::case::Case] = &[$(
            $crate::suite::case::Case {
                name: stringify!($function),
                needs: &[$(alcove_core::resource::Operation::$operation),*],
                body: |cx| Box::pin($function(cx)),
            },
        )*];
    };
}
pub(super) use cases;

/// Why a case did not pass. Each variant holds the reason that users see.
pub(super) enum CaseError {
    Failed(String),
    Skipped(String),
}

/// The result of a case, or of one of its steps.
pub(super) type CaseResult<T = ()> = Result<T, CaseError>;

/// An error that a case does not expect fails it.
impl From<Error> for CaseError {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Returns the result of a case that fails.
pub(super) fn fail<T>(reason: impl Into<String>) -> CaseResult<T> {
    Err(CaseError::Failed(reason.into()))
}

/// Returns the result of a case that does not apply to the scheme.
pub(super) fn skip<T>(reason: impl Into<String>) -> CaseResult<T> {
    Err(CaseError::Skipped(reason.into()))
}

/// Fails with `reason` unless `condition` is true.
pub(super) fn ensure(condition: bool, reason: impl Into<String>) -> CaseResult {
    if condition { Ok(()) } else { fail(reason) }
}

/// Fails unless `result` is an error of `kind`. `action` names the request in the reason.
pub(super) fn expect_error<T>(result: Result<T>, kind: ErrorKind, action: &str) -> CaseResult {
    let code = kind.code();
    match result {
        Err(error) if error.is(kind) => Ok(()),
        Err(error) => fail(format!("{action} must be {code}, but: {error}")),
        Ok(_) => fail(format!("{action} must be {code}, but it succeeded")),
    }
}
