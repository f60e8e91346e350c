//! Listings in pages.
//!
//! A server lists a directory only whole. So a listing is kept from its first page on, under a
//! number that the cursor holds beside the last name. An instance that lacks it lists again.

use alcove_guest::streaming::{ListPage, Page, PageEntry};
use alcove_guest::{Caller, Error, Result, Uri};

use crate::server::unique_number;
use crate::{Dav, propfind};

/// The most listings that an instance keeps.
const MAX_PAUSED: usize = 2;

/// The listings whose last page has not been asked for, with the least recent first.
#[derive(Default)]
pub struct PausedListings(Vec<Paused>);

struct Paused {
    number: u64,
    uri: Uri,
    /// They are in order of name.
    entries: Vec<PageEntry>,
}

impl ListPage for Dav {
    fn list_page(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page> {
        let (number, last_name) = match cursor {
            Some(cursor) => parse_cursor(cursor)?,
            None => (unique_number(), ""),
        };
        let kept = &mut self.listings.0;
        let listing = match kept
            .iter()
            .position(|it| it.number == number && it.uri == *uri)
        {
            Some(index) => kept.remove(index),
            None => Paused {
                number,
                uri: uri.clone(),
                entries: propfind::children(uri)?,
            },
        };

        let entries = &listing.entries;
        let start = entries.partition_point(|entry| entry.name.as_str() <= last_name);
        let mut page = Page::take(entries[start..].iter().cloned(), limit);
        if let Some(name) = &page.next {
            page.next = Some(format!("{number}/{name}"));
            if kept.len() == MAX_PAUSED {
                kept.remove(0);
            }
            kept.push(listing);
        }
        Ok(page)
    }
}

fn parse_cursor(cursor: &str) -> Result<(u64, &str)> {
    let parts = cursor.split_once('/');
    let parsed = parts.and_then(|(number, name)| Some((number.parse().ok()?, name)));
    parsed.ok_or_else(|| Error::invalid("that is no cursor of this provider"))
}
