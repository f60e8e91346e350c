//! Parsing JSON into a type, with errors that say which key is wrong.

use serde::de::DeserializeOwned;
use serde_json::Deserializer;

/// Parses `json`, which is called `name`. An error reads like `config.limits.size: invalid type`.
pub(crate) fn parse<T: DeserializeOwned>(json: &[u8], name: &str) -> Result<T, String> {
    let not_json = |cause| format!("{name} is not JSON: {cause}");
    let mut deserializer = Deserializer::from_slice(json);

    let value = serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        let path = error.path().to_string();
        let cause = error.into_inner();
        if !cause.is_data() {
            return not_json(cause);
        }

        // A line and a column would point into text that the reader never saw.
        let position = format!(" at line {} column {}", cause.line(), cause.column());
        let cause = cause.to_string().replace(&position, "");
        match path.as_str() {
            "." => format!("{name}: {cause}"),
            _ if path.starts_with('[') => format!("{name}{path}: {cause}"),
            _ => format!("{name}.{path}: {cause}"),
        }
    })?;
    deserializer.end().map_err(not_json)?;
    Ok(value)
}
