//! Enforces the `policy:` rows of the kind `resource`.
//!
//! The bundled provider keeps the rows in its Home. The host reads them from there by itself, so no
//! guest runs for a call and nothing is charged. It does so at its start, after each change that it
//! serves, and at intervals for the changes of other daemons.
//!
//! A call only loads the outcome of the last refresh. Refreshes take turns, so that an earlier one
//! cannot have the last word.

mod follower;
#[cfg(all(any(test, fuzzing), feature = "cli"))]
pub(crate) mod fuzz;
mod links;
mod problems;
mod row;
mod stored;

use std::sync::{Arc, Weak};
use std::time::Duration;

use alcove_core::access::Policies;
use alcove_core::resource::{Caller, Error, Result};
use alcove_core::sync::blocking;
use alcove_sandbox::{PolicyEnforcer, Privilege};
use arc_swap::ArcSwapOption;
use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use self::follower::{Follower, row_uri};
use self::links::{Links, describe_link};
use self::stored::StoredRows;
use super::Host;

/// The pause between two looks at a store on a disk.
const DISK_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The pause between two looks at a bucket, where each listing is paid for.
const BUCKET_POLL_INTERVAL: Duration = Duration::from_secs(4);

/// How long one refresh may take, and so how long the start may wait. It is less than the default
/// time of a provider's call. The next refresh goes on from what this one has read.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(8);

/// A host's policies.
#[derive(Default)]
pub(super) struct PolicyRows {
    /// The policies that bind, or the refusal that stands in for them until they are first known.
    /// It is `None` on a host that does not load the provider.
    current: ArcSwapOption<Result<Arc<Policies>>>,
    follower: Mutex<Follower>,
}

impl PolicyRows {
    /// Returns what serves the provider's private import.
    pub fn enforcer(self: &Arc<Self>) -> Option<Arc<dyn PolicyEnforcer>> {
        Some(self.clone())
    }

    /// Returns `caller` bound by the policies. While none are known, only the operator passes.
    pub fn bind(&self, caller: Caller) -> Result<Caller> {
        if caller.is_operator() {
            return Ok(caller);
        }
        match self.current.load().as_deref() {
            Some(policies) => Ok(caller.with_policies(policies.clone()?)),
            None => Ok(caller),
        }
    }

    /// Fails while people are refused for want of the rows. Anybody may be told the error.
    pub fn check_known(&self) -> Result<()> {
        match self.current.load().as_deref() {
            // The host is at fault, and whoever asks has not been denied anything.
            Some(Err(refusal)) => Err(Error::busy(refusal)),
            _ => Ok(()),
        }
    }

    async fn refresh(&self, follower: &mut Follower) -> Result<()> {
        let outcome = match timeout(REFRESH_TIMEOUT, follower.refresh()).await {
            Ok(outcome) => outcome,
            Err(_) => Err(follower.report_failure(&Error::timed_out(format!(
                "the store of Homes took more than {REFRESH_TIMEOUT:?}"
            )))),
        };

        let were_known = matches!(self.current.load().as_deref(), Some(Ok(_)));
        if outcome.is_ok() || !were_known {
            self.current.store(Some(Arc::new(outcome.clone())));
        }
        outcome.map(drop)
    }
}

#[async_trait]
impl PolicyEnforcer for PolicyRows {
    async fn check(&self, scheme: &str, id: &str, json: String) -> Result<()> {
        let Some(policy) = blocking(move || row::parse(json.as_bytes())).await? else {
            return Ok(());
        };

        let mut links = Links::default();
        // A path that does not answer must not keep a row from being written.
        let _ = links.update(policy.plain_paths().collect()).await;
        if let Some(path) = links.found.first() {
            return Err(Error::invalid(describe_link(path)));
        }

        // Rows that are written at the same moment do not count each other. They may pass the bound
        // by a few rows, and then all of them bind.
        let follower = self.follower.lock().await;
        let mut total = follower.cost_without(&row_uri(scheme, id));
        total += policy.cost();
        row::check_total_cost(total)
    }

    async fn apply(&self, scheme: &str, id: &str) -> Result<()> {
        let mut follower = self.follower.lock().await;
        let refreshed = self.refresh(&mut follower).await;
        // Everybody is still refused, so nobody gets past this row.
        if self.check_known().is_err() {
            return Ok(());
        }

        let uri = row_uri(scheme, id);
        let row = follower.rows().find(|(other, _)| *other == uri);
        let fault = row.and_then(|(_, row)| row.fault.clone());
        match refreshed.err().or(fault) {
            Some(error) => Err(Error::failed(format!(
                "the change of {uri} is stored, and binds once it can be read back: {error}"
            ))),
            None => Ok(()),
        }
    }
}

impl Host {
    /// Reads the rows for the first time, and follows them until the host stops or is dropped.
    pub(super) async fn start_following_policies(&self) {
        let Some(homes) = self.homes() else {
            return;
        };
        let rows = &self.inner.policies;
        let mut follower = rows.follower.lock().await;
        for provider in self.inner.router.providers() {
            if provider.source().has_privilege(Privilege::Policies) {
                let source = StoredRows::new(provider.name(), homes, self.limits());
                follower.sources.push(source);
            }
        }
        if follower.sources.is_empty() {
            return;
        }

        follower.users = self.inner.services.users.clone();
        follower.schemes = self.scheme_names();
        // A failure is logged, and refuses people until a poll succeeds.
        let _ = rows.refresh(&mut follower).await;

        let interval = match homes.directory() {
            Some(_) => DISK_POLL_INTERVAL,
            None => BUCKET_POLL_INTERVAL,
        };
        let polling = poll(Arc::downgrade(rows), interval);
        tokio::spawn(self.stopping().clone().run_until_cancelled_owned(polling));
    }

    /// Has the schemes that are served now count as known, where rows are checked for typos.
    #[cfg(feature = "cli")]
    pub(super) async fn tell_policies_of_schemes(&self) {
        self.inner.policies.follower.lock().await.schemes = self.scheme_names();
    }

    fn scheme_names(&self) -> Vec<String> {
        let accounts = self.inner.router.accounts();
        let names = accounts.iter().map(|it| it.name.to_ascii_lowercase());
        names.collect()
    }
}

async fn poll(rows: Weak<PolicyRows>, interval: Duration) {
    loop {
        sleep(interval).await;
        let Some(rows) = rows.upgrade() else {
            return;
        };
        // A failure is logged, and the next poll tries again.
        let _ = rows.refresh(&mut *rows.follower.lock().await).await;
    }
}
