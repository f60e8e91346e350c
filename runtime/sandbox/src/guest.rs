//! What an instance's imports work on.

use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::abi::{host, types};
use super::capability::{Grants, Outbound};
use super::deferred::Deferred;
use super::feed::Announcements;
use super::log::Output;
use super::memory::InstanceMemory;
use alcove_core::resource::{Caller, Group, Result, Scope};
use alcove_core::sync::Priority;

/// The call that an instance is serving.
#[derive(Clone)]
pub(super) struct CallContext {
    pub caller: Caller,
    /// None for `authorize` and `describe`, which may not reach the caller's Home.
    pub group: Option<Group>,
    /// What it reads goes into a write, and not to the caller.
    #[cfg_attr(
        not(feature = "files-bridge"),
        expect(dead_code, reason = "only the bridge asks")
    )]
    pub is_splice: bool,
    /// The watch that it opens or polls.
    #[cfg_attr(
        not(feature = "files-bridge"),
        expect(dead_code, reason = "only the bridge asks")
    )]
    pub watch: Option<Arc<Scope>>,
    /// Once this is cancelled, the call is not worth starting.
    pub client_gone: Option<CancellationToken>,
    pub priority: Priority,
}

impl CallContext {
    pub fn new(caller: Caller, group: Option<Group>) -> Self {
        Self {
            caller,
            group,
            is_splice: false,
            watch: None,
            client_gone: None,
            priority: Priority::Normal,
        }
    }
}

pub(super) struct Guest {
    pub grants: Arc<Grants>,
    /// None while it starts.
    pub context: Option<CallContext>,
    /// When the call under way is stopped.
    pub deadline: Instant,
    pub announced: Announcements,
    pub deferred: Option<Deferred>,
    pub meter: InstanceMemory,
    /// When the call under way began to run.
    pub began: Instant,
    /// In ticks of the engine's clock.
    pub gave_way_at: u64,
    pub stdout: Output,
    pub stderr: Output,
    table: ResourceTable,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    outbound: Outbound,
}

impl Guest {
    pub fn new(grants: Arc<Grants>, meter: InstanceMemory) -> Result<Self> {
        let limits = &grants.limits;
        let (stdout, stderr) = (
            Output::new(grants.log.clone()),
            Output::new(grants.log.clone()),
        );
        let mut wasi = WasiCtx::builder();
        wasi.stdout(stdout.clone())
            .stderr(stderr.clone())
            .max_random_size(limits.random.0);
        wasi.allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false);
        grants.apply(&mut wasi)?;
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits.handles);
        let mut http = WasiHttpCtx::new();
        // Each handle can be a set of headers, which no memory limit sees.
        http.set_field_size_limit(32 * 1024);
        Ok(Self {
            context: None,
            deadline: Instant::now(),
            announced: Announcements::default(),
            deferred: None,
            meter,
            began: Instant::now(),
            gave_way_at: 0,
            stdout,
            stderr,
            table,
            wasi: wasi.build(),
            http,
            outbound: Outbound(grants.clone()),
            grants,
        })
    }

    fn caller(&self) -> Option<&Caller> {
        self.context.as_ref().map(|context| &context.caller)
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

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            ctx: &mut self.http,
            table: &mut self.table,
            hooks: &mut self.outbound,
        }
    }
}

impl types::Host for Guest {}

impl types::HostCaller for Guest {
    fn person(&mut self, _: Resource<types::Caller>) -> Option<String> {
        self.caller()?.id().map(str::to_owned)
    }

    fn memberships(&mut self, _: Resource<types::Caller>) -> Vec<String> {
        self.caller()
            .and_then(Caller::person)
            .map(|person| person.memberships().to_vec())
            .unwrap_or_default()
    }

    fn can(&mut self, _: Resource<types::Caller>, grant: String) -> bool {
        self.caller()
            .zip(grant.split_once(':'))
            .is_some_and(|(caller, (subject, operation))| caller.can(subject, operation))
    }

    fn drop(&mut self, _: Resource<types::Caller>) -> wasmtime::Result<()> {
        Ok(())
    }
}

impl host::Host for Guest {
    fn config(&mut self) -> String {
        self.grants.config.clone()
    }

    fn log(&mut self, level: host::Level, message: String) {
        self.grants.log.line(level, &message);
    }

    fn announce(&mut self, changes: Vec<types::Change>) {
        self.announced.add(changes, self.grants.limits.changes);
    }

    fn memory_limit(&mut self) -> u64 {
        self.grants.limits.memory.0
    }
}
