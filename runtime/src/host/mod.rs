//! The host: a set of stores behind one pipeline.
//!
//! A way in, such as `rpc` or `session`, parses a request, finds out who is calling with the
//! methods in `sign_in`, and hands the request to [`Host::perform`] in `pipeline`. The host's
//! fields are private to this module, so a way in cannot reach a store by any other path.

mod advertisement;
mod audit;
mod builder;
mod confined;
mod confined_pages;
mod connections;
#[cfg(feature = "console")]
mod console;
mod cursors;
mod files;
mod gate;
mod lasting_feed;
mod metrics;
mod offered;
mod own_files;
mod pipeline;
mod places;
mod plugins;
#[cfg_attr(not(feature = "files-bridge"), path = "policies/without_homes.rs")]
mod policies;
mod readiness;
#[cfg(feature = "cli")]
mod reconfigure;
mod roots;
mod router;
mod search;
mod secrets;
mod sieve;
mod sign_in;
mod stacking;
mod streams;
mod token_streams;
mod tokens;
mod usage;
mod watching;

use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{Limits, Result};
use alcove_core::sync::{Budget, ConnectionBudget};
use alcove_sandbox::Services;
use alcove_storage::access::Who;
use alcove_storage::credentials::finish_refreshes;
use alcove_storage::tokens::Tokens;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::audit::Audit;
pub use self::builder::Builder;
#[cfg(feature = "cli")]
pub(crate) use self::builder::{CommandOptions, Purpose};
use self::connections::{ConnectionPermit, Connections};
#[cfg(feature = "console")]
pub(crate) use self::console::{BrowserSession, LINK_LIFETIME};
use self::cursors::Cursors;
use self::files::FileBounds;
pub use self::files::Files;
use self::metrics::Metrics;
use self::own_files::GuardedFiles;
use self::policies::PolicyRows;
#[cfg(all(any(test, fuzzing), feature = "cli", feature = "files-bridge"))]
pub(crate) use self::policies::fuzz;
pub(crate) use self::roots::ResourceKey;
pub(crate) use self::router::Publishers;
use self::router::Router;
use self::search::Searches;
pub(crate) use self::sign_in::Credentials;
use self::stacking::Waits;
pub(crate) use self::tokens::TokenRequest;
pub(crate) use self::watching::WatchMaker;
use crate::watch::Watches;

/// A set of schemes behind one gate. Clones share everything.
#[derive(Clone)]
pub struct Host {
    inner: Arc<Inner>,
}

struct Inner {
    router: Router,
    audit: Audit,
    tokens: Arc<Tokens>,
    /// It is `None` where the config turns metrics off.
    metrics: Option<Metrics>,
    services: Arc<Services>,
    /// It is `None` where `file:` is not served.
    files: Option<GuardedFiles>,
    waits: Arc<Waits>,
    policies: Arc<PolicyRows>,
    budget: Budget,
    watches: Watches,
    file_bounds: FileBounds,
    cursors: Cursors,
    searches: Searches,
    #[cfg(feature = "console")]
    browsers: console::BrowserSessions,
    connections: Connections,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Host {
    /// Starts from nothing: no `file:`, no plugin and no people.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Its Homes, with its limits and its users file, for [`bridge::serve`](crate::bridge::serve).
    #[cfg(feature = "files-bridge")]
    pub fn homes(&self) -> Option<&crate::bridge::Homes> {
        self.inner.services.homes.as_ref()
    }

    /// Lets the calls and the jobs under way finish, closes every connection, and saves what was
    /// metered.
    pub async fn shutdown(&self) {
        self.inner.stopping.cancel();
        self.inner.tasks.close();
        self.inner.tasks.wait().await;

        #[cfg(feature = "files-bridge")]
        if let Some(homes) = self.homes() {
            homes.finish_jobs().await;
        }
        finish_refreshes().await;
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.inner.services.limits
    }

    pub(crate) fn watches(&self) -> &Watches {
        &self.inner.watches
    }

    pub(crate) fn start_directory(&self) -> Option<&Path> {
        self.inner.file_bounds.start_directory.as_deref()
    }

    /// Returns the token that is cancelled when a shutdown begins.
    pub(crate) fn stopping(&self) -> &CancellationToken {
        &self.inner.stopping
    }

    /// Returns the tracker of the tasks that a shutdown waits for.
    pub(crate) fn tasks(&self) -> &TaskTracker {
        &self.inner.tasks
    }

    /// Returns the byte budget for a new connection or session of `who`.
    pub(crate) fn budget_for(&self, who: &Who) -> ConnectionBudget {
        self.inner.budget.for_connection(who)
    }

    /// Counts a lasting connection of `who` against `limits.connections`, until the permit is
    /// dropped.
    pub(crate) fn connection_permit(&self, who: &Who) -> Result<ConnectionPermit> {
        self.inner.connections.admit(who)
    }
}
