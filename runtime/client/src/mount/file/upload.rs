//! Puts a draft on the host, and only over the version on which it builds.

use ahp_types::commands::ResourceWriteMode;
use alcove_core::resource::{
    Attributes, ByteRange, Condition, Error, ErrorKind, Kind, Operation, Result, Upload, Uri,
    have_same_bytes,
};

use super::draft::{Draft, DraftKind, Unconfirmed};
use super::save::is_conflict;
use crate::mount::host::Host;
use crate::mount::lookup::stat;
use crate::mount::spool::SpoolFile;
use crate::mount::stat::Stat;
use crate::mount::tree::Unsaved;
use crate::remote::{Remote, WriteOptions};

/// What the host had when the draft was begun.
pub(super) enum Base {
    Nothing,
    Version(Stat),
}

/// A draft on its way to the host.
pub(super) struct Outgoing<'a> {
    pub uri: &'a str,
    pub base: Base,
    /// The file as programs see it.
    pub unsaved: Unsaved,
}

impl Outgoing<'_> {
    /// Sends the draft, and returns what the host then has.
    pub async fn send(&self, host: &Host, draft: &mut Draft) -> Result<Stat> {
        let mut attributes = Attributes::new();
        if host.remote().await?.keeps_attributes(self.uri) {
            // The time is how the mount will know this version for its own.
            attributes.modified = Some(self.unsaved.modified);
            attributes.executable = match self.base {
                Base::Nothing => self.unsaved.executable.then_some(true),
                Base::Version(_) => draft.attributes.executable,
            };
        }

        let mut sent = self.send_with(host, draft, attributes).await;
        // On a disk, only its owner may set a file's time, whoever else may write it.
        let is_denied = sent.as_ref().is_err_and(|it| it.is(ErrorKind::Denied));
        if is_denied && !attributes.is_empty() && draft.attributes.is_empty() {
            attributes = Attributes::new();
            sent = self.send_with(host, draft, attributes).await;
        }

        let mut written = Stat::of_kind(Kind::File);
        written.size = Some(self.unsaved.size);
        written.modified = attributes.modified;
        written.executable = self.unsaved.executable;
        if let Err(error) = sent {
            if error.is(ErrorKind::Failed) && draft.kind != DraftKind::Appended {
                draft
                    .unconfirmed
                    .get_or_insert(Unconfirmed::Version(written));
            }
            return Err(error);
        }
        if attributes.is_empty() {
            // The content is saved, so a failure here only makes the next save a conflict.
            let found = host.call(|remote, _| self.stat(remote)).await;
            return Ok(found.ok().flatten().unwrap_or(written));
        }
        Ok(written)
    }

    async fn send_with(
        &self,
        host: &Host,
        draft: &mut Draft,
        attributes: Attributes,
    ) -> Result<()> {
        if draft.kind == DraftKind::Appended {
            return self.append(host, draft, attributes).await;
        }
        let draft = &*draft;
        host.long_call(|remote, _| async move {
            match self.replace(&remote, draft, attributes).await {
                // An earlier attempt may have landed, and two that write the same lose nothing.
                Err(error) if is_conflict(&error) && self.holds(&remote, &draft.file).await => {
                    Ok(())
                }
                result => result,
            }
        })
        .await
    }

    async fn replace(&self, remote: &Remote, draft: &Draft, attributes: Attributes) -> Result<()> {
        let condition = self.condition(remote, draft).await?;
        let size = draft.file.size();
        let tail = draft.unsaved_from.unwrap_or(0)..size;

        // Of a large file that has changed only near its end, such as a journal, that alone is sent.
        let is_tail_enough = matches!(condition, Condition::Matches(_))
            && !remote.is_small(Some(size))
            && remote.is_small(Some(tail.end - tail.start));
        if is_tail_enough {
            let data = draft
                .file
                .read(ByteRange::new(tail.start, tail.end - tail.start))?;
            let options = WriteOptions {
                mode: Some(ResourceWriteMode::Truncate),
                position: Some(tail.start),
                attributes,
                ..WriteOptions::condition(condition)
            };
            return remote.write(self.uri, &data, &options).await;
        }

        let upload = Upload {
            body: draft.file.stream()?,
            size: Some(size),
            content_type: None,
            condition,
            attributes,
        };
        remote.send(self.uri, upload).await
    }

    /// Returns the condition under which a write replaces only the base, or the draft's own.
    async fn condition(&self, remote: &Remote, draft: &Draft) -> Result<Condition> {
        if !self.can_stat(remote)? {
            return Ok(Condition::Any);
        }
        if let Some(Unconfirmed::Version(sent)) = &draft.unconfirmed
            && let Some(found) = self.stat(remote.clone()).await?
            && found.is_same_version(sent)
        {
            return Ok(condition_for(found));
        }
        let base = match &self.base {
            Base::Nothing => return Ok(Condition::Absent),
            Base::Version(base) => base,
        };
        if let Some(etag) = &base.etag {
            return Ok(Condition::Matches(etag.to_string()));
        }

        match self.stat(remote.clone()).await? {
            Some(found) if found.is_same_version(base) => Ok(condition_for(found)),
            _ => Err(Error::conflict(format!("{} has changed", self.uri))),
        }
    }

    /// Whether the host has exactly the bytes of `file`.
    async fn holds(&self, remote: &Remote, file: &SpoolFile) -> bool {
        let comparing = async {
            let download = remote.fetch(self.uri, Some(file.size())).await?;
            have_same_bytes(download.body, file.stream()?).await
        };
        Box::pin(comparing).await.unwrap_or(false)
    }

    pub fn can_stat(&self, remote: &Remote) -> Result<bool> {
        Ok(remote.has_operation(Uri::parse(self.uri)?.scheme(), Operation::Resolve))
    }

    pub async fn stat(&self, remote: Remote) -> Result<Option<Stat>> {
        stat(remote, &Uri::parse(self.uri)?).await
    }
}

/// Returns the condition that a file is still as it was found, as far as the host can check that.
fn condition_for(found: Stat) -> Condition {
    match found.etag {
        Some(etag) => Condition::Matches(etag.into()),
        None => Condition::Any,
    }
}
