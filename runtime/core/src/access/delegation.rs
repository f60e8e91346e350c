//! How a provider's grant cuts down the access of a caller for whom it calls other resources.

use std::iter;
use std::sync::Arc;

use super::Narrowing;

/// A provider that makes a call for its own caller.
///
/// Only the latest provider's grant binds the call. Each earlier one was judged on the call that it
/// made itself, and need not hold what the provider that it called is built on.
pub struct Delegation {
    /// The provider's first scheme, which names it.
    pub provider: String,
    pub(super) narrowing: Arc<Narrowing>,
    /// The provider that called this one, if one did.
    pub(super) earlier: Option<Arc<Delegation>>,
}

impl Delegation {
    /// Returns the names of the providers that the call came through, the latest first.
    pub fn providers(&self) -> impl Iterator<Item = &str> {
        let chain = iter::successors(Some(self), |delegation| delegation.earlier.as_deref());
        chain.map(|delegation| delegation.provider.as_str())
    }
}
