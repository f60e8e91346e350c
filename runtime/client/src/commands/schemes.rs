//! `alcovectl schemes`, which lists the schemes that a host offers the caller.

use alcove_core::access::HOME_SCHEME;
use alcove_core::resource::Result;
use serde_json::Value;

use super::Format;
use crate::endpoint::Endpoint;
use crate::output::{self, plain};

/// Prints each scheme with its title and its operations, and the caller's team folders.
pub(super) async fn run(endpoint: &Endpoint, format: Format) -> Result<()> {
    let remote = endpoint.connect().await?;
    let mut schemes = remote.schemes();
    // This is asked even if no scheme is offered, since its error says why none is.
    let team_folders = remote.team_folders().await?;
    if let Some(Value::Object(home)) = schemes.get_mut(HOME_SCHEME)
        && remote.tells_reach()
    {
        home.insert("teamFolders".to_owned(), team_folders.into());
    }

    match format {
        Format::Text => output::lines(schemes.iter().flat_map(|(name, it)| lines(name, it))),
        Format::Json => output::json(&Value::Object(schemes)),
    }
}

fn lines(name: &str, scheme: &Value) -> Vec<String> {
    let label = format!("{name}:");
    let title = plain(&scheme["title"]);
    let operations = plain(&scheme["operations"]);
    let mut lines = vec![format!("{label:<11} {title:<10} {operations}")];

    let team_folders = scheme["teamFolders"].as_array().into_iter().flatten();
    lines.extend(team_folders.map(|uri| format!("  {}", plain(uri))));
    lines
}
