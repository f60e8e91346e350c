//! What a guest may reach beyond itself. It has none of this until it is granted.
//!
//! A capability is one module, which owns its keys in `[plugins.allow]`, the permissions that a
//! plugin can ask for, its imports and its state. To add one:
//!
//! 1. Add its interface to the WIT, and wrap that in the SDK.
//! 2. Write its module: a unit struct that implements [`Capability`], and the interface's `Host`
//!    trait on [`Guest`].
//! 3. Declare the module here, and add it to the list below.

mod cache;
mod dirs;
mod env;
mod homes;
mod http;
mod ledger;
mod list;
mod people;
mod policies;
mod resources;
mod sockets;
mod streams;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::fs::OwnFiles;
use alcove_core::resource::Result;
use alcove_storage::access::Folders;
use serde::Serialize;
use wasmtime::component::Linker;
use wasmtime_wasi::WasiCtxBuilder;

pub(crate) use self::homes::scan_home;
pub(crate) use self::http::DraftRequest;
pub(crate) use self::resources::FollowedResources;
use super::data::Guest;
use super::grants::PluginGrants;
use super::permission::{Permission, Word};
use crate::limits::ProviderLimits;
use crate::services::Services;

// Keys and permissions are shown to the operator in this order.
list::capabilities! {
    homes::Homes { home: bool, caller_home: bool, teams: BTreeMap<String, Folders> };
    dirs::Dirs { dirs: Vec<dirs::Mount> };
    env::Env { env: BTreeMap<String, String> };
    http::Http { http: Vec<http::HttpEntry> } per_plugin HttpGrant per_instance HttpState;
    resources::Resources { resources: Vec<resources::ResourceEntry> } per_plugin ResourceGrant;
    cache::Cache {} per_plugin SharedCache;
    streams::Streams {};
    people::People {};
    ledger::Ledger {};
    policies::Policies {};
    sockets::Sockets {};
}

/// Something that a guest can be granted.
///
/// A method that is given an [`Allow`] deals only with the capability's own keys, and one that is
/// given a [`Permission`] gets only those of its own words. The defaults grant nothing.
pub(super) trait Capability: Sync {
    /// Returns the imports that it serves.
    fn imports(&self) -> Imports;

    /// Adds its imports to the linker, which has WASI's own already.
    fn link(&self, _linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
        Ok(())
    }

    /// Sets up WASI for a new instance.
    fn configure_wasi(&self, _grants: &PluginGrants, _wasi: &mut WasiCtxBuilder) -> Result<()> {
        Ok(())
    }

    /// Returns the words of the permissions that a plugin can ask for. A capability that has any
    /// also implements [`Self::permissions`] and [`Self::line_granting`].
    fn words(&self) -> &'static [Word] {
        &[]
    }

    /// Checks the argument of a permission, and returns it in its one spelling.
    fn parse_argument(&self, argument: &str) -> Result<String> {
        Ok(argument.to_owned())
    }

    /// Returns the argument that a value of the plugin's config stands for, where a word takes
    /// `config.KEY`.
    fn argument_from_config(&self, value: &str) -> Result<String> {
        self.parse_argument(value)
    }

    /// Returns the permissions that `allow` grants.
    fn permissions(&self, _allow: &Allow) -> Vec<Permission> {
        Vec::new()
    }

    /// Whether `allow` grants `permission`.
    fn covers(&self, allow: &Allow, permission: &Permission) -> bool {
        self.permissions(allow).contains(permission)
    }

    /// Returns the line of TOML that makes `allow` grant `permission` too. TOML takes a key only
    /// once, so a list is given whole, to replace the one that is there.
    fn line_granting(&self, _allow: &Allow, _permission: &Permission) -> String {
        String::new()
    }

    /// Whether that line has a placeholder for the operator to fill in, so that `provider add`
    /// cannot write it for them.
    fn needs_operator_value(&self) -> bool {
        false
    }

    /// Returns what `provider add` tells an operator who has just granted `permission`.
    fn advice(&self, _permission: &Permission) -> Option<String> {
        None
    }

    /// Copies into `trial` what an upgrade may need in order to start. The operator has not yet
    /// consented, so this must give it no way to change or send anything.
    fn lend_for_trial(&self, _allow: &Allow, _trial: &mut Allow) {}

    /// Grants `permission` for `provider check`, if scratch data can stand in for the real thing.
    /// `scratch` is an unused path where a directory may be made.
    fn add_stand_in(
        &self,
        _allow: &mut Allow,
        _permission: &Permission,
        _scratch: &Path,
    ) -> Result<()> {
        Ok(())
    }

    /// Returns the paths of the host that its keys name, so that the config can resolve them.
    fn paths_mut<'a>(&self, _allow: &'a mut Allow) -> Vec<&'a mut PathBuf> {
        Vec::new()
    }

    /// Adds the files that hold its secrets to those that no caller or guest may reach.
    fn add_own_files(&self, _allow: &Allow, _own_files: &mut OwnFiles) {}

    /// Returns the first of `own_files` that it would let the guest read or replace.
    fn exposed_file(&self, _allow: &Allow, _own_files: &OwnFiles) -> Option<PathBuf> {
        None
    }

    /// Resolves the links in its paths, and refuses a path that may not be granted. This is the
    /// first step of loading a plugin.
    fn canonicalize(&self, _allow: &mut Allow, _services: &Services) -> Result<()> {
        Ok(())
    }

    /// Refuses to load a plugin whose grant is malformed, or is one that this host cannot honour.
    fn check(&self, _allow: &Allow, _services: &Services) -> Result<()> {
        Ok(())
    }

    /// Returns whose data it lets the guest reach. This is not asked of a capability that has keys
    /// while none of them is set. The default is the safe mistake.
    fn sharing(&self, _allow: &Allow) -> Sharing {
        Sharing::Shared
    }

    /// Whether it lets the guest see data that belongs to its caller alone. An outside plugin then
    /// gets a new instance for each call by default, so that it cannot show that data to another.
    fn exposes_callers_data(&self, _allow: &Allow) -> bool {
        false
    }

    /// Whether it lets the guest act with its caller's own authority. An instance then only ever
    /// serves one caller, whatever the config says.
    fn acts_as_caller(&self, _allow: &Allow) -> bool {
        false
    }
}

/// What a capability keeps for a plugin, from its load on. It is in [`PluginGrants::states`].
trait PerPlugin: Sized {
    fn load(allow: &Allow, limits: &ProviderLimits, services: &Services) -> Result<Self>;
}

/// What a capability keeps for each instance. It is in [`Guest::states`].
trait PerInstance {
    fn new(grants: &Arc<PluginGrants>) -> Self;
}

/// The imports that a capability serves.
pub(super) struct Imports {
    /// What their names start with.
    prefix: &'static str,
    /// What `provider inspect` calls them.
    label: &'static str,
}

/// The imports that only bundled providers can use.
const PRIVATE_IMPORTS: Imports = Imports {
    prefix: "alcove:private/",
    label: "private (never granted)",
};

/// Whose data a capability lets a guest reach, from the narrowest to the widest.
///
/// If a provider keeps nothing itself and reaches only its caller's data, one URI names a different
/// resource for each caller. Their locks and their watches are then kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sharing {
    /// It reaches nothing that can change.
    NoData,
    /// Each caller reaches their own data.
    PerCaller,
    /// Each caller reaches what they may themselves, some of which others may reach too.
    AsCaller,
    /// Callers may reach the same data.
    Shared,
}

/// Returns what `provider inspect` calls the capability that serves the import `name`.
pub(crate) fn import_label(name: &str) -> Option<&'static str> {
    CAPABILITIES
        .iter()
        .map(|capability| capability.imports())
        .find(|imports| name.starts_with(imports.prefix))
        .map(|imports| imports.label)
}

/// Returns the line of TOML that sets `key` to `entries`.
fn list_line<T: Serialize>(key: &str, entries: &[T]) -> String {
    match toml::Value::try_from(entries) {
        Ok(list) => format!("{key} = {list}"),
        // A program that embeds the host can name a path that is not UTF-8.
        Err(_) => format!("{key} = [...]"),
    }
}

/// Returns `text` as a TOML string. JSON's quoting is used, which TOML's basic strings can read.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
