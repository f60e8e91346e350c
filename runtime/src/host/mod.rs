//! The host: which store serves a URI, whether the caller may, and the call itself.

mod advert;
mod builder;
mod call;
mod gate;
mod metrics;
mod session;
mod upkeep;
mod watching;

use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::builder::{Builder, Files};
pub(crate) use self::call::{Reply, Request};
use self::metrics::SchemeMetrics;
pub use self::session::{Changed, Session, Watch};
use crate::watch::Watches;
use alcove_core::resource::{Error, Result, Shape, Store, Uri};
use alcove_core::sync::Budget;
use alcove_sandbox::{Provider, Services};
use alcove_storage::usage::UsageCounter;

/// A set of schemes behind one gate. Clones share everything.
#[derive(Clone)]
pub struct Host(pub(crate) Arc<Core>);

pub(crate) struct Core {
    pub services: Arc<Services>,
    pub budget: Budget,
    pub watches: Watches,
    /// The first is where a client starts.
    pub paths: Vec<PathBuf>,
    /// Free places for connections.
    pub connections: Arc<tokio::sync::Semaphore>,
    pub stopping: CancellationToken,
    /// What a shutdown waits for.
    pub tasks: TaskTracker,
    pub providers: Vec<Arc<Provider>>,
    pub keeps_metrics: bool,
    audits: bool,
    /// In the order of loading.
    schemes: Vec<Scheme>,
    by_name: std::collections::HashMap<String, usize>,
}

pub(crate) struct Scheme {
    /// As it is advertised.
    name: String,
    store: Arc<dyn Store>,
    /// None for `file:`, and where there is no ledger.
    meter: Option<Arc<UsageCounter>>,
    metrics: SchemeMetrics,
}

impl Host {
    /// Starts from nothing: no `file:`, no plugin and no people.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Its Homes, with its limits and its users file, for [`bridge::serve`](crate::bridge::serve).
    #[cfg(feature = "files-bridge")]
    pub fn homes(&self) -> Option<&alcove_storage::bridge::Homes> {
        self.0.services.homes.as_ref()
    }

    pub(crate) fn limits(&self) -> &crate::Limits {
        &self.0.services.limits
    }

    /// Parses a URI into the one form that the gate and the store both see.
    pub(crate) fn settle(&self, text: &str) -> Result<Uri> {
        let mut uri = Uri::parse(text)?;
        if uri.scheme() != "file"
            && uri.authority().is_empty()
            && self.shape(uri.scheme()) == Shape::Records
        {
            uri.promote_first_segment();
        }
        Ok(uri)
    }

    pub(crate) fn shape(&self, scheme: &str) -> Shape {
        let index = self.0.by_name.get(&scheme.to_ascii_lowercase());
        index
            .map(|&index| self.0.schemes[index].store.description().shape)
            .unwrap_or_default()
    }

    pub(crate) fn scheme(&self, uri: &Uri) -> Option<&Scheme> {
        self.0
            .by_name
            .get(uri.scheme())
            .map(|&index| &self.0.schemes[index])
    }

    fn require_scheme(&self, uri: &Uri) -> Result<&Scheme> {
        self.scheme(uri).ok_or_else(|| {
            Error::unsupported(format!("nothing serves the scheme {}:", uri.scheme()))
        })
    }
}
