//! What a host lends to all of its providers.

use std::sync::{Arc, OnceLock};

use alcove_core::fs::OwnFiles;
use alcove_core::resource::{Call, Error, Limits, Reply, Request, Result, Uri};
use alcove_storage::access::Users;
use alcove_storage::credentials::PersonalSecrets;
use alcove_storage::usage::Ledger;
use arc_swap::ArcSwap;
use async_trait::async_trait;

use crate::engine::{Compiler, MemoryBudget};

/// The settings and the data of a host that its providers draw on.
pub struct Services {
    pub limits: Limits,
    /// The daemon's own files, which no guest may be given. A plugin that is added later brings
    /// more.
    pub own_files: ArcSwap<OwnFiles>,
    pub compiler: Compiler,
    pub memory: Arc<MemoryBudget>,
    /// Whether the conditions of a whole write are left to the guest alone, so that
    /// `provider check` can find out whether it honours them.
    pub leaves_conditions_to_guest: bool,
    /// Whether a listing with a name that no URI could have fails, so that `provider check` hears
    /// of it. Otherwise that entry is left out.
    pub refuses_bad_names: bool,
    pub users: Option<Arc<Users>>,
    pub ledger: Option<Arc<Ledger>>,
    pub policies: Option<Arc<dyn PolicyEnforcer>>,
    pub secrets: Option<Arc<PersonalSecrets>>,
    /// It is set once the host has been put together, which is before it serves any operation.
    pub pipeline: OnceLock<Box<dyn Pipeline>>,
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

/// The host's pipeline, as a guest's calls on other resources enter it.
#[async_trait]
pub trait Pipeline: Send + Sync {
    /// Parses a URI into the one form that the gate and the store both see.
    fn parse_uri(&self, text: &str) -> Result<Uri>;

    /// Carries out a request that a provider makes for its own caller. A change runs to its end
    /// even if this future is dropped.
    async fn perform(&self, call: Call, request: Request) -> Result<Reply>;
}

impl Services {
    pub(crate) fn pipeline(&self) -> Result<&dyn Pipeline> {
        let pipeline = self.pipeline.get().map(Box::as_ref);
        pipeline.ok_or_else(|| Error::denied("other resources cannot be reached at load"))
    }

    /// Whether the host has a place to keep Homes.
    pub fn keeps_homes(&self) -> bool {
        #[cfg(feature = "files-bridge")]
        return self.homes.is_some();
        #[cfg(not(feature = "files-bridge"))]
        false
    }
}
