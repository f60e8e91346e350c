//! People's own secrets for the providers that take one. Nothing here gives a secret back.

use std::sync::Arc;

use alcove_core::resource::{Call, Caller, Error, Result};
use alcove_core::text::truncated;
use alcove_storage::access::Who;
use alcove_storage::credentials::{PersonalSecret, PersonalSecrets};

use super::Host;
use super::audit::Attempt;

/// The most bytes of a scheme's name that a message or the audit log quotes.
const MAX_QUOTED: usize = 64;

impl Host {
    /// Keeps `secret` for the provider of `scheme`, and returns the origins that it will be sent
    /// to. Like any change, it must not be cancelled, or it could go unaudited.
    pub(crate) async fn set_secret(
        &self,
        who: &Who,
        scheme: &str,
        secret: String,
    ) -> Result<Vec<String>> {
        let outcome = self.store_secret(who, scheme, secret).await;
        self.audit_secret(who, "setSecret", scheme, &outcome);
        outcome
    }

    /// Removes a secret, even one for a provider that has gone. It must not be cancelled either.
    pub(crate) async fn remove_secret(&self, who: &Who, scheme: &str) -> Result<()> {
        let outcome = self.delete_secret(who, scheme).await;
        self.audit_secret(who, "removeSecret", scheme, &outcome);
        outcome
    }

    async fn store_secret(&self, who: &Who, scheme: &str, secret: String) -> Result<Vec<String>> {
        let call = Call::new(self.owner_of_secrets(who).await?, self.budget_for(who));
        let provider = self.usable_provider(&call, scheme).await;
        let Some(provider) = provider.filter(|it| !it.personal_origins().is_empty()) else {
            return Err(Error::invalid(format!(
                "{} is no scheme of yours that takes a secret from each person (auth.person)",
                quoted(scheme)
            )));
        };

        let origins = provider.personal_origins().to_vec();
        let secret = PersonalSecret::new(secret, origins.clone())?;
        let secrets = self.secrets()?;
        secrets
            .set(call.caller.id(), provider.name(), secret)
            .await?;
        Ok(origins)
    }

    async fn delete_secret(&self, who: &Who, scheme: &str) -> Result<()> {
        let caller = self.owner_of_secrets(who).await?;
        let provider = self.provider_of(&scheme.to_ascii_lowercase());
        let name = provider.as_ref().map_or(scheme, |provider| provider.name());
        if !self.secrets()?.remove(caller.id(), name).await? {
            let scheme = quoted(scheme);
            return Err(Error::not_found(format!("you have no secret for {scheme}")));
        }
        Ok(())
    }

    /// A token is refused, since it could have its maker's calls go to an account of its own.
    async fn owner_of_secrets(&self, who: &Who) -> Result<Caller> {
        let caller = self.current_caller(who).await?;
        if caller.token().is_some() {
            return Err(Error::denied(
                "a narrowed token uses its maker's secrets, and cannot change them",
            ));
        }
        Ok(caller)
    }

    fn secrets(&self) -> Result<&Arc<PersonalSecrets>> {
        let secrets = self.inner.services.secrets.as_ref();
        secrets.ok_or_else(|| Error::unsupported("this host has no data directory for secrets"))
    }

    fn audit_secret<T>(&self, who: &Who, operation: &str, scheme: &str, outcome: &Result<T>) {
        // Somebody may have typed their secret in the place of the scheme.
        let is_served = self.inner.router.serves(&scheme.to_ascii_lowercase());
        let subject = if is_served {
            quoted(scheme)
        } else {
            String::new()
        };
        let attempt = Attempt {
            who,
            operation,
            uris: &subject,
        };
        self.inner.audit.record_change(attempt, outcome);
    }
}

fn quoted(scheme: &str) -> String {
    format!("{}:", truncated(scheme.to_owned(), MAX_QUOTED))
}
