//! Makes a running host serve the plugins of a newer config.
//!
//! A plugin whose entry names only another component is reloaded. One whose entry has changed in
//! any other way is loaded anew, and takes the old one's place once it has started. Calls under way
//! end on the plugin that they began on, and no connection or watch is closed.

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

/// One entry of the new config, and what has come of it so far.
struct Slot {
    entry: Plugin,
    /// What will serve it. At first, that is the running provider that can follow it.
    provider: Option<Arc<Provider>>,
    outcome: Result<()>,
}

impl Host {
    /// Serves the `listed` plugins in place of those that were. Two calls must not overlap.
    ///
    /// An entry that fails leaves what served it before, and holds up no other. Each failure is
    /// logged, and the first is returned.
    pub(crate) async fn set_plugins(&self, listed: Vec<Plugin>) -> Result<()> {
        let mut entries = Vec::new();
        if self.has_users() {
            entries = Plugin::automatic(&self.inner.services, &listed);
        }
        entries.extend(listed);

        let mut leaving = self.inner.router.providers();
        let mut slots = Vec::new();
        for entry in entries {
            slots.push(Slot::new(entry, &mut leaving));
        }
        // What cannot change stays, and so keeps its schemes from any new entry.
        for old in leaving.extract_if(.., |old| is_fixed_at_start(&old.source())) {
            slots.push(Slot::fixed(old));
        }

        // Every secret is known before any plugin loads, so that no new mount can show one.
        let staying = providers_of(&slots);
        for slot in slots.iter_mut().filter(|slot| slot.outcome.is_ok()) {
            let protected = self.protect_files_of(&slot.entry, &staying).await;
            slot.outcome = protected.map_err(logged);
        }
        self.guard_own_files().await;

        for index in 0..slots.len() {
            let others = providers_of(&slots);
            self.fill(&mut slots[index], &others).await;
        }

        // This comes last, so that an old plugin keeps no scheme from an entry that has loaded.
        for index in 0..slots.len() {
            if slots[index].provider.is_none() {
                let others = providers_of(&slots);
                let old = self.fall_back(&slots[index].entry, &leaving, &others);
                slots[index].provider = old.await;
            }
        }

        self.serve_providers(providers_of(&slots)).await;
        slots.into_iter().try_for_each(|slot| slot.outcome)
    }

    /// Adds the files that `entry` names to the daemon's own, unless a mount of a provider that is
    /// `staying` shows them. A component that is pinned needs no guard.
    async fn protect_files_of(&self, entry: &Plugin, staying: &[Arc<Provider>]) -> Result<()> {
        let services = self.inner.services.clone();
        let entry = entry.clone();
        let staying = staying.to_vec();
        blocking(move || {
            let mut named = OwnFiles::default();
            match entry.0.sha256 {
                Some(_) => entry.add_secret_files(&mut named),
                None => entry.add_own_files(&mut named),
            }
            let mut own_files = OwnFiles::clone(&services.own_files.load());
            let new = named.without(&own_files);
            if new != OwnFiles::default() {
                check_not_mounted(&entry, &new, &staying)?;
                own_files.extend(new);
                services.own_files.store(Arc::new(own_files));
            }
            Ok(())
        })
        .await
    }

    /// Reloads the slot's provider, or loads one for it, unless it has failed already.
    async fn fill(&self, slot: &mut Slot, others: &[Arc<Provider>]) {
        if slot.outcome.is_err() {
            return;
        }
        if let Some(provider) = &slot.provider {
            provider.follow(&slot.entry);
            slot.outcome = reload(provider).await;
            return;
        }
        match self.load(&slot.entry, others).await {
            Ok(provider) => slot.provider = Some(provider),
            Err(error) => slot.outcome = Err(logged(error)),
        }
    }

    async fn load(&self, entry: &Plugin, others: &[Arc<Provider>]) -> Result<Arc<Provider>> {
        if is_fixed_at_start(entry.source()) {
            return Err(takes_restart(entry.source()));
        }
        let provider = Provider::load(entry.clone(), self.inner.services.clone()).await?;
        check_schemes_are_free(&provider, others)?;
        Ok(provider)
    }

    /// Returns the one of the `leaving` providers that `entry`, which has failed, was to replace.
    /// It cannot stay if it has a scheme of one of `others`, or if a mount of it shows a new
    /// secret.
    async fn fall_back(
        &self,
        entry: &Plugin,
        leaving: &[Arc<Provider>],
        others: &[Arc<Provider>],
    ) -> Option<Arc<Provider>> {
        let was_to_replace = |old: &&Arc<Provider>| {
            old.is_loaded_from(entry) || common_scheme(&entry.0.scheme, old.schemes()).is_some()
        };
        let old = leaving.iter().find(was_to_replace)?.clone();
        check_schemes_are_free(&old, others).ok()?;

        let old_entry = old.entry();
        let own_files = self.inner.services.own_files.load_full();
        let exposed = blocking(move || Ok(old_entry.exposed_file(&own_files))).await;
        if !matches!(exposed, Ok(None)) {
            return None;
        }
        tracing::warn!(
            scheme = old.name(),
            "the old one serves, with its old grants"
        );
        Some(old)
    }

    async fn serve_providers(&self, providers: Vec<Arc<Provider>>) {
        let before = self.inner.router.providers();
        self.inner.router.set_providers(providers.clone());
        for new in &providers {
            if !before.iter().any(|old| Arc::ptr_eq(old, new)) {
                tracing::info!(scheme = new.name(), "loaded");
            }
        }
        for old in &before {
            if !providers.iter().any(|new| new.name() == old.name()) {
                tracing::info!(scheme = old.name(), "removed");
            }
        }
        self.follow_secret_files();
        self.tell_policies_of_schemes().await;
    }
}

impl Slot {
    /// Takes the provider out of `running` that can go on serving `entry`, if one can.
    fn new(entry: Plugin, running: &mut Vec<Arc<Provider>>) -> Self {
        let can_stay = |it: &Arc<Provider>| it.is_loaded_from(&entry) && it.can_follow(&entry);
        let index = running.iter().position(can_stay);
        Self {
            provider: index.map(|index| running.remove(index)),
            entry,
            outcome: Ok(()),
        }
    }

    /// Returns the slot of a provider that stays although the config no longer has its entry.
    fn fixed(provider: Arc<Provider>) -> Self {
        Self {
            entry: provider.entry(),
            outcome: Err(logged(takes_restart(&provider.source()))),
            provider: Some(provider),
        }
    }
}

fn providers_of(slots: &[Slot]) -> Vec<Arc<Provider>> {
    let providers = slots.iter().filter_map(|slot| slot.provider.clone());
    providers.collect()
}

/// Fails if one of `providers` has a mount that shows any of the `files` of `entry`.
fn check_not_mounted(entry: &Plugin, files: &OwnFiles, providers: &[Arc<Provider>]) -> Result<()> {
    for provider in providers {
        if let Some(file) = provider.entry().exposed_file(files) {
            return Err(Error::invalid(format!(
                "the plugin {}: its file {} is in a mount of {}: move it, or if it is the \
                 component, pin it with `sha256`",
                entry.source(),
                file.display(),
                provider.source()
            )));
        }
    }
    Ok(())
}

fn is_fixed_at_start(source: &Source) -> bool {
    let mut privileges = FIXED_AT_START.into_iter();
    privileges.any(|privilege| source.has_privilege(privilege))
}

fn takes_restart(source: &Source) -> Error {
    Error::invalid(format!("a change of {source} takes a restart"))
}

fn logged(error: Error) -> Error {
    tracing::error!("not taken up: {}", printable(&error.to_string()));
    error
}
