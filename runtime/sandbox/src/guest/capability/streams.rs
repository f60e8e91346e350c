//! The import `streams`. It needs no grant of its own: a file is opened under the grant of `dirs`,
//! and a request is sent under that of `http`.

use alcove_core::resource::Result;
use wasmtime::component::{HasSelf, Linker, Resource};

use super::{Allow, Capability, Imports, Sharing, dirs, http};
use crate::abi::streams::{self, Opened, Range, Response};
use crate::guest::data::Guest;

pub(super) struct Streams;

impl Capability for Streams {
    fn imports(&self) -> Imports {
        Imports {
            prefix: "alcove:provider/streams@",
            label: "streams",
        }
    }

    fn link(&self, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
        streams::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
    }

    /// It reaches only what other capabilities grant.
    fn sharing(&self, _: &Allow) -> Sharing {
        Sharing::NoData
    }
}

impl streams::Host for Guest {
    async fn open_file(&mut self, path: String, range: Range) -> Result<Opened> {
        dirs::open_file(self, &path, range.into()).await
    }

    async fn fetch(&mut self, url: String, headers: Vec<(String, String)>) -> Result<Response> {
        http::fetch(self, &url, &headers).await
    }

    async fn read(&mut self, source: Resource<streams::Source>, length: u32) -> Result<Vec<u8>> {
        self.read_source(&source, length as usize).await
    }
}

impl streams::HostSource for Guest {
    async fn drop(&mut self, handle: Resource<streams::Source>) -> wasmtime::Result<()> {
        self.take_source(&handle);
        Ok(())
    }
}

impl streams::HostSink for Guest {
    async fn drop(&mut self, handle: Resource<streams::Sink>) -> wasmtime::Result<()> {
        self.take_sink(&handle);
        Ok(())
    }
}
