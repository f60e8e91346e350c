//! A watch on a host's resource.
//!
//! The official client silently drops the batches that a slow reader leaves waiting. A task
//! therefore takes each batch as it comes, and moves its changes to an [`Inbox`]. That is bounded
//! too, but it records a loss, so the reader can be told to look again.

use std::sync::{Arc, OnceLock};

use ahp::{Client, SessionSubscription, SubscriptionEvent};
use ahp_types::ROOT_RESOURCE_URI;
use ahp_types::commands::CreateResourceWatchParams;
use alcove_core::resource::{ChangeKind, Changed, Error, ErrorKind, Result};
use alcove_core::sync::Inbox;
use serde::Deserialize;
use serde_json::json;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::{Remote, WatchOptions, from_client_error};

/// An open watch. Dropping it unsubscribes.
pub(crate) struct RemoteWatch {
    client: Client,
    /// The channel on which the host sends the watch's batches.
    channel: String,
    /// The URI that is watched.
    root: String,
    inbox: Arc<Inbox<Changed>>,
    /// The task that fills the inbox. It ends when the connection does, or the sign-in.
    receiver: AbortOnDropHandle<()>,
    /// It is set once the host has signed the connection out.
    signed_out: Arc<OnceLock<Error>>,
}

impl Remote {
    /// Watches a resource with the host's default options.
    pub async fn watch(&self, uri: &str) -> Result<RemoteWatch> {
        self.open_watch(watch_params(uri)).await
    }

    /// Watches a resource with the given options.
    pub async fn watch_with(&self, uri: &str, options: WatchOptions<'_>) -> Result<RemoteWatch> {
        let params = CreateResourceWatchParams {
            recursive: Some(options.recursive),
            includes: Some(json!({ "items": options.includes })),
            excludes: Some(json!({ "items": options.excludes })),
            ..watch_params(uri)
        };
        self.open_watch(params).await
    }

    async fn open_watch(&self, params: CreateResourceWatchParams) -> Result<RemoteWatch> {
        let notices = self.client.attach_subscription(ROOT_RESOURCE_URI).await;
        let response = self.request("createResourceWatch", &params).await?;
        let channel = response["channel"].as_str().unwrap_or_default().to_owned();
        let (_, subscription) = self
            .client
            .subscribe(channel.clone())
            .await
            .map_err(from_client_error)?;

        let inbox = Arc::new(Inbox::default());
        let signed_out = Arc::new(OnceLock::new());
        let receiving = receive_changes(subscription, inbox.clone());
        let signing_out = self.clone().await_sign_out(notices, params.uri.clone());
        let cause_slot = signed_out.clone();
        let receiver = tokio::spawn(async move {
            tokio::select! {
                () = receiving => {}
                Some(cause) = signing_out => {
                    cause_slot.get_or_init(|| cause);
                }
            }
        });
        Ok(RemoteWatch {
            client: self.client.clone(),
            channel,
            root: params.uri,
            inbox,
            receiver: AbortOnDropHandle::new(receiver),
            signed_out,
        })
    }

    /// Returns why the host has signed this connection out, or `None` if the connection ends first.
    async fn await_sign_out(self, mut notices: SessionSubscription, uri: String) -> Option<Error> {
        loop {
            // The notice gives no cause, and may be about another of the host's credentials.
            if let SubscriptionEvent::AuthRequired(_) = notices.recv().await?
                && let Err(error) = self.resolve(&uri).await
                && error.is(ErrorKind::SignIn)
            {
                return Some(error);
            }
        }
    }
}

impl RemoteWatch {
    /// Waits for the next changes, and returns `None` once the watch has ended.
    ///
    /// If changes were lost, the last one returned is an update of the watch's root.
    pub async fn next(&mut self) -> Option<Vec<Changed>> {
        // A task's handle must not be polled again once it has given its result.
        if !self.receiver.is_finished() {
            tokio::select! {
                () = self.inbox.ready() => {}
                _ = &mut self.receiver => {}
            }
        }

        let taken = self.inbox.take();
        let mut changes = taken.items;
        if taken.lost {
            changes.push(Changed::new(self.root.clone(), ChangeKind::Updated));
        }
        if changes.is_empty() {
            return None;
        }
        Some(changes)
    }

    /// Returns why the watch has ended.
    pub fn cause_of_end(&self) -> Error {
        let signed_out = self.signed_out.get().cloned();
        signed_out.unwrap_or_else(|| Error::failed("the host closed the connection"))
    }
}

impl Drop for RemoteWatch {
    fn drop(&mut self) {
        if let Ok(runtime) = Handle::try_current() {
            let client = self.client.clone();
            let channel = self.channel.clone();
            runtime.spawn(async move { client.unsubscribe(channel).await });
        }
    }
}

fn watch_params(uri: &str) -> CreateResourceWatchParams {
    CreateResourceWatchParams {
        channel: ROOT_RESOURCE_URI.into(),
        meta: None,
        uri: uri.to_owned(),
        recursive: None,
        includes: None,
        excludes: None,
    }
}

/// Moves the changes of each batch to `inbox`. A batch that cannot be parsed is skipped.
async fn receive_changes(mut subscription: SessionSubscription, inbox: Arc<Inbox<Changed>>) {
    while let Some(event) = subscription.recv().await {
        let SubscriptionEvent::Action(envelope) = event else {
            continue;
        };
        let action = json!(envelope.action);
        let Ok(changes) = Vec::<Changed>::deserialize(&action["changes"]["items"]) else {
            continue;
        };

        for change in changes {
            let bytes = change.uri.len();
            inbox.push(change, bytes);
        }
    }
}
