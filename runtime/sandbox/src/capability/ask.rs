use std::fmt::{self, Display};

use serde::Serialize;

use super::http::line_adding;
use super::{Allow, Mount};
use alcove_core::resource::{Error, Result};
use alcove_core::text::printable;

const MAX_ASK: usize = 512;

/// A capability that a plugin wants. Asking grants nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub enum Permission {
    Home,
    CallerHome,
    Team(String),
    Dir { guest: String, write: bool },
    Env(String),
    Http(String),
}

impl Permission {
    /// What grants it, under an empty `[plugins.allow]`.
    pub fn config_line(&self) -> String {
        self.line_beside(&Allow::default())
    }

    /// A list is given whole, to replace the one there is, since TOML takes a key once.
    pub fn line_beside(&self, allow: &Allow) -> String {
        // TOML's basic strings read JSON's.
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        match self {
            Self::Home => "home = true".to_owned(),
            Self::CallerHome => "caller_home = true".to_owned(),
            Self::Team(name) => format!(
                "teams.{} = {{ reads = [\".\"], writes = [\".\"] }}",
                quoted(name)
            ),
            Self::Dir { guest, write } => {
                let mut mounts = allow.dirs.clone();
                match mounts.iter_mut().find(|mount| mount.guest == *guest) {
                    Some(mount) => mount.write |= write,
                    None => mounts.push(Mount {
                        host: guest.into(),
                        guest: guest.clone(),
                        write: *write,
                    }),
                }
                let written = |Mount { host, guest, write }: &Mount| {
                    let (host, guest) = (quoted(&host.to_string_lossy()), quoted(guest));
                    format!("{{ host = {host}, guest = {guest}, write = {write} }}")
                };
                format!(
                    "dirs = [{}]",
                    mounts.iter().map(written).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Env(name) => format!("env.{} = \"VALUE\"", quoted(name)),
            Self::Http(origin) => line_adding(&allow.http, origin, false),
        }
    }
}

impl Permission {
    /// None for a word that this release does not know. A known word with a bad value is an error.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let is_plain = text.len() <= MAX_ASK && printable(text) == text;
        let (word, value) = text.split_once(':').unwrap_or((text, ""));
        let value = || match value {
            value if is_plain && !value.is_empty() => Ok(value.to_owned()),
            _ => Err(Error::invalid(format!(
                "it asks for {text:?}, whose value is missing or is no plain text"
            ))),
        };
        Ok(Some(match word {
            "home" if word == text => Self::Home,
            "caller_home" if word == text => Self::CallerHome,
            "team" => Self::Team(value()?),
            "dir" => Self::Dir {
                guest: value()?,
                write: false,
            },
            "dir-write" => Self::Dir {
                guest: value()?,
                write: true,
            },
            "env" => Self::Env(value()?),
            "http" => Self::Http(super::http::origin(&value()?)?),
            _ => return Ok(None),
        }))
    }
}

impl From<Permission> for String {
    fn from(ask: Permission) -> Self {
        ask.to_string()
    }
}

impl Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Home => f.write_str("home"),
            Self::CallerHome => f.write_str("caller_home"),
            Self::Team(name) => write!(f, "team:{name}"),
            Self::Dir {
                guest,
                write: false,
            } => write!(f, "dir:{guest}"),
            Self::Dir { guest, write: true } => write!(f, "dir-write:{guest}"),
            Self::Env(name) => write!(f, "env:{name}"),
            Self::Http(origin) => write!(f, "http:{origin}"),
        }
    }
}
