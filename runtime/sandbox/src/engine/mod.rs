//! Wasmtime, set up for guests that are not trusted: compiling them, and bounding their time, their
//! memory and their log output. Nothing here knows what a guest is granted.

mod compile;
mod fault;
mod footprint;
mod log;
mod memory;
mod output;
mod python;
mod shared;

pub use self::compile::{Compiler, compile_for_parent};
pub use self::fault::Cause;
pub(crate) use self::fault::Fault;
pub(crate) use self::footprint::Footprint;
pub(crate) use self::log::Log;
pub use self::memory::MemoryBudget;
pub(crate) use self::memory::{Evict, InstanceMemory, ProviderMemory};
pub(crate) use self::output::Output;
pub(crate) use self::shared::{SHORT_CALL, Shared, TICK, shared, ticks};
