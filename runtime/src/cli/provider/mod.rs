//! `alcove provider`, whose subcommands write, check, ship and install providers.
//!
//! The short subcommands are here, and each longer one has a module.

mod add;
mod certificates;
mod check;
mod config_values;
mod consent;
mod declare;
mod download;
mod entries;
mod fetch;
mod list;
mod login;
mod mounts;
mod pull;
mod registry;
mod scaffold;
mod stand_ins;
mod upgrade_sdk;

use std::path::{Path, PathBuf};

use alcove_client::output;
use alcove_core::resource::{Error, Result};
use alcove_sandbox::{Inspection, ProviderLimits, Source};
use bytes::Bytes;
use clap::Subcommand;
use serde_json::json;

use self::entries::Entries;
use self::fetch::{check_not_reference, fetch};
use self::login::Direction;
use self::registry::Artifact;
use super::config::Locations;
use super::control::reload_daemons;

// The subcommands of `alcove provider`.
#[derive(Subcommand)]
pub(super) enum Command {
    /// Write a new provider, whose scheme is the folder's name
    New {
        /// A folder that is new or empty
        dir: PathBuf,
        /// What to write it in
        #[arg(long, value_enum, default_value_t)]
        lang: scaffold::Language,
    },
    /// Bring a provider's copy of the SDK up to this program's, and keep the files that it replaces
    UpgradeSdk {
        /// The provider's folder
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Add its schemes and requests to a component that was built without the Rust SDK
    Declare(declare::Declare),
    /// Show what a component is and what it asks for, running none of it
    Inspect {
        /// A file, builtin:NAME, an https URL, or oci://REGISTRY/NAME:TAG
        source: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run the behaviour suite against a component, in a scratch sandbox
    Check(check::Check),
    /// Upload a component to an OCI registry
    Push {
        /// The component
        file: String,
        /// Such as registry.example.com/me/notes:1.0
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Download a component to a file, running none of it
    Pull(pull::Pull),
    /// Fetch a component and add it to the config, or upgrade it there
    Add(add::Add),
    /// List the config's providers, or the bundled ones
    List(list::List),
    /// Take a provider out of the config; its Home stays
    #[command(alias = "remove")]
    Rm {
        /// A scheme that it serves
        scheme: String,
        #[command(flatten)]
        locations: Locations,
    },
    /// Have the running daemon serve the providers that its config now has, as SIGHUP does
    Reload {
        #[command(flatten)]
        locations: Locations,
    },
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::New { dir, lang } => scaffold::write(&dir, lang),
            Self::UpgradeSdk { dir } => upgrade_sdk::run(&dir),
            Self::Declare(declare) => declare.run(),
            Self::Inspect { source, json } => {
                let (_wasm, inspection) = if source.contains("://") {
                    fetch(&source, None).await?
                } else {
                    check_not_reference(&source)?;
                    inspect(&Source::from(source))?
                };
                let report = json!(inspection);
                if json {
                    output::json(&report)
                } else {
                    output::fields(&report)
                }
            }
            Self::Check(check) => check.run().await,
            Self::Push { file, reference } => push(&Source::from(file), &reference).await,
            Self::Pull(pull) => pull.run().await,
            Self::Add(add) => add.run().await,
            Self::List(list) => list.run(),
            Self::Rm { scheme, locations } => remove(&scheme, &locations).await,
            Self::Reload { locations } => reload(&locations.config_file()?).await,
        }
    }
}

/// Reads a component, and returns its bytes and what it says of itself. None of its code runs.
fn inspect(source: &Source) -> Result<(Bytes, Inspection)> {
    let limit = ProviderLimits::default().component;
    let wasm = source.read(limit).map_err(|error| error.context(source))?;
    let inspection = Inspection::of(source, &wasm).map_err(|error| error.context(source))?;
    Ok((wasm, inspection))
}

/// Uploads a component to a registry, and prints the command that installs it.
async fn push(source: &Source, reference: &str) -> Result<()> {
    let (wasm, inspection) = inspect(source)?;
    let artifact = Artifact::at(reference, Direction::Push)?;
    let message = artifact.push(wasm, source, &inspection).await?;
    output::line(message)
}

/// Takes the plugin that serves `scheme` out of the config. The scheme may end in a colon.
async fn remove(scheme: &str, locations: &Locations) -> Result<()> {
    let config_file = locations.config_file()?;
    let mut entries = Entries::open(config_file.clone())?;
    entries.remove(scheme.trim_end_matches(':'))?;
    entries.save()?;

    apply_config(&config_file, &format!("removed {scheme}")).await
}

async fn reload(config_file: &Path) -> Result<()> {
    if !reload_daemons(config_file).await? {
        return Err(Error::not_found(format!(
            "no daemon was found with {}: give its --config, or send it SIGHUP",
            config_file.display()
        )));
    }
    output::line("the running daemon has taken up the config")
}

/// Has a running daemon take up the config, and prints what was `done` to that and what came of it.
async fn apply_config(config_file: &Path, done: &str) -> Result<()> {
    match reload_daemons(config_file).await {
        Ok(true) => output::line(format!("{done}; the running daemon has taken it up")),
        Ok(false) => output::line(format!(
            "{done}; no daemon was found with this config, so start one, or send yours SIGHUP"
        )),
        Err(error) => Err(error.after_partial_change(done)),
    }
}
