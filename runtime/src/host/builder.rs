//! Puts a host together.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use alcove_core::fs::OwnFiles;
use alcove_core::resource::{Error, Limits, Result};
use alcove_core::sync::Budget;
use alcove_sandbox::{Compiler, MemoryBudget, Plugin, Privilege, Provider, Services};
use alcove_storage::access::Users;
#[cfg(feature = "files-bridge")]
use alcove_storage::bridge::{DirStore, Homes};
use alcove_storage::credentials::PersonalSecrets;
use alcove_storage::file::FileStore;
use alcove_storage::tokens::Tokens;
use alcove_storage::usage::Ledger;
use arc_swap::ArcSwap;
use jiff::tz::TimeZone;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::audit::Audit;
use super::connections::Connections;
use super::cursors::Cursors;
use super::files::Files;
use super::metrics::Metrics;
use super::own_files::GuardedFiles;
use super::plugins::check_schemes_are_free;
use super::policies::PolicyRows;
use super::router::Router;
use super::search::Searches;
use super::{Host, Inner};
use crate::watch::Watches;

/// Puts a [`Host`] together.
#[derive(Default)]
#[must_use]
pub struct Builder {
    files: Option<Files>,
    plugins: Vec<Plugin>,
    users: Option<PathBuf>,
    data_dir: Option<PathBuf>,
    limits: Limits,
    own_files: OwnFiles,
    #[cfg(feature = "files-bridge")]
    homes: Option<Homes>,
    options: CommandOptions,
}

/// The settings that only the commands have. The default is what an embedder gets.
pub(crate) struct CommandOptions {
    pub purpose: Purpose,
    /// Whether to compile in a child process, which can be held to limits.
    pub compile_in_child: bool,
    pub metrics: bool,
    pub audit: bool,
    /// Where the ledger's days begin.
    pub usage_zone: TimeZone,
}

impl Default for CommandOptions {
    fn default() -> Self {
        Self {
            purpose: Purpose::Serve,
            compile_in_child: false,
            metrics: true,
            audit: true,
            usage_zone: TimeZone::UTC,
        }
    }
}

/// What a host is built for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Serve,
    /// It runs one command, perhaps beside a daemon. So it loads only the plugins that it lists,
    /// opens no Homes and charges nobody.
    OneCommand,
    /// It loads all that a daemon would, to find what is wrong with a config, and writes nothing.
    CheckConfig,
    /// It serves a provider to the behaviour suite, and leaves a whole write's conditions to the
    /// guest, to find out whether the guest honours them.
    CheckProvider,
}

impl Builder {
    /// Serves `file:`.
    pub fn files(mut self, files: Files) -> Self {
        self.files = Some(files);
        self
    }

    /// Adds a provider. It is compiled in this process, with no limit on the time or memory that
    /// takes.
    pub fn plugin(mut self, plugin: Plugin) -> Self {
        self.plugins.push(plugin);
        self
    }

    /// Gates every call by the people in this users file, which need not exist yet. Adds `user:`,
    /// `team:`, `project:` and `role:`; with a data directory `usage:`; and with Homes `policy:`.
    pub fn users(mut self, file: impl Into<PathBuf>) -> Self {
        self.users = Some(file.into());
        self
    }

    /// Where compiled code, the usage ledger, narrowed tokens, people's secrets and, by default,
    /// Homes are kept. Whoever can write there can run code in this process.
    pub fn data_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.data_dir = Some(directory.into());
        self
    }

    /// Keeps Homes there instead of under the data directory.
    #[cfg(feature = "files-bridge")]
    pub fn homes(mut self, homes: Homes) -> Self {
        self.homes = Some(homes);
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Closes a file or directory of yours, such as a secret, to people and to plugins' mounts.
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.own_files.add(path.as_ref());
        self
    }

    #[cfg(feature = "cli")]
    pub(crate) fn options(mut self, options: CommandOptions) -> Self {
        self.options = options;
        self
    }

    /// Loads and checks every plugin. The error names the one that failed, and what to do.
    pub async fn build(mut self) -> Result<Host> {
        self.check_privileges()?;
        let file_bounds = self.files.clone().unwrap_or_default().bounds()?;
        let policies = Arc::<PolicyRows>::default();
        let services = Arc::new(self.open_services(&policies).await?);
        let ledger = match self.options.purpose {
            Purpose::OneCommand | Purpose::CheckConfig => None,
            Purpose::Serve | Purpose::CheckProvider => services.ledger.clone(),
        };

        let mut files = None;
        if self.files.as_ref().is_some_and(Files::is_served) {
            files = Some(self.open_files(&services).await?);
        }
        let router = Router::new(files.clone().map(|store| store as _), ledger.is_some());
        router.set_providers(self.load_providers(&services).await?);

        let budget = match self.users {
            Some(_) => Budget::for_people(&self.limits),
            None => Budget::for_operator_alone(&self.limits),
        };
        let own_files = OwnFiles::clone(&services.own_files.load());
        let inner = Inner {
            router,
            audit: Audit {
                is_on: self.options.audit,
            },
            tokens: Tokens::new(self.in_data_dir("tokens.json"), services.users.clone()),
            metrics: self.options.metrics.then(Metrics::new),
            services,
            files: files.map(|store| GuardedFiles::new(store, own_files)),
            waits: Arc::default(),
            policies,
            budget,
            watches: Watches::new(&self.limits),
            file_bounds,
            cursors: Cursors::default(),
            searches: Searches::default(),
            #[cfg(feature = "console")]
            browsers: super::console::BrowserSessions::default(),
            connections: Connections::new(self.limits.connections),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        let host = Host {
            inner: Arc::new(inner),
        };
        host.open_to_guests();
        host.follow_secret_files();
        host.start_following_policies().await;
        if let Some(ledger) = ledger {
            host.start_appending_usage(ledger);
        }
        Ok(host)
    }

    fn plugin_with(&self, privilege: Privilege) -> Option<&Plugin> {
        self.plugins
            .iter()
            .find(|plugin| plugin.source().has_privilege(privilege))
    }

    /// Refuses a bundled provider whose data this host will not have.
    fn check_privileges(&self) -> Result<()> {
        let lacking = |plugin: &Plugin, what| {
            Err(Error::invalid(format!("{} needs {what}", plugin.source())))
        };
        if self.users.is_none()
            && let Some(plugin) = self.plugin_with(Privilege::UsersFile)
        {
            return lacking(plugin, "a users file");
        }
        if self.data_dir.is_none()
            && let Some(plugin) = self.plugin_with(Privilege::Ledger)
        {
            return lacking(plugin, "a data directory");
        }
        Ok(())
    }

    fn in_data_dir(&self, name: &str) -> Option<PathBuf> {
        Some(self.data_dir.as_ref()?.join(name))
    }

    /// Opens what the host lends to its providers.
    async fn open_services(&mut self, policies: &Arc<PolicyRows>) -> Result<Services> {
        let users = self.users.clone().map(Users::new);
        self.protect_own_files(users.as_deref());
        #[cfg(feature = "files-bridge")]
        let homes = self.open_homes(users.clone()).await?;

        let mut ledger = None;
        if (users.is_some() || self.plugin_with(Privilege::Ledger).is_some())
            && let Some(directory) = self.in_data_dir("usage")
        {
            let zone = self.options.usage_zone.clone();
            ledger = Some(Arc::new(Ledger::new(directory, zone)));
        }

        let secrets = self.in_data_dir("secrets").map(PersonalSecrets::new);
        Ok(Services {
            limits: self.limits.clone(),
            own_files: ArcSwap::from_pointee(std::mem::take(&mut self.own_files)),
            compiler: self.compiler(),
            memory: MemoryBudget::new(self.limits.guest_memory),
            leaves_conditions_to_guest: self.options.purpose == Purpose::CheckProvider,
            refuses_bad_names: self.options.purpose == Purpose::CheckProvider,
            users,
            ledger,
            policies: policies.enforcer(),
            secrets: secrets.map(Arc::new),
            pipeline: OnceLock::new(),
            #[cfg(feature = "files-bridge")]
            homes,
        })
    }

    fn compiler(&self) -> Compiler {
        let compiler = Compiler::new(self.in_data_dir("compiled"), self.options.compile_in_child);
        if self.options.purpose == Purpose::CheckConfig {
            return compiler.only_reading_cache();
        }
        compiler
    }

    fn protect_own_files(&mut self, users: Option<&Users>) {
        if let Some(data_dir) = &self.data_dir {
            self.own_files.add(data_dir);
        }
        if let Ok(program) = std::env::current_exe() {
            self.own_files.add(&program);
        }
        for plugin in &self.plugins {
            plugin.add_own_files(&mut self.own_files);
        }
        if let Some(users) = users {
            users.add_own_files(&mut self.own_files);
        }
    }

    #[cfg(feature = "files-bridge")]
    async fn open_homes(&mut self, users: Option<Arc<Users>>) -> Result<Option<Homes>> {
        let homes = match (self.homes.take(), self.in_data_dir("homes")) {
            (Some(given), _) => given,
            (None, Some(directory)) if self.options.purpose != Purpose::OneCommand => {
                Homes::open(DirStore::open(directory)?).await?
            }
            (None, _) => return Ok(None),
        };

        let homes = homes.for_host(&self.limits, users);
        if let Some(directory) = homes.directory() {
            self.own_files.add(directory);
        }
        Ok(Some(homes))
    }

    async fn open_files(&self, services: &Services) -> Result<Arc<FileStore>> {
        let journal = match self.options.purpose {
            // Opening the journal finishes or undoes the changes that a kill cut off.
            Purpose::CheckConfig => None,
            _ => self.in_data_dir("journal"),
        };
        let own_files = OwnFiles::clone(&services.own_files.load());
        let store = FileStore::open(self.limits.clone(), own_files, journal).await?;
        Ok(Arc::new(store))
    }

    /// Loads the providers that come with a users file, and then those that were listed.
    async fn load_providers(&mut self, services: &Arc<Services>) -> Result<Vec<Arc<Provider>>> {
        let mut plugins = Vec::new();
        if self.users.is_some() && self.options.purpose != Purpose::OneCommand {
            plugins = Plugin::automatic(services, &self.plugins);
        }
        plugins.append(&mut self.plugins);

        let mut providers = Vec::new();
        for plugin in plugins {
            let provider = Provider::load(plugin, services.clone()).await?;
            check_schemes_are_free(&provider, &providers)?;
            providers.push(provider);
        }
        Ok(providers)
    }
}
