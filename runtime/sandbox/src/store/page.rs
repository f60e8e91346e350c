//! Listings in pages, and the bounds on those that a guest makes.

use std::collections::HashSet;

use alcove_core::resource::{DetailedEntry, MAX_CURSOR, Page, PageRequest, Result, Uri};
use alcove_core::sync::Reserved;
use tokio::task::coop::consume_budget;
use tokio::time::Instant;

use super::call::SchemeCall;
use super::lift::is_listable;
use crate::abi::{borrow_caller, streams};
use crate::pool::export_call;

/// The most empty pages in a row. The host follows them itself, since a client could not tell a
/// provider that filters its entries from one that will never end.
const MAX_EMPTY_PAGES: usize = 1000;

impl SchemeCall<'_> {
    pub async fn list_page(self, uri: &Uri, request: PageRequest) -> Result<Reserved<Page>> {
        let page = if self.scheme.pool().exports.page_lister.is_some() {
            self.first_page_with_entries(uri, request).await?
        } else {
            self.page_of_whole_list(uri, request).await?
        };

        self.reserve_page(page)
    }

    pub fn reserve_page(self, page: Page) -> Result<Reserved<Page>> {
        let weight = page.entries.iter().map(DetailedEntry::weight).sum();
        Ok(Reserved {
            reservation: self.call.budget.try_reserve(weight)?,
            value: page,
        })
    }

    async fn first_page_with_entries(self, uri: &Uri, mut request: PageRequest) -> Result<Page> {
        let limit = self.limits().timeout;
        let deadline = Instant::now() + limit.0;

        for _ in 0..MAX_EMPTY_PAGES {
            let page = self.ask_for_page(uri, &request).await?;
            if !page.entries.is_empty() || page.next.is_none() {
                return Ok(page);
            }
            if Instant::now() >= deadline {
                let deed = format!("gave only empty pages for {limit} (limits.timeout)");
                return Err(self.broken_rule(deed));
            }
            request.cursor = page.next;
            consume_budget().await;
        }
        Err(self.broken_rule(format!("gave {MAX_EMPTY_PAGES} empty pages in a row")))
    }

    async fn ask_for_page(self, uri: &Uri, request: &PageRequest) -> Result<Page> {
        let target = self.lower(uri)?;
        let cursor = request.cursor.clone();
        let limit = request.limit as u32;
        let work = export_call!(page_lister.call_list_page(
            borrow_caller(),
            &target,
            cursor.as_deref(),
            limit
        ));
        let page = self.complete_read(work).await?;
        if let Some(entry) = page.entries.iter().find(|entry| !is_listable(&entry.name)) {
            self.report_bad_name(uri, &entry.name)?;
        }
        let mut page = self.lift_page(page, request)?;
        self.add_details_of_links(uri, &mut page).await;
        Ok(page)
    }

    /// Refuses a page of `count` entries that is too long, or whose cursor cannot be followed.
    pub fn check_page(self, request: &PageRequest, count: usize, next: Option<&str>) -> Result<()> {
        let limit = request.limit;
        if count > limit {
            return Err(self.broken_rule(format!("gave {count} entries for a page of {limit}")));
        }
        if let Some(next) = next {
            if next.len() > MAX_CURSOR {
                return Err(self.broken_rule(format!("gave a cursor of over {MAX_CURSOR} bytes")));
            }
            if request.cursor.as_deref() == Some(next) {
                return Err(self.broken_rule("gave a page that is followed by itself"));
            }
        }
        Ok(())
    }

    /// Returns a guest's page without repeats, or names that no URI could have.
    fn lift_page(self, page: streams::Page, request: &PageRequest) -> Result<Page> {
        let count = page.entries.len();
        self.check_page(request, count, page.next.as_deref())?;

        let mut names = HashSet::with_capacity(count);
        let mut entries = Vec::with_capacity(count);
        for entry in page.entries {
            if is_listable(&entry.name) && names.insert(entry.name.clone()) {
                entries.push(self.lift_detailed_entry(entry)?);
            }
        }
        Ok(Page::new(entries, page.next))
    }
}
