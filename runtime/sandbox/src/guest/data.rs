//! The data of an instance's store.

use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use tokio::time::Instant;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::announcements::Announcements;
use super::capability::{CAPABILITIES, InstanceStates};
use super::context::CallContext;
use super::deadline::Deadline;
use super::deferred::Deferred;
use super::grants::PluginGrants;
use super::open_streams::OpenStreams;
use super::tenant::Tenant;
use crate::engine::{InstanceMemory, Output};

/// Everything that the host keeps for one instance. The imports are implemented on it.
pub(crate) struct Guest {
    pub grants: Arc<PluginGrants>,
    /// The call under way. It is `None` while the instance starts, and between calls.
    pub context: Option<CallContext>,
    /// Whose calls the instance serves, where the plugin's callers are kept apart.
    pub tenant: Option<Tenant>,
    /// When the call under way began to run.
    pub call_began: Instant,
    /// When the call under way will be stopped.
    pub deadline: Arc<Deadline>,
    /// The tick of the engine's clock at which the call under way began or last yielded.
    pub last_yield_tick: u64,
    pub announced: Announcements,
    pub deferred: Option<Deferred>,
    pub streams: OpenStreams,
    /// The last error that an import gave during the call under way.
    pub import_error: Option<Error>,
    pub memory: InstanceMemory,
    pub stdout: Output,
    pub stderr: Output,
    pub(super) table: ResourceTable,
    wasi: WasiCtx,
    pub(super) states: InstanceStates,
}

impl Guest {
    pub fn new(grants: Arc<PluginGrants>, memory: InstanceMemory) -> Result<Self> {
        let stdout = Output::new(grants.log.clone());
        let stderr = Output::new(grants.log.clone());

        let mut wasi = WasiCtx::builder();
        wasi.stdout(stdout.clone());
        wasi.stderr(stderr.clone());
        wasi.max_random_size(grants.limits.random.0);
        for capability in CAPABILITIES {
            capability.configure_wasi(&grants, &mut wasi)?;
        }

        let mut table = ResourceTable::new();
        table.set_max_capacity(grants.limits.handles);

        Ok(Self {
            context: None,
            tenant: None,
            call_began: Instant::now(),
            deadline: Arc::new(Deadline::new(grants.limits.timeout.0)),
            last_yield_tick: 0,
            announced: Announcements::default(),
            deferred: None,
            streams: OpenStreams::default(),
            import_error: None,
            memory,
            stdout,
            stderr,
            table,
            wasi: wasi.build(),
            states: InstanceStates::new(&grants),
            grants,
        })
    }

    /// Returns when an import must stop waiting, so that the guest is refused and not stopped.
    pub(super) fn import_deadline(&self) -> Instant {
        self.deadline.for_import()
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.table,
        }
    }
}
