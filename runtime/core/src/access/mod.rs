//! Who a call is made for, and which resources they may reach.
//!
//! Five kinds of rule bind a [`Caller`], and a resource is in reach only if all of them agree:
//!
//! - A person's grants, each of a whole scheme or of a path.
//! - The [`TokenScope`] of the token that they came with, and of each token that it was made from.
//! - The [`Policies`] that deny.
//! - The host's [`Roots`] for `file:`.
//! - The [`Delegation`] to a provider that makes the call for them.
//!
//! [`Access`] is the one place that weighs them. It judges a URI by its names alone and touches no
//! store. The gate asks it about the URIs of a request. A store that can come upon other names, by
//! a link or inside a tree, asks it about those.

mod caller;
mod delegation;
mod globs;
mod hidden;
mod policies;
mod policy;
mod reach;
mod roots;
mod rules_id;
mod spelling;
#[cfg(test)]
mod tests;
mod token;

pub use self::caller::{Caller, Identity};
pub use self::delegation::Delegation;
pub use self::policies::Policies;
pub use self::policy::{PatternCost, Policy, PolicyScope};
pub use self::reach::{Access, Reach};
pub use self::roots::Roots;
pub use self::rules_id::RulesId;
pub use self::spelling::{DEFAULT_ACCOUNT, HOME_SCHEME, Naming, team_of};
pub use self::token::{Narrowing, TokenScope};

/// The most bytes of URIs that are judged at once on a thread of the runtime. Matching a caller's
/// globs takes time for each byte.
pub const MAX_JUDGED_INLINE: usize = 16 * 1024;
