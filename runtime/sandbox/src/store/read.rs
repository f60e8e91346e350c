//! The verbs that change nothing, and the bounds on what the guest answers them with.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_core::resource::{
    Content, Entry, Error, Group, Kind, Metadata, Operation, Reason, Result, Uri, sort_entries,
};
use alcove_core::sync::{ConnectionBudget, Reserved, blocking};
use alcove_core::text::truncated;

use super::call::SchemeCall;
use crate::abi::exported::authorizer::ReadOperation;
use crate::abi::exported::{lister, resolver};
use crate::abi::{borrow_caller, lift_uri, types};
use crate::guest::{CallContext, ReadPurpose};
use crate::pool::export_call;

/// The longest etag or media type, in bytes. They are sent on without a reservation of their own.
const MAX_LABEL: usize = 1024;

/// The longest name in a listing, in bytes. An entry with a longer one is left out.
const MAX_NAME: usize = 4096;

/// A listing of more entries than this is sorted on a blocking thread.
const SHORT_LISTING: usize = 1024;

impl SchemeCall<'_> {
    /// Asks the guest whether it opens to this reader what their grants do not.
    pub async fn authorize(self, uri: &Uri, operation: Operation) -> bool {
        let operation = match operation {
            Operation::Get => ReadOperation::Get,
            Operation::List => ReadOperation::List,
            Operation::Resolve => ReadOperation::Resolve,
            Operation::Watch => ReadOperation::Watch,
            _ => return false,
        };
        if self.scheme.pool().exports.authorizer.is_none() {
            return false;
        }
        let Ok(target) = self.lower(uri) else {
            return false;
        };

        let work = export_call!(authorizer.call_authorize(borrow_caller(), &target, operation));
        let outcome = self.run(self.context(None), work).await;
        outcome.is_ok_and(|returned| returned.value)
    }

    /// Reads a resource. Its size is not known beforehand, so its bytes are reserved afterwards.
    pub async fn read(self, uri: &Uri, purpose: ReadPurpose) -> Result<Reserved<Content>> {
        let budget = &self.call.budget;
        let content = self.read_unreserved(uri, purpose).await?;
        let size = content.data.len();
        if let Ok(reservation) = budget.try_reserve(size) {
            return Ok(Reserved {
                value: content,
                reservation,
            });
        }

        // Waiting with the bytes in hand would defeat the budget, so they are read again after the
        // wait. They may have grown by then.
        drop(content);
        let mut reservation = budget.reserve(size).await?;
        let content = self.read_unreserved(uri, purpose).await?;
        let growth = content.data.len().saturating_sub(size);
        reservation.merge(budget.try_reserve(growth)?);
        Ok(Reserved {
            value: content,
            reservation,
        })
    }

    async fn read_unreserved(self, uri: &Uri, purpose: ReadPurpose) -> Result<Content> {
        let target = self.lower(uri)?;
        let context = CallContext {
            read_purpose: purpose,
            ..self.context(Some(Group::Read))
        };
        let work = export_call!(reader.call_read(borrow_caller(), &target));
        let returned = self.run(context, work).await?;
        let content = returned.accepted()?.finish().await?;

        let host_limits = &self.grants().services.limits;
        host_limits.check_resource(uri, content.data.len() as u64)?;
        let content_type = content.content_type.map(bounded_label);
        Ok(Content::new(content.data, content_type))
    }

    pub async fn list(self, uri: &Uri) -> Result<Reserved<Vec<Entry>>> {
        let target = self.lower(uri)?;
        let work = export_call!(lister.call_list(borrow_caller(), &target));
        let listed = self.complete(Group::Read, work).await?;

        let limit = self.grants().services.limits.entries;
        if listed.len() > limit {
            let message = format!("{uri} has more than {limit} entries (limits.entries)");
            return Err(Error::failed(message).with_reason(Reason::TooLarge));
        }

        if listed.len() <= SHORT_LISTING {
            return lift_listing(listed, &self.call.budget);
        }
        let budget = self.call.budget.clone();
        blocking(move || lift_listing(listed, &budget)).await
    }

    pub async fn resolve(self, uri: &Uri, follow_links: bool) -> Result<Metadata> {
        let target = self.lower(uri)?;
        let work = export_call!(resolver.call_resolve(borrow_caller(), &target, follow_links));
        let found = self.complete(Group::Read, work).await?;
        lift_metadata(&self.scheme.name, uri, found)
    }

    /// Resolves what `uri` leads to, through any links.
    pub async fn resolve_target(self, uri: &Uri) -> Result<Metadata> {
        let follow_links = true;
        self.resolve(uri, follow_links).await
    }
}

/// Returns a guest's listing sorted, and without repeats or names that no URI could have.
fn lift_listing(
    listed: Vec<lister::Entry>,
    budget: &ConnectionBudget,
) -> Result<Reserved<Vec<Entry>>> {
    let mut entries: Vec<_> = listed.into_iter().filter_map(lift_entry).collect();
    let reservation = budget.try_reserve(entries.iter().map(Entry::weight).sum())?;

    sort_entries(&mut entries);
    entries.dedup();
    Ok(Reserved {
        value: entries,
        reservation,
    })
}

fn lift_entry(entry: lister::Entry) -> Option<Entry> {
    if entry.name.len() > MAX_NAME || !Uri::is_name(entry.name.as_bytes()) {
        return None;
    }
    let kind = match entry.kind {
        types::Kind::Directory => Kind::Directory,
        types::Kind::File | types::Kind::Symlink => Kind::File,
    };
    Some(Entry::new(entry.name, kind))
}

/// Returns what the guest `found` at `uri`, less any part that a client could not be sent.
fn lift_metadata(scheme: &str, uri: &Uri, found: resolver::Metadata) -> Result<Metadata> {
    // An etag that was cut short would no longer tell versions apart.
    let etag_length = found.etag.as_ref().map_or(0, String::len);
    if etag_length > MAX_LABEL {
        return Err(Error::failed(format!(
            "the {scheme}: provider gave an etag of more than {MAX_LABEL} bytes"
        )));
    }

    let canonical = found.uri.and_then(|given| lift_uri(scheme, &given));
    let uri = canonical.as_ref().unwrap_or(uri);

    let mut metadata = Metadata::new(uri.to_string(), found.kind.into());
    metadata.size = found.size.filter(|&size| i64::try_from(size).is_ok());
    metadata.modified = found.modified_ms.and_then(lift_time);
    metadata.created = found.created_ms.and_then(lift_time);
    metadata.content_type = found.content_type.map(bounded_label);
    metadata.etag = found.etag;
    Ok(metadata)
}

fn bounded_label(label: String) -> String {
    truncated(label, MAX_LABEL)
}

/// Returns the time that is `millis` from the Unix epoch, if the system can hold it.
fn lift_time(millis: i64) -> Option<SystemTime> {
    let distance = Duration::from_millis(millis.unsigned_abs());
    if millis < 0 {
        UNIX_EPOCH.checked_sub(distance)
    } else {
        UNIX_EPOCH.checked_add(distance)
    }
}
