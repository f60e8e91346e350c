//! Which host to reach, and with which token.

use std::path::PathBuf;

use clap::Args;
use url::Url;

use crate::data_dir::DataDir;
use crate::remote::Remote;
use alcove_core::fs::read_secret;
use alcove_core::resource::{Error, Result};

const DEFAULT_URL: &str = "ws://127.0.0.1:9187";

#[derive(Args, Clone)]
pub(super) struct Endpoint {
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

impl Endpoint {
    /// The URL with no query, and the token. Found afresh each time, since a daemon may have restarted.
    pub fn locate(&self) -> Result<(Url, Option<String>)> {
        let data_dir = DataDir::new(self.data_dir.clone()).ok();
        let recorded = data_dir.as_ref().and_then(DataDir::address);
        let text = self
            .url
            .as_deref()
            .or(recorded.as_ref().map(|address| address.url.as_str()))
            .unwrap_or(DEFAULT_URL);
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "ws" | "wss"));
        let mut url =
            url.ok_or_else(|| Error::invalid(format!("--url must look like {DEFAULT_URL}")))?;
        let in_url = url
            .query()
            .unwrap_or_default()
            .split('&')
            .find_map(|pair| pair.strip_prefix("tkn="));
        let in_url = in_url.map(|token| {
            percent_encoding::percent_decode_str(token)
                .decode_utf8_lossy()
                .into_owned()
        });
        url.set_query(None);
        // The daemon's own token goes nowhere but to the daemon.
        let is_recorded = recorded.is_some_and(|address| {
            address.takes_token && Url::parse(&address.url).is_ok_and(|own| own == url)
        });
        let token = match (
            in_url,
            &self.token_file,
            std::env::var("ALCOVE_TOKEN")
                .ok()
                .filter(|token| !token.is_empty()),
        ) {
            (Some(token), ..) | (None, None, Some(token)) => Some(token),
            (None, Some(file), _) => Some(read_secret(file)?),
            (None, None, None) => data_dir
                .filter(|_| is_recorded)
                .map(|data_dir| read_secret(&data_dir.token_file()))
                .transpose()?,
        };
        Ok((url, token.map(|token| token.trim().to_owned())))
    }

    pub async fn connect(&self) -> Result<Remote> {
        let (mut url, token) = self.locate()?;
        // In the URL, since that is the one form that every host takes.
        let query = token.map(|token| {
            format!(
                "tkn={}",
                alcove_core::resource::Uri::encode_path(token.as_bytes())
            )
        });
        url.set_query(query.as_deref());
        Remote::connect(&url).await
    }
}
