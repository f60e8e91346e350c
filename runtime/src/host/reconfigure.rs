//! Makes a running host serve the plugins of a newer config.
//!
//! A plugin whose entry names only another component is reloaded. One whose entry has changed in any
//! other way is loaded anew, and takes the old one's place once it has started. Calls under way end
//! on the plugin that they began on, and no connection or watch is closed.

use std::sync::Arc;

use alcove_core::fs::OwnFiles;
use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use alcove_core::text::printable;
use alcove_sandbox::{Plugin, Privilege, Provider, Source};

use super::Host;
use super::plugins::{check_schemes_are_free, common_scheme, reload};

/// The providers with these are wired into the host when it starts.
const FIXED_AT_START: [Privilege; 3] =
    [Privilege::UsersFile, Privilege::Ledger, Privilege::Policies];

impl Host {
    /// Serves the `listed` plugins in place of those that were. Two calls must not overlap.
    ///
    /// An entry that fails leaves what served it before, and holds up no other. Each failure is
    /// logged, and the first is returned.
    pub(crate) async fn set_plugins(&self, listed: Vec<Plugin>) -> Result<()> {
        let services = &self.inner.services;
        let mut entries = Vec::new();
        if self.has_users() {
            entries = Plugin::automatic(services, &listed);
        }
        entries.extend(listed);

        // Those that stay are set aside first, so that no new entry can take one of their schemes.
        let mut leaving = self.inner.router.providers();
        let staying: Vec<_> = entries
            .iter()
            .map(|entry| take_kept(&mut leaving, entry))
            .collect();
        let mut taken: Vec<_> = staying.iter().flatten().cloned().collect();

        let mut outcome = Ok(());
        let mut providers = Vec::new();
        for (entry, kept) in entries.iter().zip(staying) {
            let updated = match kept {
                Some(provider) => {
                    providers.push(provider.clone());
                    self.update(&provider, entry, &entries).await
                }
                None => match self.load(entry, &entries, &taken).await {
                    Ok(provider) => {
                        taken.push(provider.clone());
                        providers.push(provider);
                        Ok(())
                    }
                    Err(error) => {
                        for old in leaving.extract_if(.., |old| may_replace(entry, old)) {
                            if check_schemes_are_free(&old, &taken).is_ok() {
                                taken.push(old.clone());
                                providers.push(old);
                            }
                        }
                        Err(logged(error))
                    }
                },
            };
            outcome = outcome.and(updated);
        }

        for old in leaving {
            if is_fixed_at_start(&old.source()) && check_schemes_are_free(&old, &taken).is_ok() {
                outcome = outcome.and(Err(logged(takes_restart(&old.source()))));
                providers.push(old);
            } else if !providers.iter().any(|new| new.name() == old.name()) {
                tracing::info!(scheme = old.name(), "removed");
            }
        }
        self.serve_providers(providers).await;
        outcome
    }

    async fn serve_providers(&self, providers: Vec<Arc<Provider>>) {
        let before = self.inner.router.providers();
        self.inner.router.set_providers(providers.clone());
        for provider in providers {
            if !before.iter().any(|old| Arc::ptr_eq(old, &provider)) {
                tracing::info!(scheme = provider.name(), "loaded");
            }
        }
        self.tell_policies_of_schemes().await;
    }

    /// Has `provider` take the component that its entry now names.
    async fn update(&self, provider: &Provider, entry: &Plugin, all: &[Plugin]) -> Result<()> {
        self.protect_files_of(entry, all).await.map_err(logged)?;
        provider.follow(entry);
        reload(provider).await
    }

    async fn load(
        &self,
        entry: &Plugin,
        all: &[Plugin],
        others: &[Arc<Provider>],
    ) -> Result<Arc<Provider>> {
        if is_fixed_at_start(entry.source()) {
            return Err(takes_restart(entry.source()));
        }
        self.protect_files_of(entry, all).await?;
        let provider = Provider::load(entry.clone(), self.inner.services.clone()).await?;
        check_schemes_are_free(&provider, others)?;
        Ok(provider)
    }

    /// Adds the files that `entry` names to the daemon's own, unless the mount of one of `all` the
    /// entries shows them. A component that is pinned needs no guard.
    async fn protect_files_of(&self, entry: &Plugin, all: &[Plugin]) -> Result<()> {
        let services = self.inner.services.clone();
        let entry = entry.clone();
        let all = all.to_vec();
        let adding = blocking(move || {
            let mut named = OwnFiles::default();
            match entry.0.sha256 {
                Some(_) => entry.add_secret_files(&mut named),
                None => entry.add_own_files(&mut named),
            }
            let mut own_files = OwnFiles::clone(&services.own_files.load());
            let new = named.without(&own_files);
            if new.is_empty() {
                return Ok(None);
            }

            check_not_mounted(&entry, &new, &all)?;
            own_files.extend(new);
            services.own_files.store(Arc::new(own_files.clone()));
            Ok(Some(own_files))
        });

        match (adding.await?, &self.inner.files) {
            (Some(own_files), Some(store)) => store.set_own_files(own_files).await,
            _ => Ok(()),
        }
    }
}

/// Takes the provider out of `running` that can go on serving `entry`, if one can.
fn take_kept(running: &mut Vec<Arc<Provider>>, entry: &Plugin) -> Option<Arc<Provider>> {
    let can_stay = |it: &Arc<Provider>| it.is_loaded_from(entry) && it.can_follow(entry);
    let index = running.iter().position(can_stay)?;
    Some(running.remove(index))
}

/// Whether `entry`, which did not load, may have been meant to take the place of `old`. If neither
/// names its schemes, there is no telling.
fn may_replace(entry: &Plugin, old: &Provider) -> bool {
    let schemes = &entry.0.scheme;
    old.is_loaded_from(entry)
        || common_scheme(schemes, old.schemes()).is_some()
        || (schemes.is_empty() && !old.has_named_schemes())
}

/// Fails if one of `all` the entries has a mount that shows any of the `files` of `entry`.
fn check_not_mounted(entry: &Plugin, files: &OwnFiles, all: &[Plugin]) -> Result<()> {
    for other in all {
        if let Some(file) = other.exposed_file(files) {
            return Err(Error::invalid(format!(
                "the plugin {}: its file {} is in a mount of {}: move it, or if it is the \
                 component, pin it with `sha256`",
                entry.source(),
                file.display(),
                other.source()
            )));
        }
    }
    Ok(())
}

fn is_fixed_at_start(source: &Source) -> bool {
    FIXED_AT_START
        .into_iter()
        .any(|it| source.has_privilege(it))
}

fn takes_restart(source: &Source) -> Error {
    Error::invalid(format!("a change of {source} takes a restart"))
}

fn logged(error: Error) -> Error {
    let cause = error.to_string();
    tracing::error!(
        "not loaded, so what was there serves: {}",
        printable(&cause)
    );
    error
}
