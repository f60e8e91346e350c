//! The import `streams`. It needs no grant of its own: a file is opened under the grant of `dirs`,
//! and a request is sent under that of `http`.

use alcove_core::resource::Result;
use alcove_core::units::Size;
use wasmtime::component::{HasSelf, Linker, Resource};

use super::{Allow, Capability, DraftRequest, Imports, Sharing, dirs, http};
use crate::abi::streams::{self, Opened, Range, Response};
use crate::guest::data::Guest;
use crate::guest::open_streams::Delivery;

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

    async fn set_chunk_size(&mut self, bytes: u32) -> Result<()> {
        self.set_delivery(Delivery::ChunksOf(Size(bytes.into())))
    }

    async fn send_draft(
        &mut self,
        method: String,
        url: String,
        headers: Vec<(String, String)>,
    ) -> Result<()> {
        let request = DraftRequest::new(self, &method, &url, &headers)?;
        self.set_delivery(Delivery::Request(Box::new(request)))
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
