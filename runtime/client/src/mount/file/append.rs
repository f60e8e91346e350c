//! Appends a draft to what the host has, exactly once.
//!
//! An append has no condition, so one whose answer was lost cannot simply be sent again. Its bytes
//! are first looked for past the size that the file had.

use ahp_types::commands::ResourceWriteMode;
use alcove_core::resource::{Attributes, ByteRange, Error, ErrorKind, Result};
use futures_util::TryStreamExt;
use memchr::memmem;
use parking_lot::Mutex;

use super::draft::{Draft, Unconfirmed};
use super::upload::{Base, Outgoing};
use crate::mount::host::{Attempt, Host};
use crate::remote::{Remote, WriteOptions};

/// The most bytes in one append, which is held in memory several times over as it is encoded.
const MAX_PIECE_BYTES: u64 = 8 * 1024 * 1024;

impl Outgoing<'_> {
    /// Appends in pieces. The draft notes those that have landed, so a later save sends the rest.
    pub(super) async fn append(
        &self,
        host: &Host,
        draft: &mut Draft,
        attributes: Attributes,
    ) -> Result<()> {
        let limit = host.remote().await?.max_resource_bytes();
        let piece_size = limit.unwrap_or(MAX_PIECE_BYTES).clamp(1, MAX_PIECE_BYTES);
        loop {
            let sent = self
                .append_piece(host, draft, piece_size, attributes)
                .await?;
            draft.unsaved_from = Some(sent);
            draft.unconfirmed = None;
            if sent == draft.file.size() {
                return Ok(());
            }
        }
    }

    /// Returns the offset in the draft up to which the host then has it.
    async fn append_piece(
        &self,
        host: &Host,
        draft: &mut Draft,
        piece_size: u64,
        attributes: Attributes,
    ) -> Result<u64> {
        let offset = draft.unsaved_from.unwrap_or(0);
        let known_size = self.unsaved.size - draft.file.size() + offset;
        let (length, unconfirmed) = match draft.unconfirmed {
            Some(Unconfirmed::Appended {
                length,
                size_before,
            }) => (length, Some(size_before)),
            _ => (piece_size, None),
        };
        let piece = &draft.file.read(ByteRange::new(offset, length))?;
        let length = piece.len() as u64;

        // It is the size that the file had when the piece was last sent, if it has been.
        let sent_at = &Mutex::new(unconfirmed);
        let appending = host.long_call(|remote, attempt| async move {
            let may_have_landed =
                !piece.is_empty() && (unconfirmed.is_some() || attempt == Attempt::Repeat);
            let size_before = sent_at.lock().filter(|_| may_have_landed);
            if let Some(size_before) = size_before
                && Box::pin(has_after(&remote, self.uri, size_before, piece)).await?
            {
                return Ok(());
            }

            let size = self.size_on_host(&remote).await?;
            *sent_at.lock() = Some(size.unwrap_or(known_size));
            let options = WriteOptions {
                attributes,
                ..WriteOptions::mode(ResourceWriteMode::Append)
            };
            remote.write(self.uri, piece, &options).await
        });

        let appended = appending.await;
        if appended.as_ref().is_err_and(|it| it.is(ErrorKind::Failed))
            && let Some(size_before) = *sent_at.lock()
        {
            draft.unconfirmed = Some(Unconfirmed::Appended {
                length,
                size_before,
            });
        }
        appended.map(|()| offset + length)
    }

    /// Asks for the file's size, where that can be had. The size that is known may be old, and the
    /// same line that another client has appended since would then pass for this one.
    async fn size_on_host(&self, remote: &Remote) -> Result<Option<u64>> {
        if !self.can_stat(remote)? || matches!(self.base, Base::Nothing) {
            return Ok(None);
        }
        match self.stat(remote.clone()).await {
            Ok(found) => Ok(found.map_or(Some(0), |stat| stat.size)),
            Err(error) if error.is(ErrorKind::Denied) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// Whether `uri` has `piece` anywhere after `offset`. Others may have appended before it.
async fn has_after(remote: &Remote, uri: &str, offset: u64, piece: &[u8]) -> Result<bool> {
    let range = ByteRange {
        offset,
        length: None,
    };
    let Some(mut download) = Error::optional(remote.download(uri, range).await)? else {
        return Ok(false);
    };
    let mut window = Vec::new();
    while let Some(chunk) = download.body.try_next().await? {
        window.extend_from_slice(&chunk);
        if window.len() >= 2 * piece.len() {
            if memmem::find(&window, piece).is_some() {
                return Ok(true);
            }
            window.drain(..window.len() - piece.len());
        }
    }
    Ok(memmem::find(&window, piece).is_some())
}
