//! Any host, as what the tools work on.

use ahp_types::commands::ResourceWriteMode;
use alcove_core::resource::{
    ByteRange, Download, Entry, Metadata, Place, Result, TransferKind, Uri, Write, WriteMode,
};
use alcove_core::sync::Reserved;
use alcove_mcp::Backend;
use alcove_search::{Batches, Query};
use async_trait::async_trait;
use futures_util::stream::BoxStream;
use serde_json::{Map, Value};

use super::connection::Connection;
use crate::remote::{DeleteMode, IfExists, WriteOptions, parse_metadata};

#[async_trait]
impl Backend for Connection {
    async fn schemes(&self) -> Result<Map<String, Value>> {
        Ok(self.remote().await?.schemes())
    }

    async fn places(&self) -> Result<Vec<Place>> {
        let remote = self.remote().await?;
        let mut places = remote.places().await?;

        // A client starts its server in the folder of the project, and the model needs its name.
        let has_all_files = |place: &&Place| place.uri == "file:///";
        if let Some(all_files) = places.iter().find(has_all_files)
            && remote.shares_our_filesystem()
            && let Ok(directory) = std::env::current_dir()
            && directory.parent().is_some()
        {
            let place = Place::new(&Uri::of_file(&directory), all_files.read_only);
            places.insert(0, place);
        }
        Ok(places)
    }

    async fn resolve(&self, uri: &str) -> Result<Metadata> {
        let response = self.remote().await?.resolve(uri).await?;
        Ok(parse_metadata(uri, &response))
    }

    async fn open(&self, uri: &str, range: ByteRange) -> Result<Download> {
        let remote = self.remote().await?;
        let mut streamed = None;
        if remote.can_stream(uri).await {
            let download = remote.download(uri, range).await?;
            if download.metadata.etag.is_some() {
                return Ok(download);
            }
            streamed = Some(download);
        }

        // A plain read has no etag, and a proxy may spoil a stream's. One that is asked for before
        // the read is at worst too old, which makes a write fail and loses nothing.
        let etag = self.resolve(uri).await.ok().and_then(|found| found.etag);
        let mut download = match streamed.filter(|_| etag.is_none()) {
            Some(download) => download,
            None => remote.download(uri, range).await?,
        };
        download.metadata.etag = etag;
        Ok(download)
    }

    async fn list(&self, uri: &str) -> Result<Reserved<Vec<Entry>>> {
        Ok(Reserved {
            value: self.remote().await?.list(uri).await?,
            ..Reserved::default()
        })
    }

    async fn search(&self, query: Query) -> Result<Box<dyn Batches>> {
        self.remote().await?.search(query).await
    }

    async fn watch(&self, uri: &str) -> Result<BoxStream<'static, ()>> {
        self.lasting_watch(uri).await
    }

    async fn write(&self, uri: &str, write: Write) -> Result<()> {
        let mode = match write.mode {
            WriteMode::Append => ResourceWriteMode::Append,
            _ => ResourceWriteMode::Truncate,
        };
        let options = WriteOptions {
            create_only: write.create_only.then_some(true),
            if_match: write.if_match.map(Value::from),
            content_type: write.content_type,
            ..WriteOptions::mode(mode)
        };
        self.remote().await?.write(uri, &write.data, &options).await
    }

    async fn delete(&self, uri: &str, recursive: bool) -> Result<()> {
        let mode = if recursive {
            DeleteMode::Recursive
        } else {
            DeleteMode::NonRecursive
        };
        self.remote().await?.delete(uri, mode).await
    }

    async fn mkdir(&self, uri: &str) -> Result<()> {
        self.remote().await?.mkdir(uri).await
    }

    async fn transfer(&self, kind: TransferKind, source: &str, destination: &str) -> Result<()> {
        let remote = self.remote().await?;
        let transferring = remote.transfer(kind, source, destination, IfExists::Fail);
        transferring.await
    }
}
