//! One version of a plugin's component: read, checked, compiled and started.

use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use bytes::Bytes;
use wasmtime::component::{Component, InstancePre};

use super::config_schema::ConfigSchema;
use super::scheme_info::SchemeInfo;
use super::scheme_names::choose_schemes;
use crate::abi;
use crate::component::{Declaration, check_pin, check_wasi_version, damaged, sha256};
use crate::engine::Footprint;
use crate::guest::{Guest, Permission, PluginGrants, Settings, linker};
use crate::pool::{Pool, PoolOptions, ProviderState, Reuse};

/// The default number of instances for a plugin that declares itself stateless. Any other gets one,
/// since its instances would not share what they store.
const STATELESS_INSTANCES: usize = 8;

/// A plugin's bytes and what they declare. They are read once, so that what was checked is what
/// gets compiled.
pub(super) struct Candidate {
    pub digest: String,
    pub schemes: Vec<String>,
    wasm: Bytes,
    declared: Declaration,
    /// What it asks for, with the keys of its config filled in.
    asks: Vec<Permission>,
    footprint: Footprint,
}

impl Candidate {
    pub async fn read(settings: &Settings) -> Result<Self> {
        let settings = settings.clone();
        blocking(move || Self::read_blocking(&settings)).await
    }

    fn read_blocking(settings: &Settings) -> Result<Self> {
        let wasm = settings.source.read(settings.limits.component)?;
        let digest = sha256(&wasm);
        if let Some(pin) = &settings.sha256 {
            check_pin(pin, &digest)?;
        }

        let declared = Declaration::of(&wasm)?;
        check_wasi_version(&wasm)?;
        let schemes = choose_schemes(settings, &declared)?;
        if let Some(schema) = &declared.config_schema {
            ConfigSchema::new(Some(schema), &settings.limits)?.check(&settings.config)?;
        }
        let asks = Permission::resolve_all(&declared.asks, &settings.config)?;
        let footprint = Footprint::of(&wasm).map_err(damaged)?;
        Ok(Self {
            digest,
            schemes,
            wasm,
            declared,
            asks,
            footprint,
        })
    }
}

/// One version of the component, ready to serve.
pub(crate) struct Build {
    pub(super) digest: String,
    pub pool: Arc<Pool>,
    /// There is one for each of the provider's schemes, in their order.
    pub schemes: Vec<SchemeInfo>,
}

impl Build {
    pub(super) async fn new(
        candidate: Candidate,
        settings: &Settings,
        grants: &Arc<PluginGrants>,
        state: &Arc<ProviderState>,
    ) -> Result<Self> {
        let compiler = &grants.services.compiler;
        let component = compiler
            .compile(candidate.wasm, &candidate.digest, &settings.limits)
            .await?;
        let pool = Pool::new(
            link(&component)?,
            candidate.footprint,
            grants.clone(),
            state.clone(),
            pool_options(settings, &candidate.declared),
        )?;

        grants.set_asks(candidate.asks);
        candidate.declared.warn_of_unknown_asks(&settings.source);

        let mut schemes = Vec::new();
        for scheme in candidate.schemes {
            schemes.push(SchemeInfo::load(&pool, scheme, settings, &candidate.declared).await?);
        }
        Ok(Self {
            digest: candidate.digest,
            pool,
            schemes,
        })
    }
}

/// Checks the version of a component's exports, and resolves its imports.
fn link(component: &Component) -> Result<InstancePre<Guest>> {
    let linker = linker()?;
    let component_type = component.component_type();
    let exports = component_type.exports(linker.engine());
    abi::version(exports.map(|(name, _)| name))?;

    linker.instantiate_pre(component).map_err(|error| {
        Error::invalid(format!(
            "it imports what this Alcove lacks ({error:#}): rebuild it, or upgrade Alcove"
        ))
    })
}

fn pool_options(settings: &Settings, declared: &Declaration) -> PoolOptions {
    let size = match settings.instances {
        Some(count) => count.get().into(),
        None if declared.stateless => STATELESS_INSTANCES,
        None => 1,
    };

    // An outside plugin could keep what it saw of one caller's data, and show it to the next.
    let could_leak = !settings.source.is_bundled() && settings.allow.exposes_callers_data();
    let reuse = if settings.fresh_per_call.unwrap_or(could_leak) {
        Reuse::Never
    } else if settings.allow.acts_as_caller() {
        Reuse::SameTenant
    } else {
        Reuse::Anybody
    };
    PoolOptions { size, reuse }
}
