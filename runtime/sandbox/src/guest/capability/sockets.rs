//! Sockets, which no guest can be granted. They are linked with the rest of WASI, so a component
//! that imports them still loads.

use alcove_core::resource::Result;
use wasmtime_wasi::WasiCtxBuilder;

use super::{Allow, Capability, Imports, Sharing};
use crate::guest::grants::PluginGrants;

pub(super) struct Sockets;

impl Capability for Sockets {
    fn imports(&self) -> Imports {
        Imports {
            prefix: "wasi:sockets/",
            label: "sockets (never granted)",
        }
    }

    fn configure_wasi(&self, _: &PluginGrants, wasi: &mut WasiCtxBuilder) -> Result<()> {
        wasi.allow_tcp(false);
        wasi.allow_udp(false);
        wasi.allow_ip_name_lookup(false);
        Ok(())
    }

    fn sharing(&self, _: &Allow) -> Sharing {
        Sharing::NoData
    }
}
