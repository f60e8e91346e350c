//! The actions that a read or a resolve performs.

use std::cell::{Cell, RefCell};

use crate::alcove::provider::file_streams;
use crate::alcove::provider::streams::{self, Details, Opened, Range, Source};
use crate::alcove::provider::types::{Caller, Error, Kind, Uri};
use crate::exports::alcove::provider::range_reader::{self, Body, Part};
use crate::exports::alcove::provider::{reader, resolver};
use crate::{CALLERS_HOME, CALLS, Rogue, argument, record, writes};

/// The most bytes that an honest part has.
const PART_BYTES: u64 = 100_000;

const ALL: Range = Range {
    offset: 0,
    length: None,
};

thread_local! {
    static KEPT: RefCell<Option<Source>> = const { RefCell::new(None) };
    static VERSION: Cell<u32> = const { Cell::new(0) };
}

impl range_reader::Guest for Rogue {
    fn read_range(_: &Caller, uri: Uri, range: Range) -> Result<Part, Error> {
        if uri.authority == "calls" {
            let calls = CALLS.take().into_bytes();
            return Ok(bytes(Some(calls.len() as u64), calls));
        }
        record("read-range");
        answer(&uri, range)
    }
}

fn answer(uri: &Uri, range: Range) -> Result<Part, Error> {
    let argument = argument(uri);
    let size = argument.parse().unwrap_or_default();

    Ok(match uri.authority.as_str() {
        "parts" => bytes(Some(size), pattern(range, size)),
        "unsized" => bytes(None, pattern(range, size)),
        "short" => bytes(Some(size + 1), pattern(range, size)),
        "overlong" => bytes(Some(size), vec![0; size as usize + 1]),
        "one-part" => bytes(Some(size), vec![0; size as usize]),
        "changing" => {
            let mut part = bytes(Some(size), pattern(range, size));
            part.details.etag = Some(VERSION.replace(VERSION.get() + 1).to_string());
            part
        }

        "file" => source(streams::open_file(argument, range)?),
        "all-of-file" => source(streams::open_file(argument, ALL)?),
        "home" => source(file_streams::open(CALLERS_HOME, argument, range)?),
        "fetch" => fetch(argument, ("authorization", "Bearer forged"), None)?,
        "fetch-five" => fetch(argument, ("accept", "*/*"), Some(5))?,
        "smuggle" => fetch(argument, ("content-length", "9"), None)?,

        "keep" => {
            KEPT.set(Some(streams::open_file(argument, range)?.source));
            bytes(Some(0), Vec::new())
        }
        "kept" => Part {
            body: Body::Source(KEPT.take().unwrap()),
            ..bytes(None, Vec::new())
        },
        "leak-10" => leak_sources(argument, 10)?,
        "leak-20" => leak_sources(argument, 20)?,
        "create" => {
            writes::open_unconditional_sink(argument)?;
            bytes(Some(0), Vec::new())
        }
        _ => return Err(Error::NotFound("no such deed".to_owned())),
    })
}

/// Returns the start of `range` in `size` bytes, each of which is its offset modulo 251.
fn pattern(range: Range, size: u64) -> Vec<u8> {
    let length = range.length.unwrap_or(u64::MAX).min(PART_BYTES);
    let end = range.offset.saturating_add(length).min(size);
    (range.offset..end).map(|at| (at % 251) as u8).collect()
}

fn bytes(size: Option<u64>, data: Vec<u8>) -> Part {
    Part {
        details: details(size),
        content_type: None,
        body: Body::Bytes(data),
    }
}

pub fn details(size: Option<u64>) -> Details {
    Details {
        size,
        modified_ms: None,
        etag: Some("1".to_owned()),
        executable: false,
    }
}

fn source(opened: Opened) -> Part {
    Part {
        details: opened.details,
        content_type: None,
        body: Body::Source(opened.source),
    }
}

/// Answers with the body at `url`, and claims that it has `size` bytes.
fn fetch(url: &str, (name, value): (&str, &str), size: Option<u64>) -> Result<Part, Error> {
    let response = streams::fetch(url, &[(name.to_owned(), value.to_owned())])?;
    Ok(source(Opened {
        details: details(size),
        source: response.body,
    }))
}

fn leak_sources(path: &str, count: usize) -> Result<Part, Error> {
    for _ in 0..count {
        std::mem::forget(streams::open_file(path, ALL)?);
    }
    Ok(bytes(Some(0), Vec::new()))
}

impl reader::Guest for Rogue {
    fn read(_: &Caller, _: Uri) -> Result<reader::Content, Error> {
        record("read");
        Ok(reader::Content {
            data: b"whole".to_vec(),
            content_type: None,
        })
    }
}

impl resolver::Guest for Rogue {
    fn resolve(_: &Caller, uri: Uri, _: bool) -> Result<resolver::Metadata, Error> {
        let details = match uri.authority.as_str() {
            "" => details(None),
            "draft" => writes::committed()?,
            "home" => file_streams::stat(CALLERS_HOME, argument(&uri))?.1,
            _ => answer(&uri, ALL)?.details,
        };
        let kind = match uri.authority.as_str() {
            "" => Kind::Directory,
            _ => Kind::File,
        };
        Ok(resolver::Metadata {
            uri: None,
            kind,
            size: details.size,
            modified_ms: None,
            created_ms: None,
            content_type: None,
            etag: details.etag,
        })
    }
}
