//! What a plugin can ask for, such as `home` or `http:https://api.example.com`.

use std::fmt::{self, Display};

use alcove_core::resource::{Error, Result};
use alcove_core::text::printable;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::capability::{Allow, CAPABILITIES, Capability};

/// The longest permission, in bytes. The plugin writes it, and the log and the terminal show it.
const MAX_LENGTH: usize = 512;

/// The part of a permission before its colon. Each word belongs to one capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Word {
    name: &'static str,
    takes_argument: bool,
    takes_config_key: bool,
    /// Whether it asks for a place to take files from.
    is_of_files: bool,
}

impl Word {
    /// Returns a word that is a whole permission, such as `home`.
    pub const fn alone(name: &'static str) -> Self {
        Self {
            name,
            takes_argument: false,
            takes_config_key: false,
            is_of_files: false,
        }
    }

    /// Returns a word that a colon and an argument follow, such as `env` in `env:LANG`.
    pub const fn with_argument(name: &'static str) -> Self {
        Self {
            takes_argument: true,
            ..Self::alone(name)
        }
    }

    /// Lets its argument also be `config.KEY`, which stands for what the operator gives as `KEY`.
    pub const fn or_config_key(mut self) -> Self {
        self.takes_config_key = true;
        self
    }

    /// Marks it as asking for a place to take files from.
    pub const fn of_files(mut self) -> Self {
        self.is_of_files = true;
        self
    }
}

/// One thing that a plugin can ask for and an operator can grant. Asking grants nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permission {
    pub(super) word: Word,
    /// It is empty if the word takes none.
    pub(super) argument: String,
}

impl Permission {
    pub(super) fn new(word: Word, argument: impl Into<String>) -> Self {
        Self {
            word,
            argument: argument.into(),
        }
    }

    pub(super) fn alone(word: Word) -> Self {
        Self::new(word, String::new())
    }

    /// Parses what a plugin asks for. A word that this release does not know gives `None`, and a
    /// known word with a bad argument is an error.
    pub(crate) fn parse(text: &str) -> Result<Option<Self>> {
        let (name, argument) = text.split_once(':').unwrap_or((text, ""));
        let Some((capability, word)) = find_word(name) else {
            return Ok(None);
        };

        if !word.takes_argument {
            // With an argument, it may mean something to a later release.
            let is_alone = name == text;
            return Ok(is_alone.then(|| Self::alone(word)));
        }

        let is_plain = text.len() <= MAX_LENGTH && printable(text) == text;
        if argument.is_empty() || !is_plain {
            return Err(Error::invalid(format!(
                "it asks for {text:?}, whose value is missing or is no plain text"
            )));
        }
        let as_written = Self::new(word, argument);
        if as_written.config_key().is_some() {
            return Ok(Some(as_written));
        }
        Ok(Some(Self::new(word, capability.parse_argument(argument)?)))
    }

    /// Returns its kind, such as `http`, without the argument.
    pub fn word(&self) -> &'static str {
        self.word.name
    }

    /// Returns the key of the plugin's config that stands for its argument, if one does.
    pub fn config_key(&self) -> Option<&str> {
        let key = self.argument.strip_prefix("config.");
        key.filter(|_| self.word.takes_config_key)
    }

    /// Returns what `asks` come to for a plugin with this `config`.
    ///
    /// One whose key is not set asks for nothing. A plugin that is given a resource to take its
    /// files from has no use for the mounts that it would take them from otherwise.
    pub fn resolve_all(asks: &[Self], config: &Map<String, Value>) -> Result<Vec<Self>> {
        let mut resolved = Vec::new();
        let mut has_root = false;
        for ask in asks {
            let Some(key) = ask.config_key() else {
                resolved.push(ask.clone());
                continue;
            };
            let Some(value) = value_at(config, key) else {
                continue;
            };
            let argument = match value.as_str() {
                Some(text) => ask.capability().argument_from_config(text),
                None => Err(Error::invalid("it must be a string")),
            };
            let argument = argument.map_err(|error| error.context(&ask.argument))?;
            resolved.push(Self::new(ask.word, argument));
            has_root |= ask.word.is_of_files;
        }

        if has_root {
            resolved.retain(|ask| !ask.word.is_of_files || ask.word.takes_config_key);
        }
        Ok(resolved)
    }

    /// Returns the line that grants it under an empty `[plugins.allow]`.
    pub fn config_line(&self) -> String {
        Allow::default().line_granting(self)
    }

    /// Whether granting it takes a value that only the operator can give, and not just a yes.
    pub fn needs_operator_value(&self) -> bool {
        self.capability().needs_operator_value()
    }

    /// Returns what an operator who has just granted it may still have to do.
    pub fn advice(&self) -> Option<String> {
        self.capability().advice(self)
    }

    /// Returns the capability that its word belongs to.
    pub(super) fn capability(&self) -> &'static dyn Capability {
        let found = find_word(self.word.name);
        let (capability, _) = found.expect("a capability lists every word that it uses");
        capability
    }
}

/// Returns the value of a key such as `machines.here`.
fn value_at<'a>(config: &'a Map<String, Value>, dotted_key: &str) -> Option<&'a Value> {
    let mut names = dotted_key.split('.');
    let top = config.get(names.next()?)?;
    names.try_fold(top, |value, name| value.get(name))
}

fn find_word(name: &str) -> Option<(&'static dyn Capability, Word)> {
    for &capability in CAPABILITIES {
        if let Some(word) = capability.words().iter().find(|word| word.name == name) {
            return Some((capability, *word));
        }
    }
    None
}

impl Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word.name)?;
        if self.word.takes_argument {
            write!(f, ":{}", self.argument)?;
        }
        Ok(())
    }
}

impl Serialize for Permission {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns one permission for each word of each capability.
    fn one_of_each() -> Vec<Permission> {
        let mut permissions = Vec::new();
        for word in CAPABILITIES
            .iter()
            .flat_map(|capability| capability.words())
        {
            let text = Permission::new(*word, "https://example.com").to_string();
            permissions.push(Permission::parse(&text).unwrap().unwrap());
        }
        permissions
    }

    #[test]
    fn the_config_line_of_a_permission_grants_it() {
        for permission in one_of_each() {
            assert!(!Allow::default().covers(&permission), "{permission}");

            let allow: Allow = toml::from_str(&permission.config_line()).unwrap();
            assert!(allow.covers(&permission), "{permission}");
            assert_eq!(allow.permissions(), [permission]);
        }
    }

    /// Returns what a plugin with these asks and this config is taken to ask for.
    fn resolved(asks: &[&str], config: &str) -> Result<Vec<String>> {
        let parse = |text: &&str| Permission::parse(text).unwrap().unwrap();
        let asks: Vec<_> = asks.iter().map(parse).collect();
        let resolved = Permission::resolve_all(&asks, &toml::from_str(config).unwrap())?;
        Ok(resolved.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn a_key_of_the_config_stands_for_its_origin() {
        let asks = ["http:config.api.url", "http:config.mirror"];

        let resolved = resolved(&asks, "api.url = 'https://Git.example.com:443/api/v1'");

        assert_eq!(resolved.unwrap(), ["http:https://git.example.com"]);
    }

    #[test]
    fn a_key_that_holds_no_url_is_named_and_not_quoted() {
        let error = resolved(&["http:config.url"], "url = 'ana:secret@example'").unwrap_err();

        assert!(error.to_string().starts_with("config.url: it is not a URL"));
        assert!(!error.to_string().contains("secret"));
    }

    #[test]
    fn a_url_with_a_password_is_refused() {
        let config = "url = 'https://ana:secret@example.com'";

        let error = resolved(&["http:config.url"], config).unwrap_err();

        assert!(error.to_string().contains("could read the password"));
    }

    #[test]
    fn a_root_in_the_config_takes_the_place_of_a_mount() {
        let asks = ["dir:/archives", "resource:config.root"];

        assert_eq!(resolved(&asks, "").unwrap(), ["dir:/archives"]);
        assert_eq!(resolved(&asks, "root = 'mem:'").unwrap(), ["resource:mem:"]);
    }

    #[test]
    fn what_a_later_release_may_know_is_no_error() {
        for text in ["gpu", "gpu:0", "home:big", "home:"] {
            assert_eq!(Permission::parse(text).unwrap(), None, "{text}");
        }
    }

    #[test]
    fn a_known_word_with_a_bad_argument_is_an_error() {
        for text in ["team", "env:", "dir:a\nb", "http:https://example.com/path"] {
            assert!(Permission::parse(text).is_err(), "{text}");
        }
    }
}
