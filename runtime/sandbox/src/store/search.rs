//! A provider's own search, whose answers are held to the rules of a listing.

use alcove_core::resource::{DetailedEntry, Error, Group, Kind, Page, Result, SearchRequest, Uri};
use alcove_core::sync::Reserved;

use super::call::SchemeCall;
use super::lift::is_listable;
use crate::abi::borrow_caller;
use crate::abi::exported::searcher;
use crate::pool::export_call;

/// The longest path of a candidate, in bytes. It is Linux's limit too.
const MAX_PATH: usize = 4096;

impl SchemeCall<'_> {
    /// Returns the candidates below `root`, less those whose paths could lead elsewhere.
    pub async fn search(self, root: &Uri, request: SearchRequest) -> Result<Reserved<Page>> {
        if self.scheme.pool().exports.searcher.is_none() {
            return Err(Error::unsupported("the provider has no search of its own"));
        }

        let SearchRequest { query, page } = request;
        let target = self.lower(root)?;
        let query = searcher::Query {
            text: query.text,
            match_case: query.match_case,
            whole_word: query.whole_word,
            is_regex: query.is_regex,
        };
        let cursor = page.cursor.clone();
        let limit = page.limit as u32;
        let work = export_call!(searcher.call_search(
            borrow_caller(),
            &target,
            &query,
            cursor.as_deref(),
            limit
        ));
        let found = self.complete(Group::Read, work).await?;
        self.check_page(&page, found.paths.len(), found.next.as_deref())?;

        let mut entries = Vec::new();
        for path in found.paths {
            if path.len() <= MAX_PATH && path.split('/').all(is_listable) {
                entries.push(DetailedEntry::new(path, Kind::File));
            } else {
                self.report_bad_name(root, &path)?;
            }
        }
        self.reserve_page(Page::new(entries, found.next))
    }
}
