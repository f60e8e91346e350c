//! The verbs that change nothing, and the bounds on what the guest answers them with.

use alcove_core::resource::{
    ByteRange, Content, Entry, Error, Group, Kind, Metadata, Operation, Reason, Result, Space, Uri,
    sort_entries,
};
use alcove_core::sync::{ConnectionBudget, Reserved, blocking};

use super::call::SchemeCall;
use super::download::{Part, PartBody};
use super::lift::{bounded_label, is_listable, lift_size, listed_kind};
use crate::abi::borrow_caller;
use crate::abi::exported::authorizer::ReadOperation;
use crate::abi::exported::lister;
use crate::guest::{CallContext, ReadPurpose};
use crate::pool::export_call;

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
        // A grant by path must not make the guest open more than that path.
        let outcome = self.run(self.about(None).context(None), work).await;
        outcome.is_ok_and(|returned| returned.value)
    }

    /// Reads all of a resource into memory.
    ///
    /// A guest that reads ranges may have a resource that is too large for that, and would trap
    /// while it handed one over. One that has something to lose is first asked for a part.
    pub async fn read(self, uri: &Uri, purpose: ReadPurpose) -> Result<Reserved<Content>> {
        if self.reads_ranges()
            && self.scheme.pool().keeps_state()
            && let Some(content) = self.read_as_one_part(uri, purpose).await?
        {
            return Ok(content);
        }
        self.read_whole(uri, purpose).await
    }

    /// Refuses a resource that is too large, and returns one that fits a single part. A write could
    /// come between two parts, so a resource that needs more is left to one call of `read`.
    async fn read_as_one_part(
        self,
        uri: &Uri,
        purpose: ReadPurpose,
    ) -> Result<Option<Reserved<Content>>> {
        let Part { metadata, body } = self.read_part(uri, ByteRange::ALL, purpose).await?;
        let size = metadata.size;
        self.host_limits().check_resource(uri, size.unwrap_or(0))?;

        if let PartBody::Bytes(data) = body
            && size == Some(data.len() as u64)
            && let Ok(reservation) = self.call.budget.try_reserve(data.len())
        {
            let value = Content::new(data, metadata.content_type);
            return Ok(Some(Reserved { value, reservation }));
        }
        Ok(None)
    }

    /// Calls `read`. The size is not known beforehand, so the bytes are reserved afterwards.
    pub async fn read_whole(self, uri: &Uri, purpose: ReadPurpose) -> Result<Reserved<Content>> {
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
        let returned = self.run_read(context, work).await?;
        let content = returned.accepted()?.finish().await?;

        let size = content.data.len() as u64;
        self.host_limits().check_resource(uri, size)?;
        let content_type = content.content_type.map(bounded_label);
        Ok(Content::new(content.data, content_type))
    }

    pub async fn list(self, uri: &Uri) -> Result<Reserved<Vec<Entry>>> {
        let target = self.lower(uri)?;
        let work = export_call!(lister.call_list(borrow_caller(), &target));
        let listed = self.complete_read(work).await?;

        let limit = self.host_limits().entries;
        if listed.len() > limit {
            let message = format!("{uri} has more than {limit} entries (limits.entries)");
            return Err(Error::failed(message).with_reason(Reason::TooLarge));
        }

        let listing = if listed.len() <= SHORT_LISTING {
            lift_listing(listed, &self.call.budget)?
        } else {
            let budget = self.call.budget.clone();
            blocking(move || lift_listing(listed, &budget)).await?
        };
        if let Some(name) = &listing.bad_name {
            self.report_bad_name(uri, name)?;
        }
        Ok(listing.entries)
    }

    pub async fn resolve(self, uri: &Uri, follow_links: bool) -> Result<Metadata> {
        let target = self.lower(uri)?;
        if self.scheme.pool().exports.attribute_keeper.is_none() {
            let work = export_call!(resolver.call_resolve(borrow_caller(), &target, follow_links));
            return self.lift_metadata(uri, self.complete_read(work).await?);
        }

        let work = export_call!(attribute_keeper.call_resolve_with_attributes(
            borrow_caller(),
            &target,
            follow_links
        ));
        let (found, is_executable) = self.complete_read(work).await?;
        let mut metadata = self.lift_metadata(uri, found.into())?;
        metadata.executable = is_executable && metadata.kind == Kind::File;
        Ok(metadata)
    }

    /// Returns the room at `uri`, or `None` if the guest cannot tell.
    pub async fn space(self, uri: &Uri) -> Result<Option<Space>> {
        if self.scheme.pool().exports.space_reporter.is_none() {
            return Ok(None);
        }
        let target = self.lower(uri)?;
        let work = export_call!(space_reporter.call_get_space(borrow_caller(), &target));
        let space = self.complete_read(work).await?;

        let sizes = lift_size(Some(space.used)).zip(lift_size(Some(space.available)));
        Ok(sizes.map(|(used, available)| Space { used, available }))
    }

    /// Resolves what `uri` leads to, through any links.
    pub async fn resolve_target(self, uri: &Uri) -> Result<Metadata> {
        let follow_links = true;
        self.resolve(uri, follow_links).await
    }
}

/// A guest's listing, sorted, and without repeats or names that no URI could have.
struct Listing {
    entries: Reserved<Vec<Entry>>,
    /// The first of those names.
    bad_name: Option<String>,
}

fn lift_listing(listed: Vec<lister::Entry>, budget: &ConnectionBudget) -> Result<Listing> {
    let mut entries = Vec::with_capacity(listed.len());
    let mut bad_name = None;
    for entry in listed {
        if is_listable(&entry.name) {
            entries.push(Entry::new(entry.name, listed_kind(entry.kind)));
        } else {
            bad_name.get_or_insert(entry.name);
        }
    }
    let reservation = budget.try_reserve(entries.iter().map(Entry::weight).sum())?;

    sort_entries(&mut entries);
    entries.dedup();
    let entries = Reserved {
        value: entries,
        reservation,
    };
    Ok(Listing { entries, bad_name })
}
