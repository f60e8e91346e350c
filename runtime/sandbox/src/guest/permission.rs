//! What a plugin can ask for, such as `home` or `http:https://api.example.com`.

use std::fmt::{self, Display};

use alcove_core::resource::{Error, Result};
use alcove_core::text::printable;
use serde::{Serialize, Serializer};

use super::capability::{Allow, CAPABILITIES, Capability};

/// The longest permission, in bytes. The plugin writes it, and the log and the terminal show it.
const MAX_LENGTH: usize = 512;

/// The part of a permission before its colon. Each word belongs to one capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Word {
    name: &'static str,
    takes_argument: bool,
}

impl Word {
    /// Returns a word that is a whole permission, such as `home`.
    pub const fn alone(name: &'static str) -> Self {
        Self {
            name,
            takes_argument: false,
        }
    }

    /// Returns a word that a colon and an argument follow, such as `env` in `env:LANG`.
    pub const fn with_argument(name: &'static str) -> Self {
        Self {
            name,
            takes_argument: true,
        }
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
        Ok(Some(Self::new(word, capability.parse_argument(argument)?)))
    }

    /// Returns the line that grants it under an empty `[plugins.allow]`.
    pub fn config_line(&self) -> String {
        Allow::default().line_granting(self)
    }

    /// Whether granting it takes a value that only the operator can give, and not just a yes.
    pub fn needs_operator_value(&self) -> bool {
        self.capability().needs_operator_value()
    }

    /// Returns the capability that its word belongs to.
    pub(super) fn capability(&self) -> &'static dyn Capability {
        let found = find_word(self.word.name);
        let (capability, _) = found.expect("a capability lists every word that it uses");
        capability
    }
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
