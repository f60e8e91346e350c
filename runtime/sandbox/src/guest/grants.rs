//! What a loaded plugin is granted, and the advice that the log gives when it is denied something.

use std::collections::HashSet;
use std::sync::Arc;

use alcove_core::access::RulesId;
use alcove_core::resource::{Caller, Error, Result};
use alcove_core::text::truncated;
use parking_lot::Mutex;

use super::capability::{Allow, CAPABILITIES, PluginStates, Sharing};
use super::incidents::{Incidents, Remedy};
use super::permission::Permission;
use super::plugin::Settings;
use super::tenant::Tenant;
use crate::abi::host::Level;
use crate::bundled::{self, Privilege};
use crate::engine::Log;
use crate::limits::ProviderLimits;
use crate::services::Services;
use crate::source::Source;

/// The number of denials that are remembered as logged. A guest chooses what it is denied, and so
/// how many different denials there are.
const MAX_LOGGED_DENIALS: usize = 256;

/// The bytes of a denial that are remembered, for the same reason.
const MAX_DENIAL: usize = 1024;

/// What one plugin is granted. It is checked once, at load, and shared by all its instances.
pub(crate) struct PluginGrants {
    /// The plugin's first scheme, which names it in messages.
    pub name: String,
    pub(super) schemes: Vec<String>,
    pub limits: ProviderLimits,
    pub services: Arc<Services>,
    pub log: Arc<Log>,
    /// The plugin's `config` table, as JSON.
    pub(super) config: String,
    pub(super) source: Source,
    pub allow: Allow,
    pub(super) states: PluginStates,
    /// Whether the guest can act with its caller's own authority.
    pub acts_as_caller: bool,
    /// The origins that get each person's own secret.
    pub personal_origins: Vec<String>,
    keeps_callers_apart: bool,
    sharing: Sharing,
    /// What the latest build asks for.
    asks: Mutex<Vec<Permission>>,
    pub denials: Incidents,
    logged_denials: Mutex<HashSet<String>>,
}

impl PluginGrants {
    pub fn new(settings: &Settings, schemes: &[String], services: Arc<Services>) -> Result<Self> {
        let name = schemes.first().map_or("", String::as_str);
        let mut allow = settings.allow.clone();
        for capability in CAPABILITIES {
            capability.canonicalize(&mut allow, &services)?;
        }
        for capability in CAPABILITIES {
            capability.check(&allow, &services)?;
        }

        let states = PluginStates::load(&allow, &settings.limits, &services)?;
        let acts_as_caller = allow.acts_as_caller();
        let is_fresh = settings.fresh_per_call == Some(true);
        Ok(Self {
            name: name.to_owned(),
            schemes: schemes.to_vec(),
            limits: settings.limits.clone(),
            services,
            log: Log::new(name, settings.limits.log),
            config: serde_json::Value::from(settings.config.clone()).to_string(),
            source: settings.source.clone(),
            personal_origins: states.http.personal_origins(),
            states,
            acts_as_caller,
            keeps_callers_apart: acts_as_caller || is_fresh || allow.exposes_callers_data(),
            sharing: allow.sharing(),
            allow,
            asks: Mutex::default(),
            denials: Incidents::default(),
            logged_denials: Mutex::default(),
        })
    }

    /// Whether what the guest keeps for one caller must not reach another.
    pub(super) fn keeps_callers_apart(&self) -> bool {
        self.keeps_callers_apart
    }

    /// Returns the tenant that `caller` is, if the plugin's callers are kept apart.
    pub fn tenant_of(&self, caller: &Caller) -> Option<Tenant> {
        let secrets = self.services.secrets.as_ref();
        let secrets = secrets.filter(|_| !self.personal_origins.is_empty());
        self.keeps_callers_apart.then(|| Tenant {
            rules: RulesId::of(caller),
            secrets_generation: secrets.map_or(0, |secrets| secrets.generation(caller.id())),
        })
    }

    /// Whether the guest serves its caller's Home just as the host gives it.
    pub fn mirrors_homes(&self) -> bool {
        self.source.has_privilege(Privilege::MirrorsHomes)
    }

    /// Whether the guest may call other resources.
    pub fn has_resources(&self) -> bool {
        !self.states.resources.is_empty()
    }

    /// Empties the cache, whose entries another build could misread.
    pub fn clear_cache(&self) {
        self.states.cache.clear();
    }

    /// Whether the plugin can reach data that is the same whoever is calling.
    pub fn reaches_shared_data(&self) -> bool {
        self.sharing == Sharing::Shared
    }

    /// Whether the plugin can reach its caller's own data, and none that callers share.
    pub fn reaches_only_callers_data(&self) -> bool {
        self.sharing == Sharing::PerCaller
    }

    /// Notes what a new build asks for, and logs whatever of that is not granted.
    pub fn set_asks(&self, asks: Vec<Permission>) {
        for permission in asks.iter().filter(|ask| !self.allow.covers(ask)) {
            self.advise(
                &format!("it asks for {permission}, which is not granted"),
                &self.allow.line_granting(permission),
            );
        }
        *self.asks.lock() = asks;
    }

    pub fn asks(&self) -> Vec<Permission> {
        self.asks.lock().clone()
    }

    /// Logs that the guest tried to use a permission which it is not granted, and returns the error
    /// for the guest.
    pub(super) fn deny(&self, permission: &Permission) -> Error {
        self.log_denial(
            &format!("it was denied {permission}"),
            &self.allow.line_granting(permission),
        );
        Error::denied(format!(
            "the {}: provider is not granted {permission}; the daemon's log says how to allow it",
            self.name
        ))
    }

    /// Notes that the guest was denied something, with the line of config that would allow it.
    pub(super) fn log_denial(&self, denial: &str, line: &str) {
        let remedy = Remedy::allow(line.to_owned());
        self.denials.record(denial, Some(remedy));
        self.advise(denial, line);
    }

    /// Logs, once, the line of config that would end a denial.
    fn advise(&self, denial: &str, line: &str) {
        let advice = format!("{denial}. To allow it, put this under its [plugins.allow]: `{line}`");
        self.log_once(denial, &advice);
    }

    /// Logs `message`, unless one about the same `denial` has been logged.
    pub fn log_once(&self, denial: &str, message: &str) {
        let mut logged = self.logged_denials.lock();
        if logged.len() >= MAX_LOGGED_DENIALS {
            logged.clear();
        }

        let key = truncated(denial.to_owned(), MAX_DENIAL);
        if logged.contains(&key) {
            return;
        }

        let was_logged = self.log.line(Level::Warn, message);
        if was_logged {
            logged.insert(key);
        }
    }

    /// Returns the service behind a private import, if this plugin is the bundled provider that has
    /// `privilege` and the host has that service.
    pub(super) fn privileged<T: ?Sized>(
        &self,
        privilege: Privilege,
        service: &Option<Arc<T>>,
    ) -> Result<Arc<T>> {
        match service {
            Some(service) if self.source.has_privilege(privilege) => Ok(service.clone()),
            _ => Err(Error::denied(format!(
                "only builtin:{} may use this import, on a host that has its data",
                bundled::holder_of(privilege)
            ))),
        }
    }
}
