//! `alcove provider`

mod add;
mod check;
mod declare;
mod download;
mod entries;
mod registry;
mod scaffold;

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use self::entries::Entries;
use super::config::Places;
use alcove_client::output::{self, plain};
use alcove_core::resource::Result;
use alcove_sandbox::{Inspection, ProviderLimits, Source};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write a new provider, whose scheme is the folder's name
    New {
        dir: PathBuf,
        /// What to write it in
        #[arg(long, value_enum, default_value_t)]
        lang: scaffold::Language,
    },
    /// Add its schemes and requests to a component that was built without the Rust SDK
    Declare(declare::Declare),
    /// Show what a component is and what it asks for, running none of it
    Inspect {
        file: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run the behaviour suite against a component, in a scratch sandbox
    Check(check::Check),
    /// Upload a component to an OCI registry
    Push {
        file: String,
        /// Such as registry.example.com/me/notes:1.0
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Fetch a component and add it to the config, or upgrade it there
    Add(add::Add),
    /// List the config's plugins
    List {
        #[command(flatten)]
        places: Places,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Take a plugin out of the config; its Home stays
    Remove {
        scheme: String,
        #[command(flatten)]
        places: Places,
    },
}

/// A file's bytes, and what they are.
fn inspect(source: &Source) -> Result<(bytes::Bytes, Inspection)> {
    let inspected = source
        .read(ProviderLimits::default().component)
        .and_then(|wasm| Ok((wasm.clone(), Inspection::of(source, &wasm)?)));
    inspected.map_err(|error| error.context(source))
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::New { dir, lang } => scaffold::write(&dir, lang),
            Self::Inspect { file, json } => {
                (if json { output::json } else { output::fields })(&json!(inspect(&file.into())?.1))
            }
            Self::Declare(declare) => declare.run(),
            Self::Check(check) => check.run().await,
            Self::Push { file, reference } => {
                let (wasm, inspection) = inspect(&file.into())?;
                let artifact = registry::Artifact::at(&reference)?;
                output::line(artifact.push(wasm.into(), &inspection).await?)
            }
            Self::Add(add) => add.run().await,
            Self::List { places, json } => {
                let describe = |plugin| json!({ "schemes": entries::schemes(plugin), "source": plugin.0.source.to_string(), "sha256": plugin.0.sha256 });
                let config = places.load()?;
                let plugins: Vec<_> = config.plugins.iter().map(describe).collect();
                let line = |plugin: &serde_json::Value| {
                    format!(
                        "{:<11} {}",
                        plain(&plugin["schemes"]),
                        plain(&plugin["source"])
                    )
                };
                if json {
                    output::json(&plugins.into())
                } else {
                    output::lines(plugins.iter().map(line))
                }
            }
            Self::Remove { scheme, places } => {
                let mut entries = Entries::open(places.config_file()?)?;
                entries.remove(scheme.trim_end_matches(':'))?;
                entries.save()?;
                output::line(format!(
                    "removed {scheme}; a running daemon serves it until its next start"
                ))
            }
        }
    }
}
