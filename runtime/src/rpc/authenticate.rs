//! `authenticate`, by which a client signs in or out on a connection that is already open, and the
//! end of a sign-in.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use ahp_types::ROOT_RESOURCE_URI;
use alcove_core::resource::{Error, Result};
use alcove_storage::access::Who;
use alcove_storage::tokens::is_narrowed_token;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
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

/// The one param that counts even if the others are wrong.
#[derive(Deserialize)]
struct Presented {
    token: String,
}

impl Connection {
    /// Describes this host as something to sign in to.
    pub fn protected_resource(&self) -> Value {
        json!({ "resource": self.resource, "resource_name": "users", "required": true })
    }

    pub async fn authenticate(self: &Arc<Self>, message: &Message) -> Result<Value, Failure> {
        let presented = message.params::<Presented>();
        let is_narrowing = presented.is_ok_and(|params| is_narrowed_token(&params.token));

        let outcome = self.sign_in_with(message).await;
        // Whoever presents a narrowed token means to hold no more than that, and may hand the
        // connection on without a look at the answer.
        if is_narrowing && outcome.is_err() {
            self.switch_to(Who::Nobody);
        }
        outcome.map(|()| json!({}))
    }

    async fn sign_in_with(self: &Arc<Self>, message: &Message) -> Result<(), Failure> {
        let params: Authenticate = message.params()?;
        require_root_channel(params.channel.as_deref())?;
        let before = self.who();
        let is_narrowing = is_narrowed_token(&params.token);
        let is_own_resource =
            params.resource.trim_end_matches('/') == self.resource.trim_end_matches('/');

        // With no users file, the operator has nothing to sign in to but a narrowed token.
        let is_protected = self.host().has_users() || is_narrowing || before != Who::Operator;
        if !is_own_resource || !is_protected {
            let resource = params.resource;
            let message = format!("this host has no protected resource {resource:?}");
            return Err(Error::invalid(message).into());
        }
        if before == Who::Operator && !is_narrowing {
            return Ok(());
        }

        let who = match params.token.as_str() {
            "" => Who::Nobody,
            token => self.host().authenticate(token).await?,
        };
        // A connection that narrows itself keeps its id, though it no longer answers for that.
        let keeps_id = is_narrowing && before != Who::Nobody;
        if let Some(id) = self.client_id.get()
            && !self.server.clients.claim(id, &who)
            && !keeps_id
        {
            return Err(id_taken(id));
        }

        let expires_in = params.expires_in.filter(|_| who != Who::Nobody);
        self.switch_to(who);
        self.start_expiry(expires_in.map(|seconds| Duration::from_secs(seconds.get())));
        Ok(())
    }

    /// Has the present sign-in end after `lifetime`, and with its narrowed token if it has one.
    pub fn start_expiry(self: &Arc<Self>, lifetime: Option<Duration>) {
        let mut sign_in = self.sign_in.lock();
        if lifetime.is_some() || sign_in.who.token().is_some() {
            let task = self.clone().expire(sign_in.who.clone(), lifetime);
            sign_in.expiry = Some(AbortOnDropHandle::new(tokio::spawn(task)));
        }
    }

    async fn expire(self: Arc<Self>, who: Who, lifetime: Option<Duration>) {
        let ending = self.host().token_ended(&who);
        let ended = tokio::time::timeout(lifetime.unwrap_or(Duration::MAX), ending).await;
        if self.who() != who {
            return;
        }
        match ended {
            // The connection keeps the token, so that each later call is told what became of it.
            Ok(_) => self.end_tenure(),
            Err(_) => self.switch_to(Who::Nobody),
        }

        // The protocol's `expired` stands for a revocation too.
        let params = json!({
            "channel": ROOT_RESOURCE_URI,
            "resource": self.protected_resource(),
            "reason": "expired",
        });
        self.outbox.send(&notification("auth/required", params));
    }

    fn switch_to(&self, who: Who) {
        self.budget.set_payer(&who);
        let before = {
            let mut sign_in = self.sign_in.lock();
            sign_in.expiry = None;
            std::mem::replace(&mut sign_in.who, who.clone())
        };

        if before == who {
            return;
        }
        if before.token().is_some() || who.token().is_some() {
            self.end_tenure();
        } else {
            // The subscriptions passed the gate for whoever was signed in before.
            self.subscriptions.clear();
        }
    }

    /// Ends the connection's watches, and withdraws what it publishes.
    fn end_tenure(&self) {
        let next = self.gone.child_token();
        std::mem::replace(&mut self.sign_in.lock().tenure, next).cancel();
        self.subscriptions.clear();
        self.relay.mark_changes_lost();
    }
}
