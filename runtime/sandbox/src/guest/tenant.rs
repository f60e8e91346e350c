//! Whom an instance or an entry of the cache belongs to, where a plugin's callers are kept apart.

use alcove_core::access::RulesId;

/// One caller, for as long as nothing changes that decides what they can be shown. A token is
/// another tenant than its maker, since it may reach less.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Tenant {
    pub(super) rules: RulesId,
    /// It changes whenever a secret of the caller's does, for a plugin that sends such secrets.
    pub(super) secrets_generation: u64,
}
