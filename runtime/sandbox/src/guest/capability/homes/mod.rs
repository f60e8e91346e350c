//! Homes and team folders, which a guest reaches through the imports `files` and `file-streams`.
//! The host holds the storage credential, and checks the grant at every call.

#[cfg(feature = "files-bridge")]
mod access;
#[cfg(feature = "files-bridge")]
mod feed;
#[cfg(feature = "files-bridge")]
mod file_streams;
#[cfg_attr(not(feature = "files-bridge"), path = "no_files.rs")]
mod files;

use std::path::Path;

use alcove_core::resource::{Error, Result};
use alcove_storage::access::Folders;
use wasmtime::component::{HasSelf, Linker};

pub(super) use self::files::has_home;
pub(crate) use self::files::scan_home;
use super::{Allow, Capability, Imports, Sharing, quoted};
use crate::abi;
use crate::guest::data::Guest;
use crate::guest::permission::{Permission, Word};
use crate::guest::plugin::Plugin;
use crate::services::Services;

/// `home` asks for a Home of the provider's own.
const HOME: Word = Word::alone("home");

/// `caller_home` asks for the Home and the team folders of whoever is calling.
const CALLER_HOME: Word = Word::alone("caller_home");

/// `team:NAME` asks for that team's folder, whoever is calling.
const TEAM: Word = Word::with_argument("team");

impl Plugin {
    /// Grants it a Home of its own.
    pub fn allow_home(mut self) -> Self {
        self.0.allow.home = true;
        self
    }

    /// Grants it the Home and team folders of whoever is calling.
    pub fn allow_caller_home(mut self) -> Self {
        self.0.allow.caller_home = true;
        self
    }
}

pub(super) struct Homes;

impl Capability for Homes {
    fn imports(&self) -> Imports {
        Imports {
            // This is the start of both `files` and `file-streams`.
            prefix: "alcove:provider/file",
            label: "files",
        }
    }

    fn link(&self, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
        abi::provider::files::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
        abi::provider::file_streams::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
    }

    fn words(&self) -> &'static [Word] {
        &[HOME, CALLER_HOME, TEAM]
    }

    fn permissions(&self, allow: &Allow) -> Vec<Permission> {
        let mut permissions = Vec::new();
        if allow.home {
            permissions.push(Permission::alone(HOME));
        }
        if allow.caller_home {
            permissions.push(Permission::alone(CALLER_HOME));
        }
        for team in allow.teams.keys() {
            permissions.push(Permission::new(TEAM, team));
        }
        permissions
    }

    /// Every call of `files` asks this, so it does not build the list as the default does.
    fn covers(&self, allow: &Allow, permission: &Permission) -> bool {
        match permission.word {
            HOME => allow.home,
            CALLER_HOME => allow.caller_home,
            _ => allow.teams.contains_key(&permission.argument),
        }
    }

    fn line_granting(&self, _: &Allow, permission: &Permission) -> String {
        match permission.word {
            HOME => "home = true".to_owned(),
            CALLER_HOME => "caller_home = true".to_owned(),
            _ => {
                let team = quoted(&permission.argument);
                format!(r#"teams.{team} = {{ reads = ["."], writes = ["."] }}"#)
            }
        }
    }

    /// The host of `provider check` keeps its Homes in a scratch directory, so all can be granted.
    fn add_stand_in(&self, allow: &mut Allow, permission: &Permission, _: &Path) -> Result<()> {
        match permission.word {
            HOME => allow.home = true,
            CALLER_HOME => allow.caller_home = true,
            _ => {
                let whole_folder = Folders {
                    reads: Vec::new(),
                    writes: vec![".".to_owned()],
                };
                let team = permission.argument.clone();
                allow.teams.insert(team, whole_folder);
            }
        }
        Ok(())
    }

    fn check(&self, allow: &Allow, services: &Services) -> Result<()> {
        for folders in allow.teams.values() {
            folders.check()?;
        }

        let is_granted = allow.home || allow.caller_home || !allow.teams.is_empty();
        if is_granted && !services.keeps_homes() {
            return Err(Error::invalid(
                "it is granted a Home, and this host keeps none: give the host Homes or a data \
                 directory",
            ));
        }
        Ok(())
    }

    fn sharing(&self, allow: &Allow) -> Sharing {
        if allow.home || !allow.teams.is_empty() {
            Sharing::Shared
        } else {
            Sharing::PerCaller
        }
    }

    fn exposes_callers_data(&self, allow: &Allow) -> bool {
        allow.caller_home
    }
}
