//! The functions of the import `file-streams`, which are checked as those of `files` are.

use alcove_core::resource::{
    Attributes, ByteRange, ByteStream, Condition, Error, Kind, MAX_CURSOR, MAX_PAGE_ENTRIES,
    PageRequest, Result, Upload,
};
use alcove_core::sync::ConnectionBudget;
use alcove_storage::bridge::{self, HomeAction, Info, OpenFile, Parents, ScopedStore};
use futures_util::future::BoxFuture;
use wasmtime::component::Resource;

use crate::abi::provider::file_streams;
use crate::abi::provider::files::{Object, Place};
use crate::abi::streams::{self, Details, Entry, Opened, Page, Range, Space};
use crate::abi::{lift_attributes, types};
use crate::guest::data::Guest;
use crate::guest::open_streams::{Sink, Source};

const NANOS_PER_MILLI: u64 = 1_000_000;

impl Guest {
    fn add_open_file(&mut self, file: OpenFile, range: ByteRange) -> Result<Opened> {
        let within = range.within(file.info.size);
        let source = Source {
            length: Some(within.end - within.start),
            body: file.body,
        };
        Ok(Opened {
            details: details_of(file.info),
            source: self.add_source(source)?,
        })
    }

    async fn add_home_sink(
        &mut self,
        place: &Place,
        path: String,
        terms: streams::Upload,
        parents: Parents,
    ) -> Result<Resource<streams::Sink>> {
        let store = self.open_place(place, HomeAction::Write).await?;

        // The sink keeps these two, where no memory limit sees them.
        bridge::check_length(&path)?;
        if let types::Condition::Matches(version) = &terms.condition
            && bridge::check_length(version).is_err()
        {
            return Err(Error::conflict(format!("/{path} never had that version")));
        }

        self.add_sink(Box::new(HomeSink {
            store,
            path,
            condition: terms.condition.into(),
            attributes: lift_attributes(terms.attributes)?,
            parents,
        }))
    }

    /// Returns what the write of a resource does about a missing parent. That depends on what the
    /// caller is shown there.
    async fn parents_of_resource(&mut self, place: &Place, path: &str) -> Result<Parents> {
        bridge::check_length(path)?;
        let store = self.open_place(place, HomeAction::StatForChange).await;
        Ok(store.map_or(Parents::Require, |store| store.parents_of_resource(path)))
    }
}

impl file_streams::Host for Guest {
    async fn open(&mut self, place: Place, path: String, range: Range) -> Result<Opened> {
        let store = self.open_place(&place, HomeAction::Read).await?;
        self.check_room_for_stream()?;
        let file = store.open(&path, range.into()).await?;
        self.add_open_file(file, range.into())
    }

    async fn open_version(
        &mut self,
        place: Place,
        path: String,
        version: String,
        range: Range,
    ) -> Result<Opened> {
        let store = self.open_place(&place, HomeAction::Read).await?;
        self.check_room_for_stream()?;
        let file = store.open_version(&path, &version, range.into()).await?;
        self.add_open_file(file, range.into())
    }

    async fn read_version(
        &mut self,
        place: Place,
        path: String,
        version: String,
    ) -> Result<Object> {
        let store = self.open_place(&place, HomeAction::Read).await?;
        Ok(store.read_version(&path, &version).await?.into())
    }

    async fn create(
        &mut self,
        place: Place,
        path: String,
        terms: streams::Upload,
    ) -> Result<Resource<streams::Sink>> {
        self.add_home_sink(&place, path, terms, Parents::Make).await
    }

    async fn begin_put(
        &mut self,
        place: Place,
        path: String,
        terms: streams::Upload,
    ) -> Result<Resource<streams::Sink>> {
        let parents = self.parents_of_resource(&place, &path).await?;
        self.add_home_sink(&place, path, terms, parents).await
    }

    async fn put(
        &mut self,
        place: Place,
        path: String,
        data: Vec<u8>,
        condition: types::Condition,
    ) -> Result<String> {
        let store = self.open_place(&place, HomeAction::Write).await?;
        let parents = self.parents_of_resource(&place, &path).await?;
        let writing = store.put(&path, data, condition.into(), parents);
        self.deadline.wait_for_change(writing).await
    }

    async fn stat(&mut self, place: Place, path: String) -> Result<(types::Kind, Details)> {
        let store = self.open_place(&place, HomeAction::Stat).await?;
        let info = store.stat(&path).await?;
        Ok((info.kind.into(), details_of(info)))
    }

    async fn list_page(
        &mut self,
        place: Place,
        folder: String,
        cursor: Option<String>,
        limit: u32,
    ) -> Result<Page> {
        let store = self.open_place(&place, HomeAction::List).await?;
        if limit == 0 || cursor.as_ref().is_some_and(|text| text.len() > MAX_CURSOR) {
            return Err(Error::invalid(format!(
                "a page needs a limit above 0, and a cursor of at most {MAX_CURSOR} bytes"
            )));
        }

        let limit = MAX_PAGE_ENTRIES.min(limit as usize);
        let page = store
            .list_page(&folder, PageRequest { cursor, limit })
            .await?;
        Ok(Page {
            entries: page.entries.into_iter().map(entry_of).collect(),
            next: page.next,
        })
    }

    async fn set_attributes(
        &mut self,
        place: Place,
        path: String,
        attributes: streams::Attributes,
    ) -> Result<()> {
        let store = self.open_place(&place, HomeAction::Write).await?;
        let attributes = lift_attributes(attributes)?;
        let setting = store.set_attributes(&path, attributes);
        self.deadline.wait_for_change(setting).await
    }

    async fn get_space(&mut self, place: Place) -> Result<Space> {
        let store = self.open_place(&place, HomeAction::Stat).await?;
        let space = store.space().await?;
        Ok(Space {
            used: space.used,
            available: space.available,
        })
    }
}

/// A file to be written. It keeps no size, since a store trusts that and a guest could lie.
struct HomeSink {
    store: ScopedStore,
    path: String,
    condition: Condition,
    attributes: Attributes,
    parents: Parents,
}

impl Sink for HomeSink {
    fn condition(&self) -> &Condition {
        &self.condition
    }

    fn store(
        self: Box<Self>,
        body: ByteStream,
        size: Option<u64>,
        budget: &ConnectionBudget,
    ) -> BoxFuture<'_, Result<Option<String>>> {
        let upload = Upload {
            body,
            size,
            content_type: None,
            condition: self.condition.clone(),
            attributes: self.attributes,
        };
        Box::pin(async move {
            let uploading = self.store.upload(&self.path, upload, self.parents, budget);
            Ok(Some(uploading.await?))
        })
    }
}

fn details_of(info: Info) -> Details {
    Details {
        size: (info.kind != Kind::Directory).then_some(info.size),
        modified_ms: info
            .modified_ns
            .map(|nanos| (nanos / NANOS_PER_MILLI) as i64),
        etag: info.version,
        executable: info.executable,
    }
}

fn entry_of(info: Info) -> Entry {
    let name = info.path.rsplit('/').next().unwrap_or_default();
    Entry {
        name: name.to_owned(),
        kind: info.kind.into(),
        details: details_of(info),
        created_ms: None,
        content_type: None,
    }
}
