//! The verb that writes.
//!
//! A guest only stores whole contents. The host does the rest of a write, which is easy to get
//! wrong: it checks the conditions, and it makes an append or a splice of a read and a whole write.

use std::time::Duration;

use alcove_core::resource::{
    Condition, Error, ErrorKind, Group, Kind, Operation, Operations, Reason, Result, Shape, Uri,
    Write,
};
use alcove_core::units::Size;
use tokio::time::{Instant, sleep, timeout};

use super::call::SchemeCall;
use crate::abi::borrow_caller;
use crate::guest::ReadPurpose;
use crate::pool::export_call;

/// The longest pause between two attempts at a splice, in milliseconds. Each pause is random, up to
/// a bound that doubles, so that rivals do not collide again.
const MAX_PAUSE_MS: u64 = 128;

/// How many more times a splice is tried on a version that it has already lost on. A bucket may
/// refuse a write because of a rival that has not landed yet.
const MAX_REPEATS: u32 = 2;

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
        if has_condition(&write) && !description.operations.contains(Operation::Resolve) {
            return Err(Error::invalid(format!(
                "{}: has no resolve, so ifMatch and createOnly cannot be checked",
                self.scheme.name
            )));
        }

        let guard = self.lock(&[uri]).await?;
        let locked = self.holding(&guard);
        if write.is_whole() {
            locked.write_whole(uri, write).await
        } else {
            locked.splice(uri, &write, description.operations).await
        }
    }

    /// Writes to the scheme's root, which makes a new resource. The condition is about that one, so
    /// only the guest can check it.
    async fn write_root(self, root: &Uri, write: Write) -> Result<()> {
        let Some(condition) = single_condition(&write) else {
            return Err(Error::invalid("createOnly and ifMatch exclude each other"));
        };
        let data = self.check_manifest(root, write.data).await?;
        self.store(root, data, write.content_type, condition).await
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

    async fn write_whole(self, uri: &Uri, write: Write) -> Result<()> {
        let is_left_to_guest = self.grants().services.leaves_conditions_to_guest;
        let condition = if !has_condition(&write) {
            Condition::Any
        } else if is_left_to_guest && let Some(condition) = single_condition(&write) {
            condition
        } else {
            self.check_conditions(uri, &write).await?
        };

        self.store(uri, write.data, write.content_type, condition)
            .await
    }

    /// Splices `write` into what is there. The lock holds only within this daemon, so a writer
    /// elsewhere can win a race, and the splice is then tried again.
    async fn splice(self, uri: &Uri, write: &Write, operations: Operations) -> Result<()> {
        let deadline = Instant::now() + self.limits().timeout.0;
        let mut max_pause_ms = 1;
        let mut last_condition = None;
        let mut repeats = 0;

        loop {
            // The version is read first. Content that is read after it can only be newer, and the
            // write then fails.
            let mut condition = Condition::Any;
            if operations.contains(Operation::Resolve) {
                condition = self.check_conditions(uri, write).await?;
                let is_same_version = last_condition.as_ref() == Some(&condition);
                repeats = if is_same_version { repeats + 1 } else { 0 };
                last_condition = Some(condition.clone());
            }

            let Err(error) = self.splice_once(uri, write, condition).await else {
                return Ok(());
            };
            // If the version stands still, no other writer has won. The conflict is then of another
            // kind, such as a job.
            if repeats == MAX_REPEATS || !is_lost_race(&error) || has_condition(write) {
                return Err(error);
            }
            if Instant::now() >= deadline {
                let contended = self.contended(uri);
                let message = format!("{contended}: {error}");
                return Err(contended.with_message(message).with_source(error));
            }

            max_pause_ms = (max_pause_ms * 2).min(MAX_PAUSE_MS);
            sleep(Duration::from_millis(fastrand::u64(..=max_pause_ms))).await;
        }
    }

    /// Reads the old content, applies `write` to it, and stores the result on `condition`.
    async fn splice_once(self, uri: &Uri, write: &Write, condition: Condition) -> Result<()> {
        let mut data = Vec::new();
        let mut content_type = write.content_type.clone();
        // This pays for the old content until the new one has been stored.
        let mut _reservation = None;

        if condition != Condition::Absent
            && let Some(old) = Error::optional(self.read(uri, ReadPurpose::Splice).await)?
        {
            data = old.value.data;
            content_type = content_type.or(old.value.content_type);
            _reservation = Some(old.reservation);
        }

        self.store(uri, write.applied_to(data), content_type, condition)
            .await
    }

    /// Checks the write's conditions against what is there. Returns the condition for the guest,
    /// which is that the resource is still as it was found.
    async fn check_conditions(self, uri: &Uri, write: &Write) -> Result<Condition> {
        let Some(found) = Error::optional(self.resolve_target(uri).await)? else {
            write.check(uri, None)?;
            return Ok(Condition::Absent);
        };

        if found.kind == Kind::Directory && !write.create_only {
            let error = Error::denied(format!("{uri} is a directory"));
            return Err(error.with_reason(Reason::IsDirectory));
        }
        if found.etag.is_none() && write.if_match.is_some() && !write.create_only {
            return Err(Error::invalid(format!(
                "{uri} has no etag, so ifMatch cannot be checked"
            )));
        }

        write.check(uri, Some(found.etag.as_deref().unwrap_or_default()))?;
        Ok(found.etag.map_or(Condition::Any, Condition::Matches))
    }

    /// Has the guest store a whole content.
    async fn store(
        self,
        uri: &Uri,
        data: Vec<u8>,
        content_type: Option<String>,
        condition: Condition,
    ) -> Result<()> {
        let host_limits = &self.grants().services.limits;
        host_limits.check_resource(uri, data.len() as u64)?;

        let limit = Size(self.limits().memory.0 / WRITE_MEMORY_FRACTION);
        let size = data.len() + content_type.as_ref().map_or(0, String::len);
        if size > limit.bytes() {
            let error = Error::invalid(format!(
                "{uri} is too large: its provider takes {limit}, a quarter of its limits.memory"
            ));
            return Err(error.with_reason(Reason::TooLarge));
        }

        let target = self.lower(uri)?;
        let condition = condition.into();
        let work = export_call!(writer.call_write(
            borrow_caller(),
            &target,
            &data,
            content_type.as_deref(),
            &condition
        ));
        self.complete(Group::Write, work).await
    }
}

fn has_condition(write: &Write) -> bool {
    write.create_only || write.if_match.is_some()
}

/// Returns what `write` asks for as one condition, or `None` if it has two.
fn single_condition(write: &Write) -> Option<Condition> {
    match (&write.if_match, write.create_only) {
        (None, false) => Some(Condition::Any),
        (None, true) => Some(Condition::Absent),
        (Some(etag), false) => Some(Condition::Matches(etag.clone())),
        (Some(_), true) => None,
    }
}

fn is_lost_race(error: &Error) -> bool {
    error.is(ErrorKind::Conflict) || error.is(ErrorKind::Exists)
}
