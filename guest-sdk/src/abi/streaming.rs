//! The glue between the exported interfaces and the traits of [`crate::streaming`].

use super::convert::{from_unix_millis, unix_millis};
use super::exports::{
    attribute_keeper, page_lister, range_reader, resolver, space_reporter, stream_writer,
};
use super::{Export, streams, types};
use crate::streaming::{
    Attributes, Body, ByteRange, Destination, ListPage, Page, PageEntry, Part, ReadRange,
    ReportSpace, SetAttributes, Source, Upload, WriteStream,
};
use crate::{Caller, Error, Kind, Metadata, Resolve};

impl<E: Export<Provider: ReadRange>> range_reader::Guest for E {
    fn read_range(
        caller: &types::Caller,
        uri: types::Uri,
        range: streams::Range,
    ) -> Result<range_reader::Part, types::Error> {
        let caller = Caller::from_host(caller);
        let mut part =
            E::serve(|provider| provider.read_range(&caller, &uri.into(), range.into()))?;

        let body = match part.body {
            Body::Bytes(data) => range_reader::Body::Bytes(data),
            Body::Source(source) => range_reader::Body::Source(source),
        };
        Ok(range_reader::Part {
            content_type: part.metadata.content_type.take(),
            details: details_of(part.metadata),
            body,
        })
    }
}

impl<E: Export<Provider: WriteStream>> stream_writer::Guest for E {
    fn begin_upload(
        caller: &types::Caller,
        uri: types::Uri,
        upload: streams::Upload,
    ) -> Result<stream_writer::Target, types::Error> {
        let caller = Caller::from_host(caller);
        let upload = Upload::try_from(upload)?;
        let target = E::serve(|provider| provider.begin_upload(&caller, &uri.into(), &upload))?;

        match target.0 {
            Destination::Whole => Err(Error::unsupported("this upload must be whole").into()),
            Destination::Draft(id) => Ok(stream_writer::Target::Draft(id)),
            Destination::DraftInChunks(id, chunk_bytes) => {
                streams::set_chunk_size(chunk_bytes)?;
                Ok(stream_writer::Target::Draft(id))
            }
            #[cfg(feature = "http")]
            Destination::SentDraft(id, request) => {
                request.hand_to_host()?;
                Ok(stream_writer::Target::Draft(id))
            }
            #[cfg(all(feature = "files-client", target_arch = "wasm32"))]
            Destination::Sink(sink) => Ok(stream_writer::Target::Sink(sink)),
            #[cfg(all(feature = "files-client", not(target_arch = "wasm32")))]
            Destination::Sink(_) => unreachable!("a native build exports nothing"),
        }
    }

    fn write_chunk(
        caller: &types::Caller,
        draft: String,
        offset: u64,
        data: Vec<u8>,
    ) -> Result<(), types::Error> {
        let caller = Caller::from_host(caller);
        E::serve(|provider| provider.write_chunk(&caller, &draft, offset, data))?;
        Ok(())
    }

    fn commit_upload(
        caller: &types::Caller,
        draft: String,
        uri: types::Uri,
        upload: streams::Upload,
    ) -> Result<Option<String>, types::Error> {
        let caller = Caller::from_host(caller);
        let upload = Upload::try_from(upload)?;
        let etag =
            E::serve(|provider| provider.commit_upload(&caller, &draft, &uri.into(), &upload))?;
        Ok(etag)
    }

    fn abort_upload(caller: &types::Caller, draft: String) {
        let caller = Caller::from_host(caller);
        E::with(|provider| provider.abort_upload(&caller, &draft));
    }
}

impl<E: Export<Provider: ListPage>> page_lister::Guest for E {
    fn list_page(
        caller: &types::Caller,
        uri: types::Uri,
        cursor: Option<String>,
        limit: u32,
    ) -> Result<streams::Page, types::Error> {
        let caller = Caller::from_host(caller);
        let page = E::serve(|provider| {
            provider.list_page(&caller, &uri.into(), cursor.as_deref(), limit as usize)
        })?;

        let entries = page.entries.into_iter().map(|mut entry| streams::Entry {
            name: entry.name,
            kind: entry.metadata.kind.into(),
            created_ms: entry.metadata.created.map(unix_millis),
            content_type: entry.metadata.content_type.take(),
            details: details_of(entry.metadata),
        });
        Ok(streams::Page {
            entries: entries.collect(),
            next: page.next,
        })
    }
}

impl<E: Export<Provider: SetAttributes>> attribute_keeper::Guest for E {
    fn resolve_with_attributes(
        caller: &types::Caller,
        uri: types::Uri,
        follow_links: bool,
    ) -> Result<(attribute_keeper::Metadata, bool), types::Error> {
        let caller = Caller::from_host(caller);
        let metadata = E::serve(|provider| provider.resolve(&caller, &uri.into(), follow_links))?;

        let executable = metadata.executable;
        let resolved = resolver::Metadata::from(metadata);
        let metadata = attribute_keeper::Metadata {
            uri: resolved.uri,
            kind: resolved.kind,
            size: resolved.size,
            modified_ms: resolved.modified_ms,
            created_ms: resolved.created_ms,
            content_type: resolved.content_type,
            etag: resolved.etag,
        };
        Ok((metadata, executable))
    }

    fn set_attributes(
        caller: &types::Caller,
        uri: types::Uri,
        attributes: streams::Attributes,
    ) -> Result<(), types::Error> {
        let caller = Caller::from_host(caller);
        let attributes = Attributes::try_from(attributes)?;
        E::serve(|provider| provider.set_attributes(&caller, &uri.into(), attributes))?;
        Ok(())
    }
}

impl<E: Export<Provider: ReportSpace>> space_reporter::Guest for E {
    fn get_space(caller: &types::Caller, uri: types::Uri) -> Result<streams::Space, types::Error> {
        let caller = Caller::from_host(caller);
        let space = E::serve(|provider| provider.space(&caller, &uri.into()))?;

        Ok(streams::Space {
            used: space.used,
            available: space.available,
        })
    }
}

fn details_of(metadata: Metadata) -> streams::Details {
    streams::Details {
        size: metadata.size,
        modified_ms: metadata.modified.map(unix_millis),
        etag: metadata.etag,
        executable: metadata.executable,
    }
}

/// Returns the metadata of a resource that the host has described.
pub(crate) fn metadata_of(kind: Kind, details: streams::Details) -> Metadata {
    if kind == Kind::Directory {
        return Metadata::directory();
    }
    Metadata {
        kind,
        size: details.size,
        modified: details.modified_ms.and_then(from_unix_millis),
        etag: details.etag,
        executable: details.executable,
        ..Metadata::directory()
    }
}

impl From<streams::Range> for ByteRange {
    fn from(streams::Range { offset, length }: streams::Range) -> Self {
        Self { offset, length }
    }
}

impl From<ByteRange> for streams::Range {
    fn from(ByteRange { offset, length }: ByteRange) -> Self {
        Self { offset, length }
    }
}

impl From<streams::Opened> for Part {
    fn from(opened: streams::Opened) -> Self {
        let metadata = metadata_of(Kind::File, opened.details);
        Self::source(metadata, Source(Body::Source(opened.source)))
    }
}

impl From<streams::Page> for Page {
    fn from(page: streams::Page) -> Self {
        let entries = page.entries.into_iter().map(|entry| {
            let mut metadata = metadata_of(entry.kind.into(), entry.details);
            metadata.created = entry.created_ms.and_then(from_unix_millis);
            metadata.content_type = entry.content_type;
            PageEntry::new(entry.name, metadata)
        });
        Self::new(entries.collect(), page.next)
    }
}

impl TryFrom<streams::Attributes> for Attributes {
    type Error = Error;

    fn try_from(attributes: streams::Attributes) -> Result<Self, Error> {
        let modified = attributes.modified_ms.map(|millis| {
            from_unix_millis(millis).ok_or_else(|| {
                Error::invalid(format!(
                    "the provider cannot keep a time of {millis} ms from 1970"
                ))
            })
        });
        Ok(Self {
            modified: modified.transpose()?,
            executable: attributes.executable,
        })
    }
}

impl From<Attributes> for streams::Attributes {
    fn from(attributes: Attributes) -> Self {
        Self {
            modified_ms: attributes.modified.map(unix_millis),
            executable: attributes.executable,
        }
    }
}

impl TryFrom<streams::Upload> for Upload {
    type Error = Error;

    fn try_from(upload: streams::Upload) -> Result<Self, Error> {
        Ok(Self {
            size: upload.size,
            content_type: upload.content_type,
            condition: upload.condition.into(),
            attributes: upload.attributes.try_into()?,
        })
    }
}

impl From<Upload> for streams::Upload {
    fn from(upload: Upload) -> Self {
        Self {
            size: upload.size,
            content_type: upload.content_type,
            condition: upload.condition.into(),
            attributes: upload.attributes.into(),
        }
    }
}
