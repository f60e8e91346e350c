//! The verb `list page`, which reads part of a directory and describes each entry.
//!
//! A cursor is the kernel's own offset in the directory. So the daemon keeps nothing between two
//! pages, and a page costs the same wherever it begins.

use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{DetailedEntry, Error, ErrorKind, Kind, Page, PageRequest, Result};
use alcove_core::sync::Reserved;
use rustix::fs::{FileType, SeekFrom, seek};

use super::disk::FsContext;
use super::draft::is_draft;
use super::list::entry_kind;
use super::path::{Dir, Stat, View, system_time};
use super::version::TickWait;

pub(super) fn list_page(
    context: &FsContext,
    path: &Path,
    request: &PageRequest,
) -> Result<Reserved<Page>> {
    let (location, _) = context.view.follow(path)?;
    let directory = location.open_directory()?;
    if let Some(cursor) = &request.cursor {
        seek_to(&directory, cursor)?;
    }

    let mut describer = Describer {
        view: &context.view,
        directory: &directory,
        tick_wait: TickWait::default(),
    };
    let mut page = Page::default();
    let mut reservation = context.budget.batch();
    let mut offset = 0;

    directory.scan(|listed| {
        if page.entries.len() >= request.limit {
            page.next = Some(format!("{offset:x}"));
            return Ok(ControlFlow::Break(()));
        }
        offset = listed.next_offset;

        if !is_draft(listed.name)
            && let Some(entry) = describer.describe(listed.name, listed.kind)
        {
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

fn seek_to(directory: &Dir, cursor: &str) -> Result<()> {
    let offset = u64::from_str_radix(cursor, 16).ok();
    match offset.map(|offset| seek(directory, SeekFrom::Start(offset))) {
        Some(Ok(_)) => Ok(()),
        _ => Err(Error::invalid(format!(
            "the cursor is not from a listing of {}",
            directory.path.display()
        ))),
    }
}

/// Finds the details of the entries of one page.
struct Describer<'a> {
    view: &'a View,
    directory: &'a Arc<Dir>,
    tick_wait: TickWait,
}

impl Describer<'_> {
    /// Returns the entry for `name`, or `None` if it has gone. What a resolve would refuse, such
    /// as an own file or a link that leads nowhere, is listed without details.
    fn describe(&mut self, name: &OsStr, listed_type: FileType) -> Option<DetailedEntry> {
        let mut entry = DetailedEntry::new(name.to_string_lossy().into_owned(), Kind::File);
        entry.is_link = listed_type.is_symlink();

        let found = self.tick_wait.stat(|| {
            let mut location = self.directory.locate(name)?;
            let mut stat = location.stat()?;
            entry.is_link = stat.kind.is_symlink();
            if entry.is_link {
                (location, stat) = self.view.follow(&location.path)?;
            }
            location.check_content(&stat)?;
            Ok(stat)
        });

        match found {
            Ok(stat) => add_details(&mut entry, &stat),
            Err(error) if error.is(ErrorKind::NotFound) && !entry.is_link => return None,
            Err(_) => entry.kind = entry_kind(self.directory, name, listed_type),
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
