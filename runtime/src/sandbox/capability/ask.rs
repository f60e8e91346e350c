use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::http::line_adding;
use super::{Allow, Mount};
use crate::resource::Error;

const MAX_ASK: usize = 512;

/// A capability that a plugin wants. Asking grants nothing.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) enum Ask {
    Home,
    CallerHome,
    Team(String),
    Dir { guest: String, write: bool },
    Env(String),
    Http(String),
}

impl Ask {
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
            Self::Team(name) => format!("teams.{} = {{ reads = [\".\"], writes = [\".\"] }}", quoted(name)),
            Self::Dir { guest, write } => {
                let mut mounts = allow.dirs.clone();
                match mounts.iter_mut().find(|mount| mount.guest == *guest) {
                    Some(mount) => mount.write |= write,
                    None => mounts.push(Mount { host: guest.into(), guest: guest.clone(), write: *write }),
                }
                let written = |Mount { host, guest, write }: &Mount| {
                    let (host, guest) = (quoted(&host.to_string_lossy()), quoted(guest));
                    format!("{{ host = {host}, guest = {guest}, write = {write} }}")
                };
                format!("dirs = [{}]", mounts.iter().map(written).collect::<Vec<_>>().join(", "))
            }
            Self::Env(name) => format!("env.{} = \"VALUE\"", quoted(name)),
            Self::Http(origin) => line_adding(&allow.http, origin, false),
        }
    }
}

impl TryFrom<String> for Ask {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let plain = text.len() <= MAX_ASK && crate::resource::printable(&text) == text;
        Ok(match text.split_once(':').filter(|(_, value)| plain && !value.is_empty()) {
            None if text == "home" => Self::Home,
            None if text == "caller_home" => Self::CallerHome,
            Some(("team", name)) => Self::Team(name.to_owned()),
            Some(("dir", guest)) => Self::Dir { guest: guest.to_owned(), write: false },
            Some(("dir-write", guest)) => Self::Dir { guest: guest.to_owned(), write: true },
            Some(("env", name)) => Self::Env(name.to_owned()),
            Some(("http", origin)) => Self::Http(super::http::origin(origin)?),
            _ => return Err(Error::invalid(format!("it asks for {text:?}, which this Alcove does not know"))),
        })
    }
}

impl From<Ask> for String {
    fn from(ask: Ask) -> Self {
        ask.to_string()
    }
}

impl Display for Ask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Home => f.write_str("home"),
            Self::CallerHome => f.write_str("caller_home"),
            Self::Team(name) => write!(f, "team:{name}"),
            Self::Dir { guest, write: false } => write!(f, "dir:{guest}"),
            Self::Dir { guest, write: true } => write!(f, "dir-write:{guest}"),
            Self::Env(name) => write!(f, "env:{name}"),
            Self::Http(origin) => write!(f, "http:{origin}"),
        }
    }
}
