//! Writes: a small one in one request, and any other under a temporary name that is then moved.
//!
//! Many servers write a `PUT` in place, so one that breaks off would leave half a file. Many also
//! ignore its conditions, so those are checked here too, while the host holds the resource's lock.

use std::thread::sleep;
use std::time::Duration;

use alcove_guest::streaming::{Target, Upload, WriteStream};
use alcove_guest::tree::join;
use alcove_guest::{
    Caller, Change, Condition, Content, Error, ErrorKind, Kind, Result, Uri, Write, announce,
};

use crate::propfind::Found;
use crate::server::{DRAFT_PREFIX, LOCKED, change, request, request_for_path, unique_number};
use crate::trees::{Overwrite, aimed_at};
use crate::{Dav, propfind};

/// An upload of up to this size is gathered, and sent in one request.
const MAX_WHOLE_BYTES: u64 = 2 * 1024 * 1024;

/// A server keeps a file locked until it notices that its upload has broken off. So the removal is
/// tried this often, with this pause.
const MAX_DELETE_ATTEMPTS: usize = 20;
const DELETE_PAUSE: Duration = Duration::from_millis(100);

impl Write for Dav {
    fn write(
        &mut self,
        _: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()> {
        let for_server = match check_writable(uri, &condition)? {
            Some(found) if found.has_weak_etag => &Condition::Any,
            _ => &condition,
        };
        announce(Change::updated(uri));
        let request = request("PUT", uri)?.on_condition(for_server);
        change(request.content(content)).map_err(|error| reword(&condition, error))
    }
}

impl WriteStream for Dav {
    fn begin_upload(&mut self, _caller: &Caller, uri: &Uri, upload: &Upload) -> Result<Target> {
        if upload.size.is_some_and(|size| size <= MAX_WHOLE_BYTES) {
            return Ok(Target::whole());
        }
        check_writable(uri, &upload.condition)?;

        let path = uri.path();
        let (directory, _) = path.rsplit_once('/').unwrap_or_default();
        let parent = Uri::root(uri.scheme()).join(directory);
        if propfind::stat(&parent)?.metadata.kind != Kind::Directory {
            return Err(Error::not_found(format!("{parent} is not a directory")));
        }

        let draft = join(directory, &format!("{DRAFT_PREFIX}{:x}", unique_number()));
        let request = request_for_path("PUT", &draft)?;
        request.content(upload.empty_content()).send_draft(draft)
    }

    fn commit_upload(
        &mut self,
        _caller: &Caller,
        draft: &str,
        uri: &Uri,
        upload: &Upload,
    ) -> Result<Option<String>> {
        let existed = check_writable(uri, &upload.condition)?.is_some();
        let overwrite = match upload.condition {
            Condition::Absent => Overwrite::Refused,
            _ => Overwrite::Allowed,
        };
        let moving = aimed_at(
            request_for_path("MOVE", draft)?,
            &request("MOVE", uri)?,
            overwrite,
        );
        change(moving).map_err(|error| match Error::optional(propfind::stat(uri)) {
            // A server removes what is there first, and may have failed after that.
            Ok(None) if existed => error.context("the old content is gone").after_change(),
            _ => reword(&upload.condition, error),
        })?;

        announce(Change::updated(uri));

        // The content has been published, so an etag that cannot be had is only left out.
        Ok(propfind::stat(uri).ok().and_then(|it| it.metadata.etag))
    }

    fn abort_upload(&mut self, _caller: &Caller, draft: &str) {
        let delete = || request_for_path("DELETE", draft)?.send();
        for _ in 0..MAX_DELETE_ATTEMPTS {
            if !delete().is_ok_and(|response| response.status == LOCKED) {
                return;
            }
            sleep(DELETE_PAUSE);
        }
    }
}

/// Returns the file that is there, if any. Fails for a directory, or if `condition` does not hold.
fn check_writable(uri: &Uri, condition: &Condition) -> Result<Option<Found>> {
    let found = Error::optional(propfind::stat(uri))?;
    let metadata = found.as_ref().map(|found| &found.metadata);
    if metadata.is_some_and(|it| it.kind == Kind::Directory) {
        return Err(Error::denied(format!("{uri} is a directory")));
    }
    condition.check(metadata.map(|it| it.etag.as_deref().unwrap_or_default()))?;
    Ok(found)
}

fn reword(condition: &Condition, error: Error) -> Error {
    if *condition == Condition::Absent && error.kind() == ErrorKind::Conflict {
        return Error::exists(error);
    }
    error
}
