//! `alcovectl bridge`: the client of `POST /v1/files`.

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::endpoint::Endpoint;
use crate::output;
use alcove_core::resource::{Error, Result};

/// Prints an answer for each call, a refusal too, and fails at the end if any was one.
pub(super) async fn run(endpoint: &Endpoint, call: Option<String>) -> Result<()> {
    let (url, token) = endpoint.locate()?;
    let url = format!(
        "http{}/v1/files",
        url.as_str().trim_start_matches("ws").trim_end_matches('/')
    );
    let client = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build();
    let (client, mut refused) = (client.map_err(|error| Error::caused_by(&error))?, 0);
    let mut send = async |call: String| {
        let request = token
            .iter()
            .fold(client.post(&url).body(call), |request, token| {
                request.bearer_auth(token)
            });
        let response = request
            .send()
            .await
            .map_err(|error| Error::caused_by(&error))?;
        refused += usize::from(!response.status().is_success());
        output::bytes(
            &[
                &response
                    .bytes()
                    .await
                    .map_err(|error| Error::caused_by(&error))?[..],
                b"\n",
            ]
            .concat(),
        )
    };
    let (mut lines, reads_stdin) = (BufReader::new(tokio::io::stdin()).lines(), call.is_none());
    if let Some(call) = call {
        send(call).await?;
    }
    while reads_stdin
        && let Some(line) = lines
            .next_line()
            .await
            .map_err(|error| Error::io("stdin", error))?
    {
        if !line.trim().is_empty() {
            send(line.trim_start_matches('\u{feff}').to_owned()).await?;
        }
    }
    if refused > 0 {
        Err(Error::failed(format!(
            "the bridge refused {refused} of the calls"
        )))
    } else {
        Ok(())
    }
}
