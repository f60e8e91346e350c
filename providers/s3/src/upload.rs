//! Writes: a small one in one request, and any other as a multipart upload, which the store shows
//! only once it is complete.

use std::fmt::Write as _;

use alcove_guest::http::{Request, Response, fetch_all};
use alcove_guest::streaming::{Target, Upload, WriteStream};
use alcove_guest::{
    Caller, Change, Condition, Content, Error, ErrorKind, Result, Uri, Write, announce,
};
use quick_xml::escape::escape;
use serde::Deserialize;

use crate::S3;
use crate::address::Address;
use crate::answer::{Ask, check, check_late, parse};
use crate::listing::Objects;

const MIB: u64 = 1024 * 1024;

/// An upload of up to this size is gathered, and sent in one request.
const MAX_WHOLE_BYTES: u64 = 2 * MIB;

/// The most bytes in a part. An upload of a known size up to this is one part, which the host sends.
const MAX_PART_BYTES: u64 = 5 * 1024 * MIB;

/// The size of the parts that pass through the guest. A store takes none under 5 MiB but the last.
const MIN_CHUNK_BYTES: u64 = 8 * MIB;

/// The most parts in an upload.
const MAX_PARTS: u64 = 10_000;

/// The longest id of a draft that the host takes.
const MAX_DRAFT_BYTES: usize = 1024;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Initiated {
    upload_id: String,
}

/// The answer to `ListParts`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Parts {
    is_truncated: bool,
    #[serde(default, rename = "Part")]
    parts: Vec<Part>,
}

#[derive(Deserialize)]
struct Part {
    #[serde(rename = "PartNumber")]
    number: u64,
    #[serde(rename = "ETag")]
    etag: String,
    #[serde(rename = "Size")]
    size: u64,
}

#[derive(Deserialize)]
struct Completed {
    #[serde(rename = "ETag")]
    etag: String,
}

/// A multipart upload. Any instance may get its next call, so the draft's id holds all of this.
struct Draft {
    chunk_bytes: u64,
    upload_id: String,
    address: Address,
}

impl Write for S3 {
    fn write(
        &mut self,
        _: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()> {
        let address = Address::of(uri)?;
        address.check_writable(&condition)?;
        announce(Change::updated(uri));
        send_on(&condition, address.request("PUT").content(content)).map(drop)
    }
}

impl WriteStream for S3 {
    fn begin_upload(&mut self, _caller: &Caller, uri: &Uri, upload: &Upload) -> Result<Target> {
        if upload.size.is_some_and(|size| size <= MAX_WHOLE_BYTES) {
            return Ok(Target::whole());
        }
        let address = Address::of(uri)?;
        address.check_writable(&upload.condition)?;

        let request = address.request("POST").query("uploads", "");
        let initiated: Initiated = parse(&request.content(upload.empty_content()).ask()?)?;
        let draft = Draft {
            chunk_bytes: MIN_CHUNK_BYTES.max(upload.size.unwrap_or(0).div_ceil(MAX_PARTS)),
            upload_id: initiated.upload_id,
            address,
        };

        let id = draft.id();
        if id.len() > MAX_DRAFT_BYTES {
            draft.abort();
            return Err(Error::invalid("the key is too long for a large upload"));
        }
        if upload.size.is_some_and(|size| size <= MAX_PART_BYTES) {
            return draft.part_request(1).send_draft(id);
        }
        let chunk_bytes = draft.chunk_bytes.try_into().unwrap_or(u32::MAX);
        Ok(Target::draft_in_chunks(id, chunk_bytes))
    }

    fn write_chunk(&mut self, _: &Caller, draft: &str, offset: u64, data: Vec<u8>) -> Result<()> {
        let draft = Draft::parse(draft)?;
        let number = offset / draft.chunk_bytes + 1;
        draft.part_request(number).body(data).ask().map(drop)
    }

    fn commit_upload(
        &mut self,
        caller: &Caller,
        draft: &str,
        uri: &Uri,
        upload: &Upload,
    ) -> Result<Option<String>> {
        let draft = Draft::parse(draft)?;
        let parts = draft.list_parts()?;
        let stored = parts
            .iter()
            .map(|part| part.size)
            .fold(0, u64::saturating_add);
        if upload.size.is_some_and(|size| size != stored) {
            return Err(Error::other("the store lacks a part of the upload"));
        }
        // A store completes no upload that has no part.
        if parts.is_empty() {
            draft.abort();
            let written = self.write(
                caller,
                uri,
                upload.empty_content(),
                upload.condition.clone(),
            );
            return written.map(|()| None);
        }

        draft.address.check_writable(&upload.condition)?;
        let request = draft.request("POST").body(completion_of(&parts)?);
        let completed: Completed = parse(&check_late(send_on(&upload.condition, request)?)?)?;
        announce(Change::updated(uri));
        Ok(Some(completed.etag))
    }

    fn abort_upload(&mut self, _caller: &Caller, draft: &str) {
        if let Ok(draft) = Draft::parse(draft) {
            draft.abort();
        }
    }
}

impl Address {
    /// Fails for the root and for a bucket, where no file can be.
    pub fn refuse_top(&self) -> Result<()> {
        if self.key.is_empty() {
            return Err(Error::denied(
                "a file must be in a bucket: write to <bucket>/<key>",
            ));
        }
        Ok(())
    }

    /// Fails if a file here would clash with a directory, or if `condition` does not hold. The store
    /// would take either write: it knows no directories, and some ignore a condition.
    fn check_writable(&self, condition: &Condition) -> Result<()> {
        self.refuse_top()?;
        if *condition != Condition::Any {
            let found = Error::optional(self.request("HEAD").ask())?;
            let etag = found.map(|it| it.metadata().etag.unwrap_or_default());
            condition.check(etag.as_deref())?;
        }

        let mut requests = vec![self.list_request(None, 1)];
        requests.extend(self.ancestors().map(|ancestor| ancestor.request("HEAD")));
        // A credential may be good for writing alone, so a refusal of these is no obstacle.
        let outcomes = fetch_all(requests).into_iter();
        let mut answers = outcomes.map(|outcome| outcome.and_then(check).ok());

        let inside = answers.next().flatten();
        if inside.is_some_and(|it| parse::<Objects>(&it).is_ok_and(|it| !it.is_empty())) {
            return Err(Error::denied(format!("{} is a directory", self.path())));
        }
        match self
            .ancestors()
            .zip(answers)
            .find(|(_, file)| file.is_some())
        {
            Some((file, _)) => Err(Error::not_found(format!("{} is a file", file.path()))),
            None => Ok(()),
        }
    }
}

impl Draft {
    fn id(&self) -> String {
        let path = self.address.path();
        format!("{}\n{}\n{path}", self.chunk_bytes, self.upload_id)
    }

    fn parse(id: &str) -> Result<Self> {
        let malformed = || Error::invalid("that is no draft of this provider");
        let (chunk_bytes, rest) = id.split_once('\n').ok_or_else(malformed)?;
        let (upload_id, path) = rest.split_once('\n').ok_or_else(malformed)?;
        Ok(Self {
            chunk_bytes: chunk_bytes.parse().map_err(|_| malformed())?,
            upload_id: upload_id.to_owned(),
            address: Address::of_path(path)?,
        })
    }

    fn request(&self, method: &str) -> Request {
        let request = self.address.request(method);
        request.query("uploadId", &self.upload_id)
    }

    fn part_request(&self, number: u64) -> Request {
        self.request("PUT").query("partNumber", number)
    }

    fn list_parts(&self) -> Result<Vec<Part>> {
        let mut parts: Vec<Part> = Vec::new();
        loop {
            let last = parts.last().map_or(0, |part| part.number);
            let request = self.request("GET").query("part-number-marker", last);
            let page: Parts = parse(&request.ask()?)?;
            parts.extend(page.parts);
            if !page.is_truncated {
                return Ok(parts);
            }
            if parts.last().map_or(0, |part| part.number) <= last {
                return Err(Error::other("the store's list of parts has no end"));
            }
        }
    }

    /// Nobody can be told of a failure. A rule of the bucket's lifecycle must then remove the parts.
    fn abort(&self) {
        let _ = self.request("DELETE").ask();
    }
}

/// Returns the body of the request that completes an upload.
fn completion_of(parts: &[Part]) -> Result<String> {
    let mut body = String::from("<CompleteMultipartUpload>");
    for (expected, Part { number, etag, .. }) in (1..).zip(parts) {
        if *number != expected {
            return Err(Error::other(format!("the store has lost part {expected}")));
        }
        let etag = escape(etag);
        let part = format_args!("<PartNumber>{number}</PartNumber><ETag>{etag}</ETag>");
        write!(body, "<Part>{part}</Part>").map_err(Error::other)?;
    }
    Ok(body + "</CompleteMultipartUpload>")
}

/// Sends a write that the store is to make only if `condition` holds.
fn send_on(condition: &Condition, request: Request) -> Result<Response> {
    let sent = request.on_condition(condition).ask();
    sent.map_err(|error| match (condition, error.kind()) {
        (Condition::Absent, ErrorKind::Conflict) => Error::exists(error),
        (Condition::Matches(_), ErrorKind::NotFound) => Error::conflict(error),
        _ => error,
    })
}
