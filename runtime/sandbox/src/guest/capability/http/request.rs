//! The way of every request of a guest: its checks, its turn, its credential and its answer.

use std::error::Error as StdError;
use std::iter;
use std::sync::Arc;

use alcove_core::resource::{ByteStream, Caller, Error, Result};
use alcove_core::sync::FairPermit;
use alcove_core::text::truncated;
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use hyper::header::{HOST, SET_COOKIE};
use hyper::{Method, Response, StatusCode};
use tokio::time::timeout;

use super::address::PrivateAddress;
use super::echo::Encoding;
use super::entry::{HTTP, HttpEntry, line_with};
use super::grant::{BodyReader, Destination};
use super::outgoing::Outgoing;
use crate::guest::context::CallContext;
use crate::guest::grants::PluginGrants;
use crate::guest::permission::Permission;

/// The most bytes of a refused path that a message quotes.
const MAX_QUOTED_PATH: usize = 200;

/// A plugin that sends a request, and whom it does that for.
#[derive(Clone)]
pub(super) struct Sender {
    pub grants: Arc<PluginGrants>,
    /// It is `None` unless an operation is being served.
    caller: Option<Caller>,
    reader: BodyReader,
}

impl Sender {
    pub fn new(grants: Arc<PluginGrants>, call: Option<&CallContext>, reader: BodyReader) -> Self {
        let operation = call.filter(|context| context.group.is_some());
        Self {
            grants,
            caller: operation.map(|context| context.caller.clone()),
            reader,
        }
    }

    /// Returns the name under which the request queues.
    pub fn person(&self) -> &str {
        self.caller.as_ref().map_or("", Caller::fairness_key)
    }

    /// Sends a request if it is granted, and returns once the head of its answer has arrived. Its
    /// user bounds the wait.
    pub async fn send(self, mut request: Outgoing) -> Result<Response<ByteStream>> {
        let destination = self.prepare(&mut request).await?;
        let permit = self
            .grants
            .states
            .http
            .requests
            .acquire(self.person())
            .await;

        // A name's look-up cannot be cancelled, so giving up on a request must not free its permit.
        // The request therefore runs in a task of its own.
        let sending = tokio::spawn(async move {
            let _permit = permit;
            let origin = request.origin();
            let limit = self.grants.limits.timeout.0;
            let answered = timeout(limit, self.exchange(&destination, request)).await;
            answered.unwrap_or_else(|_| Err(no_answer(&self.grants, &origin)))
        });
        sending.await.map_err(Error::failed)?
    }

    /// Does what [`Self::send`] does for a request that holds a permit of [`Self::open_stream`]. It
    /// waits for no turn, and has no time limit.
    pub async fn send_untimed(self, mut request: Outgoing) -> Result<Response<ByteStream>> {
        let destination = self.prepare(&mut request).await?;
        self.exchange(&destination, request).await
    }

    /// Returns the permit for one more body that the host moves for the caller.
    pub fn open_stream(&self) -> Result<FairPermit> {
        let grants = &self.grants;
        let permit = grants.states.http.try_open_stream(self.person());
        permit.ok_or_else(|| {
            Error::busy(format!(
                "the {}: provider has {} transfers open for you (limits.http_streams)",
                grants.name, grants.limits.http_streams
            ))
        })
    }

    /// Makes `request` ready to be sent, and returns the entry of the grant that allows it.
    async fn prepare(&self, request: &mut Outgoing) -> Result<Arc<Destination>> {
        request.headers.remove(HOST);
        request.url.set_fragment(None);
        let destination = self.destination_of(request)?;
        request.gather_body().await?;
        Ok(destination)
    }

    /// Returns the first entry of the grant that allows `request`.
    fn destination_of(&self, request: &Outgoing) -> Result<Arc<Destination>> {
        let Outgoing {
            method,
            url,
            headers,
            ..
        } = request;
        let grants = &self.grants;
        let origin = request.origin();
        let destinations = grants.states.http.destinations(&origin);
        if destinations.is_empty() {
            return Err(grants.deny(&Permission::new(HTTP, origin)));
        }

        let has_user_info = !url.username().is_empty() || url.password().is_some();
        if is_forbidden(method) || has_user_info {
            return Err(Error::denied(
                "a request may not be a TRACE or a CONNECT, nor have a user or a password in its \
                 URL",
            ));
        }

        let mut destinations = destinations.into_iter();
        if let Some(found) = destinations.find(|it| it.bounds.allow(method, url, headers)) {
            return Ok(found.clone());
        }
        // The query is left out, since it may hold what the guest was told in confidence.
        let attempt = truncated(format!("{method} {origin}{}", url.path()), MAX_QUOTED_PATH);
        let denial = format!("{attempt} is outside the `methods` and `paths` that it is granted");
        grants.denials.record(&denial, None);
        grants.log_once(&denial, &denial);
        Err(Error::denied(denial).context(format_args!("the {}: provider", grants.name)))
    }

    /// Adds the credential if there is one, and keeps it out of the answer.
    async fn exchange(
        &self,
        destination: &Destination,
        mut request: Outgoing,
    ) -> Result<Response<ByteStream>> {
        let Some(credential) = &destination.credential else {
            return self.transmit(destination, request).await;
        };
        let encoding = Encoding::take_from(&mut request);
        let mut spare = request.try_clone();

        loop {
            let adding = credential.add_to(&mut request, &self.grants, self.caller.as_ref());
            let added = adding.await?;
            // It is not signed, since a proxy may change it.
            encoding.ask_in(&mut request.headers);
            let mut response = self.transmit(destination, request).await?;

            if response.status() == StatusCode::UNAUTHORIZED
                && credential.note_refusal(&added)
                && let Some(again) = spare.take()
            {
                request = again;
                continue;
            }
            if destination.hides_cookies {
                response.headers_mut().remove(SET_COOKIE);
            }
            return Ok(added.secrets.remove_from(encoding.decode(response)));
        }
    }

    async fn transmit(
        &self,
        destination: &Destination,
        request: Outgoing,
    ) -> Result<Response<ByteStream>> {
        let origin = request.origin();
        let mut builder = request.into_builder(destination.client(self.reader).await?);
        if self.reader == BodyReader::Guest {
            builder = builder.timeout(self.grants.limits.timeout.0);
        }

        let response = match builder.send().await {
            Ok(response) => Response::from(response),
            Err(error) => return Err(self.report_failure(origin, error)),
        };
        let hide_url = |error: reqwest::Error| Error::from_source(error.without_url());
        Ok(response.map(|body| body.into_data_stream().map_err(hide_url).boxed()))
    }

    /// Returns the error for a request that got no answer. If `origin` resolved to a private
    /// address, the log says how to allow that.
    fn report_failure(&self, origin: String, error: reqwest::Error) -> Error {
        if !has_cause::<PrivateAddress>(&error) {
            return Error::from_source(error.without_url()).context(origin);
        }

        let wanted = HttpEntry {
            private: true,
            ..HttpEntry::new(&origin)
        };
        self.grants.log_denial(
            &format!("it was denied {origin}, which resolves to a private address"),
            &line_with(&self.grants.allow.http, wanted),
        );
        Error::denied(format!("{origin} resolves to a private address")).with_source(PrivateAddress)
    }
}

/// TRACE would echo the credential, and CONNECT would lead past the origin.
fn is_forbidden(method: &Method) -> bool {
    [Method::TRACE, Method::CONNECT]
        .iter()
        .any(|forbidden| method.as_str().eq_ignore_ascii_case(forbidden.as_str()))
}

pub(super) fn no_answer(grants: &PluginGrants, origin: &str) -> Error {
    let limit = grants.limits.timeout;
    Error::timed_out(format!(
        "{origin} did not answer within {limit} (limits.timeout)"
    ))
}

pub(super) fn has_cause<E: StdError + 'static>(error: &(dyn StdError + 'static)) -> bool {
    iter::successors(Some(error), |&error| error.source()).any(|cause| cause.is::<E>())
}
