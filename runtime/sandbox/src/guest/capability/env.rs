//! Environment variables. A guest sees those in `allow.env`, and none of the daemon's.

use alcove_core::resource::Result;
use wasmtime_wasi::WasiCtxBuilder;

use super::{Allow, Capability, Imports, Sharing, quoted};
use crate::guest::grants::PluginGrants;
use crate::guest::permission::{Permission, Word};

/// `env:NAME` asks for the variable of that name.
const ENV: Word = Word::with_argument("env");

pub(super) struct Env;

impl Capability for Env {
    fn imports(&self) -> Imports {
        Imports {
            prefix: "wasi:cli/environment@",
            label: "env",
        }
    }

    fn configure_wasi(&self, grants: &PluginGrants, wasi: &mut WasiCtxBuilder) -> Result<()> {
        for (name, value) in &grants.allow.env {
            wasi.env(name, value);
        }
        Ok(())
    }

    fn words(&self) -> &'static [Word] {
        &[ENV]
    }

    fn permissions(&self, allow: &Allow) -> Vec<Permission> {
        let names = allow.env.keys();
        names.map(|name| Permission::new(ENV, name)).collect()
    }

    fn line_granting(&self, _: &Allow, permission: &Permission) -> String {
        format!("env.{} = \"VALUE\"", quoted(&permission.argument))
    }

    fn needs_operator_value(&self) -> bool {
        true
    }

    fn lend_for_trial(&self, allow: &Allow, trial: &mut Allow) {
        trial.env = allow.env.clone();
    }

    fn sharing(&self, _: &Allow) -> Sharing {
        Sharing::NoData
    }
}
