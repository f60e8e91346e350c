//! `ahp_edit`, which reads a file, edits it, and writes it back only if nobody else has meanwhile.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Error, ErrorKind, Reason, Result, Write};
use bytes::Bytes;
use serde::Deserialize;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::advice::advised;
use super::answer::Answer;
use super::change::version_if_holding;
use crate::backend::{Backend, on_thread};
use crate::content::{Format, MAX_WHOLE_BYTES, OpenFile, etag_to_match};
use crate::edit::{Edit, Edited, apply};

/// The most edits in one call. Each goes through the whole file.
const MAX_EDITS: usize = 100;

/// The most bytes of the diff that are shown.
const MAX_DIFF_BYTES: usize = 4096;

/// How long the edits are tried afresh while other writers come first.
const MAX_RETRY_TIME: Duration = Duration::from_secs(20);

/// The longest pause before the first retry. It doubles with each further one.
const FIRST_PAUSE: Duration = Duration::from_millis(5);

/// The longest pause before any retry.
const MAX_PAUSE: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
pub(super) struct Arguments {
    uri: String,
    edits: Arc<[Edit]>,
    version: Option<String>,
}

pub(super) async fn edit(backend: &dyn Backend, mut arguments: Arguments) -> Result<Answer> {
    if arguments.edits.is_empty() || arguments.edits.len() > MAX_EDITS {
        let message = format!("`edits` must have 1 to {MAX_EDITS} items");
        return Err(Error::invalid(message));
    }
    let found = backend.resolve(&arguments.uri).await?;
    // A write does not go through a link. The gate judges its target as it would any URI.
    if found.uri.starts_with("file:") {
        arguments.uri = found.uri;
    }
    // A provider that keeps a media type would lose it in a write that names none.
    let content_type = found.content_type;
    // Each `old` is looked for again, so the other writer's change is kept or is noticed.
    let is_worth_retrying = |error: &Error| match error.reason() {
        Some(Reason::Busy) => error.retry_after().is_none(),
        _ => error.is(ErrorKind::Conflict) && arguments.version.is_none(),
    };

    let deadline = Instant::now() + MAX_RETRY_TIME;
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt(backend, &arguments, content_type.clone()).await {
            Err(error) if is_worth_retrying(&error) && Instant::now() < deadline => {
                sleep(pause.mul_f32(fastrand::f32())).await;
                pause = MAX_PAUSE.min(pause * 2);
            }
            outcome => return outcome,
        }
    }
}

async fn attempt(
    backend: &dyn Backend,
    arguments: &Arguments,
    content_type: Option<String>,
) -> Result<Answer> {
    let uri = &arguments.uri;
    let mut file = OpenFile::open(backend, uri, 0).await?;
    let etag = etag_to_match(&file.metadata, arguments.version.as_deref())?;
    let Format::Text(encoding) = Format::of(&file.data) else {
        return Err(advised("it is not text, and so cannot be edited"));
    };
    file.read_to_end(backend, MAX_WHOLE_BYTES).await?;

    let edits = arguments.edits.clone();
    let abandoned = CancellationToken::new();
    let _cancel_at_drop = abandoned.clone().drop_guard();
    let applying = on_thread(backend, move || {
        apply(file.data, encoding, &edits, &abandoned)
    });
    let Edited { content, diff } = applying.await?;

    let content = Bytes::from(content);
    let mut write = Write::new(content.clone()).if_match(etag);
    write.content_type = content_type;
    backend.write(uri, write).await?;
    Ok(answer_with(diff).version(version_if_holding(backend, uri, content).await))
}

fn answer_with(mut diff: String) -> Answer {
    if diff.len() <= MAX_DIFF_BYTES {
        return Answer::text(diff);
    }
    diff.truncate(diff.floor_char_boundary(MAX_DIFF_BYTES));
    let note = "All edits were made, but the diff is cut. Read the lines with ahp_resource.";
    Answer::text(diff).cut(Some(note.to_owned()))
}
