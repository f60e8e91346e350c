//! Lists a directory in pages, as far as one caller may see it.
//!
//! A member's folders are listed even before anything is stored in them. So a listing has two
//! parts: the names that are known from the grants, and then the store's own pages without those. A
//! folder on the way down has only the first part. The store's cursors could otherwise tell of the
//! names and the number of the entries that are hidden.

use std::collections::BTreeSet;

use alcove_core::resource::{MAX_PAGE_ENTRIES, PageRequest, Result};

use super::cursor::{Cursor, foreign_cursor};
use super::{Info, ScopedStore, is_valid_name, no_directory};
use crate::bridge::objects::join;
use crate::bridge::view::Need;

/// Some entries of a directory.
pub struct InfoPage {
    pub entries: Vec<Info>,
    /// The cursor of the next page, or `None` if this is the last.
    pub next: Option<String>,
}

/// The second part of a listing.
struct StoredPart<'a> {
    store: &'a ScopedStore,
    folder: &'a str,
    /// The names that the first part has dealt with.
    known_names: BTreeSet<&'a str>,
}

impl ScopedStore {
    /// Lists one page of `folder`.
    pub async fn list_page(&self, folder: &str, request: PageRequest) -> Result<InfoPage> {
        self.check(Need::See(folder))?;

        let cursor = request.cursor.as_deref().map(Cursor::parse).transpose()?;
        let is_readable = self.view.allows(Need::Read(folder));
        let may_hide = is_readable && self.view.may_hide_below(folder);
        let known_names = self.view.known_names_in(folder);
        let mut page = InfoPage {
            entries: Vec::new(),
            next: None,
        };

        let mut store_cursor = None;
        match cursor.unwrap_or(Cursor::Known(String::new())) {
            Cursor::Stored(_) if may_hide => return Err(foreign_cursor()),
            Cursor::Stored(cursor) | Cursor::Sealed(cursor) => store_cursor = Some(cursor),
            Cursor::Known(after) => {
                for &name in known_names.iter().filter(|name| **name > after.as_str()) {
                    page.entries
                        .extend(self.entry_at(join(folder, name)).await?);
                    if page.entries.len() >= request.limit {
                        page.next = Some(Cursor::Known(name.to_owned()).encode()?);
                        return Ok(page);
                    }
                }
            }
        }
        if !is_readable {
            return Ok(page);
        }

        let part = StoredPart {
            store: self,
            folder,
            known_names,
        };
        let rest = PageRequest {
            cursor: store_cursor,
            limit: request.limit - page.entries.len(),
        };
        let (stored, to_cursor): (_, fn(String) -> Cursor) = if may_hide {
            (part.read_full_page(rest).await?, Cursor::Sealed)
        } else {
            (part.read_page(rest).await?, Cursor::Stored)
        };

        page.entries.extend(stored.entries);
        if let Some(next) = stored.next {
            page.next = Some(to_cursor(next).encode()?);
        }
        Ok(page)
    }
}

impl StoredPart<'_> {
    /// Returns what the caller may see of one of the store's pages, with the store's own cursor.
    async fn read_page(&self, request: PageRequest) -> Result<InfoPage> {
        let Self { store, folder, .. } = *self;
        let key = store.key(folder);
        let is_first = request.cursor.is_none();
        let stored = store.homes.backend.list_page(&key, request).await?;
        let is_whole_listing = is_first && stored.next.is_none();
        if is_whole_listing && stored.listing.len() == 0 && !store.always_exists(folder) {
            return Err(no_directory(folder));
        }

        let path_offset = store.path_offset();
        let is_entry = |child: &str| {
            let name = child.get(key.len() + 1..).unwrap_or_default();
            is_valid_name(name)
                && !self.known_names.contains(name)
                && store.view.allows(Need::Read(&child[path_offset..]))
        };

        let mut entries = Vec::new();
        for child in &stored.listing.folders {
            if is_entry(child) {
                entries.push(Info::directory(&child[path_offset..]));
            }
        }
        for object in &stored.listing.objects {
            if is_entry(&object.key) {
                entries.push(Info::file(&object.key[path_offset..], object));
            }
        }
        Ok(InfoPage {
            entries,
            next: stored.next,
        })
    }

    /// Reads on until the page is full and another entry is known to follow, or to the end. A short
    /// page, or an empty last one, would tell where hidden entries are and how many.
    ///
    /// It asks for more at a time while it finds nothing, so a long run of them takes few requests.
    async fn read_full_page(&self, request: PageRequest) -> Result<InfoPage> {
        let mut entries = Vec::new();
        let mut cursor = request.cursor;
        let mut limit = request.limit;

        loop {
            let room = request.limit.saturating_sub(entries.len());
            let part = PageRequest {
                cursor: cursor.clone(),
                limit,
            };
            let found = self.read_page(part).await?;

            if room == 0 && !found.entries.is_empty() {
                let next = cursor;
                return Ok(InfoPage { entries, next });
            }
            // The store has no cursor for the middle of a page, so less is asked for.
            if found.entries.len() > room && limit > room {
                limit = room.max(limit / 2);
                continue;
            }

            limit = match found.entries.len() {
                0 => MAX_PAGE_ENTRIES.min(limit * 2),
                count => room.saturating_sub(count).max(1),
            };
            entries.extend(found.entries);
            cursor = found.next;
            if cursor.is_none() {
                let next = None;
                return Ok(InfoPage { entries, next });
            }
        }
    }
}
