//! `authenticate`, by which a person signs in or out on a connection that is already open.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use ahp_types::ROOT_RESOURCE_URI;
use alcove_core::resource::{Error, Result};
use alcove_storage::access::Who;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Connection, SignIn};
use super::handshake::id_taken;
use super::message::{Failure, Message, notification};
use super::params::require_root_channel;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Authenticate {
    channel: Option<String>,
    resource: String,
    /// An empty token signs out.
    token: String,
    /// The number of seconds after which the sign-in ends.
    expires_in: Option<NonZeroU64>,
}

impl Connection {
    /// Describes this host as something to sign in to.
    pub fn protected_resource(&self) -> Value {
        json!({ "resource": self.resource, "resource_name": "users", "required": true })
    }

    pub async fn authenticate(self: &Arc<Self>, message: &Message) -> Result<Value, Failure> {
        let params: Authenticate = message.params()?;
        require_root_channel(params.channel.as_deref())?;
        self.check_resource(&params.resource)?;
        if self.who() == Who::Operator {
            return Ok(json!({}));
        }

        let who = match params.token.as_str() {
            "" => Who::Nobody,
            token => self.host().authenticate(token).await?,
        };
        if let Some(id) = self.client_id.get()
            && !self.server.clients.claim(id, &who)
        {
            return Err(id_taken(id));
        }

        let mut expiry = None;
        if who != Who::Nobody
            && let Some(seconds) = params.expires_in
        {
            let task = self
                .clone()
                .expire_after(Duration::from_secs(seconds.get()));
            expiry = Some(AbortOnDropHandle::new(tokio::spawn(task)));
        }
        self.switch_to(SignIn { who, expiry });
        Ok(json!({}))
    }

    fn check_resource(&self, resource: &str) -> Result<()> {
        let is_ours = resource.trim_end_matches('/') == self.resource.trim_end_matches('/');
        if is_ours && self.host().has_users() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "this host has no protected resource {resource:?}"
        )))
    }

    async fn expire_after(self: Arc<Self>, lifetime: Duration) {
        tokio::time::sleep(lifetime).await;
        self.switch_to(SignIn {
            who: Who::Nobody,
            expiry: None,
        });

        let params = json!({
            "channel": ROOT_RESOURCE_URI,
            "resource": self.protected_resource(),
            "reason": "expired",
        });
        self.outbox.send(&notification("auth/required", params));
    }

    fn switch_to(&self, sign_in: SignIn) {
        let who = sign_in.who.clone();
        self.budget.set_payer(&who);
        let before = std::mem::replace(&mut *self.sign_in.lock(), sign_in);

        // The subscriptions passed the gate for whoever was signed in before.
        if before.who != who {
            self.subscriptions.clear();
        }
    }
}
