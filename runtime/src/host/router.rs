//! Finds the store that serves a URI: one of the host's own schemes, or else a publishing client.

use std::collections::HashMap;
use std::sync::Arc;

use alcove_core::resource::{Description, Error, Operation, Result, Shape, Store, Uri};
use alcove_sandbox::Provider;
use alcove_storage::usage::UsageCounter;
use arc_swap::ArcSwap;
use async_trait::async_trait;
use foldhash::fast::RandomState;
use tokio_util::sync::CancellationToken;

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
#[derive(Clone)]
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
    /// It is `None` for `file:`.
    pub provider: Option<Arc<Provider>>,
    /// It is cancelled once its provider has been replaced or removed.
    pub retired: CancellationToken,
}

impl Scheme {
    /// Returns the name as it is advertised, which need not be in lower case.
    pub fn name(&self) -> &str {
        &self.account.name
    }

    fn is_of(&self, provider: &Arc<Provider>) -> bool {
        let own = self.provider.as_ref();
        own.is_some_and(|own| Arc::ptr_eq(own, provider))
    }
}

/// Where a request goes.
pub(super) enum Route {
    Served(Arc<Scheme>),
    Published(Arc<dyn Store>),
}

impl Route {
    pub fn store(&self) -> &dyn Store {
        match self {
            Self::Served(scheme) => scheme.store.as_ref(),
            Self::Published(store) => store.as_ref(),
        }
    }
}

pub(super) struct Router {
    /// A call keeps the scheme that it was routed to, so this can be replaced at any time.
    table: ArcSwap<Table>,
    /// Whether the host has a ledger to count usage for.
    counts_usage: bool,
    published: Account,
    /// It counts the calls that name no URI and go straight to a Home.
    pub homes: Account,
}

/// What the host serves at one moment.
#[derive(Default)]
struct Table {
    /// They are in the order of the config, which is the order of advertising.
    schemes: Vec<Arc<Scheme>>,
    /// The index of each scheme, by its name in lower case. A call looks its scheme up several
    /// times, so the hasher is a quick one.
    by_name: HashMap<String, usize, RandomState>,
    providers: Vec<Arc<Provider>>,
    /// Those of schemes that have gone stay here, since their last calls are yet to be charged.
    accounts: Vec<Account>,
}

impl Table {
    fn add(&mut self, scheme: Arc<Scheme>) {
        let name = scheme.name().to_ascii_lowercase();
        self.by_name.insert(name, self.schemes.len());
        self.schemes.push(scheme);
    }

    fn account(&mut self, name: &str, counts_usage: bool) -> Account {
        if let Some(account) = self.accounts.iter().find(|it| it.name.as_str() == name) {
            return account.clone();
        }
        let account = Account::new(name, counts_usage.then(Arc::default));
        self.accounts.push(account.clone());
        account
    }
}

impl Router {
    /// Returns a router of `file:` alone, if that is served.
    pub fn new(files: Option<Arc<dyn Store>>, counts_usage: bool) -> Self {
        let mut table = Table::default();
        if let Some(store) = files {
            let account = table.account("file", false);
            table.add(Arc::new(Scheme {
                store,
                account,
                provider: None,
                retired: CancellationToken::new(),
            }));
        }
        Self {
            table: ArcSwap::from_pointee(table),
            counts_usage,
            published: Account::new(PUBLISHED, counts_usage.then(Arc::default)),
            homes: Account::new("home", counts_usage.then(Arc::default)),
        }
    }

    /// Serves these providers from now on, of which no two may have the same scheme. Two calls of
    /// this must not overlap.
    pub fn set_providers(&self, providers: Vec<Arc<Provider>>) {
        let old = self.table.load_full();
        let mut table = Table {
            accounts: old.accounts.clone(),
            ..Table::default()
        };
        for native in old.schemes.iter().filter(|it| it.provider.is_none()) {
            table.add(native.clone());
        }

        for provider in &providers {
            for (index, name) in provider.schemes().iter().enumerate() {
                // A scheme that stays must keep its store, which has its locks.
                let is_same = |it: &&Arc<Scheme>| it.name() == name && it.is_of(provider);
                if let Some(scheme) = old.schemes.iter().find(is_same) {
                    table.add(scheme.clone());
                    continue;
                }
                let account = table.account(name, self.counts_usage);
                table.add(Arc::new(Scheme {
                    store: provider.store(index, account.usage.clone()),
                    account,
                    provider: Some(provider.clone()),
                    retired: CancellationToken::new(),
                }));
            }
        }
        table.providers = providers;

        let table = Arc::new(table);
        self.table.store(table.clone());
        for scheme in &old.schemes {
            if !table.schemes.iter().any(|it| Arc::ptr_eq(it, scheme)) {
                scheme.retired.cancel();
            }
        }
    }

    pub fn schemes(&self) -> Vec<Arc<Scheme>> {
        self.table.load().schemes.clone()
    }

    pub fn providers(&self) -> Vec<Arc<Provider>> {
        self.table.load().providers.clone()
    }

    /// `name` must be in lower case, as a parsed URI's scheme is.
    pub fn scheme(&self, name: &str) -> Option<Arc<Scheme>> {
        self.with_scheme(name, Arc::clone)
    }

    /// Returns what the scheme `name` says of itself, if it is served.
    pub fn description(&self, name: &str) -> Option<Arc<Description>> {
        self.with_scheme(name, |scheme| scheme.store.description())
    }

    pub fn serves(&self, name: &str) -> bool {
        self.table.load().by_name.contains_key(name)
    }

    fn with_scheme<T>(&self, name: &str, read: impl FnOnce(&Arc<Scheme>) -> T) -> Option<T> {
        let table = self.table.load();
        Some(read(&table.schemes[*table.by_name.get(name)?]))
    }

    pub fn accounts(&self) -> Vec<Account> {
        let mut accounts = self.table.load().accounts.clone();
        accounts.extend([self.published.clone(), self.homes.clone()]);
        accounts
    }

    /// Returns the account of a request, which it has even if it could not be routed, as long as
    /// the host serves its scheme.
    pub fn account_of(&self, uri: &Uri, route: &Result<Route>) -> Option<Account> {
        match route {
            Ok(Route::Published(_)) => Some(self.published.clone()),
            Ok(Route::Served(scheme)) => Some(scheme.account.clone()),
            Err(_) => self.with_scheme(uri.scheme(), |scheme| scheme.account.clone()),
        }
    }

    /// `destination` is the second URI of a move or a copy.
    pub async fn route(
        &self,
        operation: Operation,
        uri: &Uri,
        destination: Option<&Uri>,
        publishers: Option<&dyn Publishers>,
    ) -> Result<Route> {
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
    async fn find(&self, uri: &Uri, publishers: Option<&dyn Publishers>) -> Option<Route> {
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
        _ => Error::no_such_scheme(scheme),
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
        match self.inner.router.description(&scheme.to_ascii_lowercase()) {
            Some(description) => description.shape,
            None => Shape::Tree,
        }
    }

    /// Whether the URI's scheme keeps a modification time and an executable bit that a writer sets.
    pub(crate) fn keeps_attributes(&self, uri: &Uri) -> bool {
        let description = self.inner.router.description(uri.scheme());
        description.is_some_and(|description| description.keeps_attributes)
    }

    /// Returns the provider of `scheme`, which is in lower case.
    pub(super) fn provider_of(&self, scheme: &str) -> Option<Arc<Provider>> {
        self.inner.router.scheme(scheme)?.provider.clone()
    }

    /// Whether the URI is of one of the host's own schemes, so that no publisher is asked.
    pub(crate) fn serves(&self, uri: &Uri) -> bool {
        self.inner.router.serves(uri.scheme())
    }
}
