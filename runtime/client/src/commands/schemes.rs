//! `alcovectl schemes`, which lists the schemes that a host offers the caller.

use alcove_core::access::HOME_SCHEME;
use alcove_core::resource::Result;
use serde_json::{Map, Value};

use super::Format;
use crate::endpoint::Endpoint;
use crate::output::{self, plain};

/// A provider chooses its title, and a long one must not push every other line to the right.
const MAX_TITLE_WIDTH: usize = 24;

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
        Format::Text => output::lines(table(&schemes)),
        Format::Json => output::json(&Value::Object(schemes)),
    }
}

/// Returns a line for each scheme, in columns, and below that of `home:` one for each team folder.
fn table(schemes: &Map<String, Value>) -> Vec<String> {
    let title_of = |scheme: &Value| plain(&scheme["title"]);
    let title_widths = schemes.values().map(|it| title_of(it).chars().count());
    let widest = title_widths.max().unwrap_or_default();
    let width = widest.min(MAX_TITLE_WIDTH);

    let mut lines = Vec::new();
    for (name, scheme) in schemes {
        let label = format!("{name}:");
        let title = title_of(scheme);
        let operations = plain(&scheme["operations"]);
        lines.push(format!("{label:<11} {title:<width$}  {operations}"));

        let team_folders = scheme["teamFolders"].as_array().into_iter().flatten();
        lines.extend(team_folders.map(|uri| format!("  {}", plain(uri))));
    }
    lines
}
