//! A WASI component as a store. Only this crate knows Wasmtime.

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
mod preempt;
mod provider;
mod splice;
mod store;

use std::sync::Arc;

pub use self::bundled::{Privilege, is_bundled_scheme};
pub use self::capability::{Mount, Permission};
pub use self::compile::{Compiler, compile_for_parent};
pub use self::declaration::{Declaration, check_pin, sha256};
pub use self::fault::Cause;
pub use self::inspect::Inspection;
pub use self::limits::ProviderLimits;
pub use self::memory::MemoryBudget;
pub use self::plugin::Plugin;
pub use self::plugin::Source;
pub use self::provider::Provider;
use alcove_core::fs::OwnFiles;
use alcove_core::resource::Limits;
use alcove_storage::access::Users;
use alcove_storage::usage::Ledger;

/// What a host lends to all of its providers.
pub struct Services {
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
    pub homes: Option<alcove_storage::bridge::Homes>,
}

impl Services {
    pub fn keeps_homes(&self) -> bool {
        #[cfg(feature = "files-bridge")]
        return self.homes.is_some();
        #[cfg(not(feature = "files-bridge"))]
        false
    }
}
