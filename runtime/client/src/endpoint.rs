//! Decides which host to connect to, and with which token.
//!
//! The URL comes from `--url`, or else from the address that a local daemon recorded, or else is
//! the default. The token comes from the first of these that has one: the URL, `--token-file`,
//! `ALCOVE_TOKEN`, and the local daemon's data directory.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use alcove_core::fs::read_secret;
use alcove_core::resource::{Error, Result, Uri};
use clap::Args;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::data_dir::{Address, DataDir};
use crate::remote::{DEFAULT_SILENCE, Remote};

/// Where a daemon listens unless it is told otherwise.
const DEFAULT_URL: &str = "ws://127.0.0.1:9187";

// The flags that choose a host. This is not a doc comment, which clap would put in `--help`.
#[derive(Args, Clone)]
pub(crate) struct Endpoint {
    /// The host, perhaps with ?tkn=TOKEN [default: the daemon that runs here]
    #[arg(long, global = true, env = "ALCOVE_URL", hide_env_values = true)]
    url: Option<String>,
    /// A file that holds the token; or set ALCOVE_TOKEN
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The data directory of the daemon that runs here
    #[arg(long, global = true, value_name = "DIR", env = "ALCOVE_DATA_DIR")]
    data_dir: Option<PathBuf>,
}

/// A host, and the token to present to it.
pub(crate) struct Target {
    /// The host's WebSocket URL, without a query.
    pub url: Url,
    pub token: Option<String>,
    /// Whether the URL is the default, since none was given and no daemon has recorded one.
    pub is_guess: bool,
}

impl Target {
    pub async fn connect(self) -> Result<Remote> {
        self.connect_with(DEFAULT_SILENCE).await
    }

    /// Opens a connection that ends once the host has been silent for `max_silence`.
    pub async fn connect_with(self, max_silence: Duration) -> Result<Remote> {
        let Self { mut url, token, .. } = self;

        // The token goes in the URL, since that is the one form that every host accepts.
        if let Some(token) = token {
            let query = format!("tkn={}", Uri::encode_path(token.as_bytes()));
            url.set_query(Some(&query));
        }
        Remote::connect_with(&url, max_silence).await
    }
}

impl Endpoint {
    /// Opens a connection to the host.
    pub async fn connect(&self) -> Result<Remote> {
        self.locate()?.connect().await
    }

    /// Finds the host and its token. Nothing is cached, since a daemon may have restarted.
    pub fn locate(&self) -> Result<Target> {
        let data_dir = DataDir::new(self.data_dir.clone()).ok();
        let daemon = data_dir.as_ref().and_then(DataDir::address);

        let mut url = match (&self.url, &daemon) {
            (Some(url), _) => parse_websocket_url(url)?,
            (None, Some(daemon)) => parse_websocket_url(&daemon.url)?,
            (None, None) => parse_websocket_url(DEFAULT_URL)?,
        };
        let mut token = self.explicit_token(&url)?;
        url.set_query(None);

        // The daemon's own token must be sent to no host but that daemon.
        if token.is_none()
            && let Some(data_dir) = &data_dir
            && let Some(daemon) = &daemon
            && daemon.takes_token
            && listens_at(daemon, &url)
        {
            token = Some(read_secret(&data_dir.token_file())?);
        }

        let token = token.map(|token| token.trim().to_owned());
        let is_guess = self.url.is_none() && daemon.is_none();
        Ok(Target {
            url,
            token,
            is_guess,
        })
    }

    /// Returns the token that the user gave in the URL, in a file or in the environment.
    fn explicit_token(&self, url: &Url) -> Result<Option<String>> {
        if let Some(token) = token_in_query(url) {
            return Ok(Some(token));
        }
        if let Some(file) = &self.token_file {
            return Ok(Some(read_secret(file)?));
        }
        match env::var("ALCOVE_TOKEN") {
            Ok(token) if !token.is_empty() => Ok(Some(token)),
            _ => Ok(None),
        }
    }
}

fn parse_websocket_url(text: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "ws" | "wss") => Ok(url),
        _ => Err(Error::invalid(format!(
            "--url must look like {DEFAULT_URL}"
        ))),
    }
}

/// Returns the token that a URL has as `?tkn=`.
pub(crate) fn token_in_query(url: &Url) -> Option<String> {
    let mut pairs = url.query()?.split('&');
    let encoded = pairs.find_map(|pair| pair.strip_prefix("tkn="))?;
    Some(percent_decode_str(encoded).decode_utf8_lossy().into_owned())
}

fn listens_at(daemon: &Address, url: &Url) -> bool {
    Url::parse(&daemon.url).is_ok_and(|daemon_url| daemon_url == *url)
}
