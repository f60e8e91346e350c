//! `ahp_list`, which lists a folder, or where the model may work.

use std::borrow::Cow;

use alcove_core::resource::{Kind, Result};
use serde::Deserialize;

use super::answer::{Answer, MAX_PAGE_BYTES};
use crate::backend::Backend;
use crate::instructions::overview;
use crate::server::Access;
use crate::spelling;

/// The most entries in one page.
const MAX_ENTRIES: usize = 1000;

#[derive(Deserialize)]
pub(super) struct Arguments {
    #[serde(default)]
    uri: String,
    #[serde(default)]
    offset: usize,
}

pub(super) async fn list(
    backend: &dyn Backend,
    access: Access,
    Arguments { uri, offset }: Arguments,
) -> Result<Answer> {
    if uri.is_empty() {
        let lines = overview(backend, access).await?;
        return Ok(page(&lines, offset, |line| line.into()));
    }

    let entries = backend.list(&uri).await?;
    Ok(page(&entries.value, offset, |entry| {
        let mut line = spelling::name(&entry.name);
        if entry.kind == Kind::Directory {
            line.to_mut().push('/');
        }
        line
    }))
}

fn page<T>(entries: &[T], offset: usize, line_of: impl Fn(&T) -> Cow<'_, str>) -> Answer {
    let mut text = String::new();
    let mut end = offset;
    for entry in entries.iter().skip(offset).take(MAX_ENTRIES) {
        let line = line_of(entry);
        if !text.is_empty() && text.len() + line.len() >= MAX_PAGE_BYTES {
            break;
        }
        text.push_str(&line);
        text.push('\n');
        end += 1;
    }

    let total = entries.len();
    Answer::text(text).cut((end < total).then(|| {
        format!("Cut after {end} of {total} entries. Call ahp_list with offset {end} for more.")
    }))
}
