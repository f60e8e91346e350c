//! What a host lends to all of its providers.

use std::sync::Arc;

use alcove_core::fs::OwnFiles;
use alcove_core::resource::{Limits, Result};
use alcove_storage::access::Users;
use alcove_storage::usage::Ledger;
use async_trait::async_trait;

use crate::engine::{Compiler, MemoryBudget};

/// The settings and the data of a host that its providers draw on.
pub struct Services {
    pub limits: Limits,
    /// The daemon's own files, which no guest may be given.
    pub own_files: OwnFiles,
    /// Whether a person or a guest can write files. A plugin's file that is not among
    /// [`Self::own_files`] could then be overwritten.
    pub has_other_writers: bool,
    pub compiler: Compiler,
    pub memory: Arc<MemoryBudget>,
    /// Whether the conditions of a whole write are left to the guest alone, so that
    /// `provider check` can find out whether it honours them.
    pub leaves_conditions_to_guest: bool,
    pub users: Option<Arc<Users>>,
    pub ledger: Option<Arc<Ledger>>,
    pub policies: Option<Arc<dyn PolicyEnforcer>>,
    #[cfg(feature = "files-bridge")]
    pub homes: Option<alcove_storage::bridge::Homes>,
}

/// What the provider of `policy:` asks of the host that enforces its rows. `scheme` is the
/// provider's first, which names its Home.
#[async_trait]
pub trait PolicyEnforcer: Send + Sync {
    /// Refuses a row, as JSON, that is malformed or that the gate cannot honour.
    async fn check(&self, scheme: &str, id: &str, row: String) -> Result<()>;

    /// Returns once the gate goes by what is stored as the row `id`.
    async fn apply(&self, scheme: &str, id: &str) -> Result<()>;
}

impl Services {
    /// Whether the host has a place to keep Homes.
    pub fn keeps_homes(&self) -> bool {
        #[cfg(feature = "files-bridge")]
        return self.homes.is_some();
        #[cfg(not(feature = "files-bridge"))]
        false
    }
}
