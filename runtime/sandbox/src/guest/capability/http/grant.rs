//! The origins that a loaded plugin may reach, each with its credential and its client.

use std::path::PathBuf;
use std::sync::Arc;

use alcove_core::fs::read_secret;
use alcove_core::resource::{Error, Result};
use alcove_core::secure_url::secure_url;
use alcove_core::sync::{FairPermit, FairSemaphore, blocking};
use arc_swap::ArcSwapOption;
use hyper::header::HeaderValue;
use reqwest::Client;
use reqwest::redirect::Policy;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use url::Url;

use super::address::PublicOnly;
use super::entry::{HttpEntry, parse_origin};
use crate::guest::capability::{Allow, PerPlugin};
use crate::limits::ProviderLimits;

/// The number of idle connections that are kept open to one origin.
const MAX_IDLE_CONNECTIONS: usize = 2;

/// What all the instances of a plugin share of HTTP.
pub(crate) struct HttpGrant {
    destinations: Vec<Destination>,
    /// It has a permit for each request that may be open.
    open_requests: Arc<Semaphore>,
    /// It gives each person their own permits for the bodies that the host reads for them.
    open_streams: FairSemaphore,
}

/// One granted origin.
pub(super) struct Destination {
    origin: String,
    may_be_private: bool,
    bearer_file: Option<PathBuf>,
    /// The value of the `Authorization` header, which a reload replaces.
    authorization: ArcSwapOption<HeaderValue>,
    /// It is made at the first request, since making it reads the system's certificates.
    client: OnceCell<Client>,
    /// The same, for [`BodyReader::Host`].
    stream_client: OnceCell<Client>,
}

/// Who reads the body of a response.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BodyReader {
    Guest,
    /// It reads only as fast as its own client does.
    Host,
}

impl PerPlugin for HttpGrant {
    fn load(allow: &Allow, limits: &ProviderLimits) -> Result<Self> {
        let destinations = allow.http.iter().map(Destination::new);
        let permits = limits.http_requests.min(Semaphore::MAX_PERMITS);
        let grant = Self {
            destinations: destinations.collect::<Result<_>>()?,
            open_requests: Arc::new(Semaphore::new(permits)),
            open_streams: FairSemaphore::new(usize::MAX).per_person(limits.http_streams),
        };
        grant.reread_secrets()?;
        Ok(grant)
    }
}

impl HttpGrant {
    /// Returns the destination of `origin`, if that is granted.
    pub(super) fn destination(&self, origin: &str) -> Option<&Destination> {
        let mut destinations = self.destinations.iter();
        destinations.find(|destination| destination.origin == origin)
    }

    /// Returns the permit for one more open request, unless the plugin is at its limit.
    pub(super) fn try_open_request(&self) -> Option<OwnedSemaphorePermit> {
        self.open_requests.clone().try_acquire_owned().ok()
    }

    /// Returns the permit for one more body that is read for `person`, unless they have too many.
    pub(super) fn try_open_stream(&self, person: &str) -> Option<FairPermit> {
        self.open_streams.try_acquire(person)
    }

    /// Reads each credential from its file. This blocks.
    pub(super) fn reread_secrets(&self) -> Result<()> {
        for destination in &self.destinations {
            let Some(file) = &destination.bearer_file else {
                continue;
            };
            let bearer = format!("Bearer {}", read_secret(file)?.trim());
            let mut value = HeaderValue::try_from(bearer).map_err(Error::invalid)?;
            value.set_sensitive(true);
            destination.authorization.store(Some(Arc::new(value)));
        }
        Ok(())
    }
}

impl Destination {
    fn new(entry: &HttpEntry) -> Result<Self> {
        let origin = parse_origin(&entry.origin)?;
        if entry.bearer_file.is_some() && !entry.private {
            let subject = format!("without `private = true`, {origin}, which gets a bearer,");
            secure_url(&subject, &origin)?;
        }

        // An origin that is an address needs no such exception, since it is never resolved.
        let is_localhost = Url::parse(&origin).is_ok_and(|url| url.domain() == Some("localhost"));
        Ok(Self {
            origin,
            may_be_private: entry.private || is_localhost,
            bearer_file: entry.bearer_file.clone(),
            authorization: ArcSwapOption::empty(),
            client: OnceCell::new(),
            stream_client: OnceCell::new(),
        })
    }

    /// Returns the value of the `Authorization` header, if the origin has a credential.
    pub fn authorization(&self) -> Option<HeaderValue> {
        let value = self.authorization.load_full()?;
        Some(HeaderValue::clone(&value))
    }

    pub async fn client(&self, reader: BodyReader) -> Result<&Client> {
        let client = match reader {
            BodyReader::Guest => &self.client,
            BodyReader::Host => &self.stream_client,
        };
        client.get_or_try_init(|| self.new_client(reader)).await
    }

    async fn new_client(&self, reader: BodyReader) -> Result<Client> {
        let mut builder = Client::builder()
            .no_proxy()
            .redirect(Policy::none())
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS);
        if reader == BodyReader::Host {
            // Bodies that wait on one HTTP/2 connection would fill its window, and stop the rest.
            builder = builder.http1_only();
        }
        if !self.may_be_private {
            builder = builder.dns_resolver(PublicOnly);
        }
        if self.origin.starts_with("http:") {
            builder = builder.tls_certs_only([]);
        }
        blocking(|| builder.build().map_err(Error::from_source)).await
    }
}
