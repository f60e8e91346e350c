//! The origins that a loaded plugin may reach, each with its bounds, its credential and its client.

use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use alcove_core::sync::{FairPermit, FairSemaphore, blocking};
use alcove_storage::credentials::read_certificates;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client};
use tokio::sync::OnceCell;
use url::Url;

use super::address::PublicOnly;
use super::bounds::Bounds;
use super::credential::{Credential, OpenOAuth};
use super::entry::{HttpEntry, parse_origin};
use crate::guest::capability::{Allow, PerPlugin};
use crate::limits::ProviderLimits;
use crate::services::Services;

/// The number of idle connections that are kept open to one origin.
const MAX_IDLE_CONNECTIONS: usize = 2;

/// What a request is sent with unless the guest gives its own. GitHub refuses one that has none.
const USER_AGENT: &str = concat!("alcove/", env!("CARGO_PKG_VERSION"));

/// What all the instances of a plugin share of HTTP.
pub(crate) struct HttpGrant {
    /// They are in the order of the config.
    destinations: Vec<Arc<Destination>>,
    /// It has a permit for each request that may be waiting for its answer.
    pub(super) requests: FairSemaphore,
    /// It gives each person their own permits for the bodies that the host reads for them.
    open_streams: FairSemaphore,
}

/// One entry of `allow.http`.
pub(super) struct Destination {
    origin: String,
    pub bounds: Bounds,
    pub credential: Option<Credential>,
    /// A session that a server opens for a credential is as good as the credential. So it is kept
    /// from the guest, except under `bearer_file`, where guests may rely on it.
    pub hides_cookies: bool,
    may_be_private: bool,
    certificates: Vec<Certificate>,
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
    fn load(allow: &Allow, limits: &ProviderLimits, services: &Services) -> Result<Self> {
        let mut oauth = OpenOAuth::default();
        let mut destinations = Vec::new();
        for entry in &allow.http {
            destinations.push(Arc::new(Destination::new(entry, services, &mut oauth)?));
        }

        let mut requests = FairSemaphore::new(limits.http_requests);
        if limits.http_requests > 1 && services.users.is_some() {
            requests = requests.keep_one_free();
        }
        Ok(Self {
            destinations,
            requests,
            open_streams: FairSemaphore::new(usize::MAX).per_person(limits.http_streams),
        })
    }
}

impl HttpGrant {
    /// Returns the entries that grant `origin`.
    pub(super) fn destinations(&self, origin: &str) -> Vec<&Arc<Destination>> {
        let destinations = self.destinations.iter();
        destinations.filter(|it| it.origin == origin).collect()
    }

    /// Returns the origins that get each person's own secret.
    pub(in crate::guest) fn personal_origins(&self) -> Vec<String> {
        let mut origins = Vec::new();
        for destination in &self.destinations {
            let is_personal = matches!(destination.credential, Some(Credential::Person { .. }));
            if is_personal && !origins.contains(&destination.origin) {
                origins.push(destination.origin.clone());
            }
        }
        origins
    }

    /// Returns the permit for one more body that is read for `person`, unless they have too many.
    pub(super) fn try_open_stream(&self, person: &str) -> Option<FairPermit> {
        self.open_streams.try_acquire(person)
    }
}

impl Destination {
    fn new(entry: &HttpEntry, services: &Services, oauth: &mut OpenOAuth) -> Result<Self> {
        let origin = parse_origin(&entry.origin)?;
        let in_entry = |error: Error| error.context(format_args!("its grant of {origin}"));
        let certificates = entry.ca_file.as_deref().map(read_certificates);

        // An origin that is an address needs no such exception, since it is never resolved.
        let is_localhost = Url::parse(&origin).is_ok_and(|url| url.domain() == Some("localhost"));
        Ok(Self {
            bounds: Bounds::new(entry).map_err(in_entry)?,
            credential: Credential::open(entry, services, oauth).map_err(in_entry)?,
            hides_cookies: entry.auth.is_some(),
            may_be_private: entry.private || is_localhost,
            certificates: certificates.unwrap_or(Ok(Vec::new())).map_err(in_entry)?,
            client: OnceCell::new(),
            stream_client: OnceCell::new(),
            origin,
        })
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
            .user_agent(USER_AGENT)
            .tls_certs_merge(self.certificates.clone())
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
