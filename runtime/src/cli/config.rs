//! The config file, and the flags that say where it and the daemon's other files are.

use std::env;
use std::path::{self, Path, PathBuf};

use alcove_client::data_dir::{DataDir, xdg_directory};
use alcove_core::fs::{read_text, real_path};
use alcove_core::resource::{Error, Limits, Result};
use clap::Args;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::homes::HomesConfig;
use crate::host::{CommandOptions, Purpose};
use crate::rpc::Console;
use crate::{Builder, Host, Plugin};

/// The name of the config in its folder, unless a flag or the environment gives another.
pub(super) const CONFIG_NAME: &str = "alcove.toml";

/// The contents of `alcove.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    /// The address to listen on.
    pub host: Option<String>,
    pub port: Option<u16>,
    /// The PEM certificate chain with which to serve `wss://`.
    pub tls_cert: Option<PathBuf>,
    /// Its PEM private key.
    pub tls_key: Option<PathBuf>,
    /// The directories where clients start. They are no boundary.
    pub paths: Vec<PathBuf>,
    /// The users file.
    pub users: Option<PathBuf>,
    /// The role of that file which `user add` gives a new person for whom it is told none.
    pub default_role: Option<String>,
    pub plugins: Vec<Plugin>,
    pub limits: Limits,
    pub files: FilesConfig,
    pub homes: Option<HomesConfig>,
    usage: UsageConfig,
    /// Whether metrics are on, as they are by default.
    metrics: Option<bool>,
    /// Whether the audit is on, as it is by default.
    audit: Option<bool>,
    /// Whether `/console` is served, as it is by default in a build that has it.
    console: Option<bool>,
}

/// The `[files]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FilesConfig {
    /// Where `file:` ends for everybody. An empty list turns it off, and the default is no end.
    pub roots: Option<Vec<PathBuf>>,
}

/// The `[usage]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct UsageConfig {
    /// The name of the time zone in which the ledger's days begin. The default is UTC.
    timezone: Option<String>,
}

impl Config {
    /// Returns the users file, for a command that needs one.
    pub fn users_file(&self) -> Result<&Path> {
        self.users.as_deref().ok_or_else(|| {
            Error::invalid(
                "no users file is named: run `alcove init`, give --users FILE, \
                 or set `users` in the config",
            )
        })
    }

    /// Returns whether to serve the console, and refuses to promise one that the build lacks.
    pub fn console(&self) -> Result<Console> {
        match self.console {
            #[cfg(feature = "console")]
            None | Some(true) => Ok(Console::On),
            #[cfg(not(feature = "console"))]
            Some(true) => Err(Error::unsupported(
                "`console = true` needs an Alcove that was built with the console feature",
            )),
            _ => Ok(Console::Off),
        }
    }

    /// Parses `text`, the contents of `file`. Relative paths start from that file's folder.
    pub fn parse(text: &str, file: &Path) -> Result<Self> {
        let mut config: Self =
            toml::from_str(text).map_err(|error| parse_error(&error, text, file))?;

        let in_file = |error: Error| error.context(file.display());
        if config.tls_cert.is_some() != config.tls_key.is_some() {
            let error = Error::invalid("give both tls_cert and tls_key, or neither");
            return Err(in_file(error));
        }

        let absolute = path::absolute(file).map_err(Error::at(file))?;
        let folder = absolute.parent().unwrap_or(&absolute);
        config.resolve_paths(folder).map_err(in_file)?;
        Ok(config)
    }

    /// Makes every path absolute, for a config that is in `folder`.
    fn resolve_paths(&mut self, folder: &Path) -> Result<()> {
        let mut paths: Vec<&mut PathBuf> = self.paths.iter_mut().collect();
        paths.extend(&mut self.tls_cert);
        paths.extend(&mut self.tls_key);
        paths.extend(&mut self.users);
        if let Some(homes) = &mut self.homes {
            paths.extend(homes.paths_mut());
        }
        paths.extend(self.files.roots.iter_mut().flatten());
        for path in paths {
            *path = resolve_path(path, folder)?;
        }

        for plugin in &mut self.plugins {
            plugin.resolve_paths(&|path| resolve_path(path, folder))?;
        }
        Ok(())
    }
}

/// Returns what a path means in a config that is in `folder`. A first name of `~` is the home
/// directory, and any other relative path starts from `folder`.
fn resolve_path(path: &Path, folder: &Path) -> Result<PathBuf> {
    let literal = folder.join(path);
    let shown = path.display();

    let Ok(in_home) = path.strip_prefix("~") else {
        // A shell would take `~ana/homes` for Ana's, and nobody wants a new folder named `~ana`.
        if let Some(first) = path.iter().next()
            && first.as_encoded_bytes().starts_with(b"~")
            && !folder.join(first).exists()
        {
            return Err(Error::invalid(format!(
                "{shown}: only ~ alone is a home directory; write the whole path, or ./{shown}"
            )));
        }
        return Ok(literal);
    };

    let Some(mut resolved) = env::home_dir().filter(|home| home.is_absolute()) else {
        return Err(Error::invalid(format!(
            "{shown}: there is no home directory; set HOME, or write the whole path"
        )));
    };
    resolved.extend(in_home);
    if literal.exists() {
        let literal = literal.display();
        tracing::warn!("{shown} is in the home directory; for {literal}, write ./{shown}");
    }
    Ok(resolved)
}

/// Returns an error with the parser's message and the number of the line.
///
/// The parser's own error quotes the line, which may hold a secret, so it is not kept.
fn parse_error(error: &toml::de::Error, text: &str, file: &Path) -> Error {
    let offset = error.span().map_or(0, |span| span.start);
    let before = &text.as_bytes()[..offset];
    let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();

    let file = file.display();
    Error::invalid(format!("{file}, line {line}: {}", error.message()))
}

impl UsageConfig {
    fn time_zone(&self) -> Result<TimeZone> {
        let Some(name) = &self.timezone else {
            return Ok(TimeZone::UTC);
        };
        TimeZone::get(name)
            .map_err(|error| Error::invalid(format!("usage.timezone: {error}")).with_source(error))
    }
}

// The flags that locate the config, the data directory and the users file. Most commands take them.
#[derive(Args, Default)]
pub(super) struct Locations {
    /// The config [default: ~/.config/alcove/alcove.toml, if it is there]
    #[arg(long, value_name = "FILE", env = "ALCOVE_CONFIG")]
    pub config: Option<PathBuf>,
    /// For the token, compiled code, usage and Homes [default: ~/.local/share/alcove]
    #[arg(long, value_name = "DIR", env = "ALCOVE_DATA_DIR")]
    pub data_dir: Option<PathBuf>,
    /// The users file; without one, no grant is checked
    #[arg(long, value_name = "FILE")]
    pub users: Option<PathBuf>,
}

impl Locations {
    /// Returns the path of the config, which need not exist.
    pub fn config_file(&self) -> Result<PathBuf> {
        match &self.config {
            Some(file) => Ok(file.clone()),
            None => Ok(xdg_directory("XDG_CONFIG_HOME", ".config")?.join(CONFIG_NAME)),
        }
    }

    pub fn data_dir(&self) -> Result<DataDir> {
        DataDir::new(self.data_dir.clone())
    }

    /// Reads the config. The flag `--users` wins over the file's `users`.
    ///
    /// A config that was named must exist, but the default one may be missing.
    pub fn load(&self) -> Result<Config> {
        let mut config = match self.config_file() {
            Ok(file) if self.config.is_some() || file.exists() => {
                Config::parse(&read_text(&file)?, &file)?
            }
            _ => Config::default(),
        };

        if let Some(users) = &self.users {
            // The role is one of the config's own users file.
            if config
                .users
                .as_deref()
                .is_some_and(|own| real_path(own) != real_path(users))
            {
                config.default_role = None;
            }
            config.users = Some(users.clone());
        }
        Ok(config)
    }

    /// Returns a builder with these locations and the config's settings, but no store or plugin.
    pub fn builder(&self, config: &Config, purpose: Purpose) -> Result<Builder> {
        let mut builder = Host::builder()
            .data_dir(self.data_dir()?.path)
            .limits(config.limits.clone());
        if let Ok(file) = self.config_file() {
            builder = builder.protect(file);
        }
        if let Some(file) = &config.users {
            builder = builder.users(file);
        }

        Ok(builder.options(CommandOptions {
            purpose,
            compile_in_child: true,
            metrics: config.metrics.unwrap_or(true),
            audit: config.audit.unwrap_or(true),
            usage_zone: config.usage.time_zone()?,
        }))
    }

    /// Returns a host of one plugin, for a command that works with or without a running daemon.
    pub async fn host_for_command(&self, config: &Config, plugin: Plugin) -> Result<Host> {
        let builder = self.builder(config, Purpose::OneCommand)?;
        builder.plugin(plugin).build().await
    }
}
