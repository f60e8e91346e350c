//! Parsing JSON into a type, with errors that say which key is wrong.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Parses `json`, which is called `name`. An error reads like `config.limits.size: invalid type`.
pub(crate) fn parse<T: DeserializeOwned>(json: &[u8], name: &str) -> Result<T, String> {
    // The step through a `Value` keeps a line and a column out of the message. They would point
    // into text that the reader never saw.
    let value: Value =
        serde_json::from_slice(json).map_err(|cause| format!("{name} is not JSON: {cause}"))?;

    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().to_string();
        let cause = error.into_inner();
        match path.as_str() {
            "." => format!("{name}: {cause}"),
            _ if path.starts_with('[') => format!("{name}{path}: {cause}"),
            _ => format!("{name}.{path}: {cause}"),
        }
    })
}
