//! What a provider does for a search: it names candidates, or lends a folder of a Home.

use alcove_core::resource::{
    DetailedEntry, Error, Group, Kind, Page, Reply, Result, Scan, SearchRequest, Uri,
};
use alcove_core::sync::Reserved;

use super::call::SchemeCall;
use super::lift::is_listable;
use crate::abi::borrow_caller;
use crate::abi::exported::searcher;
use crate::guest::scan_home;
use crate::pool::export_call;

/// The longest path of a candidate, in bytes. It is Linux's limit too.
const MAX_PATH: usize = 4096;

impl SchemeCall<'_> {
    /// Runs `scan` in the Home that the scheme mirrors, with no call of the guest.
    pub async fn scan(self, folder: &Uri, scan: Scan) -> Reply {
        let mut bytes_read = 0;
        if self.scheme.description().has_scan {
            let context = self.context(Some(Group::Read));
            let scanned = scan_home(self.grants(), &context, folder, scan).await;
            bytes_read = scanned.unwrap_or(0);
        }
        Reply::Scanned { bytes_read }
    }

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
        let found = self.complete_read(work).await?;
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
