//! Keeps a file's attributes in its object's metadata, under the names that rclone uses.
//!
//! `mtime` is in seconds since the Unix epoch on S3, and in RFC 3339 elsewhere. `mode` is a Unix
//! mode in octal. An object without `mtime` has the time of its last write.

use alcove_core::resource::{Attributes, Condition, Error, Result};
use bytes::Bytes;
use hyper::http::request::Builder;
use hyper::{Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use object_store::{Attribute, ObjectMeta};

use super::version::{to_entity_tag, version_conflict};
use super::{Bucket, Cloud};
use crate::bridge::objects::ObjectInfo;

/// An object's metadata, and headers such as its content type.
pub(super) type Metadata = object_store::Attributes;

const MTIME: &str = "mtime";
const MODE: &str = "mode";

/// The mode that marks a program: that of a regular file which anybody may run.
const PROGRAM_MODE: &str = "100755";

/// The bit of a mode that lets the owner run the file.
const OWNER_EXECUTE: u32 = 0o100;

/// The largest object that S3 copies with one request.
const MAX_S3_COPY: u64 = 5 << 30;

impl Bucket {
    /// Converts what `object_store` says of an object to our own terms.
    pub(super) fn describe(&self, object: ObjectMeta, metadata: &Metadata) -> ObjectInfo {
        let modified_ns = match value_of(metadata, MTIME).and_then(parse_time) {
            Some(time) => Some(time.as_nanosecond()),
            None => object.last_modified.timestamp_nanos_opt().map(i128::from),
        };
        ObjectInfo {
            key: object.location.into(),
            size: object.size,
            version: self.version_from(object.e_tag, object.version),
            modified_ns: modified_ns.and_then(|nanos| nanos.try_into().ok()),
            executable: is_program(metadata),
        }
    }

    /// Returns `metadata` with `attributes` set in it.
    pub(super) fn set_in(
        &self,
        mut metadata: Metadata,
        attributes: Attributes,
    ) -> Result<Metadata> {
        if let Some(time) = attributes.modified {
            let time = Timestamp::try_from(time)
                .map_err(|_| Error::invalid("a bucket cannot keep a time so far from today"))?;
            metadata.insert(name(MTIME), self.format_time(time).into());
        }
        match attributes.executable {
            Some(true) if !is_program(&metadata) => {
                metadata.insert(name(MODE), PROGRAM_MODE.into())
            }
            Some(false) if is_program(&metadata) => metadata.remove(&name(MODE)),
            _ => None,
        };
        Ok(metadata)
    }

    /// Adds the headers that give `metadata` to the object that a request makes.
    pub(super) fn with_metadata(&self, mut request: Builder, metadata: &Metadata) -> Builder {
        let prefix = match self.cloud {
            Cloud::Azure(_) => "x-ms-meta-",
            Cloud::Gcs(_) => "x-goog-meta-",
            Cloud::S3 { .. } => "x-amz-meta-",
        };
        for (attribute, value) in metadata {
            let header = match attribute {
                Attribute::Metadata(name) => &format!("{prefix}{name}"),
                // Azure keeps these apart from the metadata, so they stay as they are.
                _ if matches!(self.cloud, Cloud::Azure(_)) => continue,
                Attribute::CacheControl => "cache-control",
                Attribute::ContentDisposition => "content-disposition",
                Attribute::ContentEncoding => "content-encoding",
                Attribute::ContentLanguage => "content-language",
                Attribute::ContentType => "content-type",
                _ => continue,
            };
            request = request.header(header, value.as_ref());
        }
        request
    }

    /// Changes the attributes of the object at `version`, and keeps the rest of its metadata.
    ///
    /// It returns the new version, or `None` if the server cannot do that in place.
    pub(super) async fn change_attributes(
        &self,
        key: &str,
        version: &str,
        attributes: Attributes,
    ) -> Result<Option<String>> {
        let found = self.fetch_head(key).await?.ok_or_else(version_conflict)?;
        let last_written = found.meta.last_modified;
        let info = self.describe(found.meta, &found.attributes);
        if info.version.as_deref() != Some(version) {
            return Err(version_conflict());
        }
        if matches!(self.cloud, Cloud::S3 { .. }) && info.size > MAX_S3_COPY {
            return Ok(None);
        }

        let mut metadata = found.attributes;
        if value_of(&metadata, MTIME).is_none() {
            // The change counts as a write, which would otherwise move the file's time.
            metadata = self.set_in(metadata, Attributes::new().modified(last_written.into()))?;
        }
        let metadata = self.set_in(metadata, attributes)?;

        let request = self.with_metadata(self.metadata_request(key, version)?, &metadata);
        let request = self.with_condition(request, &Condition::Matches(version.to_owned()))?;
        let answer = self.send(request, Bytes::new()).await?;
        match answer.status {
            StatusCode::NOT_FOUND | StatusCode::PRECONDITION_FAILED => Err(version_conflict()),
            StatusCode::NOT_IMPLEMENTED => Ok(None),
            _ => Ok(Some(
                self.version_in(&answer.check("a change of metadata")?)?,
            )),
        }
    }

    /// Begins the request that replaces an object's metadata. But for Azure's, it is a copy of the
    /// object onto itself.
    fn metadata_request(&self, key: &str, version: &str) -> Result<Builder> {
        Ok(match self.cloud {
            Cloud::Azure(_) => self.request(Method::PUT, key, &[("comp", "metadata")])?,
            Cloud::Gcs(_) => self
                .copy_request(key, key)?
                .header("x-goog-metadata-directive", "REPLACE"),
            Cloud::S3 { .. } => self
                .copy_request(key, key)?
                .header("x-amz-metadata-directive", "REPLACE")
                .header("x-amz-copy-source-if-match", to_entity_tag(version)?),
        })
    }

    fn format_time(&self, time: Timestamp) -> String {
        match self.cloud {
            Cloud::Azure(_) | Cloud::Gcs(_) => time.to_string(),
            Cloud::S3 { .. } => format_seconds(time),
        }
    }
}

fn name(name: &'static str) -> Attribute {
    Attribute::Metadata(name.into())
}

fn value_of<'a>(metadata: &'a Metadata, key: &'static str) -> Option<&'a str> {
    metadata.get(&name(key)).map(AsRef::as_ref)
}

fn is_program(metadata: &Metadata) -> bool {
    let mode = value_of(metadata, MODE).and_then(|mode| u32::from_str_radix(mode, 8).ok());
    mode.is_some_and(|mode| mode & OWNER_EXECUTE != 0)
}

fn format_seconds(time: Timestamp) -> String {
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
fn parse_time(text: &str) -> Option<Timestamp> {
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
