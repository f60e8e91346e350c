//! `alcove provider add`. Nothing is written until the component has loaded and consent is settled.

use std::io::IsTerminal;

use clap::Args;

use super::entries::{Entries, schemes};
use super::{download, inspect};
use crate::Plugin;
use crate::cli::config::{Config, Places};
use alcove_client::data_dir::write_private;
use alcove_client::output;
use alcove_core::resource::{Error, Result};
use alcove_sandbox::{Inspection, Permission, Provider, ProviderLimits, Source};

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
    places: Places,
}

impl Add {
    pub async fn run(self) -> Result<()> {
        let mut entries = Entries::open(self.places.config_file()?)?;
        let (wasm, found) = self.fetch().await?;
        let mut served = if self.scheme.is_empty() {
            found.schemes.clone()
        } else {
            self.scheme.clone()
        };
        served
            .iter()
            .try_for_each(|scheme| Provider::check_scheme(scheme, !self.scheme.is_empty()))?;
        let index = served.iter().find_map(|scheme| entries.serving(scheme));
        let old = index.map(|index| entries.plugins[index].clone());
        if let Some(old) = &old {
            let kept = schemes(old);
            if self.scheme.is_empty() && served != kept
                || served.iter().any(|scheme| {
                    entries
                        .serving(scheme)
                        .is_some_and(|other| Some(other) != index)
                })
            {
                return Err(Error::invalid(format!(
                    "it serves {served:?}, and the installed one {kept:?}: name its schemes with --scheme, or remove that one"
                )));
            }
            served = if self.scheme.is_empty() { kept } else { served };
        }
        let mut trial = served.iter().fold(
            Plugin::from_bytes(&self.source, wasm.clone()),
            Plugin::scheme,
        );
        old.iter().for_each(|old| lend_what_reads(old, &mut trial));
        // What it asks for is shown below, not logged.
        let quiet = tracing::subscriber::NoSubscriber::new();
        tracing::instrument::WithSubscriber::with_subscriber(
            self.places.bare_host(&Config::default(), trial),
            quiet,
        )
        .await?;

        output::line(format!(
            "{}: {} bytes, sha256 {}",
            served.join(", "),
            found.size,
            found.sha256
        ))?;
        output::lines(
            old.iter()
                .map(|old| format!("  replaces {}, and takes over its grants", old.0.source)),
        )?;
        let granted = self.consent(&found, old.as_ref())?;
        let stored = std::path::absolute(
            self.places
                .data_dir()?
                .0
                .join(format!("plugins/{}.wasm", found.sha256)),
        )
        .map_err(Error::failed)?;
        let source = stored.to_str().ok_or_else(|| {
            Error::invalid("the data directory's path is not UTF-8, so no config can name it")
        })?;
        entries.set(index, source, &served, &found.sha256, &granted)?;
        write_private(&stored, &wasm)?;
        entries.save()?;
        // A reload finds an entry by the schemes that it names, and changes no grant.
        let reloads = |old: &Plugin| {
            old.0.scheme == served && old.0.source.file().is_some() && granted.is_empty()
        };
        let (done, next) = if old.as_ref().is_some_and(reloads) {
            ("upgraded in", "send the daemon SIGHUP")
        } else {
            ("written to", "start the daemon again")
        };
        output::line(format!(
            "{done} {}; {next} to serve it",
            self.places.config_file()?.display()
        ))
    }

    async fn fetch(&self) -> Result<(Vec<u8>, Inspection)> {
        let limit = ProviderLimits::default().component;
        let wasm = match self.source.split_once("://") {
            Some(("oci", _)) => {
                super::registry::Artifact::at(&self.source)?
                    .pull(limit)
                    .await?
            }
            Some(_) => download::download(&self.source, limit).await?,
            None => inspect(&Source::File(self.source.as_str().into()))?
                .0
                .into(),
        };
        let name = self
            .source
            .rsplit('/')
            .next()
            .and_then(|name| name.split([':', '@', '?']).next())
            .unwrap_or_default();
        let found = Inspection::of(&Source::File(name.into()), &wasm)
            .map_err(|error| error.context(&self.source))?;
        self.sha256
            .iter()
            .try_for_each(|pin| alcove_sandbox::check_pin(pin, &found.sha256))?;
        Ok((wasm, found))
    }

    /// Shows what it asks for, and gives what is to be granted.
    fn consent<'a>(
        &self,
        found: &'a Inspection,
        old: Option<&Plugin>,
    ) -> Result<Vec<&'a Permission>> {
        let before = old
            .and_then(|old| inspect(&old.0.source).ok())
            .map(|(_, old)| old.asks)
            .unwrap_or_default();
        let is_granted = |ask| old.is_some_and(|old| old.0.allow.covers(ask));
        let label = |ask| {
            if is_granted(ask) {
                "granted"
            } else if before.contains(ask) {
                "as before"
            } else {
                "new"
            }
        };
        output::lines(
            found
                .asks
                .iter()
                .map(|ask| format!("  asks for {ask} ({})", label(ask))),
        )?;
        output::lines(
            before
                .iter()
                .filter(|ask| !found.asks.contains(ask))
                .map(|ask| format!("  no longer asks for {ask}")),
        )?;
        let allow = old.map(|old| old.0.allow.clone()).unwrap_or_default();
        let unasked = allow
            .asks()
            .into_iter()
            .filter(|ask| !found.asks.contains(ask));
        output::lines(unasked.map(|ask| {
            format!("  keeps {ask} without asking, until you take it out of its allow")
        }))?;
        let wanted: Vec<_> = found
            .asks
            .iter()
            .filter(|ask| !is_granted(ask) && (self.yes || !before.contains(ask)))
            .collect();
        if wanted.is_empty() {
            return output::line("  asks for nothing new").map(|()| wanted);
        }
        let agreed = self.yes || ask_terminal()?;
        if !agreed && old.is_some() {
            return Err(Error::denied(
                "the upgrade asks for more, so the installed version stays: run this again with --yes to grant it",
            ));
        }
        // Which directory, and which value, only the operator can say.
        let (granted, left): (Vec<_>, Vec<_>) = wanted
            .into_iter()
            .partition(|ask| agreed && !matches!(ask, Permission::Dir { .. } | Permission::Env(_)));
        output::lines(left.iter().map(|ask| {
            format!(
                "  not granted: {ask}; to grant it, put under its allow: {}",
                ask.line_beside(&allow)
            )
        }))?;
        Ok(granted)
    }
}

/// An upgrade may need these to start. It gets no way to change or send anything before consent.
fn lend_what_reads(Plugin(old): &Plugin, Plugin(trial): &mut Plugin) {
    (trial.limits, trial.config) = (old.limits.clone(), old.config.clone());
    (trial.allow.env, trial.allow.dirs) = (old.allow.env.clone(), old.allow.dirs.clone());
    trial
        .allow
        .dirs
        .iter_mut()
        .for_each(|mount| mount.write = false);
}

fn ask_terminal() -> Result<bool> {
    let mut answer = String::new();
    if std::io::stdin().is_terminal() {
        eprint!("Grant what is new? [y/N] ");
        std::io::stdin()
            .read_line(&mut answer)
            .map_err(|error| Error::io("stdin", error))?;
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
