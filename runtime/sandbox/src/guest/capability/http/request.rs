//! The checks that every request of a guest passes, whichever import it comes by.

use std::error::Error as StdError;
use std::iter;

use alcove_core::resource::Error;
use hyper::header::{AUTHORIZATION, HOST};
use hyper::{HeaderMap, Method};
use reqwest::RequestBuilder;
use tokio::sync::OwnedSemaphorePermit;
use url::Url;

use super::address::PrivateAddress;
use super::entry::{HTTP, HttpEntry, line_with};
use super::grant::BodyReader;
use crate::guest::grants::PluginGrants;
use crate::guest::permission::Permission;

/// The most bytes in one set of headers. Each of a guest's handles can be such a set, which no
/// memory limit sees.
pub(super) const MAX_HEADER_BYTES: usize = 32 * 1024;

/// A request that may be sent, with the origin's credential in it.
pub(super) struct Prepared {
    pub request: RequestBuilder,
    /// The request counts as open for as long as this is kept.
    pub permit: OwnedSemaphorePermit,
}

/// Why a request is not sent.
pub(super) enum Refusal {
    Denied(Error),
    TooManyOpen(Error),
    NoClient(Error),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let (Refusal::Denied(error) | Refusal::TooManyOpen(error) | Refusal::NoClient(error)) =
            refusal;
        error
    }
}

/// Checks a request against the plugin's grant and its limit, and adds the credential.
pub(super) async fn prepare(
    grants: &PluginGrants,
    method: Method,
    url: Url,
    mut headers: HeaderMap,
    reader: BodyReader,
) -> Result<Prepared, Refusal> {
    let origin = url.origin().ascii_serialization();
    let grant = &grants.states.http;
    let Some(destination) = grant.destination(&origin) else {
        return Err(Refusal::Denied(grants.deny(&Permission::new(HTTP, origin))));
    };
    let has_user_info = !url.username().is_empty() || url.password().is_some();
    if is_forbidden(&method) || has_user_info {
        return Err(Refusal::Denied(Error::denied(
            "a request may not be a TRACE or a CONNECT, nor have a user or a password in its URL",
        )));
    }
    let Some(permit) = grant.try_open_request() else {
        return Err(Refusal::TooManyOpen(Error::busy(format!(
            "the {}: provider has {} requests open (limits.http_requests)",
            grants.name, grants.limits.http_requests
        ))));
    };

    headers.remove(HOST);
    if let Some(authorization) = destination.authorization() {
        headers.insert(AUTHORIZATION, authorization);
    }

    let client = destination
        .client(reader)
        .await
        .map_err(Refusal::NoClient)?;
    Ok(Prepared {
        request: client.request(method, url).headers(headers),
        permit,
    })
}

/// TRACE would echo the credential, and CONNECT would lead past the origin.
fn is_forbidden(method: &Method) -> bool {
    [Method::TRACE, Method::CONNECT]
        .iter()
        .any(|forbidden| method.as_str().eq_ignore_ascii_case(forbidden.as_str()))
}

/// Returns whether a request failed because `origin` resolved to a private address. The log then
/// says how to allow that.
pub(super) fn report_private_address(
    grants: &PluginGrants,
    origin: &str,
    error: &reqwest::Error,
) -> bool {
    if !has_cause::<PrivateAddress>(error) {
        return false;
    }
    let wanted = HttpEntry {
        private: true,
        ..HttpEntry::new(origin)
    };
    grants.log_denial(
        &format!("it was denied {origin}, which resolves to a private address"),
        &line_with(&grants.allow.http, wanted),
    );
    true
}

pub(super) fn has_cause<E: StdError + 'static>(error: &(dyn StdError + 'static)) -> bool {
    iter::successors(Some(error), |&error| error.source()).any(|cause| cause.is::<E>())
}
