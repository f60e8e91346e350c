//! Charges calls to whoever made them, and appends the sums to the usage ledger.

use std::sync::{Arc, Weak};
use std::time::Duration;

use alcove_core::resource::{Caller, Error, Result};
use alcove_core::sync::blocking;
use alcove_storage::usage::Ledger;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::router::Account;
use super::{Host, Inner};

/// A crash loses at most this much time's usage.
const APPEND_EVERY: Duration = Duration::from_secs(3);

/// How often a shutdown looks whether the last calls have ended.
const SHUTDOWN_POLL: Duration = Duration::from_millis(5);

impl Account {
    /// Charges a call that reached its store. One that failed is charged no bytes.
    pub(super) fn charge<T>(
        &self,
        caller: &Caller,
        outcome: &Result<T>,
        bytes_of: impl FnOnce(&T) -> usize,
    ) {
        if let Some(usage) = &self.usage {
            let bytes = outcome.as_ref().map_or(0, bytes_of);
            usage.charge_call(caller, bytes as u64);
        }
    }
}

impl Host {
    /// Appends a record of your own to the usage ledger: an object with a `kind`, the `pools` that
    /// it is charged to, and measures such as `cost` or `model`. `at` defaults to now.
    ///
    /// Fails on a host that does not serve `usage:`.
    pub async fn charge(&self, record: Value) -> Result<()> {
        let Some(ledger) = self.inner.services.ledger.clone() else {
            return Err(Error::unsupported("this host has no usage ledger"));
        };
        blocking(move || ledger.append(record)).await
    }

    pub(super) fn start_appending_usage(&self, ledger: Arc<Ledger>) {
        // The index is built at once, so that the first reader does not wait for it.
        let to_index = ledger.clone();
        std::thread::spawn(move || drop(to_index.pools()));

        let appender = Appender {
            host: Arc::downgrade(&self.inner),
            ledger,
            stopping: self.stopping().clone(),
            tasks: self.tasks().clone(),
        };
        self.tasks().spawn(appender.run());
    }
}

struct Appender {
    /// It is weak, so that a host which is dropped without a shutdown still ends.
    host: Weak<Inner>,
    ledger: Arc<Ledger>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Appender {
    async fn run(self) {
        while timeout(APPEND_EVERY, self.stopping.cancelled())
            .await
            .is_err()
        {
            if self.host.strong_count() == 0 {
                return;
            }
            self.append().await;
        }

        // The calls under way are charged too, so this waits until it is the only task left.
        while self.tasks.len() > 1 {
            sleep(SHUTDOWN_POLL).await;
        }
        self.append().await;
    }

    async fn append(&self) {
        let Some(host) = self.host.upgrade() else {
            return;
        };
        let mut records = Vec::new();
        for account in host.router.accounts() {
            if let Some(usage) = &account.usage {
                records.extend(usage.drain(&account.name));
            }
        }

        let ledger = self.ledger.clone();
        if let Err(error) = blocking(move || ledger.append_or_keep(records)).await {
            tracing::error!("cannot append to the usage ledger: {error}");
        }
    }
}
