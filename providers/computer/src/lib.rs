//! `computer://<name>/status`: a machine as its Prometheus node exporter reports it.

mod status;

use std::collections::BTreeMap;

use alcove_guest::http::Request;
use alcove_guest::{
    Caller, Content, Describe, Description, Error, Metadata, Read, Resolve, Result, Uri,
};
use serde::Deserialize;

const JSON: &str = "application/json";

#[derive(Default)]
struct Computer;

alcove_guest::export!(Computer: Read, Resolve, Describe; schemes = ["computer"], stateless);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// Each machine's name, and the URL of its metrics.
    #[serde(default)]
    machines: BTreeMap<String, String>,
}

/// The machine's name, and the URL of its metrics.
fn exporter(uri: &Uri) -> Result<(String, String)> {
    let config = serde_json::from_str(&alcove_guest::config());
    let Config { mut machines } =
        config.map_err(|error| Error::other(format!("the computer plugin's config: {error}")))?;
    let path = uri.path();
    let name = path
        .strip_suffix("/status")
        .ok_or_else(|| Error::not_found("read computer://<name>/status"))?;
    machines.remove_entry(name).ok_or_else(|| {
        Error::not_found(format!(
            "there is no machine {name} in the plugin's config.machines"
        ))
    })
}

impl Read for Computer {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        let (name, url) = exporter(uri)?;
        let response = Request::get(&url).header("accept", "text/plain").send()?;
        if response.status != 200 {
            return Err(Error::other(format!(
                "the exporter of {name} answered {}",
                response.status
            )));
        }
        Ok(Content::typed(
            format!(
                "{:#}",
                status::of(&name, &String::from_utf8_lossy(&response.body))?
            ),
            JSON,
        ))
    }
}

impl Resolve for Computer {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        exporter(uri)?;
        let mut metadata = Metadata::file(0);
        // It differs from one read to the next.
        (metadata.size, metadata.content_type) = (None, Some(JSON.to_owned()));
        Ok(metadata)
    }
}

impl Describe for Computer {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Computer")
            .summary("The state of each configured machine, at computer://<name>/status.")
    }
}
