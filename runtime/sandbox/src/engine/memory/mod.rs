//! The bounds on guest memory, summed over instances and over providers.
//!
//! The instances of a pool share their provider's limit, so a call that would fit alone may not fit
//! beside the others. It then waits for them instead of failing. If several large calls each held a
//! part and waited for more, none could finish. So once half of the limit is in use, only one
//! instance at a time may grow, and people take turns at that. A person who holds little need not
//! wait. Growth is refused only when no call is running that could free anything. If others
//! were waiting then, the call was crowded out, and a read is made again.

mod instance;
mod provider;

pub(crate) use self::instance::InstanceMemory;
pub use self::provider::MemoryBudget;
pub(crate) use self::provider::{Evict, ProviderMemory};
