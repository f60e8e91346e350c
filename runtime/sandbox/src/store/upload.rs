//! Writes by `stream-writer`: to a sink that the host drives, or to a draft that the guest keeps.
//!
//! No lock and no instance is held while the body is awaited.

use std::sync::Arc;

use alcove_core::resource::{
    ByteStream, Condition, Error, ErrorKind, Group, Result, Upload, Uri, Write,
};
use alcove_core::sync::Priority;
use alcove_core::units::Size;
use futures_util::TryStreamExt;

use super::call::SchemeCall;
use crate::abi::exported::stream_writer::Target;
use crate::abi::{MAX_LABEL, borrow_caller, streams, types};
use crate::guest::{CallContext, Delivery, Sink};
use crate::pool::{Pool, Returned, Work, as_work, export_call};

/// The size of the chunks that a draft gets by default. A client may send a few bytes at a time, and
/// a provider may make a request of its own for each chunk.
const DRAFT_CHUNK: Size = Size::mib(1);

/// Where the guest wants the content of an upload.
enum Destination {
    Sink(Box<dyn Sink>),
    Draft(Draft, Delivery),
    /// A sink that an earlier call opened.
    Stale,
}

/// An upload that the guest takes itself.
struct Draft {
    id: String,
    /// The build that began it. To another, the id means nothing, or something else.
    pool: Arc<Pool>,
}

impl SchemeCall<'_> {
    /// Returns the new etag, where the guest gives one.
    pub async fn upload(self, uri: &Uri, upload: Upload) -> Result<Option<String>> {
        // A write to the root is checked against the manifest, for which it must be whole.
        if !self.writes_streams() || uri.is_root() {
            return self.upload_whole(uri, upload).await.map(|()| None);
        }

        let write = terms_of(&upload);
        let condition = self.condition_for_guest(uri, &write).await?;
        self.store_stream(
            uri,
            Upload {
                condition,
                ..upload
            },
        )
        .await
    }

    pub fn writes_streams(self) -> bool {
        self.scheme.pool().exports.stream_writer.is_some()
    }

    /// Has the guest store an upload whose condition has been checked.
    pub async fn store_stream(self, uri: &Uri, upload: Upload) -> Result<Option<String>> {
        if upload.content_type.as_ref().map_or(0, String::len) > MAX_LABEL {
            return Err(Error::invalid(format!(
                "a media type may have {MAX_LABEL} bytes"
            )));
        }
        let terms = streams::Upload::from(&upload);
        let (destination, job) = match self.begin_upload(uri, terms).await {
            Err(error) if error.is(ErrorKind::Unsupported) && upload.attributes.is_empty() => {
                return Box::pin(self.upload_whole(uri, upload))
                    .await
                    .map(|()| None);
            }
            begun => begun?.split(),
        };

        match destination {
            Destination::Sink(sink) => {
                job.finish().await?;
                self.fill_sink(sink, upload).await
            }
            Destination::Draft(draft, delivery) => {
                let outcome = self.publish_draft(&draft, delivery, job, uri, upload).await;
                if outcome.is_err() {
                    self.abort(draft).await;
                }
                outcome
            }
            Destination::Stale => Err(self.broken_rule("answered with a sink of an earlier call")),
        }
    }

    async fn begin_upload(
        self,
        uri: &Uri,
        terms: streams::Upload,
    ) -> Result<Returned<Destination>> {
        let target = self.lower(uri)?;
        let pool = self.scheme.pool();
        let build = pool.clone();

        let work = as_work(move |exports, store| {
            Box::pin(async move {
                let call =
                    export_call!(stream_writer.call_begin_upload(borrow_caller(), &target, &terms));
                let answer = call(exports, &mut *store).await?;
                Ok(answer.map(|target| match target {
                    Target::Draft(id) => {
                        let delivery = store.data_mut().streams.take_delivery();
                        Destination::Draft(Draft { id, pool: build }, delivery)
                    }
                    Target::Sink(handle) => {
                        let sink = store.data_mut().take_sink(&handle);
                        sink.map_or(Destination::Stale, Destination::Sink)
                    }
                }))
            })
        });
        let context = self.context(Some(Group::Write));
        self.run_on(pool, context, work).await?.accepted()
    }

    async fn fill_sink(self, sink: Box<dyn Sink>, upload: Upload) -> Result<Option<String>> {
        // No lock is held, so only the sink can see to it that the condition still holds.
        if upload.condition != Condition::Any && *sink.condition() == Condition::Any {
            return Err(self.broken_rule("opened a sink without the upload's condition"));
        }
        sink.store(upload.body, upload.size, &self.call.budget)
            .await
    }

    /// Runs the job that `begin-upload` left, and then fills the draft and commits it.
    async fn publish_draft(
        self,
        draft: &Draft,
        delivery: Delivery,
        job: Returned<()>,
        uri: &Uri,
        upload: Upload,
    ) -> Result<Option<String>> {
        if draft.id.len() > MAX_LABEL {
            return Err(self.broken_rule(format!("gave a draft an id of over {MAX_LABEL} bytes")));
        }
        job.finish().await?;

        let write = terms_of(&upload);
        let terms = streams::Upload::from(&upload);
        let Upload { body, size, .. } = upload;
        let largest = self.largest_write();
        match delivery {
            Delivery::Request(request) => request.send(body, size).await?,
            Delivery::Chunks => {
                let most = Size(DRAFT_CHUNK.0.min(largest.0));
                self.fill_draft(draft, body, size, most).await?;
            }
            Delivery::ChunksOf(most) if most.0 == 0 || most > largest => {
                return Err(self.broken_rule(format!(
                    "asked for chunks of {most}, and may have up to a quarter of limits.memory"
                )));
            }
            Delivery::ChunksOf(most) => self.fill_draft(draft, body, size, most).await?,
        }
        if self.is_locked() {
            return self.commit(draft, uri, terms).await;
        }

        let guard = self.lock(&[uri]).await?;
        let locked = self.holding(&guard);
        locked.condition_for_guest(uri, &write).await?;
        locked.commit(draft, uri, terms).await
    }

    async fn fill_draft(
        self,
        draft: &Draft,
        mut body: ByteStream,
        size: Option<u64>,
        Size(most): Size,
    ) -> Result<()> {
        let chunk_size = size.unwrap_or(most).min(most).max(1) as usize;
        let _reservation = self.call.budget.reserve(chunk_size).await?;

        let mut offset = 0;
        let mut chunk = Vec::new();
        while let Some(mut arrived) = body.try_next().await? {
            while !arrived.is_empty() {
                let room = chunk_size - chunk.len();
                chunk.reserve_exact(room);
                chunk.extend_from_slice(&arrived.split_to(room.min(arrived.len())));
                if chunk.len() == chunk_size {
                    let full = std::mem::take(&mut chunk);
                    self.write_chunk(draft, offset, full).await?;
                    offset += chunk_size as u64;
                }
            }
        }
        if !chunk.is_empty() {
            self.write_chunk(draft, offset, chunk).await?;
        }
        Ok(())
    }

    async fn write_chunk(self, draft: &Draft, offset: u64, data: Vec<u8>) -> Result<()> {
        let id = draft.id.clone();
        let work =
            export_call!(stream_writer.call_write_chunk(borrow_caller(), &id, offset, &data));
        self.call_for(draft, work).await
    }

    async fn commit(
        self,
        draft: &Draft,
        uri: &Uri,
        terms: streams::Upload,
    ) -> Result<Option<String>> {
        let id = draft.id.clone();
        let target = self.lower(uri)?;
        let work =
            export_call!(stream_writer.call_commit_upload(borrow_caller(), &id, &target, &terms));
        let etag = self.call_for(draft, work).await?;

        // The content has been published, so an etag that cannot be sent on is only left out.
        Ok(self.lift_etag(etag).unwrap_or_default())
    }

    async fn call_for<T: Send + 'static>(
        self,
        draft: &Draft,
        work: impl Work<Result<T, types::Error>>,
    ) -> Result<T> {
        if !Arc::ptr_eq(&draft.pool, &self.scheme.pool()) {
            return Err(self.broken_rule("was replaced during the upload"));
        }
        let context = self.context(Some(Group::Write));
        let returned = self.run_on(draft.pool.clone(), context, work).await?;
        returned.accepted()?.finish().await
    }

    /// Tells the guest to drop a draft. Whatever that gives, the caller gets the earlier error.
    async fn abort(self, draft: Draft) {
        let Draft { id, pool } = draft;
        // The upload may have failed because the caller's line is full. That must not stop this
        // call too, or the guest would keep the draft for ever.
        let context = CallContext {
            priority: Priority::High,
            ..self.context(Some(Group::Write))
        };
        let work = export_call!(stream_writer.call_abort_upload(borrow_caller(), &id));
        let aborting = async { self.run_on(pool, context, work).await?.finish().await };
        if let Err(error) = aborting.await {
            let scheme = &self.scheme.name;
            tracing::debug!("a draft of {scheme}: could not be dropped: {error}");
        }
    }
}

/// Returns the options of `upload` as a write with no data.
pub(super) fn terms_of(upload: &Upload) -> Write {
    let mut write = Write::default().attributes(upload.attributes);
    write.content_type = upload.content_type.clone();
    match &upload.condition {
        Condition::Any => write,
        Condition::Absent => write.create_only(),
        Condition::Matches(etag) => write.if_match(etag),
    }
}
