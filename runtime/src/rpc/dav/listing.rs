//! The pages of a folder, or of the top, held to the limits of a whole listing.

use alcove_core::resource::{
    DetailedEntry, Error, Kind, NamespacePath, Page, PageRequest, Reason, Result, Uri, Verb,
};
use alcove_core::sync::Reserved;

use super::Dav;

/// The most pages with no entry in one listing. A provider may give such pages for ever.
const MAX_EMPTY_PAGES: usize = 1024;

/// A listing that is under way.
pub(super) struct Listing {
    /// It is `None` for the top.
    folder: Option<Uri>,
    /// It is `None` once the last page has been given.
    next: Option<PageRequest>,
    entries: usize,
    empty_pages: usize,
}

impl Listing {
    pub fn new(folder: Option<Uri>) -> Self {
        Self {
            folder,
            next: Some(PageRequest::at(None)),
            entries: 0,
            empty_pages: 0,
        }
    }

    /// Returns the entries of the next page, or `None` after the last.
    pub async fn next_page(&mut self, dav: &Dav) -> Result<Option<Reserved<Vec<DetailedEntry>>>> {
        let Some(request) = self.next.take() else {
            return Ok(None);
        };
        let Reserved { value, reservation } = dav.page(self.folder.as_ref(), request).await?;

        self.entries += value.entries.len();
        self.empty_pages += usize::from(value.entries.is_empty());
        self.check_limits(dav)?;

        self.next = value.next.map(|cursor| PageRequest::at(Some(cursor)));
        Ok(Some(Reserved {
            value: value.entries,
            reservation,
        }))
    }

    fn check_limits(&self, dav: &Dav) -> Result<()> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        let limits = dav.host().limits();
        let (limit, key) = match folder.scheme() {
            "file" => (limits.file_entries, "limits.file_entries"),
            _ => (limits.entries, "limits.entries"),
        };

        if self.entries > limit {
            let error = Error::invalid(format!("{folder} has more than {limit} entries ({key})"));
            return Err(error.with_reason(Reason::TooLarge));
        }
        if self.empty_pages > MAX_EMPTY_PAGES {
            return Err(Error::failed(format!(
                "the listing of {folder} has more than {MAX_EMPTY_PAGES} empty pages"
            )));
        }
        Ok(())
    }
}

impl Dav {
    /// Returns a page of `folder`, or all of the top if that is `None`.
    pub(super) async fn page(
        &self,
        folder: Option<&Uri>,
        request: PageRequest,
    ) -> Result<Reserved<Page>> {
        if let Some(folder) = folder {
            let reply = self.perform(folder, Verb::ListPage(request)).await?;
            return reply.into_page();
        }

        let mut entries = Vec::new();
        for root in self.host().roots(self.call()).await? {
            let name = NamespacePath::root_name(&root);
            entries.push(DetailedEntry::new(name, Kind::Directory));
        }
        let weight = entries.iter().map(DetailedEntry::weight).sum();
        Ok(Reserved {
            reservation: self.call().budget.reserve(weight).await?,
            value: Page::new(entries, None),
        })
    }
}
