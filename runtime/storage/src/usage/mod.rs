//! Records what has been charged to whom.
//!
//! Usage is charged to pools, such as `user:ana` and `team:web`. A [`UsageCounter`] sums one
//! scheme's calls in memory, and the host drains it into the [`Ledger`] every few seconds. The
//! ledger keeps the records in files, and answers queries from an index of daily totals.

mod counter;
mod index;
mod ledger;
mod ledger_file;
mod record;

pub use self::counter::{UsageCounter, principal};
pub use self::ledger::Ledger;
