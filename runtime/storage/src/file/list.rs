//! The verb `list`, which reads a directory.

use std::ops::ControlFlow;
use std::path::Path;

use alcove_core::resource::{Entry, Error, Reason, Result, sort_entries};
use alcove_core::sync::Reserved;

use super::disk::FsContext;
use super::listing::Listing;

pub(super) fn list(context: &FsContext, path: &Path) -> Result<Reserved<Vec<Entry>>> {
    let listing = Listing::open(&context.view, path)?;
    let limit = context.disk.limits.file_entries;
    let mut entries = Vec::new();
    let mut reservation = context.budget.batch();

    listing.scan(|shown| {
        if entries.len() == limit {
            return Err(too_many_entries(path, limit));
        }

        let name = shown.name.to_string_lossy().into_owned();
        let entry = Entry::new(name, listing.kind_of(&shown));
        reservation.add(entry.weight())?;
        entries.push(entry);
        Ok(ControlFlow::Continue(()))
    })?;

    let reservation = reservation.finish()?;
    sort_entries(&mut entries);
    Ok(Reserved {
        value: entries,
        reservation,
    })
}

fn too_many_entries(path: &Path, limit: usize) -> Error {
    let path = path.display();
    let message = format!("{path} has more than {limit} entries (limits.file_entries)");
    Error::invalid(message).with_reason(Reason::TooLarge)
}
