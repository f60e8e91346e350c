//! The tools that write, make, move, copy and delete.

use alcove_core::access::HOME_SCHEME;
use alcove_core::resource::{
    ByteRange, Error, Kind, Result, TransferKind, Uri, Write, WriteMode, have_same_bytes, stream_of,
};
use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use futures_util::TryStreamExt;
use serde::Deserialize;

use super::advice::advised;
use super::answer::Answer;
use crate::backend::Backend;
use crate::content::{Format, MAX_WHOLE_BYTES, OpenFile, etag_to_match, version_of};
use crate::edit::encode;
use crate::spelling;

/// The bytes of the longest byte order mark.
const MARK_BYTES: u64 = 4;

#[derive(Deserialize)]
pub(super) struct WriteArguments {
    uri: String,
    text: String,
    #[serde(default)]
    append: bool,
    #[serde(default)]
    create_only: bool,
    version: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct MkdirArguments {
    uri: String,
}

#[derive(Deserialize)]
pub(super) struct DeleteArguments {
    uri: String,
    #[serde(default)]
    recursive: bool,
}

#[derive(Deserialize)]
pub(super) struct TransferArguments {
    source: String,
    destination: String,
}

pub(super) async fn write(backend: &dyn Backend, arguments: WriteArguments) -> Result<Answer> {
    let uri = &arguments.uri;
    // A write to a scheme's root is how a record is created.
    let is_root = Uri::parse(uri).is_ok_and(|uri| uri.is_root());
    if uri.ends_with('/') && !is_root {
        return Err(advised(
            "the URI ends in /, and so names a folder. Make one with ahp_mkdir, or add a file's name",
        ));
    }
    if arguments.create_only && arguments.version.is_some() {
        return Err(Error::invalid(
            "give `create_only` or `version`, and not both",
        ));
    }

    let mut encoding = UTF_8;
    if arguments.append {
        encoding = encoding_of(backend, uri).await.unwrap_or(UTF_8);
    }
    let mut data = Vec::new();
    encode(&arguments.text, encoding, &mut data);
    let data = Bytes::from(data);
    let mut write = Write::new(data.clone());
    write.create_only = arguments.create_only;
    if arguments.append {
        write = write.splice(WriteMode::Append, 0);
    }
    if let Some(version) = &arguments.version {
        let Some(metadata) = Error::optional(backend.resolve(uri).await)? else {
            return Err(Error::conflict(format!("{uri} is no longer there")));
        };
        write = write.if_match(etag_to_match(&metadata, Some(version))?);
    }

    // A writer who names no condition has no use for a version, and need not be able to read.
    let is_conditional = write.create_only || write.if_match.is_some();
    backend.write(uri, write).await?;
    let answer = Answer::text(format!("Wrote {} bytes.", data.len()));
    if !is_conditional || arguments.append || is_root {
        return Ok(answer);
    }
    Ok(answer.version(version_if_holding(backend, uri, data).await))
}

/// Returns the encoding that a file's first bytes show, if it is there and may be read.
async fn encoding_of(backend: &dyn Backend, uri: &str) -> Option<&'static Encoding> {
    let download = backend
        .open(uri, ByteRange::new(0, MARK_BYTES))
        .await
        .ok()?;
    let chunks: Vec<_> = download.body.try_collect().await.ok()?;
    match Format::of(&chunks.concat()) {
        Format::Text(encoding) => Some(encoding),
        _ => None,
    }
}

/// Returns the file's version if its content is `written`. A later writer's version would let the
/// model overwrite what it has never seen.
pub(super) async fn version_if_holding(
    backend: &dyn Backend,
    uri: &str,
    written: Bytes,
) -> Option<String> {
    let download = backend.open(uri, ByteRange::ALL).await.ok()?;
    let is_same = have_same_bytes(download.body, stream_of(written)).await;
    version_of(&download.metadata).filter(|_| is_same.is_ok_and(|is_same| is_same))
}

pub(super) async fn mkdir(backend: &dyn Backend, arguments: MkdirArguments) -> Result<Answer> {
    backend.mkdir(&arguments.uri).await?;
    Ok(Answer::text("The folder is there."))
}

pub(super) async fn delete(backend: &dyn Backend, arguments: DeleteArguments) -> Result<Answer> {
    backend.delete(&arguments.uri, arguments.recursive).await?;
    Ok(Answer::text("Deleted."))
}

pub(super) async fn transfer(
    backend: &dyn Backend,
    kind: TransferKind,
    arguments: TransferArguments,
) -> Result<Answer> {
    let source = &arguments.source;
    let destination = new_uri(backend, source, arguments.destination).await?;
    let to = Uri::parse(&destination)?;

    if is_one_store(&Uri::parse(source)?, &to) {
        backend.transfer(kind, source, &destination).await?;
    } else if kind == TransferKind::Copy {
        copy_across(backend, source, &destination).await?;
    } else {
        return Err(advised(
            "a move stays within one scheme, and within one Home or team's folder. Call ahp_copy, \
             and then ahp_delete",
        ));
    }

    let done = match kind {
        TransferKind::Move => "Moved",
        TransferKind::Copy => "Copied",
    };
    let destination = spelling::uri(&to.to_string());
    Ok(Answer::text(format!("{done} to {destination}")))
}

/// Returns the URI that the source will have. A `/` at the end is read as `mv` reads it.
async fn new_uri(backend: &dyn Backend, source: &str, destination: String) -> Result<String> {
    if !destination.ends_with('/') {
        return Ok(destination);
    }
    let is_missing = Error::optional(backend.resolve(&destination).await)?.is_none();
    if is_missing && backend.resolve(source).await?.kind == Kind::Directory {
        return Ok(destination);
    }

    let source = Uri::parse(source)?;
    let name = Uri::encode_path(source.names().last().unwrap_or_default());
    Ok(spelling::child(&destination, &name.to_string()))
}

/// Whether the host can move or copy from the one to the other.
fn is_one_store(source: &Uri, destination: &Uri) -> bool {
    source.scheme() == destination.scheme()
        && (source.scheme() != HOME_SCHEME || source.authority() == destination.authority())
}

async fn copy_across(backend: &dyn Backend, source: &str, destination: &str) -> Result<()> {
    let found = backend.resolve(source).await;
    if found.is_ok_and(|found| found.kind == Kind::Directory) {
        return Err(advised(
            "a folder is copied only within one scheme, and within one Home or team's folder. Call \
             ahp_copy for each of its files",
        ));
    }
    let mut file = OpenFile::open(backend, source, 0).await?;
    let reading = file.read_to_end(backend, MAX_WHOLE_BYTES).await;
    reading.map_err(|error| error.context("it cannot be copied to another scheme"))?;

    let write = Write::new(file.data).create_only();
    backend.write(destination, write).await
}
