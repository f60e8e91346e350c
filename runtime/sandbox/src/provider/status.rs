//! What can be told of a provider while it serves.

use alcove_core::resource::Result;

use super::Provider;
use crate::guest::{Incident, Permission, Remedy};

/// A provider at one moment.
pub struct Status {
    /// The SHA-256 of the component that serves.
    pub digest: String,
    /// All that it asks for, and then what it is granted beyond that.
    pub permissions: Vec<PermissionStatus>,
    /// The most bytes that all its instances together may hold.
    pub memory_limit: u64,
    pub traps: Vec<Incident>,
    pub denials: Vec<Incident>,
}

/// A permission that a provider asks for, or is granted, or both.
pub struct PermissionStatus {
    pub permission: Permission,
    pub is_asked: bool,
    /// What would grant it. It is `None` if it is granted.
    pub remedy: Option<Remedy>,
}

impl Provider {
    pub fn status(&self) -> Status {
        let grants = &self.grants;
        Status {
            digest: self.build.load().digest.clone(),
            permissions: self.permissions(),
            memory_limit: grants.limits.memory.0,
            traps: self.state.traps.latest(),
            denials: grants.denials.latest(),
        }
    }

    fn permissions(&self) -> Vec<PermissionStatus> {
        let allow = &self.grants.allow;
        let asks = self.grants.asks();
        let mut unasked = allow.permissions();
        unasked.retain(|granted| !asks.contains(granted));

        let mut permissions = Vec::new();
        for permission in asks {
            let is_missing = !allow.covers(&permission);
            permissions.push(PermissionStatus {
                remedy: is_missing.then(|| Remedy::allow(allow.line_granting(&permission))),
                permission,
                is_asked: true,
            });
        }
        for permission in unasked {
            permissions.push(PermissionStatus {
                permission,
                is_asked: false,
                remedy: None,
            });
        }
        permissions
    }

    /// Fails unless `body` fits the manifest of `scheme`, as a write to its root must.
    pub async fn check_against_manifest(&self, scheme: &str, body: Vec<u8>) -> Result<()> {
        let build = self.build.load_full();
        let mut schemes = self.schemes().iter().zip(&build.schemes);
        let found = schemes.find(|(name, _)| name.eq_ignore_ascii_case(scheme));
        if let Some(manifest) = found.and_then(|(_, info)| info.manifest.clone()) {
            manifest.check(body).await?;
        }
        Ok(())
    }
}
