//! `alcovectl schemes`, which lists the schemes that a host advertises.

use alcove_core::resource::Result;
use serde_json::Value;

use super::Format;
use crate::endpoint::Endpoint;
use crate::output::{self, plain};

/// Prints each scheme with its title and its operations.
pub(super) async fn run(endpoint: &Endpoint, format: Format) -> Result<()> {
    let remote = endpoint.connect().await?;
    let schemes = remote.schemes();
    match format {
        Format::Text => output::lines(schemes.iter().map(|(name, scheme)| line(name, scheme))),
        Format::Json => output::json(&Value::Object(schemes)),
    }
}

fn line(name: &str, scheme: &Value) -> String {
    let label = format!("{name}:");
    let title = plain(&scheme["title"]);
    let operations = plain(&scheme["operations"]);
    format!("{label:<11} {title:<10} {operations}")
}
