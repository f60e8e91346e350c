//! Ranges, uploads and pages for a component that exports only the whole-content interfaces.

use alcove_core::resource::{
    ByteRange, DetailedEntry, Download, Entry, ErrorKind, Kind, Metadata, Operation, Page,
    PageRequest, Result, Upload, Uri,
};
use alcove_core::sync::{Reserved, blocking};
use tokio::task::coop::consume_budget;
use tokio::time::Instant;

use super::call::SchemeCall;
use super::download::is_same_version;
use super::gather::gather;
use super::upload::terms_of;
use crate::guest::ReadPurpose;

/// How often a resource is read in the hope that its version stands still meanwhile.
const READ_ATTEMPTS: u32 = 3;

/// A page ends once its entries have taken one part in this many of the provider's timeout, since
/// a resolve may be a request to another server.
const PAGE_TIME_FRACTION: u32 = 2;

impl SchemeCall<'_> {
    /// Reads the whole resource, and cuts `range` out of it.
    ///
    /// A read gives no etag, so one is taken only from resolves that agree before and after it. A
    /// resource that never stands still is served without.
    pub async fn download_whole(self, uri: &Uri, range: ByteRange) -> Result<Download> {
        let mut before = self.version_of(uri).await?;
        let mut attempts = 0;

        let (mut metadata, content) = loop {
            if let Some(size) = before.as_ref().and_then(|found| found.size) {
                self.host_limits().check_resource(uri, size)?;
            }
            let content = self.read_whole(uri, ReadPurpose::Reply).await?;
            attempts += 1;

            let no_version = Metadata::new(uri.to_string(), Kind::File);
            let Some(expected) = before.filter(|it| it.etag.is_some() || it.modified.is_some())
            else {
                break (no_version, content);
            };
            match self.version_of(uri).await? {
                Some(after) if is_same_version(&after, &expected) => break (after, content),
                _ if attempts == READ_ATTEMPTS => break (no_version, content),
                after => before = after,
            }
        };

        metadata.content_type = content.value.content_type.or(metadata.content_type);
        let data = Reserved {
            value: content.value.data,
            reservation: content.reservation,
        };
        Ok(Download::from_memory(metadata, data, range))
    }

    /// Returns what a resolve says of the file at `uri`. If the guest refuses that, it is for the
    /// read to say whether there is anything to get.
    async fn version_of(self, uri: &Uri) -> Result<Option<Metadata>> {
        if !self.has(Operation::Resolve) {
            return Ok(None);
        }
        match self.resolve_target(uri).await {
            Ok(found) => Ok(Some(found).filter(|found| found.kind == Kind::File)),
            Err(error) if error.is(ErrorKind::Failed) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Gathers an upload, and writes it whole. What is sure to be refused is refused first.
    pub async fn upload_whole(self, uri: &Uri, upload: Upload) -> Result<()> {
        let mut write = terms_of(&upload);
        let check_size = |size| self.check_write_size(uri, size);
        check_size(upload.size.unwrap_or(0))?;
        if !uri.is_root() {
            self.condition_for_guest(uri, &write).await?;
        }

        let budget = &self.call.budget;
        let gathered = gather(upload.body, upload.size, budget, check_size).await?;
        let _reservation = gathered.reservation;
        write.data = gathered.value;
        if self.is_locked() {
            // A splice has checked the condition, and holds the lock that a write would take.
            return self.store(uri, write, upload.condition).await;
        }
        self.write(uri, write).await
    }

    /// Lists the whole directory, and resolves the entries of one page. The pages are in the order
    /// of the names' bytes, and a cursor is the last name of the page before.
    pub async fn page_of_whole_list(self, uri: &Uri, request: PageRequest) -> Result<Page> {
        let listed = self.list(uri).await?;
        let limit = request.limit;
        let candidates = blocking(move || Ok(entries_from(listed, &request))).await?;

        let deadline = Instant::now() + self.limits().timeout.0 / PAGE_TIME_FRACTION;
        let mut entries: Vec<DetailedEntry> = Vec::new();
        for entry in candidates.value {
            if let Some(last) = entries.last()
                && (entries.len() == limit || Instant::now() >= deadline)
            {
                let next = last.name.clone();
                return Ok(Page::new(entries, Some(next)));
            }
            // A quick call never yields by itself.
            consume_budget().await;
            entries.push(self.with_details(uri, entry).await);
        }
        Ok(Page::new(entries, None))
    }

    /// Resolves each link that a guest's page gives no size for. A guest has no other way to list a
    /// link to a directory, since an entry has only one kind.
    pub async fn add_details_of_links(self, directory: &Uri, page: &mut Page) {
        let deadline = Instant::now() + self.limits().timeout.0 / PAGE_TIME_FRACTION;
        for entry in &mut page.entries {
            if entry.is_link && entry.size.is_none() && Instant::now() < deadline {
                consume_budget().await;
                let link = Entry::new(entry.name.clone(), entry.kind);
                *entry = self.with_details(directory, link).await;
                entry.is_link = true;
            }
        }
    }

    /// An entry that cannot be resolved is listed all the same, as it is in a plain listing.
    async fn with_details(self, directory: &Uri, entry: Entry) -> DetailedEntry {
        let mut entry = DetailedEntry::from(entry);
        if !self.has(Operation::Resolve) {
            return entry;
        }
        let uri = directory.child(&entry.name, self.scheme.description().shape);
        if !self.may_see_details(&uri).await {
            return entry;
        }

        let follow_links = false;
        let mut found = self.resolve(&uri, follow_links).await;
        if found.as_ref().is_ok_and(|it| it.kind == Kind::Symlink) {
            entry.is_link = true;
            found = self.resolve_target(&uri).await;
        }
        if let Ok(found) = found
            && found.kind != Kind::Symlink
        {
            entry.kind = found.kind;
            entry.size = found.size;
            entry.modified = found.modified;
            entry.created = found.created;
            entry.content_type = found.content_type;
            entry.etag = found.etag;
            entry.executable = found.executable;
        }
        entry
    }

    /// A grant to list covers the details. A guest that opens its listing to someone with no grant
    /// has opened only the names, so it is asked about each entry too.
    async fn may_see_details(self, uri: &Uri) -> bool {
        let access = self.access();
        if !access
            .without_need_of_grants()
            .allows(Operation::Resolve, uri)
        {
            return false;
        }
        access.allows(Operation::List, uri)
            || access.allows(Operation::Resolve, uri)
            || !self.call.is_cut_to_grants && self.authorize(uri, Operation::Resolve).await
    }
}

/// Keeps the entries of the page that `request` asks for, and one more if any follow it.
fn entries_from(mut listed: Reserved<Vec<Entry>>, request: &PageRequest) -> Reserved<Vec<Entry>> {
    let entries = &mut listed.value;
    if let Some(cursor) = &request.cursor {
        entries.retain(|entry| entry.name > *cursor);
    }
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    entries.dedup_by(|a, b| a.name == b.name);
    entries.truncate(request.limit + 1);
    listed
}
