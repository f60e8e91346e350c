//! Whether the host can serve people, which takes more than being alive.

use alcove_core::resource::{Error, Reason, Result};

use super::Host;

impl Host {
    /// Fails with what keeps people out at present. Anybody may be told it, so it names no path.
    pub(crate) async fn check_ready(&self) -> Result<()> {
        if self.stopping().is_cancelled() {
            return Err(Error::busy("the host is stopping"));
        }
        if let Some(users) = &self.inner.services.users {
            users.current().await.map_err(|_| unusable_users_file())?;
        }
        self.inner.policies.check_known()
    }

    /// Reads the users file, and fails with all that is wrong with it.
    #[cfg(feature = "cli")]
    pub(crate) async fn check_users_file(&self) -> Result<()> {
        match &self.inner.services.users {
            Some(users) => users.check().await,
            None => Ok(()),
        }
    }
}

/// Returns what anybody is told while the users file is malformed or unreadable. Over HTTP it is
/// a 503.
pub(super) fn unusable_users_file() -> Error {
    Error::failed("the host's users file cannot be used; its log says why")
        .with_reason(Reason::Busy)
}
