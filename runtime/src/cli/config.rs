//! The config file, and the flags that say where things are.

use std::path::{Path, PathBuf};

use clap::Args;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::homes::HomesConfig;
use crate::host::{CommandOptions, Purpose};
use crate::{Builder, Host, Plugin};
use alcove_client::data_dir::{DataDir, xdg};
use alcove_core::fs::read_text;
use alcove_core::resource::{Error, Limits, Result};

#[derive(Args, Default)]
pub(super) struct Places {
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

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    pub paths: Vec<PathBuf>,
    pub users: Option<PathBuf>,
    pub plugins: Vec<Plugin>,
    pub limits: Limits,
    pub homes: Option<HomesConfig>,
    usage: UsageConfig,
    metrics: Option<bool>,
    audit: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct UsageConfig {
    timezone: Option<String>,
}

impl Config {
    /// `text` is that of `file`, from whose folder its relative paths start.
    pub fn parse(text: &str, file: &Path) -> Result<Self> {
        let mut config: Self = toml::from_str(text).map_err(|error| {
            // The message alone: the line itself may hold a secret.
            let line = error.span().map_or(1, |span| {
                text.as_bytes()[..span.start]
                    .split(|&byte| byte == b'\n')
                    .count()
            });
            Error::invalid(format!(
                "{}, line {line}: {}",
                file.display(),
                error.message()
            ))
        })?;
        let file = std::path::absolute(file).map_err(Error::at(file))?;
        let folder = file.parent().unwrap_or(&file);
        let homes = config.homes.iter_mut().flat_map(HomesConfig::paths);
        config
            .paths
            .iter_mut()
            .chain(&mut config.users)
            .chain(homes)
            .for_each(|path| *path = folder.join(&path));
        config
            .plugins
            .iter_mut()
            .for_each(|plugin| plugin.anchor(folder));
        Ok(config)
    }
}

impl Places {
    pub fn config_file(&self) -> Result<PathBuf> {
        self.config.clone().map_or_else(
            || Ok(xdg("XDG_CONFIG_HOME", ".config")?.join("alcove.toml")),
            Ok,
        )
    }

    pub fn data_dir(&self) -> Result<DataDir> {
        DataDir::new(self.data_dir.clone())
    }

    /// A flag wins over the file.
    pub fn load(&self) -> Result<Config> {
        let file = self
            .config_file()
            .ok()
            .filter(|file| self.config.is_some() || file.exists());
        let mut config = file
            .map(|file| Config::parse(&read_text(&file)?, &file))
            .transpose()?
            .unwrap_or_default();
        config.users = self.users.clone().or(config.users);
        Ok(config)
    }

    /// A host with these places and settings, and no store or plugin yet.
    pub fn builder(&self, config: &Config, purpose: Purpose) -> Result<Builder> {
        let mut builder = Host::builder()
            .data_dir(self.data_dir()?.0)
            .limits(config.limits.clone());
        builder = self
            .config_file()
            .into_iter()
            .fold(builder, Builder::protect);
        builder = config.users.iter().fold(builder, Builder::users);
        let zone = config
            .usage
            .timezone
            .as_deref()
            .map(TimeZone::get)
            .transpose();
        let zone = zone.map_err(|error| Error::invalid(format!("usage.timezone: {error}")))?;
        Ok(builder.options(CommandOptions {
            purpose,
            compile_in_child: true,
            metrics: config.metrics.unwrap_or(true),
            audit: config.audit.unwrap_or(true),
            usage_zone: zone.unwrap_or(TimeZone::UTC),
        }))
    }

    /// A host of one plugin, for a command that works with or without a running daemon.
    pub async fn bare_host(&self, config: &Config, plugin: Plugin) -> Result<Host> {
        self.builder(config, Purpose::OneCommand)?
            .plugin(plugin)
            .build()
            .await
    }
}
