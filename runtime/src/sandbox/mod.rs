//! A WASI component as a store. Only this module knows Wasmtime.

mod abi;
mod bundled;
mod capability;
mod compile;
mod declaration;
mod deferred;
mod engine;
mod fault;
mod feed;
mod footprint;
mod guest;
mod inspect;
mod instance;
mod limits;
mod log;
mod manifest;
mod memory;
mod plugin;
mod pool;
mod provider;
mod splice;
mod store;
mod turns;

use std::sync::Arc;

pub(crate) use self::bundled::is_bundled_scheme;
pub(crate) use self::capability::{Ask, Mount};
pub(crate) use self::compile::{Compiler, compile_for_parent};
pub(crate) use self::declaration::{Declaration, check_pin, sha256};
pub(crate) use self::fault::Cause;
pub(crate) use self::inspect::Inspection;
pub(crate) use self::limits::ProviderLimits;
pub(crate) use self::memory::MemoryBudget;
pub use self::plugin::Plugin;
pub(crate) use self::plugin::Source;
pub(crate) use self::provider::Provider;
use crate::access::Users;
use crate::resource::{Limits, OwnFiles};
use crate::usage::Ledger;

/// What a host lends to all of its providers.
pub(crate) struct Services {
    pub limits: Limits,
    pub own_files: OwnFiles,
    /// Whether a person or a guest can write files, other than those.
    pub has_other_writers: bool,
    pub compiler: Compiler,
    pub memory: Arc<MemoryBudget>,
    /// Leaves a whole write's conditions to the guest alone, to find out whether it honours them.
    pub tests_conditions: bool,
    pub users: Option<Arc<Users>>,
    pub ledger: Option<Arc<Ledger>>,
    #[cfg(feature = "files-bridge")]
    pub homes: Option<crate::bridge::Homes>,
}

impl Services {
    pub fn keeps_homes(&self) -> bool {
        #[cfg(feature = "files-bridge")]
        return self.homes.is_some();
        #[cfg(not(feature = "files-bridge"))]
        false
    }
}
