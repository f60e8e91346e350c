//! A plugin in service: loading it, and replacing it while it serves.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use bytes::Bytes;
use parking_lot::Mutex;

use super::abi::{self, INTERFACES, describer};
use super::capability::Grants;
use super::declaration::Declaration;
use super::footprint::Footprint;
use super::guest::CallContext;
use super::instance::{as_work, export_call};
use super::manifest::Manifest;
use super::plugin::Settings;
use super::pool::{Pool, ProviderState};
use super::store::ComponentStore;
use super::{Cause, Plugin, Services, Source, bundled, engine, sha256};
use alcove_core::fs::real_path;
use alcove_core::resource::{Caller, Description, Error, Operation, Result, Shape, Store, Uri};
use alcove_core::sync::blocking;
use alcove_core::text::truncated;
use alcove_storage::access;
use alcove_storage::usage::UsageCounter;

const STATELESS_INSTANCES: usize = 8;
const MAX_SCHEME: usize = 64;
/// A description is sent to every client at every handshake.
const MAX_TITLE: usize = 128;
const MAX_SUMMARY: usize = 1024;

pub struct Provider {
    settings: Mutex<Settings>,
    /// Or the slower of two reloads would have the last word.
    reloading: tokio::sync::Mutex<()>,
    /// As written.
    schemes: Vec<String>,
    pub(super) grants: Arc<Grants>,
    pub(super) lasting: Arc<ProviderState>,
    pub(super) build: ArcSwap<Build>,
}

/// One version of the component, checked and ready.
pub(super) struct Build {
    digest: String,
    pub pool: Arc<Pool>,
    /// For each scheme.
    pub faces: Vec<SchemeInfo>,
}

pub(super) struct SchemeInfo {
    pub description: Arc<Description>,
    pub manifest: Option<Arc<Manifest>>,
}

/// The plugin's bytes, read once: what is checked is what is compiled.
struct Candidate {
    wasm: Bytes,
    digest: String,
    declared: Declaration,
    footprint: Footprint,
    schemes: Vec<String>,
}

impl Provider {
    pub async fn load(plugin: Plugin, services: Arc<Services>) -> Result<Arc<Self>> {
        let (settings, name) = (plugin.0.clone(), format!("the plugin {}", plugin.0.source));
        let load = async {
            let candidate = Candidate::read(&settings).await?;
            let schemes = candidate.schemes.clone();
            let grants = Arc::new(Grants::new(&settings, &schemes[0], services)?);
            let lasting = Arc::<ProviderState>::default();
            let build = Build::new(candidate, &settings, &grants, &lasting).await?;
            Ok(Arc::new(Self {
                settings: Mutex::new(settings),
                reloading: Default::default(),
                schemes,
                grants,
                lasting,
                build: ArcSwap::from_pointee(build),
            }))
        };
        load.await.map_err(|error: Error| error.context(name))
    }

    /// Loads the file again if it has changed, and says whether it had. On an error the old build
    /// goes on serving.
    pub async fn reload(&self) -> Result<bool> {
        let _turn = self.reloading.lock().await;
        let settings = self.settings.lock().clone();
        let reload = async {
            let grants = self.grants.clone();
            blocking(move || grants.reread_secrets()).await?;
            let candidate = Candidate::read(&settings).await?;
            if candidate.digest == self.build.load().digest {
                return Ok(false);
            }
            if candidate.schemes != self.schemes {
                return Err(Error::invalid(
                    "it now declares other schemes, which takes a restart",
                ));
            }
            let services = &self.grants.services;
            let is_exposed = settings
                .source
                .file()
                .is_some_and(|file| !services.own_files.covers(&real_path(file)));
            if is_exposed && services.has_other_writers && settings.sha256.is_none() {
                return Err(Error::invalid(
                    "a person or a plugin could overwrite this new file: pin it with `sha256`, or restart",
                ));
            }
            self.build.store(Arc::new(
                Build::new(candidate, &settings, &self.grants, &self.lasting).await?,
            ));
            self.lasting.audience.lose_track();
            Ok(true)
        };
        reload
            .await
            .map_err(|error: Error| error.context(format!("the plugin {}", settings.source)))
    }

    /// Takes the file and the pin for the next reload from its entry in a config that was read again.
    pub fn follow(&self, entries: &[Plugin]) {
        let settings = &mut *self.settings.lock();
        let is_ours = |entry: &&Plugin| match &settings.scheme[..] {
            [] => entry.0.source.to_string() == settings.source.to_string(),
            pinned => entry.0.scheme == pinned,
        };
        match entries.iter().find(is_ours) {
            Some(Plugin(entry))
                if entry.allow == settings.allow
                    && entry.source.file().is_some()
                    && settings.source.file().is_some() =>
            {
                (settings.source, settings.sha256) = (entry.source.clone(), entry.sha256.clone());
            }
            Some(Plugin(entry)) if entry.allow != settings.allow => {
                tracing::warn!(
                    scheme = self.name(),
                    "what it is granted has changed, which takes a restart"
                );
            }
            None if settings.source.file().is_some() => tracing::warn!(
                scheme = self.name(),
                "its entry is gone, or has a new source and no `scheme` to be known by, which takes a restart"
            ),
            _ => {}
        }
    }

    pub fn source(&self) -> Source {
        self.settings.lock().source.clone()
    }

    pub fn name(&self) -> &str {
        &self.grants.name
    }

    /// As written.
    pub fn schemes(&self) -> &[String] {
        &self.schemes
    }

    /// The store of one of [`Self::schemes`]. It charges `meter` for the time that its guests run.
    pub fn store(
        self: &Arc<Self>,
        index: usize,
        meter: Option<Arc<UsageCounter>>,
    ) -> Arc<dyn Store> {
        let scheme = self.schemes[index].clone();
        Arc::new(ComponentStore {
            provider: self.clone(),
            scheme,
            index,
            meter,
            writers: Arc::default(),
            is_splicing: false,
            priority: Default::default(),
        })
    }

    pub fn memory_used(&self) -> usize {
        self.build.load().pool.memory.used()
    }

    pub fn faults(&self, cause: Cause) -> u64 {
        self.lasting.faults[cause as usize].load(Relaxed)
    }
}

impl Candidate {
    async fn read(settings: &Settings) -> Result<Self> {
        let settings = settings.clone();
        blocking(move || {
            let wasm = settings.source.read(settings.limits.component)?;
            let digest = sha256(&wasm);
            settings
                .sha256
                .iter()
                .try_for_each(|pin| super::check_pin(pin, &digest))?;
            let declared = Declaration::of(&wasm)?;
            let schemes = choose_schemes(&settings, &declared)?;
            Ok(Self {
                footprint: Footprint::of(&wasm)?,
                wasm,
                digest,
                declared,
                schemes,
            })
        })
        .await
    }
}

fn choose_schemes(settings: &Settings, declared: &Declaration) -> Result<Vec<String>> {
    let stem = vec![settings.source.stem()];
    let schemes = [&settings.scheme, &declared.schemes]
        .into_iter()
        .find(|schemes| !schemes.is_empty())
        .unwrap_or(&stem);
    let vouched_for = !settings.scheme.is_empty() || matches!(settings.source, Source::Builtin(_));
    let mut seen = HashSet::new();
    for scheme in schemes {
        Provider::check_scheme(scheme, vouched_for)?;
        if !seen.insert(scheme.to_ascii_lowercase()) {
            return Err(Error::invalid(format!(
                "it names the scheme {scheme} twice"
            )));
        }
    }
    Ok(schemes.clone())
}

impl Provider {
    /// `vouched_for` means that the operator wrote the scheme, not the plugin.
    pub fn check_scheme(scheme: &str, vouched_for: bool) -> Result<()> {
        let lower = scheme.to_ascii_lowercase();
        let why = if !Uri::is_scheme(scheme) || scheme.len() > MAX_SCHEME {
            "is not a letter followed by letters, digits, + - or ."
        } else if Uri::is_reserved_scheme(scheme) {
            "is the host's own"
        } else if !vouched_for
            && (bundled::is_bundled_scheme(&lower) || access::is_built_in_subject(&lower))
        {
            "is reserved unless the operator writes it"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!(
            "the scheme {scheme:?} {why}: give the plugin one with `scheme` in the config, --plugin SCHEME=SOURCE, or `provider add --scheme`"
        )))
    }
}

impl Build {
    async fn new(
        candidate: Candidate,
        settings: &Settings,
        grants: &Arc<Grants>,
        lasting: &Arc<ProviderState>,
    ) -> Result<Self> {
        let Candidate {
            wasm,
            digest,
            declared,
            footprint,
            schemes,
        } = candidate;
        let shared = engine::shared()?;
        let component = grants
            .services
            .compiler
            .compile(wasm, &digest, &settings.limits)
            .await?;
        abi::version(
            component
                .component_type()
                .exports(&shared.engine)
                .map(|(name, _)| name),
        )?;
        let linked = shared.linker.instantiate_pre(&component).map_err(|error| {
            Error::invalid(format!(
                "it imports what this Alcove lacks ({error:#}): rebuild it, or upgrade Alcove"
            ))
        })?;
        let default_size = if declared.stateless {
            STATELESS_INSTANCES
        } else {
            1
        };
        let size = settings
            .instances
            .map_or(default_size, |count| count.get().into());
        let is_outside = !matches!(settings.source, Source::Builtin(_));
        let fresh_per_call = settings
            .fresh_per_call
            .unwrap_or(is_outside && settings.allow.caller_home);
        let pool = Pool::new(
            linked,
            footprint,
            grants.clone(),
            lasting.clone(),
            size,
            fresh_per_call,
        )?;
        declared
            .asks
            .iter()
            .filter(|ask| !settings.allow.covers(ask))
            .for_each(|ask| grants.note_unmet(ask));
        declared.warn_of_unknown_asks(&settings.source);

        let mut faces = Vec::new();
        for scheme in schemes {
            faces.push(SchemeInfo::new(&pool, scheme, settings).await?);
        }
        Ok(Self {
            digest,
            pool,
            faces,
        })
    }
}

impl SchemeInfo {
    async fn new(pool: &Arc<Pool>, scheme: String, settings: &Settings) -> Result<Self> {
        let context = CallContext::new(Caller::Operator, None);
        let exported = INTERFACES
            .iter()
            .filter(|(_, name)| pool.indices.has(name))
            .map(|(operation, _)| *operation);
        if !pool.indices.has("describer") {
            // Starting an instance is what checks the signatures.
            pool.clone()
                .run(context, as_work(|_, _| Box::pin(async { Ok(()) })))
                .await
                .0?;
            let description = Description {
                operations: exported.collect(),
                ..Description::default()
            };
            return Ok(Self {
                description: Arc::new(description),
                manifest: None,
            });
        }
        let said = pool
            .clone()
            .run(context, export_call!(describer.call_describe(&scheme)))
            .await
            .0?
            .value;
        // A later release may have more operations, and this one serves none of those anyway.
        if let Some(word) = said
            .omits
            .iter()
            .find(|word| Operation::from_name(word).is_none())
        {
            let word = truncated(word.clone(), MAX_TITLE);
            tracing::warn!(
                "the plugin {} omits {word:?}, which is no operation that this Alcove knows",
                settings.source
            );
        }
        let limits = settings.limits.clone();
        let manifest = blocking(move || {
            said.manifest
                .map(|text| Manifest::new(&text, &limits))
                .transpose()
        })
        .await?;
        let description = Description {
            title: Some(truncated(said.title, MAX_TITLE)),
            summary: said.summary.map(|summary| truncated(summary, MAX_SUMMARY)),
            shape: if matches!(said.shape, describer::Shape::Records) {
                Shape::Records
            } else {
                Shape::Tree
            },
            operations: exported
                .filter(|operation| !said.omits.iter().any(|word| word == operation.as_str()))
                .collect(),
            manifest: manifest.as_ref().map(|manifest| manifest.schema.clone()),
        };
        Ok(Self {
            description: Arc::new(description),
            manifest: manifest.map(Arc::new),
        })
    }
}
