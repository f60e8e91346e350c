//! Lists a directory in pages, as far as one caller may see it.
//!
//! A member's folders are listed even before anything is stored in them. So a listing has two
//! parts: the entries that the grants imply, and then the store's own pages without those. A member
//! who may not read the directory gets only the first part. The store's cursors could otherwise
//! tell them the names and the number of the entries that are hidden.

use std::collections::BTreeSet;

use alcove_core::resource::{Error, PageRequest, Result};

use super::{Info, ScopedStore, is_valid_name, not_a_directory};
use crate::bridge::objects::{ancestors, join};
use crate::bridge::team::TeamAccess;

/// Some entries of a directory.
pub struct InfoPage {
    pub entries: Vec<Info>,
    /// The cursor of the next page, or `None` if this is the last.
    pub next: Option<String>,
}

/// Where a listing goes on.
enum Cursor {
    /// At the first entry of the grants whose name is after this.
    Granted(String),
    /// At this cursor of the store.
    Stored(String),
}

impl Cursor {
    fn parse(text: &str) -> Result<Self> {
        match text.split_once(':') {
            Some(("g", name)) => Ok(Self::Granted(name.to_owned())),
            Some(("s", cursor)) => Ok(Self::Stored(cursor.to_owned())),
            _ => Err(Error::invalid("the cursor is not one of this listing")),
        }
    }

    fn encode(self) -> String {
        match self {
            Self::Granted(name) => format!("g:{name}"),
            Self::Stored(cursor) => format!("s:{cursor}"),
        }
    }
}

impl ScopedStore {
    /// Lists one page of `folder`.
    pub async fn list_page(&self, folder: &str, request: PageRequest) -> Result<InfoPage> {
        self.check_access(TeamAccess::See(folder))?;

        let cursor = request.cursor.as_deref().map(Cursor::parse).transpose()?;
        let granted = self.granted_names_in(folder);
        let mut page = InfoPage {
            entries: Vec::new(),
            next: None,
        };

        let mut store_cursor = None;
        match cursor.unwrap_or(Cursor::Granted(String::new())) {
            Cursor::Stored(cursor) => store_cursor = Some(cursor),
            Cursor::Granted(after) => {
                for &name in granted.iter().filter(|name| **name > after.as_str()) {
                    page.entries.push(self.stat(&join(folder, name)).await?);
                    if page.entries.len() >= request.limit {
                        page.next = Some(Cursor::Granted(name.to_owned()).encode());
                        return Ok(page);
                    }
                }
            }
        }
        if self.check_access(TeamAccess::Read(folder)).is_err() {
            return Ok(page);
        }

        let key = self.key(folder);
        let rest = PageRequest {
            cursor: store_cursor,
            limit: request.limit - page.entries.len(),
        };
        let stored = self.homes.backend.list_page(&key, rest).await?;
        let is_whole_listing = request.cursor.is_none() && stored.next.is_none();
        if is_whole_listing && stored.listing.len() == 0 && !self.always_exists(folder) {
            return Err(not_a_directory(folder));
        }

        let is_entry = |child: &str| {
            let name = child.get(key.len() + 1..).unwrap_or_default();
            is_valid_name(name) && !granted.contains(name)
        };
        let path_offset = self.path_offset();
        for child in &stored.listing.folders {
            if is_entry(child) {
                page.entries.push(Info::directory(&child[path_offset..]));
            }
        }
        for object in &stored.listing.objects {
            if is_entry(&object.key) {
                let path = &object.key[path_offset..];
                page.entries.push(Info::file(path, object));
            }
        }
        page.next = stored.next.map(|next| Cursor::Stored(next).encode());
        Ok(page)
    }

    /// Returns the names in `folder` that are granted to a member, or lead to something that is.
    fn granted_names_in(&self, folder: &str) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for granted in self.granted_folders() {
            for path in ancestors(granted).chain([granted]) {
                let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
                if parent == folder && is_valid_name(name) {
                    names.insert(name);
                }
            }
        }
        names
    }
}
