//! What a host does besides answering: its ledger, reloads and shutting down.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Host, Scheme};
use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use alcove_sandbox::Provider;

const APPEND_EVERY: Duration = Duration::from_secs(3);

impl Host {
    pub(super) fn keep_ledger(&self) {
        let Some(ledger) = self.0.services.ledger.clone() else {
            return;
        };
        let (host, stopping, tasks) = (
            Arc::downgrade(&self.0),
            self.0.stopping.clone(),
            self.0.tasks.clone(),
        );
        // Indexed now, so that the first reader does not wait for it.
        let indexing = ledger.clone();
        std::thread::spawn(move || indexing.pools().map(drop));
        self.0.tasks.spawn(async move {
            loop {
                let is_last = tokio::time::timeout(APPEND_EVERY, stopping.cancelled())
                    .await
                    .is_ok();
                // The calls under way are charged too; this task is the one that remains.
                while is_last && tasks.len() > 1 {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
                let Some(host) = host.upgrade() else { return };
                let drain =
                    |scheme: &Scheme| scheme.meter.as_ref().map(|meter| meter.drain(&scheme.name));
                let (ledger, records) = (
                    ledger.clone(),
                    host.schemes.iter().filter_map(drain).flatten().collect(),
                );
                if let Err(error) = blocking(move || ledger.append_or_keep(records)).await {
                    tracing::error!("cannot append to the usage ledger: {error}");
                }
                if is_last {
                    return;
                }
            }
        });
    }

    /// Appends a record of your own to the usage ledger: an object with a `kind`, the `pools` that
    /// it is charged to, and measures such as `cost` or `model`. `at` defaults to now.
    ///
    /// Fails on a host that does not serve `usage:`.
    pub async fn charge(&self, record: Value) -> Result<()> {
        let ledger = self
            .0
            .services
            .ledger
            .clone()
            .ok_or_else(|| Error::unsupported("this host has no usage ledger"))?;
        blocking(move || ledger.append(record)).await
    }

    /// Loads again each plugin whose file has changed. One that does not load goes on serving as it
    /// was; the first such error is returned.
    pub async fn reload(&self) -> Result<()> {
        let mut outcome = Ok(());
        for provider in &self.0.providers {
            outcome = outcome.and(reload(provider).await);
        }
        outcome
    }

    /// Lets the calls and the jobs under way finish, closes every connection, and saves what was metered.
    pub async fn shutdown(&self) {
        self.0.stopping.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
        #[cfg(feature = "files-bridge")]
        if let Some(homes) = self.homes() {
            homes.finish_jobs().await;
        }
    }

    /// Reloads a plugin whenever its file has changed and then stood still. Never returns.
    pub(crate) async fn follow_plugin_files(&self) {
        use std::os::unix::fs::MetadataExt;

        let stamp = async |provider: &Provider| {
            let file = tokio::fs::metadata(provider.source().file()?).await.ok()?;
            Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
        };
        // Each file as it was last seen, and as it was last loaded.
        let mut stamps = vec![(None, None); self.0.providers.len()];
        loop {
            for (provider, (seen, loaded)) in self.0.providers.iter().zip(&mut stamps) {
                let now = stamp(provider).await;
                if now.is_some() && now == *seen && now != *loaded {
                    *loaded = now;
                    let _ = reload(provider).await;
                }
                *seen = now;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

async fn reload(provider: &Provider) -> Result<()> {
    let outcome = provider.reload().await;
    match &outcome {
        Ok(true) => tracing::info!(scheme = provider.name(), "reloaded"),
        Ok(false) => {}
        Err(error) => tracing::error!(
            scheme = provider.name(),
            "not reloaded, so the old one serves: {}",
            alcove_core::text::printable(&error.to_string())
        ),
    }
    outcome.map(drop)
}
