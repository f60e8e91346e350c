//! Finds the store that serves a URI: one of the host's own schemes, or else a publishing client.

use std::collections::HashMap;
use std::sync::Arc;

use alcove_core::resource::{Error, Operation, Result, Shape, Store, Uri};
use alcove_storage::usage::UsageCounter;
use async_trait::async_trait;

use super::Host;

/// What metrics and usage call every publishing client. The caller picks a published URI's scheme,
/// so a name for each would grow without bound. No real scheme can start with `_`.
const PUBLISHED: &str = "_published";

/// The clients that publish resources at one endpoint. The way in that they are connected to
/// supplies this with each request.
#[async_trait]
pub(crate) trait Publishers: Send + Sync {
    /// Returns the client that answers for `<scheme>://<clientId>/...`, as a store.
    async fn find(&self, uri: &Uri) -> Option<Arc<dyn Store>>;
}

/// The name that calls are counted under, in the metrics and in the usage ledger.
pub(super) struct Account {
    pub name: Arc<String>,
    /// It is `None` for `file:`, and on a host with no ledger.
    pub usage: Option<Arc<UsageCounter>>,
}

impl Account {
    pub fn new(name: &str, usage: Option<Arc<UsageCounter>>) -> Self {
        Self {
            name: Arc::new(name.to_owned()),
            usage,
        }
    }
}

/// A scheme that the host serves itself.
pub(super) struct Scheme {
    pub store: Arc<dyn Store>,
    pub account: Account,
}

impl Scheme {
    /// Returns the name as it is advertised, which need not be in lower case.
    pub fn name(&self) -> &str {
        &self.account.name
    }
}

/// Where a request goes.
pub(super) enum Route<'a> {
    Served(&'a Scheme),
    Published(Arc<dyn Store>),
}

impl Route<'_> {
    pub fn store(&self) -> &dyn Store {
        match self {
            Self::Served(scheme) => scheme.store.as_ref(),
            Self::Published(store) => store.as_ref(),
        }
    }
}

pub(super) struct Router {
    /// They are in the order of loading, which is the order of advertising.
    schemes: Vec<Scheme>,
    /// The index of each scheme, by its name in lower case.
    by_name: HashMap<String, usize>,
    published: Account,
    /// It counts the calls that name no URI and go straight to a Home.
    pub homes: Account,
}

impl Router {
    /// `new_counter` returns a usage counter on a host that has a ledger.
    pub fn new(schemes: Vec<Scheme>, new_counter: impl Fn() -> Option<Arc<UsageCounter>>) -> Self {
        let mut by_name = HashMap::new();
        for (index, scheme) in schemes.iter().enumerate() {
            by_name.insert(scheme.name().to_ascii_lowercase(), index);
        }
        Self {
            schemes,
            by_name,
            published: Account::new(PUBLISHED, new_counter()),
            homes: Account::new("home", new_counter()),
        }
    }

    pub fn schemes(&self) -> &[Scheme] {
        &self.schemes
    }

    /// `name` must be in lower case, as a parsed URI's scheme is.
    pub fn scheme(&self, name: &str) -> Option<&Scheme> {
        let index = *self.by_name.get(name)?;
        Some(&self.schemes[index])
    }

    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        let served = self.schemes.iter().map(|scheme| &scheme.account);
        served.chain([&self.published, &self.homes])
    }

    /// Returns the account of a request, which it has even if it could not be routed, as long as
    /// the host serves its scheme.
    pub fn account_of(&self, uri: &Uri, route: &Result<Route>) -> Option<&Account> {
        if let Ok(Route::Published(_)) = route {
            return Some(&self.published);
        }
        Some(&self.scheme(uri.scheme())?.account)
    }

    /// `destination` is the second URI of a move or a copy.
    pub async fn route(
        &self,
        operation: Operation,
        uri: &Uri,
        destination: Option<&Uri>,
        publishers: Option<&dyn Publishers>,
    ) -> Result<Route<'_>> {
        let route = self.find(uri, publishers).await;
        let Some(destination) = destination else {
            return route.ok_or_else(|| unserved(operation, uri));
        };

        let unserved_end = |end: &Uri| Error::unsupported(format!("nothing serves {end}"));
        let route = route.ok_or_else(|| unserved_end(uri))?;
        let other_route = self.find(destination, publishers).await;
        let other_route = other_route.ok_or_else(|| unserved_end(destination))?;

        let is_one_scheme = uri.scheme() == destination.scheme();
        match (&route, other_route) {
            (Route::Served(_), Route::Served(_)) if is_one_scheme => Ok(route),
            (Route::Served(_), Route::Served(_)) => Err(Error::invalid(format!(
                "a {} cannot cross from {}: to {}:",
                operation.as_str(),
                uri.scheme(),
                destination.scheme()
            ))),
            _ if is_one_scheme && uri.authority() == destination.authority() => Ok(route),
            _ => Err(Error::invalid(
                "a move or a copy stays within one scheme of one client",
            )),
        }
    }

    /// The host's own schemes come first, so that no client can stand in for one.
    async fn find(&self, uri: &Uri, publishers: Option<&dyn Publishers>) -> Option<Route<'_>> {
        if let Some(scheme) = self.scheme(uri.scheme()) {
            return Some(Route::Served(scheme));
        }
        publishers?.find(uri).await.map(Route::Published)
    }
}

fn unserved(operation: Operation, uri: &Uri) -> Error {
    let scheme = uri.scheme();
    match operation {
        // The protocol has this method answer with a refusal.
        Operation::Access => Error::denied(format!("this host does not mediate {scheme}:")),
        _ => Error::unsupported(format!("nothing serves the scheme {scheme}:")),
    }
}

impl Host {
    /// Parses a URI into the one form that the gate and the store both see.
    pub(crate) fn parse_uri(&self, text: &str) -> Result<Uri> {
        let mut uri = Uri::parse(text)?;
        let may_name_record = uri.scheme() != "file" && uri.authority().is_empty();
        if may_name_record && self.shape(uri.scheme()) == Shape::Records {
            uri.promote_first_segment();
        }
        Ok(uri)
    }

    /// Returns how a scheme is laid out. A scheme that the host does not serve counts as a tree.
    pub(crate) fn shape(&self, scheme: &str) -> Shape {
        match self.inner.router.scheme(&scheme.to_ascii_lowercase()) {
            Some(scheme) => scheme.store.description().shape,
            None => Shape::Tree,
        }
    }

    /// Whether the URI's scheme keeps a modification time and an executable bit that a writer sets.
    pub(crate) fn keeps_attributes(&self, uri: &Uri) -> bool {
        let scheme = self.inner.router.scheme(uri.scheme());
        scheme.is_some_and(|scheme| scheme.store.description().keeps_attributes)
    }

    /// Whether the URI is of one of the host's own schemes, so that no publisher is asked.
    pub(crate) fn serves(&self, uri: &Uri) -> bool {
        self.inner.router.scheme(uri.scheme()).is_some()
    }
}
