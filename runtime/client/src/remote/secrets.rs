//! An Alcove's methods for a person's own secrets.

use alcove_core::resource::{Error, Result};
use serde_json::{Value, json};

use super::Remote;

impl Remote {
    /// Fails unless the host says that it keeps secrets.
    pub fn require_secrets(&self) -> Result<()> {
        if self.advertised["alcove.secrets"].is_null() {
            return Err(Error::unsupported(
                "this host keeps no secrets: it is not an Alcove, or is an older one",
            ));
        }
        Ok(())
    }

    /// Returns the host's answer, whose `origins` are where the secret will be sent.
    pub async fn set_secret(&self, scheme: &str, secret: &str) -> Result<Value> {
        let params = json!({ "scheme": scheme, "secret": secret });
        self.root_request("alcove/setSecret", params).await
    }

    pub async fn remove_secret(&self, scheme: &str) -> Result<()> {
        let params = json!({ "scheme": scheme });
        self.root_request("alcove/removeSecret", params).await?;
        Ok(())
    }
}
