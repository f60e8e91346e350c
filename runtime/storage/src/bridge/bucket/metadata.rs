//! Keeps a file's attributes in its object's metadata, under the names that rclone uses.
//!
//! `mtime` is in seconds since the Unix epoch on S3, and in RFC 3339 elsewhere. `mode` is a Unix
//! mode in octal. An object without `mtime` has the time of its last write.

use std::collections::BTreeMap;

use alcove_core::fs::mode;
use alcove_core::resource::{Attributes, Condition, Error, Result};
use hyper::{HeaderMap, Method, StatusCode};
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};

use super::copy::MAX_S3_COPY;
use super::lineage::Lineage;
use super::request::{Request, header_text};
use super::version::version_conflict;
use super::{Bucket, Cloud};
use crate::bridge::objects::{NewObject, ObjectInfo};

/// An object's metadata, by name and without the cloud's prefix.
pub(super) type Metadata = BTreeMap<String, String>;

const MTIME: &str = "mtime";
const MODE: &str = "mode";

// Azure takes no hyphen in a name, and many proxies drop a header with an underscore.
const LINEAGE: &str = "alcovewrites";
const ORIGIN: &str = "alcoveorigin";

/// The headers that S3 and GCS replace along with the metadata. Azure keeps them apart.
const CONTENT_HEADERS: [&str; 5] = [
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-type",
];

/// The mode that marks a program: that of a regular file which anybody may run.
const PROGRAM_MODE: &str = "100755";

impl Bucket {
    /// Returns what the headers of an answer say of an object, and remembers its lineage.
    pub(super) fn describe(&self, key: &str, size: u64, headers: &HeaderMap) -> ObjectInfo {
        let mut metadata = self.metadata_in(headers);
        let given_time = metadata.get(MTIME).and_then(|text| parse_time(text));
        let modified = given_time.or_else(|| last_written(headers));

        let generation = header_text(headers, "x-goog-generation");
        let version = self.version_from(header_text(headers, "etag"), generation);
        if let Some(version) = &version {
            let lineage = self.lineage_in(&metadata, version);
            self.lineages.remember(key, version, lineage);
        }
        ObjectInfo {
            key: key.to_owned(),
            size,
            version,
            modified_ns: modified.and_then(|time| time.as_nanosecond().try_into().ok()),
            executable: is_program(&metadata),
            origin: metadata.remove(ORIGIN),
        }
    }

    pub(super) fn metadata_in(&self, headers: &HeaderMap) -> Metadata {
        let mut metadata = Metadata::new();
        for (header, value) in headers {
            if let Some(name) = header.as_str().strip_prefix(self.metadata_prefix())
                && let Ok(value) = value.to_str()
            {
                metadata.insert(name.to_owned(), value.to_owned());
            }
        }
        metadata
    }

    /// Returns the metadata of a new object, which has no lineage yet.
    pub(super) fn metadata_for(&self, object: &NewObject) -> Result<Metadata> {
        let mut metadata = Metadata::new();
        self.set_attributes_in(&mut metadata, object.attributes)?;
        if let Some(origin) = &object.origin {
            metadata.insert(ORIGIN.to_owned(), origin.clone());
        }
        Ok(metadata)
    }

    /// Returns `metadata` with the lineage of a new write to `key`.
    pub(super) fn with_new_lineage(
        &self,
        mut metadata: Metadata,
        key: &str,
        condition: &Condition,
    ) -> Metadata {
        let lineage = self.lineages.for_write(key, condition);
        metadata.insert(LINEAGE.to_owned(), lineage.as_str().to_owned());
        metadata
    }

    pub(super) fn lineage_in(&self, metadata: &Metadata, version: &str) -> Lineage {
        Lineage::of_object(metadata.get(LINEAGE).map(String::as_str), version)
    }

    /// Adds the headers that give `metadata` to the object that a request makes.
    pub(super) fn with_metadata(&self, mut request: Request, metadata: &Metadata) -> Request {
        for (name, value) in metadata {
            request = request.header(&format!("{}{name}", self.metadata_prefix()), value);
        }
        request
    }

    /// Changes the attributes of the object at `version`, and keeps the rest of its metadata.
    ///
    /// It returns the new version, or `None` if the server cannot do that in place. If it is sent
    /// twice, the second is a conflict, and the caller then sets the same attributes once more.
    pub(super) async fn change_attributes(
        &self,
        key: &str,
        version: &str,
        attributes: Attributes,
    ) -> Result<Option<String>> {
        let found = self.fetch_head(key).await?.ok_or_else(version_conflict)?;
        let info = self.describe_whole(key, &found.headers)?;
        if info.version.as_deref() != Some(version) {
            return Err(version_conflict());
        }
        if matches!(self.cloud, Cloud::S3 { .. }) && info.size > MAX_S3_COPY {
            return Ok(None);
        }

        let mut metadata = self.metadata_in(&found.headers);
        // The change counts as a write, which would otherwise move the file's time.
        self.set_attributes_in(&mut metadata, info.attributes())?;
        self.set_attributes_in(&mut metadata, attributes)?;

        let request = self.metadata_request(&info, &found.headers).await?;
        let request = self.with_metadata(request, &metadata);
        let request = self.with_condition(request, &Condition::Matches(version.to_owned()))?;
        match self.send(&request).await {
            Ok(answer) => Ok(Some(self.version_in(&answer)?)),
            Err(failure) if failure.is_not_implemented() => Ok(None),
            Err(failure) if failure.is_missing() => Err(version_conflict()),
            Err(failure) if failure.has_status(StatusCode::PRECONDITION_FAILED) => {
                Err(version_conflict())
            }
            Err(failure) => Err(failure.report()),
        }
    }

    /// Begins the request that replaces an object's metadata. But for Azure's, it is a copy of the
    /// object onto itself. `headers` are those that the object has.
    async fn metadata_request(&self, object: &ObjectInfo, headers: &HeaderMap) -> Result<Request> {
        if let Cloud::Azure = self.cloud {
            let request = self.request("a change of metadata", Method::PUT, &object.key)?;
            return Ok(request.query("comp", "metadata"));
        }

        let mut request = self.copy_request(object, &object.key).await?;
        for name in CONTENT_HEADERS {
            if let Some(value) = header_text(headers, name) {
                request = request.header(name, value);
            }
        }
        Ok(request)
    }

    fn set_attributes_in(&self, metadata: &mut Metadata, attributes: Attributes) -> Result<()> {
        if let Some(time) = attributes.modified {
            let time = Timestamp::try_from(time)
                .map_err(|_| Error::invalid("a bucket cannot keep a time so far from today"))?;
            metadata.insert(MTIME.to_owned(), self.format_time(time));
        }
        match attributes.executable {
            Some(true) if !is_program(metadata) => {
                metadata.insert(MODE.to_owned(), PROGRAM_MODE.to_owned())
            }
            Some(false) if is_program(metadata) => metadata.remove(MODE),
            _ => None,
        };
        Ok(())
    }

    fn metadata_prefix(&self) -> &'static str {
        match self.cloud {
            Cloud::Azure => "x-ms-meta-",
            Cloud::Gcs => "x-goog-meta-",
            Cloud::S3 { .. } => "x-amz-meta-",
        }
    }

    fn format_time(&self, time: Timestamp) -> String {
        match self.cloud {
            Cloud::Azure | Cloud::Gcs => time.to_string(),
            Cloud::S3 { .. } => format_seconds(time),
        }
    }
}

fn last_written(headers: &HeaderMap) -> Option<Timestamp> {
    parse_http_date(header_text(headers, "last-modified")?)
}

pub(super) fn parse_http_date(text: &str) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(text).ok()
}

fn is_program(metadata: &Metadata) -> bool {
    let mode = metadata.get(MODE);
    let mode = mode.and_then(|mode| u32::from_str_radix(mode, 8).ok());
    mode.is_some_and(mode::is_executable)
}

pub(super) fn format_seconds(time: Timestamp) -> String {
    let sign = if time < Timestamp::UNIX_EPOCH {
        "-"
    } else {
        ""
    };
    let distance = time.as_duration().unsigned_abs();
    format!(
        "{sign}{}.{:09}",
        distance.as_secs(),
        distance.subsec_nanos()
    )
}

/// Reads a time in either form, since an object may have been copied from another cloud.
pub(super) fn parse_time(text: &str) -> Option<Timestamp> {
    if let Ok(time) = text.parse() {
        return Some(time);
    }
    let since_epoch: SignedDuration = format!("{text}s").parse().ok()?;
    Timestamp::from_duration(since_epoch).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_in_each_form_that_rclone_writes() {
        let nanos = |text| parse_time(text).map(Timestamp::as_nanosecond);
        assert_eq!(nanos("1700000000"), Some(1_700_000_000_000_000_000));
        assert_eq!(nanos("1700000000.25"), Some(1_700_000_000_250_000_000));
        assert_eq!(nanos("1970-01-01T01:00:01.5+01:00"), Some(1_500_000_000));
        assert_eq!(nanos("yesterday"), None);
        assert_eq!(nanos("99999999999999999999999"), None);
    }

    #[test]
    fn seconds_keep_every_nanosecond_on_both_sides_of_the_epoch() {
        for nanos in [0, 1, -1, -1_500_000_000, 1_700_000_000_123_456_789] {
            let time = Timestamp::from_nanosecond(nanos).unwrap();
            assert_eq!(parse_time(&format_seconds(time)), Some(time));
        }
    }
}
