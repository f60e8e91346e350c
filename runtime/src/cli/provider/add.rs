//! `alcove provider add`, which installs a component or upgrades one.
//!
//! Nothing is written until the component has started once and the operator has had their say on
//! what it asks for.

use std::io::{self, IsTerminal};
use std::path::{self, PathBuf};

use alcove_client::data_dir::write_private;
use alcove_client::output;
use alcove_core::resource::{Error, Result};
use alcove_sandbox::{
    Allow, Inspection, NamedBy, Permission, ProviderLimits, Source, check_pin, check_scheme,
};
use clap::Args;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::download::download;
use super::entries::{Entries, EntryUpdate, schemes};
use super::registry::Artifact;
use super::{apply_config, inspect};
use crate::Plugin;
use crate::cli::config::{Config, Locations};

#[derive(Args)]
pub(in crate::cli) struct Add {
    /// A file, an https URL, or oci://REGISTRY/NAME:TAG
    source: String,
    /// Refuse any bytes but those with this digest
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
    /// Serve it under this scheme instead of its own
    #[arg(long)]
    scheme: Vec<String>,
    /// Grant what it asks for, without a question
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    locations: Locations,
}

impl Add {
    pub async fn run(self) -> Result<()> {
        let mut entries = Entries::open(self.locations.config_file()?)?;
        let wasm = self.fetch().await?;
        let inspection = self.inspect_fetched(&wasm)?;
        let served = self.schemes_to_serve(&inspection)?;
        let index = self.entry_to_replace(&entries, served)?;
        let old = index.map(|index| entries.plugins[index].clone());
        self.start_on_trial(&wasm, served, old.as_ref()).await?;

        print_heading(&inspection, served, old.as_ref())?;
        let granted = self.ask_consent(&inspection.asks, old.as_ref())?;

        let stored = self.stored_path(&inspection.sha256)?;
        let Some(source) = stored.to_str() else {
            return Err(Error::invalid(
                "the data directory's path is not UTF-8, so no config can name it",
            ));
        };
        let update = EntryUpdate {
            source,
            schemes: served,
            sha256: &inspection.sha256,
            granted: &granted,
        };
        entries.set(index, &update)?;
        write_private(&stored, &wasm)?;
        entries.save()?;

        let config_file = self.locations.config_file()?;
        let verb = if old.is_some() {
            "upgraded in"
        } else {
            "written to"
        };
        apply_config(&config_file, &format!("{verb} {}", config_file.display())).await
    }

    async fn fetch(&self) -> Result<Vec<u8>> {
        let limit = ProviderLimits::default().component;
        match self.source.split_once("://") {
            Some(("oci", _)) => Artifact::at(&self.source)?.pull(limit).await,
            Some(_) => download(&self.source, limit).await,
            None => {
                let (wasm, _) = inspect(&Source::File(self.source.as_str().into()))?;
                Ok(wasm.into())
            }
        }
    }

    /// Inspects what was fetched, and holds it to `--sha256`.
    fn inspect_fetched(&self, wasm: &[u8]) -> Result<Inspection> {
        // A component that declares no scheme is named after the last segment of its source, less
        // any tag, digest or query.
        let last_segment = self.source.rsplit('/').next().unwrap_or_default();
        let name = last_segment
            .split([':', '@', '?'])
            .next()
            .unwrap_or_default();

        let inspection = Inspection::of(&Source::File(name.into()), wasm)
            .map_err(|error| error.context(&self.source))?;
        if let Some(pin) = &self.sha256 {
            check_pin(pin, &inspection.sha256)?;
        }
        Ok(inspection)
    }

    /// Returns the schemes of `--scheme`, or else the component's own.
    fn schemes_to_serve<'a>(&'a self, inspection: &'a Inspection) -> Result<&'a [String]> {
        let (schemes, named_by) = if self.scheme.is_empty() {
            (&inspection.schemes, NamedBy::Plugin)
        } else {
            (&self.scheme, NamedBy::Operator)
        };

        for scheme in schemes {
            check_scheme(scheme, named_by)?;
        }
        Ok(schemes)
    }

    /// Returns the index of the entry that serves any of `served`, which makes this an upgrade.
    ///
    /// An upgrade replaces exactly one entry, and changes its schemes only if the operator names
    /// them.
    fn entry_to_replace(&self, entries: &Entries, served: &[String]) -> Result<Option<usize>> {
        let Some(index) = served.iter().find_map(|scheme| entries.serving(scheme)) else {
            return Ok(None);
        };

        let installed = schemes(&entries.plugins[index]);
        let changes_own_schemes = self.scheme.is_empty() && served != installed;
        let is_anothers =
            |scheme: &String| entries.serving(scheme).is_some_and(|other| other != index);
        if changes_own_schemes || served.iter().any(is_anothers) {
            return Err(Error::invalid(format!(
                "it serves {served:?}, and the installed one {installed:?}: name its schemes with \
                 --scheme, or remove that one"
            )));
        }
        Ok(Some(index))
    }

    /// Loads the component once, to find out whether it can start. An upgrade may need some of the
    /// old entry's settings for that, but gets no way to change or send anything.
    async fn start_on_trial(
        &self,
        wasm: &[u8],
        served: &[String],
        old: Option<&Plugin>,
    ) -> Result<()> {
        let mut trial = Plugin::from_bytes(&self.source, wasm);
        trial.0.scheme = served.to_vec();
        if let Some(Plugin(old)) = old {
            trial.0.limits = old.limits.clone();
            trial.0.config = old.config.clone();
            trial.0.allow = old.allow.for_trial();
        }

        // The log is off, since the operator is about to be shown what the component asks for.
        let config = Config::default();
        let starting = self.locations.host_for_command(&config, trial);
        starting.with_subscriber(NoSubscriber::new()).await?;
        Ok(())
    }

    /// Shows what the component asks for, and returns what the operator agrees to grant it.
    fn ask_consent(&self, asks: &[Permission], old: Option<&Plugin>) -> Result<Vec<Permission>> {
        let mut allow = Allow::default();
        let mut old_asks = Vec::new();
        if let Some(old) = old {
            allow = old.0.allow.clone();
            if let Ok((_, inspection)) = inspect(old.source()) {
                old_asks = inspection.asks;
            }
        }
        print_asks(asks, &old_asks, &allow)?;

        // What the old version asked for in vain is granted only with `--yes`.
        let wanted: Vec<_> = asks
            .iter()
            .filter(|ask| !allow.covers(ask))
            .filter(|ask| self.yes || !old_asks.contains(ask))
            .collect();
        if wanted.is_empty() {
            output::line("  asks for nothing new")?;
            return Ok(Vec::new());
        }

        let agreed = self.yes || ask_terminal()?;
        if !agreed && old.is_some() {
            return Err(Error::denied(
                "the upgrade asks for more, so the installed version stays: run this again with \
                 --yes to grant it",
            ));
        }

        let mut granted = Vec::new();
        for ask in wanted {
            if agreed && !ask.needs_operator_value() {
                granted.push(ask.clone());
            } else {
                let line = allow.line_granting(ask);
                output::line(format!(
                    "  not granted: {ask}; to grant it, put under its allow: {line}"
                ))?;
            }
        }
        Ok(granted)
    }

    /// Returns the absolute path at which the component with this digest is kept.
    fn stored_path(&self, digest: &str) -> Result<PathBuf> {
        let data_dir = self.locations.data_dir()?;
        let file = data_dir.path.join(format!("plugins/{digest}.wasm"));
        path::absolute(file).map_err(|error| Error::failed(&error).with_source(error))
    }
}

fn print_heading(inspection: &Inspection, served: &[String], old: Option<&Plugin>) -> Result<()> {
    output::line(format!(
        "{}: {} bytes, sha256 {}",
        served.join(", "),
        inspection.size,
        inspection.sha256
    ))?;
    if let Some(old) = old {
        let source = old.source();
        output::line(format!("  replaces {source}, and takes over its grants"))?;
    }
    Ok(())
}

/// Prints how `asks` differs from what the old version asked for, and from what `allow` grants.
fn print_asks(asks: &[Permission], old_asks: &[Permission], allow: &Allow) -> Result<()> {
    for ask in asks {
        let status = if allow.covers(ask) {
            "granted"
        } else if old_asks.contains(ask) {
            "as before"
        } else {
            "new"
        };
        output::line(format!("  asks for {ask} ({status})"))?;
    }

    for ask in old_asks {
        if !asks.contains(ask) {
            output::line(format!("  no longer asks for {ask}"))?;
        }
    }

    for permission in allow.permissions() {
        if !asks.contains(&permission) {
            output::line(format!(
                "  keeps {permission} without asking, until you take it out of its allow"
            ))?;
        }
    }
    Ok(())
}

/// Asks whether to grant what is new. Without a terminal, the answer is no.
fn ask_terminal() -> Result<bool> {
    let stdin = io::stdin();
    if !stdin.is_terminal() {
        return Ok(false);
    }

    eprint!("Grant what is new? [y/N] ");
    let mut answer = String::new();
    stdin
        .read_line(&mut answer)
        .map_err(|error| Error::io("stdin", error))?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
