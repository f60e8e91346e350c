//! The instances of one build of a component, and the calls that wait for one.

mod backoff;
mod instance;
mod preempt;
mod queue;
mod serve;
mod watchers;
mod work;

pub(crate) use self::serve::{Pool, PoolOptions, ProviderState, Reuse, Timed};
pub(crate) use self::watchers::Watcher;
pub(crate) use self::work::{Failure, Returned, Work, as_work, export_call};
