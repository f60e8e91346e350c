//! The JSON Schema that a plugin declares for its `config`, and what that says of each key.
//!
//! No message here quotes a value of the config, since an operator may have put a secret there.

use std::fmt::{self, Display};

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::text::truncated;
use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::{Map, Value};

use super::schema::{MAX_CHECKED, Schema};
use crate::limits::ProviderLimits;

/// The bytes that are shown of a title, a description or a complaint. The plugin writes them.
const MAX_SHOWN: usize = 512;

/// A plugin's `config_schema`, compiled.
pub struct ConfigSchema(Schema);

/// A key of a plugin's config, and what the schema says of it.
pub struct ConfigKey {
    /// The names of the tables that hold it, and then its own.
    pub path: Vec<String>,
    /// Its title and its description, as far as it has them.
    pub help: Option<String>,
    /// The JSON types that it may have. It is empty if the schema does not say.
    pub types: Vec<String>,
    /// The only values that it may have. It is empty if the schema does not say.
    pub choices: Vec<Value>,
    pub default: Option<Value>,
}

impl Display for ConfigKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&key_name(&self.path))
    }
}

impl ConfigSchema {
    /// Compiles a declared schema, within the limits on a manifest. Without one, any config fits.
    pub fn new(declared: Option<&Value>, limits: &ProviderLimits) -> Result<Self> {
        match declared {
            Some(json) => Schema::new("its config_schema", &json.to_string(), limits).map(Self),
            None => Schema::new("the empty schema", "true", &ProviderLimits::default()).map(Self),
        }
    }

    /// Refuses a config that does not fit. The error names the key.
    pub fn check(&self, config: &Map<String, Value>) -> Result<()> {
        let config = checkable(config)?;
        if self.0.is_valid(&config) {
            return Ok(());
        }
        let complaint = match self.0.explainer().validate(&config) {
            Err(error) => self.complaint(&error),
            Ok(()) => "its config fails a choice or a condition of its schema, such as anyOf: \
                       compare the two, with `alcove provider inspect`"
                .to_owned(),
        };
        Err(Error::invalid(complaint))
    }

    /// Refuses the value that `config` has for `key`, whatever else is wrong with that config.
    pub fn check_key(&self, config: &Map<String, Value>, key: &ConfigKey) -> Result<()> {
        let config = checkable(config)?;
        let mut errors = self.0.explainer().iter_errors(&config);
        match errors.find(|error| path_of(error).starts_with(&key.path)) {
            Some(error) => Err(Error::invalid(self.complaint(&error))),
            None => Ok(()),
        }
    }

    /// Returns what the schema says of the key at `path`.
    pub fn key(&self, path: Vec<String>) -> ConfigKey {
        let parts = self.parts_at(&path);
        let find = |keyword| parts.iter().find_map(|part| part.get(keyword));
        let text = |keyword| find(keyword).and_then(Value::as_str);

        let help = match (text("title"), text("description")) {
            (Some(title), Some(description)) => Some(format!("{title}: {description}")),
            (title, description) => title.or(description).map(str::to_owned),
        };
        let types = match text("type") {
            Some(only) => vec![only.to_owned()],
            None => strings(find("type")).map(str::to_owned).collect(),
        };
        let choices = find("enum").and_then(Value::as_array);

        ConfigKey {
            help: help.map(|help| truncated(help, MAX_SHOWN)),
            types,
            choices: choices.cloned().unwrap_or_default(),
            default: find("default").cloned(),
            path,
        }
    }

    /// Returns the keys that are required whatever else is set, and that `config` lacks. For a
    /// table with required keys of its own, it returns those.
    pub fn missing_keys(&self, config: &Map<String, Value>) -> Vec<ConfigKey> {
        let mut missing = Vec::new();
        self.find_missing(&[], config, &mut missing);
        missing
    }

    fn find_missing(&self, at: &[String], table: &Map<String, Value>, found: &mut Vec<ConfigKey>) {
        let path_to = |name: &str| [at, &[name.to_owned()]].concat();

        for name in self.required_at(at) {
            if table.contains_key(name) {
                continue;
            }
            let path = path_to(name);
            if self.required_at(&path).is_empty() {
                found.push(self.key(path));
            } else {
                self.find_missing(&path, &Map::new(), found);
            }
        }

        for (name, value) in table {
            if let Value::Object(inner) = value {
                self.find_missing(&path_to(name), inner, found);
            }
        }
    }

    /// Returns the names that the table at `path` must have, each once.
    fn required_at(&self, path: &[String]) -> Vec<&str> {
        let mut names = Vec::new();
        for part in self.parts_at(path) {
            for name in strings(part.get("required")) {
                if !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        names
    }

    /// Returns the parts of the schema that the key at `path` must always fit.
    ///
    /// `additionalProperties` is not followed. Every required name would lead into it, so that a
    /// short schema could require more keys than there is memory for.
    fn parts_at(&self, path: &[String]) -> Vec<&Value> {
        let mut parts = Vec::new();
        self.add_parts(&self.0.json, &mut parts);
        for name in path {
            for outer in std::mem::take(&mut parts) {
                if let Some(inner) = outer["properties"].get(name) {
                    self.add_parts(inner, &mut parts);
                }
            }
        }
        parts
    }

    /// Adds `part`, and all that it includes. This ends, since a schema with a cycle is refused.
    fn add_parts<'a>(&'a self, part: &'a Value, parts: &mut Vec<&'a Value>) {
        parts.push(part);

        let pointer = part["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        if let Some(target) = pointer.and_then(|pointer| self.0.json.pointer(pointer)) {
            self.add_parts(target, parts);
        }
        for included in part["allOf"].as_array().into_iter().flatten() {
            self.add_parts(included, parts);
        }
    }

    fn complaint(&self, error: &ValidationError<'_>) -> String {
        let mut path = path_of(error);
        match error.kind() {
            ValidationErrorKind::Required { property } => {
                path.extend(property.as_str().map(str::to_owned));
                let key = self.key(path);
                match &key.help {
                    Some(help) => format!("{key} is missing ({help}): set it"),
                    None => format!("{key} is missing: set it"),
                }
            }
            ValidationErrorKind::AdditionalProperties { unexpected } => {
                path.extend(unexpected.first().cloned());
                let key = key_name(&path);
                format!("{key} is no key that it knows: correct the name, or take it out")
            }
            _ => {
                let key = key_name(&path);
                let reason = truncated(error.masked_with("the value").to_string(), MAX_SHOWN);
                format!("{key} does not fit its schema, since {reason}: change it")
            }
        }
    }
}

/// Returns `config` as a value, unless checking it would cost too much.
fn checkable(config: &Map<String, Value>) -> Result<Value> {
    let config = Value::Object(config.clone());
    if config.to_string().len() > MAX_CHECKED {
        let message = format!("its config is larger than {MAX_CHECKED} bytes: shorten it");
        return Err(Error::invalid(message).with_reason(Reason::TooLarge));
    }
    Ok(config)
}

fn path_of(error: &ValidationError<'_>) -> Vec<String> {
    let segments = error.instance_path().segments();
    segments.map(|segment| segment.to_string()).collect()
}

/// Returns a key's name as the operator writes it in a plugin's entry.
fn key_name(path: &[String]) -> String {
    let mut name = "config".to_owned();
    for segment in path {
        name.push('.');
        name.push_str(segment);
    }
    truncated(name, MAX_SHOWN)
}

/// Returns the strings in a keyword's list.
fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    let items = list.and_then(Value::as_array).into_iter().flatten();
    items.filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> ConfigSchema {
        let declared = json!({
            "required": ["url", "login"],
            "additionalProperties": false,
            "properties": {
                "url": {"type": "string", "pattern": "^https:", "title": "The server"},
                "port": {"type": "integer", "maximum": 65535},
                "mode": {"enum": ["fast", "safe"]},
                "tags": {"items": {"type": "integer"}, "uniqueItems": true},
                "either": {"anyOf": [{"type": "integer"}, {"type": "boolean"}]},
                "login": {"$ref": "#/$defs/login"},
                "mirror": {"allOf": [{"$ref": "#/$defs/login"}, {"required": ["user"]}]},
            },
            "$defs": {"login": {"required": ["user"], "properties": {"user": {"type": "string"}}}},
        });
        ConfigSchema::new(Some(&declared), &ProviderLimits::default()).unwrap()
    }

    fn config(text: &str) -> Map<String, Value> {
        toml::from_str(text).unwrap()
    }

    #[test]
    fn a_refusal_names_the_key_and_quotes_no_value() {
        let sound = config("url = 'https://a'\nlogin.user = 'ana'");
        assert!(schema().check(&sound).is_ok());

        for (line, start) in [
            ("url = 'hunter2'", "config.url does not fit"),
            ("port = 'hunter2'", "config.port does not fit"),
            ("port = 2222222", "config.port does not fit"),
            ("mode = 'hunter2'", "config.mode does not fit"),
            ("tags = [1, 'hunter2']", "config.tags.1 does not fit"),
            ("tags = [2222222, 2222222]", "config.tags does not fit"),
            ("login.name = 'hunter2'", "config.login.user is missing"),
            ("prot = 'hunter2'", "config.prot is no key"),
            ("either = 'hunter2'", "its config fails a choice"),
        ] {
            let mut changed = sound.clone();
            changed.extend(config(line));

            let message = schema().check(&changed).unwrap_err().to_string();

            assert!(message.starts_with(start), "{message}");
            assert!(!message.contains('2'), "{message}");
        }
    }

    #[test]
    fn missing_keys_are_found_in_required_tables_and_in_those_that_are_there() {
        let missing = |text| {
            let keys = schema().missing_keys(&config(text));
            keys.iter().map(ToString::to_string).collect::<Vec<_>>()
        };

        assert_eq!(missing(""), ["config.url", "config.login.user"]);
        assert_eq!(missing("url = ''\nlogin = {}"), ["config.login.user"]);
        assert_eq!(
            missing("url = ''\nlogin.user = ''\nmirror = {}"),
            ["config.mirror.user"]
        );
    }

    #[test]
    fn one_key_is_checked_while_others_are_missing() {
        let schema = schema();
        let key = schema.key(vec!["port".to_owned()]);

        assert!(schema.check_key(&config("port = 80"), &key).is_ok());
        assert!(schema.check_key(&config("port = 80000"), &key).is_err());
    }
}
