//! The verb `list page`, which reads part of a directory and describes each entry.
//!
//! A cursor is the kernel's own offset in the directory. So the daemon keeps nothing between two
//! pages, and a page costs the same wherever it begins.

use std::ops::ControlFlow;
use std::path::Path;

use alcove_core::resource::{DetailedEntry, ErrorKind, Kind, Page, PageRequest, Result};
use alcove_core::sync::Reserved;

use super::disk::FsContext;
use super::listing::{Listing, ShownEntry};
use super::path::{Stat, View, system_time};
use super::version::TickWait;

pub(super) fn list_page(
    context: &FsContext,
    path: &Path,
    request: &PageRequest,
) -> Result<Reserved<Page>> {
    let mut listing = Listing::open(&context.view, path)?;
    if let Some(cursor) = &request.cursor {
        listing.seek(cursor)?;
    }

    let mut describer = Describer {
        view: &context.view,
        listing: &listing,
        tick_wait: TickWait::default(),
    };
    let mut page = Page::default();
    let mut reservation = context.budget.batch();

    listing.scan(|shown| {
        if page.entries.len() >= request.limit {
            page.next = Some(shown.cursor());
            return Ok(ControlFlow::Break(()));
        }

        if let Some(entry) = describer.describe(&shown) {
            reservation.add(entry.weight())?;
            page.entries.push(entry);
        }
        Ok(ControlFlow::Continue(()))
    })?;

    Ok(Reserved {
        value: page,
        reservation: reservation.finish()?,
    })
}

/// Finds the details of the entries of one page.
struct Describer<'a> {
    view: &'a View,
    listing: &'a Listing<'a>,
    tick_wait: TickWait,
}

impl Describer<'_> {
    /// Returns the entry with its details, or `None` if it has gone. What a resolve would refuse,
    /// such as an own file or a link that leads nowhere, is listed without details.
    fn describe(&mut self, shown: &ShownEntry) -> Option<DetailedEntry> {
        let mut entry = DetailedEntry::new(shown.name.to_string_lossy().into_owned(), Kind::File);
        entry.is_link = shown.listed_type.is_symlink();

        let mut shows_facts = false;
        let found = self.tick_wait.stat(|| {
            let mut location = self.listing.directory.locate(shown.name)?;
            let mut stat = location.stat()?;
            entry.is_link = stat.kind.is_symlink();
            if entry.is_link {
                (location, stat) = self.view.follow(&location.path)?;
            }
            location.check_content(&stat)?;
            shows_facts = self.view.shows_facts(&location, &stat);
            Ok(stat)
        });

        match found {
            Ok(stat) if shows_facts => add_details(&mut entry, &stat),
            Ok(stat) if stat.kind.is_dir() => entry.kind = Kind::Directory,
            Ok(_) => {}
            Err(error) if error.is(ErrorKind::NotFound) && !entry.is_link => return None,
            Err(_) => entry.kind = self.listing.kind_of(shown),
        }
        Some(entry)
    }
}

fn add_details(entry: &mut DetailedEntry, stat: &Stat) {
    entry.modified = system_time(stat.modified);
    entry.created = stat.created.and_then(system_time);
    if stat.kind.is_dir() {
        entry.kind = Kind::Directory;
    } else {
        entry.size = Some(stat.size);
        entry.etag = Some(stat.etag());
        entry.executable = stat.is_executable();
    }
}
