//! `alcovectl bridge`, the client of the files bridge at `POST /v1/files`.

use std::error::Error as StdError;
use std::iter::successors;

use alcove_core::resource::{Error, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use url::Url;

use crate::endpoint::{Endpoint, Target};
use crate::output;
use crate::remote::{cannot_reach, http_client, http_url};

/// Some programs put this at the start of the text that they write, and it is not valid in JSON.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Sends `call`, or else each line of stdin, and prints each response.
///
/// A refusal is printed like any other response, and the later calls are still sent. The command
/// then fails at its end.
pub(super) async fn run(endpoint: &Endpoint, call: Option<String>) -> Result<()> {
    let mut bridge = BridgeClient::new(endpoint.locate()?)?;
    match call {
        Some(call) => bridge.send(call).await?,
        None => bridge.send_stdin().await?,
    }

    match bridge.refusals {
        0 => Ok(()),
        count => Err(Error::failed(format!(
            "the bridge refused {count} of the calls"
        ))),
    }
}

/// Sends calls to one host's bridge.
struct BridgeClient {
    http: reqwest::Client,
    /// The URL of the host's WebSocket, by which every command names the host.
    host: Url,
    token: Option<String>,
    /// The number of responses so far whose status was not a success.
    refusals: usize,
}

impl BridgeClient {
    fn new(target: Target) -> Result<Self> {
        Ok(Self {
            http: http_client(&target.url)?,
            host: target.url,
            token: target.token,
            refusals: 0,
        })
    }

    /// Sends each line of stdin that is not blank as a call.
    async fn send_stdin(&mut self) -> Result<()> {
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        let stdin_error = |error| Error::io("stdin", error);

        while let Some(line) = lines.next_line().await.map_err(stdin_error)? {
            if line.trim().is_empty() {
                continue;
            }
            let call = line.trim_start_matches(BYTE_ORDER_MARK);
            self.send(call.to_owned()).await?;
        }
        Ok(())
    }

    /// Sends one call, and prints the body of the response with a newline after it.
    async fn send(&mut self, call: String) -> Result<()> {
        let mut request = self.http.post(http_url(&self.host, "/v1/files")).body(call);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }

        let response = request.send().await.map_err(|error| self.explain(error))?;
        if !response.status().is_success() {
            self.refusals += 1;
        }

        let body = response.bytes().await.map_err(Error::from_source)?;
        output::bytes(&[&body[..], b"\n"].concat())
    }

    /// Words a failure to connect as the other commands do.
    fn explain(&self, error: reqwest::Error) -> Error {
        if !error.is_connect() {
            return Error::from_source(error);
        }
        let outermost: &dyn StdError = &error;
        let causes = successors(Some(outermost), |&cause| cause.source());
        cannot_reach(&self.host, causes.last().unwrap_or(outermost))
    }
}
