//! What a guest may reach beyond itself: a module for each capability, and none by default.

mod address;
mod ask;
mod dirs;
#[cfg_attr(not(feature = "files-bridge"), path = "no_files.rs")]
mod files;
#[cfg(feature = "files-bridge")]
mod home_feed;
mod http;
mod ledger;
mod listing;
mod people;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use wasmtime_wasi::WasiCtxBuilder;

pub use self::ask::Permission;
pub use self::dirs::Mount;
pub(super) use self::dirs::link_over_wasi;
pub use self::http::HttpEntry;
use self::http::HttpGrant;
pub(super) use self::http::Outbound;
use super::abi::host::Level;
use super::log::Log;
use super::plugin::Settings;
use super::{ProviderLimits, Services, Source};
use alcove_core::resource::{Error, Result};
use alcove_core::text::truncated;
use alcove_storage::access::Folders;

/// A guest chooses what it is denied, and so how many different denials there are.
const MAX_REMEMBERED: usize = 256;
const MAX_DENIAL: usize = 1024;

/// The `[plugins.allow]` table.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Allow {
    pub home: bool,
    pub caller_home: bool,
    pub teams: BTreeMap<String, Folders>,
    pub dirs: Vec<Mount>,
    pub env: BTreeMap<String, String>,
    pub http: Vec<HttpEntry>,
}

impl Allow {
    pub fn covers(&self, ask: &Permission) -> bool {
        match ask {
            Permission::Home => self.home,
            Permission::CallerHome => self.caller_home,
            Permission::Team(name) => self.teams.contains_key(name),
            Permission::Dir { guest, write } => self
                .dirs
                .iter()
                .any(|mount| mount.guest == *guest && (mount.write || !write)),
            Permission::Env(name) => self.env.contains_key(name),
            Permission::Http(origin) => self
                .http
                .iter()
                .any(|entry| http::origin(&entry.origin).is_ok_and(|given| given == *origin)),
        }
    }

    /// All that it grants.
    pub fn asks(&self) -> Vec<Permission> {
        let homes = [
            self.home.then_some(Permission::Home),
            self.caller_home.then_some(Permission::CallerHome),
        ];
        let teams = self.teams.keys().cloned().map(Permission::Team);
        let dirs = self.dirs.iter().map(|mount| Permission::Dir {
            guest: mount.guest.clone(),
            write: mount.write,
        });
        let origins = self
            .http
            .iter()
            .filter_map(|entry| http::origin(&entry.origin).ok())
            .map(Permission::Http);
        let variables = self.env.keys().cloned().map(Permission::Env);
        homes
            .into_iter()
            .flatten()
            .chain(teams)
            .chain(dirs)
            .chain(variables)
            .chain(origins)
            .collect()
    }

    pub fn needs_homes(&self) -> bool {
        self.home || self.caller_home || !self.teams.is_empty()
    }
}

/// What one plugin is granted, checked once at load and shared by its instances.
pub(super) struct Grants {
    /// Its first scheme.
    pub name: String,
    pub limits: ProviderLimits,
    pub services: Arc<Services>,
    pub log: Arc<Log>,
    pub config: String,
    source: Source,
    allow: Allow,
    http: HttpGrant,
    denied: Mutex<HashSet<String>>,
}

impl Grants {
    pub fn new(settings: &Settings, name: &str, services: Arc<Services>) -> Result<Self> {
        let mut allow = settings.allow.clone();
        allow
            .dirs
            .iter_mut()
            .try_for_each(|mount| mount.settle(&services.own_files))?;
        allow.teams.values().try_for_each(Folders::check)?;
        if allow.needs_homes() && !services.keeps_homes() {
            return Err(Error::invalid(
                "it is granted a Home, and this host keeps none: give the host Homes or a data directory",
            ));
        }
        Ok(Self {
            name: name.to_owned(),
            limits: settings.limits.clone(),
            log: Log::new(name, settings.limits.log),
            config: serde_json::Value::from(settings.config.clone()).to_string(),
            source: settings.source.clone(),
            http: HttpGrant::new(&allow.http, &settings.limits)?,
            allow,
            services,
            denied: Mutex::default(),
        })
    }

    pub fn apply(&self, wasi: &mut WasiCtxBuilder) -> Result<()> {
        self.allow
            .env
            .iter()
            .for_each(|(name, value)| _ = wasi.env(name, value));
        self.allow
            .dirs
            .iter()
            .try_for_each(|mount| mount.open(wasi))
    }

    /// Blocks.
    pub fn reread_secrets(&self) -> Result<()> {
        self.http.reread_secrets()
    }

    pub fn reaches_only_callers_home(&self) -> bool {
        let Allow {
            home,
            caller_home,
            teams,
            dirs,
            env: _,
            http,
        } = &self.allow;
        *caller_home && !home && teams.is_empty() && dirs.is_empty() && http.is_empty()
    }

    pub fn note_unmet(&self, ask: &Permission) {
        self.advise(
            format!("it asks for {ask}, which is not granted"),
            &ask.line_beside(&self.allow),
        );
    }

    fn deny(&self, ask: &Permission) -> Error {
        self.advise(
            format!("it was denied {ask}"),
            &ask.line_beside(&self.allow),
        );
        Error::denied(format!(
            "the {}: provider is not granted {ask}; the daemon's log says how to allow it",
            self.name
        ))
    }

    /// Logs a denial, once, with the line that would allow it.
    fn advise(&self, denial: String, line: &str) {
        let mut denied = self.denied.lock();
        if denied.len() >= MAX_REMEMBERED {
            denied.clear();
        }
        let advice =
            || format!("{denial}. To allow it, put this under its [plugins.allow]: `{line}`");
        let key = truncated(denial.clone(), MAX_DENIAL);
        if !denied.contains(&key) && self.log.line(Level::Warn, &advice()) {
            denied.insert(key);
        }
    }

    /// The private imports are each one bundled provider's alone.
    fn private<'a, T>(
        &self,
        privilege: crate::Privilege,
        service: &'a Option<Arc<T>>,
    ) -> Result<&'a Arc<T>> {
        let owner = crate::bundled::holder_of(privilege);
        let refusal = || {
            Error::denied(format!(
                "only builtin:{owner} may use this import, on a host that has its data"
            ))
        };
        service
            .as_ref()
            .filter(|_| self.source.has_privilege(privilege))
            .ok_or_else(refusal)
    }
}
