//! `computer://<name>/status` is the state of a machine, as its Prometheus node exporter reports
//! it.
//!
//! The plugin's config names the machines. Each read fetches that machine's metrics over HTTP.

mod metrics;
mod status;

use std::collections::BTreeMap;

use alcove_guest::http::Request;
use alcove_guest::{
    Caller, Content, Describe, Description, Error, Metadata, Read, Resolve, Result, Uri,
};
use serde::Deserialize;

/// The media type of a status.
const JSON: &str = "application/json";

/// The provider of `computer:`.
#[derive(Default)]
struct Computer;

alcove_guest::export!(Computer: Read, Resolve, Describe; schemes = ["computer"], stateless);

impl Read for Computer {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        let Machine { name, metrics_url } = Machine::find(uri)?;

        let request = Request::get(&metrics_url).header("accept", "text/plain");
        let response = request.send()?;
        if response.status != 200 {
            return Err(Error::other(format!(
                "the exporter of {name} answered {}",
                response.status
            )));
        }

        let status = status::from_metrics(&name, &String::from_utf8_lossy(&response.body))?;
        Ok(Content::typed(format!("{status:#}"), JSON))
    }
}

impl Resolve for Computer {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        Machine::find(uri)?;

        // The size is left out, because it differs from one read to the next.
        let mut metadata = Metadata::file(0);
        metadata.size = None;
        metadata.content_type = Some(JSON.to_owned());
        Ok(metadata)
    }
}

impl Describe for Computer {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Computer")
            .summary("The state of each configured machine, at computer://<name>/status.")
    }
}

/// The plugin's `config` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The URL of each machine's metrics, by the machine's name.
    #[serde(default)]
    machines: BTreeMap<String, String>,
}

/// One entry of `config.machines`.
struct Machine {
    name: String,
    metrics_url: String,
}

impl Machine {
    /// Returns the machine whose status `uri` names. Any other URI is "not found".
    fn find(uri: &Uri) -> Result<Self> {
        let mut config: Config = serde_json::from_str(&alcove_guest::config())
            .map_err(|error| Error::other(format!("the computer plugin's config: {error}")))?;

        let path = uri.path();
        let Some(name) = path.strip_suffix("/status") else {
            return Err(Error::not_found("read computer://<name>/status"));
        };
        match config.machines.remove_entry(name) {
            Some((name, metrics_url)) => Ok(Self { name, metrics_url }),
            None => Err(Error::not_found(format!(
                "there is no machine {name} in the plugin's config.machines"
            ))),
        }
    }
}
