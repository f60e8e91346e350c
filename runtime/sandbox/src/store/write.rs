//! The verbs that write what is whole in memory, or set attributes.

use alcove_core::resource::{
    Attributes, Condition, Error, Reason, Result, Shape, Upload, Uri, Write, stream_of,
};
use alcove_core::units::Size;
use tokio::time::timeout;

use super::call::SchemeCall;
use crate::abi::{borrow_caller, streams};
use crate::pool::export_call;

/// A write may be one part in this many of its provider's memory. A guest has no way to refuse what
/// does not fit: it would trap, and lose all that it keeps.
const WRITE_MEMORY_FRACTION: u64 = 4;

impl SchemeCall<'_> {
    pub async fn write(self, uri: &Uri, write: Write) -> Result<()> {
        let description = self.scheme.description();
        if !write.is_whole() && (uri.is_root() || description.shape == Shape::Records) {
            return Err(Error::invalid(format!(
                "{uri} is written whole: it takes no mode or position"
            )));
        }
        if uri.is_root() {
            return self.write_root(uri, write).await;
        }
        self.require_checkable(&write)?;

        // The guest gets this as an upload, which needs no lock while a sink stores it. A person
        // may hold only a few locks, so taking one would slow a sync of many files.
        if write.is_whole() && self.needs_upload(write.attributes) {
            let condition = self.condition_for_guest(uri, &write).await?;
            return self.store(uri, write, condition).await;
        }

        let guard = self.lock(&[uri]).await?;
        let locked = self.holding(&guard);
        if !write.is_whole() {
            return locked.splice(uri, write).await;
        }
        let condition = locked.condition_for_guest(uri, &write).await?;
        locked.store(uri, write, condition).await
    }

    pub async fn set_attributes(self, uri: &Uri, attributes: Attributes) -> Result<()> {
        let target = self.lower(uri)?;
        let given = streams::Attributes::from(attributes);
        let work =
            export_call!(attribute_keeper.call_set_attributes(borrow_caller(), &target, given));
        if attributes.is_empty() || self.is_locked() {
            return self.complete_write(work).await;
        }
        self.change(&[uri], work).await
    }

    /// Writes to the scheme's root, which makes a new resource. The condition is about that one, so
    /// only the guest can check it.
    async fn write_root(self, root: &Uri, mut write: Write) -> Result<()> {
        let condition = write.single_condition()?;
        if !write.attributes.is_empty() {
            return Err(Error::invalid(format!(
                "a write to {root} takes no attributes: set them on what it makes"
            )));
        }
        write.data = self.check_manifest(root, write.data).await?;
        self.store(root, write, condition).await
    }

    /// Hands `body` back if it fits the scheme's manifest, or if the scheme has none.
    async fn check_manifest(self, root: &Uri, body: Vec<u8>) -> Result<Vec<u8>> {
        let Some(manifest) = self.scheme.manifest() else {
            return Ok(body);
        };

        let limit = self.limits().timeout;
        match timeout(limit.0, manifest.check(body)).await {
            Ok(checked) => checked,
            Err(_) => Err(Error::timed_out(format!(
                "the manifest of {root} took {limit} to check (limits.timeout)"
            ))),
        }
    }

    /// Only an upload carries attributes, and so sets them in the same step as the content.
    fn needs_upload(self, attributes: Attributes) -> bool {
        !attributes.is_empty() && self.writes_streams()
    }

    /// Has the guest store the data of `write` as the whole content, on `condition`.
    pub async fn store(self, uri: &Uri, write: Write, condition: Condition) -> Result<()> {
        let size = write.data.len() as u64;
        let attributes = write.attributes;
        self.host_limits().check_resource(uri, size)?;

        if self.needs_upload(attributes) {
            let upload = Upload {
                body: stream_of(write.data.into()),
                size: Some(size),
                content_type: write.content_type,
                condition,
                attributes,
            };
            return self.store_stream(uri, upload).await.map(drop);
        }

        let label_size = write.content_type.as_ref().map_or(0, String::len);
        self.check_fits_guest(uri, size + label_size as u64)?;

        let target = self.lower(uri)?;
        let condition = condition.into();
        let work = export_call!(writer.call_write(
            borrow_caller(),
            &target,
            &write.data,
            write.content_type.as_deref(),
            &condition
        ));
        self.complete_write(work).await?;

        if attributes.is_empty() {
            return Ok(());
        }
        let set = self.set_attributes(uri, attributes).await;
        set.map_err(|error| error.after_partial_change("only the content was written"))
    }

    /// Refuses a content of `size` bytes if it is too large to be written whole.
    pub fn check_write_size(self, uri: &Uri, size: u64) -> Result<()> {
        self.host_limits().check_resource(uri, size)?;
        self.check_fits_guest(uri, size)
    }

    /// Returns the most bytes that the guest is handed in one call.
    pub fn largest_write(self) -> Size {
        Size(self.limits().memory.0 / WRITE_MEMORY_FRACTION)
    }

    fn check_fits_guest(self, uri: &Uri, size: u64) -> Result<()> {
        let limit = self.largest_write();
        if size > limit.0 {
            let error = Error::invalid(format!(
                "{uri} is too large: its provider takes {limit}, a quarter of its limits.memory"
            ));
            return Err(error.with_reason(Reason::TooLarge));
        }
        Ok(())
    }
}
