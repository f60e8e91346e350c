//! The values of a plugin's `config` that come from `--set`, or from questions at the terminal.

use std::io;

use alcove_client::output::plain;
use alcove_core::resource::{Error, Result};
use alcove_core::text::{printable, truncated};
use alcove_sandbox::{ConfigKey, ConfigSchema, Inspection, Permission, ProviderLimits};
use serde::Deserialize;
use serde_json::{Map, Value};
use toml_edit::Key;

/// The bytes that a question shows of a key's choices and default. The plugin writes them.
const MAX_HINT: usize = 512;

/// One key that is set.
#[derive(Clone)]
pub(super) struct Assignment {
    /// The names of the tables that hold it, and then its own.
    pub path: Vec<String>,
    pub value: toml_edit::Value,
}

/// A plugin's config while it is being filled in.
pub(super) struct ConfigValues<'a> {
    schema: ConfigSchema,
    asks: &'a [Permission],
    pub config: Map<String, Value>,
    /// How `config` differs from the one that this began with.
    pub assignments: Vec<Assignment>,
}

impl<'a> ConfigValues<'a> {
    pub fn new(
        inspection: &'a Inspection,
        config: Map<String, Value>,
        limits: &ProviderLimits,
    ) -> Result<Self> {
        Ok(Self {
            schema: ConfigSchema::new(inspection.config_schema.as_ref(), limits)?,
            asks: &inspection.asks,
            config,
            assignments: Vec::new(),
        })
    }

    /// Applies each `KEY=VALUE` of `--set`. The key may start with `config.`, as messages name it.
    pub fn set_from_flags(&mut self, flags: &[String]) -> Result<()> {
        let malformed = || Error::invalid("--set takes KEY=VALUE, such as url=https://example.com");
        for flag in flags {
            let (name, text) = flag.split_once('=').ok_or_else(malformed)?;
            let name = name.strip_prefix("config.").unwrap_or(name);
            let names = Key::parse(name).map_err(|_| malformed())?;
            let path = names.iter().map(|name| name.get().to_owned()).collect();
            self.set(&self.schema.key(path), text)?;
        }
        Ok(())
    }

    /// Asks at the terminal for each required key that is missing, until its answer fits.
    pub fn ask_for_missing(&mut self) -> Result<()> {
        for key in self.schema.missing_keys(&self.config) {
            if let Some(help) = &key.help {
                eprintln!("{}", printable(help));
            }
            while let Err(error) = self.set_from_answer(&key, &ask_for(&key)?) {
                eprintln!("{}", printable(&error.to_string()));
            }
        }
        Ok(())
    }

    /// Refuses a config that does not fit the schema. Otherwise it returns what the plugin asks for
    /// with that config, each permission once.
    pub fn resolve_asks(&self) -> Result<Vec<Permission>> {
        let missing = self.schema.missing_keys(&self.config);
        if let Some(first) = missing.first() {
            let names: Vec<_> = missing.iter().map(name_and_help).collect();
            return Err(Error::invalid(format!(
                "it needs {}: give each as in --set {}=VALUE",
                names.join(", "),
                first.path.join(".")
            )));
        }
        self.schema.check(&self.config)?;

        let mut asks = Vec::new();
        for ask in Permission::resolve_all(self.asks, &self.config)? {
            if !asks.contains(&ask) {
                asks.push(ask);
            }
        }
        Ok(asks)
    }

    fn set_from_answer(&mut self, key: &ConfigKey, answer: &str) -> Result<()> {
        match (answer, &key.default) {
            ("", None) => Err(Error::invalid(format!("{key} is required"))),
            ("", Some(default)) => {
                let value = toml::Value::try_from(default).map_err(Error::invalid)?;
                self.assign(key, parse_toml(key, &value.to_string())?)
            }
            (text, _) => self.set(key, text),
        }
    }

    fn set(&mut self, key: &ConfigKey, text: &str) -> Result<()> {
        self.assign(key, typed_value(key, text)?)
    }

    /// Changes nothing if the value does not fit.
    fn assign(&mut self, key: &ConfigKey, value: toml_edit::Value) -> Result<()> {
        let mut config = self.config.clone();
        insert(&mut config, key, as_json(key, &value)?)?;

        // A table that is given in part is checked once all of it is there.
        if !value.is_inline_table() {
            self.schema.check_key(&config, key)?;
        }
        let name = key.path.join(".");
        let mut asks_by_key = self.asks.to_vec();
        asks_by_key.retain(|ask| ask.config_key() == Some(&name));
        Permission::resolve_all(&asks_by_key, &config)?;

        self.config = config;
        self.assignments.push(Assignment {
            path: key.path.clone(),
            value,
        });
        Ok(())
    }
}

/// Returns what `text` means as the value of `key`. A string is taken as it is, and any other type
/// is written as in TOML. If the schema gives no type, text that is not TOML is a string.
fn typed_value(key: &ConfigKey, text: &str) -> Result<toml_edit::Value> {
    let is_string = key.types.iter().any(|name| name == "string");
    if is_string || key.choices.iter().any(|choice| choice == text) {
        return Ok(text.into());
    }
    match parse_toml(key, text) {
        Err(_) if key.types.is_empty() => Ok(text.into()),
        parsed => parsed,
    }
}

fn parse_toml(key: &ConfigKey, text: &str) -> Result<toml_edit::Value> {
    match text.parse::<toml_edit::Value>() {
        // JSON has no dates, so a guest could do nothing with one.
        Ok(value) if !value.is_datetime() => Ok(value),
        _ => Err(wrong_type(key)),
    }
}

/// Returns `value` as the daemon will read it from the config.
fn as_json(key: &ConfigKey, value: &toml_edit::Value) -> Result<Value> {
    let text = value.to_string();
    let deserializer = toml::de::ValueDeserializer::parse(&text).map_err(|_| wrong_type(key))?;
    Value::deserialize(deserializer).map_err(|_| wrong_type(key))
}

fn wrong_type(key: &ConfigKey) -> Error {
    let types = key.types.join(" or ");
    Error::invalid(format!(
        "{key} takes a value of the type {types}, written as in TOML"
    ))
}

/// Sets `key` in `config`, and makes the tables that hold it.
fn insert(config: &mut Map<String, Value>, key: &ConfigKey, value: Value) -> Result<()> {
    let no_table = || Error::invalid(format!("{key} is inside a key that is no table"));
    let (name, outer_names) = key.path.split_last().ok_or_else(no_table)?;

    let mut table = config;
    for outer in outer_names {
        let inner = table.entry(outer).or_insert_with(|| Map::new().into());
        table = inner.as_object_mut().ok_or_else(no_table)?;
    }
    table.insert(name.clone(), value);
    Ok(())
}

fn name_and_help(key: &ConfigKey) -> String {
    match &key.help {
        Some(help) => format!("{key} ({help})"),
        None => key.to_string(),
    }
}

/// Asks for one key, and fails if the input has ended.
fn ask_for(key: &ConfigKey) -> Result<String> {
    let mut hint = String::new();
    if !key.choices.is_empty() {
        hint = format!(" (one of {})", plain(&key.choices.clone().into()));
    } else if !key.types.is_empty() {
        hint = format!(" ({})", key.types.join(" or "));
    }
    if let Some(default) = &key.default {
        hint = format!("{hint} [{}]", plain(default));
    }

    let answer = ask(&format!("{key}{}:", truncated(hint, MAX_HINT)))?;
    answer.ok_or_else(|| Error::invalid(format!("{key} was not given, so nothing is changed")))
}

/// Asks a question at the terminal. The answer is `None` if the input has ended.
pub(super) fn ask(question: &str) -> Result<Option<String>> {
    eprint!("{} ", printable(question));
    let mut answer = String::new();
    let length = io::stdin()
        .read_line(&mut answer)
        .map_err(|error| Error::io("stdin", error))?;
    Ok((length > 0).then(|| answer.trim().to_owned()))
}
