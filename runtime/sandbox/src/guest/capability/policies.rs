//! The host's side of `policy:`, which only the bundled provider of that scheme may ask.

use std::sync::Arc;

use alcove_core::resource::Result;
use wasmtime::component::{HasSelf, Linker};

use super::{Allow, Capability, Imports, PRIVATE_IMPORTS, Sharing};
use crate::abi::private::policies;
use crate::bundled::Privilege;
use crate::guest::data::Guest;
use crate::services::PolicyEnforcer;

pub(super) struct Policies;

impl Capability for Policies {
    fn imports(&self) -> Imports {
        PRIVATE_IMPORTS
    }

    fn link(&self, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
        policies::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
    }

    /// No config can grant it, and the rows themselves are in the provider's Home.
    fn sharing(&self, _: &Allow) -> Sharing {
        Sharing::NoData
    }
}

impl Guest {
    fn policy_enforcer(&self) -> Result<Arc<dyn PolicyEnforcer>> {
        let grants = &self.grants;
        grants.privileged(Privilege::Policies, &grants.services.policies)
    }
}

impl policies::Host for Guest {
    async fn check(&mut self, id: String, row: String) -> Result<()> {
        let enforcer = self.policy_enforcer()?;
        enforcer.check(&self.grants.name, &id, row).await
    }

    async fn apply(&mut self, id: String) -> Result<()> {
        let enforcer = self.policy_enforcer()?;
        enforcer.apply(&self.grants.name, &id).await
    }
}
