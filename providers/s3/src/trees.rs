//! Making, removing, copying and moving. A store has no directories, so each of these is a request
//! for every key, and a failure can leave a part done.

use std::collections::HashSet;
use std::time::Duration;

use alcove_guest::http::{Request, fetch_all};
use alcove_guest::tree::Tree;
use alcove_guest::{Caller, Change, Error, Kind, Resolve, Result, Uri, announce, time_left};

use crate::S3;
use crate::address::Address;
use crate::answer::{Ask, check_late, parse};
use crate::listing::{MAX_KEYS, Objects};

/// The number of requests between two looks at the clock.
const BATCH_REQUESTS: usize = 32;

/// No batch begins with less time than this, so that the caller is told how far the work has come.
const MIN_TIME_FOR_BATCH: Duration = Duration::from_millis(500);

impl Tree for S3 {
    fn create_directory(&mut self, _caller: &Caller, uri: &Uri) -> Result<()> {
        announce(Change::added(uri));
        Address::of(uri)?.inside("").request("PUT").ask().map(drop)
    }

    fn remove(&mut self, _caller: &Caller, uri: &Uri, kind: Kind) -> Result<()> {
        let address = Address::of(uri)?;
        match kind {
            Kind::Directory => remove_directory(&address)?,
            _ => drop(address.request("DELETE").ask()?),
        }
        keep_parent(&address);
        announce(Change::deleted(uri));
        Ok(())
    }

    fn copy_file(&mut self, _caller: &Caller, source: &Uri, destination: &Uri) -> Result<()> {
        announce(Change::updated(destination));
        let destination = Address::of(destination)?;
        destination.refuse_top()?;
        check_late(copy_request(&Address::of(source)?, &destination).send()?).map(drop)
    }

    fn remove_tree(&mut self, caller: &Caller, uri: &Uri) -> Result<()> {
        let address = Address::of(uri)?;
        let mut work = Work::default();
        work.for_each_page(&address, |work, paths| work.remove(&address, paths))?;
        self.remove(caller, uri, Kind::Directory)
            .map_err(|error| work.reword(error))
    }

    fn copy_tree(&mut self, caller: &Caller, source: &Uri, destination: &Uri) -> Result<()> {
        self.copy_all(caller, source, destination).map(drop)
    }

    fn move_tree(&mut self, caller: &Caller, source: &Uri, destination: &Uri) -> Result<()> {
        let Some(paths) = self.copy_all(caller, source, destination)? else {
            let removed = self.remove(caller, source, Kind::File);
            return removed.map_err(Error::after_change);
        };

        // Only what has been copied is removed, and not a key that has come meanwhile.
        let removed = Work::default().remove(&Address::of(source)?, &paths);
        removed
            .and_then(|()| self.remove(caller, source, Kind::Directory))
            .map_err(|error| error.context("all was copied").after_change())
    }
}

impl S3 {
    /// Copies a file or a directory. For a directory it returns the paths that it has copied.
    fn copy_all(
        &mut self,
        caller: &Caller,
        source: &Uri,
        destination: &Uri,
    ) -> Result<Option<Vec<String>>> {
        if self.resolve(caller, source, /* follow_links */ false)?.kind == Kind::File {
            return self.copy_file(caller, source, destination).map(|()| None);
        }

        announce(Change::updated(destination));
        let from = Address::of(source)?;
        let to = Address::of(destination)?;
        let mut work = Work::default();
        if Error::optional(to.is_directory())? != Some(true) {
            self.create_directory(caller, destination)?;
            work.has_changed = true;
        }

        let mut copied = Vec::new();
        work.for_each_page(&from, |work, paths| {
            let copy = |path: &String| copy_request(&from.inside(path), &to.inside(path));
            work.send(paths.iter().map(copy).collect())?;
            copied.extend_from_slice(paths);
            Ok(())
        })?;
        Ok(Some(copied))
    }
}

/// The requests of one change of a tree.
#[derive(Default)]
struct Work {
    has_changed: bool,
}

impl Work {
    /// Calls `step` with each page of the paths in `directory`, but for its own marker.
    fn for_each_page(
        &mut self,
        directory: &Address,
        mut step: impl FnMut(&mut Self, &[String]) -> Result<()>,
    ) -> Result<()> {
        let mut cursor = None;
        let mut files = HashSet::new();
        loop {
            let listed = directory.list_request(cursor.as_deref(), MAX_KEYS).ask();
            let objects = listed.and_then(|response| parse::<Objects>(&response));
            let objects = objects.map_err(|error| self.reword(error))?;

            let mut paths: Vec<_> = objects.paths_in(directory).collect();
            // A key sorts before those that it is a prefix of. No listing leads to them, so the host
            // has not judged whether the caller may reach them.
            files.extend(paths.iter().filter(|path| !path.ends_with('/')).cloned());
            paths.retain(|path| {
                let mut ends = path.match_indices('/');
                !path.is_empty() && !ends.any(|(end, _)| files.contains(&path[..end]))
            });
            let outcome = step(self, &paths).and_then(|()| objects.next());
            cursor = outcome.map_err(|error| self.reword(error))?;
            if cursor.is_none() {
                return Ok(());
            }
        }
    }

    fn remove(&mut self, directory: &Address, paths: &[String]) -> Result<()> {
        let delete = |path: &String| directory.inside(path).request("DELETE");
        self.send(paths.iter().map(delete).collect())
    }

    fn send(&mut self, requests: Vec<Request>) -> Result<()> {
        for batch in requests.chunks(BATCH_REQUESTS) {
            if time_left() < MIN_TIME_FOR_BATCH {
                return Err(Error::other("there are too many keys for limits.timeout"));
            }
            let outcomes = fetch_all(batch.to_vec()).into_iter();
            let outcomes: Vec<_> = outcomes.map(|it| it.and_then(check_late)).collect();
            self.has_changed |= outcomes.iter().any(Result::is_ok);
            if let Some(error) = outcomes.into_iter().find_map(Result::err) {
                return Err(error);
            }
        }
        Ok(())
    }

    fn reword(&self, error: Error) -> Error {
        if self.has_changed {
            return error.after_change();
        }
        error
    }
}

/// Removes a bucket or a marker, and fails if the directory is there all the same.
fn remove_directory(directory: &Address) -> Result<()> {
    let marker = directory.inside("");
    if directory.key.is_empty() {
        return marker.request("DELETE").ask().map(drop);
    }

    let found = Error::optional(marker.request("HEAD").ask())?;
    if found.is_some_and(|found| found.metadata().size == Some(0)) {
        marker.request("DELETE").ask()?;
    }
    if directory.is_directory()? {
        return Err(Error::other(format!(
            "{} still has keys, which no listing shows or which have just come",
            directory.path()
        )));
    }
    Ok(())
}

/// A marker has no content, so it is made anew.
fn copy_request(source: &Address, destination: &Address) -> Request {
    let request = destination.request("PUT");
    if source.key.ends_with('/') {
        return request;
    }
    request.header("x-amz-copy-source", &source.as_copy_source())
}

/// A directory that has no marker goes with its last key, which no client of a tree expects. So it
/// is given one. The removal has succeeded in any case, and is not failed for this.
fn keep_parent(removed: &Address) {
    if let Some(parent) = removed.ancestors().next()
        && parent.is_directory() == Ok(false)
    {
        let _ = parent.inside("").request("PUT").ask();
    }
}
