//! Policies in a build without the files bridge, which has no Home to keep any in.

use std::sync::Arc;

use alcove_core::resource::{Caller, Result};
use alcove_sandbox::PolicyEnforcer;

use super::Host;

#[derive(Default)]
pub(super) struct PolicyRows {}

impl PolicyRows {
    pub fn enforcer(self: &Arc<Self>) -> Option<Arc<dyn PolicyEnforcer>> {
        None
    }

    pub fn bind(&self, caller: Caller) -> Result<Caller> {
        Ok(caller)
    }

    pub fn check_known(&self) -> Result<()> {
        Ok(())
    }
}

impl Host {
    pub(super) async fn start_following_policies(&self) {}

    #[cfg(feature = "cli")]
    pub(super) async fn tell_policies_of_schemes(&self) {}
}
