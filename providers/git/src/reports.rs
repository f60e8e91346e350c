//! The texts that are made of a revision, and keeping the last of them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use alcove_guest::{Caller, Error, Metadata, Result, Uri, memory_limit, time_left};

use crate::place::{Report, Revision};
use crate::repository::{Commit, Repository};
use crate::{diff, log};

pub const MEDIA_TYPE: &str = "text/plain";

/// A report may be one part in this many of the provider's memory.
const MEMORY_FRACTION: u64 = 8;

pub struct Rendered {
    /// A digest of all that the text depends on.
    key: u64,
    pub text: Vec<u8>,
    pub metadata: Metadata,
}

impl Repository {
    /// Returns a report as `caller` may see it. `scheme` is the one that this is served under.
    pub fn report(
        &mut self,
        report: Report,
        revision: &Revision,
        caller: &Caller,
        scheme: &str,
    ) -> Result<Rc<Rendered>> {
        let commit = revision.commit;
        if commit.id.is_null() {
            return Ok(Rc::new(Rendered::new(0, Vec::new(), commit)));
        }
        let shallow = self.shallow_commits()?;
        let mut changes = Vec::new();
        if report == Report::Diff {
            changes = diff::changed_files(self, commit, &shallow)?;
            // A diff quotes its files, so one that is hidden from the caller must not be in it.
            for name in [self.name.clone(), self.canonical_name()?] {
                let top = Uri::root(scheme).join(&name).join(&revision.name);
                changes.retain(|changed| caller.can_read(&top.join(&changed.path)));
            }
        }

        let key = digest_of((report, commit.id, &shallow, &changes));
        if let Some(last) = self.last_report.take().filter(|last| last.key == key) {
            return Ok(self.last_report.insert(last).clone());
        }

        let text = match report {
            Report::Log => log::render(self, commit.id, &shallow)?,
            Report::Diff => diff::render(self, commit.id, &shallow, &changes)?,
        };
        let rendered = Rc::new(Rendered::new(key, text, commit));
        Ok(self.last_report.insert(rendered).clone())
    }
}

impl Rendered {
    fn new(key: u64, text: Vec<u8>, commit: Commit) -> Self {
        let etag = format!("\"{:x}\"", digest_of(&text));
        let mut metadata = Metadata::file(text.len() as u64).with_etag(etag);
        metadata.modified = commit.time;
        metadata.content_type = Some(MEDIA_TYPE.to_owned());
        Self {
            key,
            text,
            metadata,
        }
    }
}

/// Fails if a report that has come as far as `text` must not go on.
pub fn check_limits(text: &[u8]) -> Result<()> {
    if text.len() as u64 > memory_limit() / MEMORY_FRACTION {
        return Err(Error::invalid(
            "the text is longer than an eighth of limits.memory",
        ));
    }
    if time_left().is_zero() {
        return Err(Error::invalid(
            "the text cannot be made within limits.timeout",
        ));
    }
    Ok(())
}

fn digest_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
