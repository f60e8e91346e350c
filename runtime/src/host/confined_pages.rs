//! The pages of a listing that is filtered.
//!
//! A short page would count the names that it leaves out, so each is filled from as many of the
//! store's pages as it takes. A store's page is kept whole or not at all. The position is thus
//! always one of the store's own cursors, and its promise of each entry exactly once carries over.

use std::time::{Duration, Instant};

use alcove_core::resource::{
    DetailedEntry, Kind, Links, MAX_PAGE_ENTRIES, Operation, Page, PageRequest, Result, Verb,
};
use alcove_core::sync::{Reservation, Reserved};
use tokio::task::coop::consume_budget;

use super::confined::Confined;
use super::cursors::{Position, unknown_cursor};

/// The most of the store's pages that go into one. With [`FILL_TIME`] it bounds the work of a
/// call. Past either, the page is short.
const MAX_ROUNDS: usize = 32;

/// No more of the store's pages are asked for after this long.
const FILL_TIME: Duration = Duration::from_secs(10);

/// While hidden names keep a page short, each request to the store is this many times the last.
const GROWTH: usize = 8;

impl Confined<'_> {
    pub async fn list_page(&self, request: PageRequest) -> Result<Reserved<Page>> {
        let deadline = Instant::now() + FILL_TIME;
        let mut next = Some(self.first_position(request.cursor.as_deref())?);
        let mut entries = Vec::new();
        let mut reservation = Reservation::default();
        let mut limit = request.limit;
        let mut is_more_certain = false;

        for _ in 0..MAX_ROUNDS {
            let Some(position) = &next else {
                break;
            };
            let room = request.limit - entries.len();
            let page_request = PageRequest {
                cursor: position.store_cursor.clone(),
                limit,
            };
            let reply = self.ask_on(position.ground, Verb::ListPage(page_request));
            let page = reply.await?.into_page()?;
            let Page {
                entries: listed,
                next: store_cursor,
                ..
            } = page.value;
            let kept = self.sieve.keep_detailed(position.ground, listed).await?;

            if let Some((first_too_many, _)) = kept.get(room) {
                // Asked for only so many, the store most likely stops short of that entry.
                limit = (*first_too_many).min(limit - 1).max(1);
                is_more_certain = true;
            } else {
                let weight = kept.iter().map(|(_, entry)| entry.weight()).sum();
                drop(page.reservation);
                reservation.merge(self.call.budget.try_reserve(weight)?);

                limit = (limit * GROWTH).min(MAX_PAGE_ENTRIES);
                if kept.len() == room && room > 0 {
                    limit = GROWTH;
                }
                entries.extend(kept.into_iter().map(|(_, entry)| entry));
                next = self.position_after(position, store_cursor);
            }

            // A full page still looks ahead, since a cursor that led only to hidden names would
            // tell that there are some.
            let is_full = entries.len() == request.limit;
            if is_full && is_more_certain || !entries.is_empty() && Instant::now() >= deadline {
                break;
            }
        }

        if self.sieve.must_ask_of_aliases() {
            self.strip_aliases(&mut entries).await;
        }
        let cursors = &self.host.inner.cursors;
        let next = next.map(|position| cursors.keep(&self.call.caller, self.uri, position));
        Ok(Reserved {
            value: Page::new(entries, next),
            reservation,
        })
    }

    fn first_position(&self, cursor: Option<&str>) -> Result<Position> {
        let mut grounds = self.sieve.pass().grounds();
        let Some(cursor) = cursor else {
            return Ok(Position {
                ground: grounds.next().ok_or_else(unknown_cursor)?,
                store_cursor: None,
            });
        };

        let cursors = &self.host.inner.cursors;
        let position = cursors.find(&self.call.caller, self.uri, cursor)?;
        if !grounds.any(|ground| ground == position.ground) {
            return Err(unknown_cursor());
        }
        Ok(position)
    }

    /// Returns where the listing goes on after a page of the store's, if it does.
    fn position_after(&self, last: &Position, store_cursor: Option<String>) -> Option<Position> {
        let ground = match store_cursor {
            Some(_) => last.ground,
            None => self.sieve.pass().grounds().find(|&it| it > last.ground)?,
        };
        Some(Position {
            ground,
            store_cursor,
        })
    }

    /// Shows each entry that leads out of reach as a dangling link is shown. Asking may be slow, so
    /// those that there is no time for only lose their details.
    async fn strip_aliases(&self, entries: &mut [DetailedEntry]) {
        let deadline = Instant::now() + FILL_TIME;
        for entry in entries {
            // A quick call never yields by itself.
            consume_budget().await;
            let mut bare = DetailedEntry::new(entry.name.clone(), entry.kind);
            bare.is_link = entry.is_link;

            if Instant::now() < deadline {
                match self.is_alias_in_reach(&entry.name).await {
                    Ok(false) => continue,
                    // Something may be hidden in the folder that it leads to.
                    Ok(true) if entry.kind == Kind::Directory => {}
                    Ok(true) => continue,
                    Err(_) => bare.kind = Kind::File,
                }
            }
            *entry = bare;
        }
    }

    /// Returns false for an entry that is no alias, and fails for one that leads out of reach.
    async fn is_alias_in_reach(&self, name: &str) -> Result<bool> {
        let uri = self.sieve.entry_uri(name);
        let canonical = self.store.canonical_uri(self.call, &uri, Links::Follow);
        let Some(canonical) = canonical.await? else {
            return Ok(false);
        };
        self.host
            .admit_canonical(self.call, Operation::Resolve, &canonical)
            .await?;
        Ok(true)
    }
}
