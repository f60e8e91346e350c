//! `alcove provider add`, which installs a component or upgrades one.
//!
//! Nothing is written until the component has started once and the operator has had their say on
//! what it asks for.

use std::io::{self, IsTerminal};
use std::path::{self, Path, PathBuf};

use alcove_client::data_dir::write_private;
use alcove_client::output;
use alcove_core::resource::{Error, Result};
use alcove_sandbox::{Allow, Inspection, NamedBy, Permission, Source, check_scheme};
use bytes::Bytes;
use clap::Args;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::config_values::ConfigValues;
use super::consent::{Consent, ask_consent};
use super::entries::{Entries, EntryUpdate, schemes};
use super::fetch::fetch;
use super::list::SQLITE_NOTE;
use super::mounts::Mounts;
use super::{apply_config, inspect};
use crate::Plugin;
use crate::cli::config::{Config, Locations};

#[derive(Args)]
pub(in crate::cli) struct Add {
    /// A file, builtin:NAME, an https URL, or oci://REGISTRY/NAME:TAG
    source: String,
    /// Refuse any bytes but those with this digest
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
    /// Serve it under this scheme instead of its own
    #[arg(long)]
    scheme: Vec<String>,
    /// Set a key of its config, such as port=8080
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Mount this directory where it asks for one
    #[arg(long, value_name = "[GUEST=]PATH")]
    dir: Vec<String>,
    /// Grant what it asks for, without a question
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    locations: Locations,
}

impl Add {
    pub async fn run(self) -> Result<()> {
        let mut entries = Entries::open(self.locations.config_file()?)?;
        let (wasm, inspection) = self.fetch().await?;
        let served = self.schemes_to_serve(&inspection)?;
        let index = self.entry_to_replace(&entries, served)?;
        let old = index.map(|index| entries.plugins[index].clone());
        print_heading(&inspection, served, old.as_ref())?;

        let values = self.fill_in_config(&inspection, old.as_ref())?;
        let asks = values.resolve_asks()?;
        let mounts = self.choose_mounts(&asks, old.as_ref())?;
        self.start_on_trial(&wasm, served, &values, &mounts.allow, old.as_ref())
            .await?;
        let consent = if self.yes {
            Consent::Given
        } else {
            Consent::ToBeAsked
        };
        let granted = ask_consent(&asks, &mounts.allow, old.as_ref(), consent)?;
        let mut grants = mounts.lines;
        grants.extend(granted.iter().map(Permission::config_line));

        // A bundled provider is neither stored nor pinned, since it changes with the program.
        let digest = Some(inspection.sha256.as_str()).filter(|_| !self.is_bundled());
        let stored = digest.map(|digest| self.stored_path(digest)).transpose()?;
        let Some(source) = stored.as_deref().map_or(Some(&*self.source), Path::to_str) else {
            return Err(Error::invalid(
                "the data directory's path is not UTF-8, so no config can name it",
            ));
        };
        let update = EntryUpdate {
            source,
            schemes: served,
            sha256: digest,
            config: &values.assignments,
            grants: &grants,
        };
        entries.set(index, &update)?;
        if let Some(stored) = &stored {
            write_private(stored, &wasm)?;
        }
        entries.save()?;

        let config_file = self.locations.config_file()?;
        let verb = if old.is_some() {
            "upgraded in"
        } else {
            "written to"
        };
        apply_config(&config_file, &format!("{verb} {}", config_file.display())).await
    }

    fn is_bundled(&self) -> bool {
        Source::from(self.source.clone()).is_bundled()
    }

    async fn fetch(&self) -> Result<(Bytes, Inspection)> {
        if !self.is_bundled() {
            return fetch(&self.source, self.sha256.as_deref()).await;
        }
        if self.source == "builtin:sqlite" {
            return Err(Error::not_found(SQLITE_NOTE));
        }
        if self.sha256.is_some() {
            return Err(Error::invalid(
                "a bundled provider changes with this program, so leave out --sha256",
            ));
        }
        inspect(&Source::from(self.source.clone()))
    }

    /// Returns the grants of the `old` entry, with the directories of `--dir`.
    ///
    /// The operator is asked for one only by a bundled provider. A stranger's plugin must not be
    /// able to put that question, whose answer hands over files.
    fn choose_mounts<'a>(
        &self,
        asks: &'a [Permission],
        old: Option<&Plugin>,
    ) -> Result<Mounts<'a>> {
        let allow = old.map(|old| old.0.allow.clone()).unwrap_or_default();
        let mut mounts = Mounts::new(asks, allow);
        mounts.add_from_flags(&self.dir)?;
        if self.is_bundled() && io::stdin().is_terminal() {
            mounts.ask_for_missing()?;
        }
        Ok(mounts)
    }

    /// Returns the config of the `old` entry, with the keys of `--set` and those that the operator
    /// is asked for.
    fn fill_in_config<'a>(
        &self,
        inspection: &'a Inspection,
        old: Option<&Plugin>,
    ) -> Result<ConfigValues<'a>> {
        let config = old.map(|old| old.0.config.clone()).unwrap_or_default();
        let limits = old.map(|old| old.0.limits.clone()).unwrap_or_default();

        let mut values = ConfigValues::new(inspection, config, &limits)?;
        values.set_from_flags(&self.set)?;
        if io::stdin().is_terminal() {
            values.ask_for_missing()?;
        }
        Ok(values)
    }

    /// Returns the schemes of `--scheme`, or else the component's own.
    fn schemes_to_serve<'a>(&'a self, inspection: &'a Inspection) -> Result<&'a [String]> {
        let (schemes, named_by) = if !self.scheme.is_empty() {
            (&self.scheme, NamedBy::Operator)
        } else if self.is_bundled() {
            (&inspection.schemes, NamedBy::Operator)
        } else {
            (&inspection.schemes, NamedBy::Plugin)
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
        values: &ConfigValues<'_>,
        allow: &Allow,
        old: Option<&Plugin>,
    ) -> Result<()> {
        let mut trial = Plugin::from_bytes(&self.source, wasm);
        if self.is_bundled() {
            trial.0.source = Source::from(self.source.clone());
        }
        trial.0.allow = allow.for_trial();
        trial.0.scheme = served.to_vec();
        trial.0.config = values.config.clone();
        if let Some(Plugin(old)) = old {
            trial.0.limits = old.limits.clone();
        }

        // The log is off, since the operator is about to be shown what the component asks for.
        let config = Config::default();
        let starting = self.locations.host_for_command(&config, trial);
        starting.with_subscriber(NoSubscriber::new()).await?;
        Ok(())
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
