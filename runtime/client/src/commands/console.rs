//! `alcovectl console`, which prints a link that signs a browser in.

use alcove_core::resource::{Error, Result};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::Format;
use crate::endpoint::Endpoint;
use crate::output;
use crate::remote::{http_client, http_url};

/// What the host answers with.
#[derive(Deserialize)]
struct Link {
    link: String,
    seconds: u64,
}

pub(super) async fn run(endpoint: &Endpoint, format: Format) -> Result<()> {
    let target = endpoint.locate()?;
    let page = http_url(&target.url, "/console/");
    let mut request = http_client(&target.url)?.post(format!("{page}api/links"));
    if let Some(token) = &target.token {
        request = request.bearer_auth(token);
    }
    // This words a wrong address or a wrong token as every other command does.
    target.connect().await?;

    let response = request.send().await.map_err(Error::from_source)?;
    let Link { link, seconds } = match response.status() {
        StatusCode::OK => response.json().await.map_err(Error::from_source)?,
        StatusCode::UNAUTHORIZED => {
            return Err(Error::sign_in(
                "sign in first: give your token in ALCOVE_TOKEN",
            ));
        }
        StatusCode::NOT_FOUND => {
            return Err(Error::unsupported(
                "this host has no console: its config has `console = false`, or it was built \
                 without one",
            ));
        }
        status => return Err(Error::failed(format!("the host answered {status}"))),
    };

    // A browser sends no server the part after `#`, so the secret is in no log.
    let url = format!("{page}#link={link}");
    match format {
        Format::Text => output::line(url),
        Format::Json => output::json(&json!({ "url": url, "expiresInSeconds": seconds })),
    }
}
