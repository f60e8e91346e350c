//! Reads one page of a listing, in Azure's XML or in that of S3 and GCS.

use alcove_core::resource::Result;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::failure::bucket_failed;
use super::metadata::parse_http_date;

/// A page as the server has it. Its keys have the bucket's prefix, and may be any text.
#[derive(Default)]
pub(super) struct RawPage {
    pub bucket_name: Option<String>,
    pub objects: Vec<RawObject>,
    /// Each ends in a slash.
    pub prefixes: Vec<String>,
    pub next: Option<String>,
}

pub(super) struct RawObject {
    pub key: String,
    pub size: u64,
    pub e_tag: Option<String>,
    pub generation: Option<String>,
    pub written: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListBucketResult {
    name: Option<String>,
    encoding_type: Option<String>,
    #[serde(default)]
    contents: Vec<Content>,
    #[serde(default)]
    common_prefixes: Vec<CommonPrefix>,
    is_truncated: Option<bool>,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Content {
    key: String,
    size: u64,
    e_tag: Option<String>,
    generation: Option<String>,
    last_modified: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CommonPrefix {
    prefix: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EnumerationResults {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blobs {
    #[serde(default)]
    blob: Vec<Blob>,
    #[serde(default)]
    blob_prefix: Vec<BlobPrefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: BlobName,
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BlobPrefix {
    name: BlobName,
}

/// Azure escapes a name that XML cannot hold.
#[derive(Deserialize)]
struct BlobName {
    #[serde(rename = "@Encoded", default)]
    is_encoded: bool,
    #[serde(rename = "$text", default)]
    text: String,
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "Content-Length")]
    size: u64,
    #[serde(rename = "Etag")]
    e_tag: Option<String>,
    #[serde(rename = "Last-Modified")]
    last_modified: Option<String>,
}

impl RawPage {
    pub fn parse_s3(xml: &[u8]) -> Result<Self> {
        let result: ListBucketResult = parse(xml, "<ListBucketResult")?;
        let next = result.next_continuation_token.filter(|it| !it.is_empty());
        // A part of a folder must not pass for all of it.
        if result.is_truncated == Some(true) && next.is_none() {
            return Err(bucket_failed("it cannot list in pages (ListObjectsV2)"));
        }

        let is_encoded = result.encoding_type.as_deref() == Some("url");
        let plain = |key: String| match is_encoded {
            true => unescaped(&key.replace('+', " ")),
            false => key,
        };
        let objects = result.contents.into_iter().map(|content| RawObject {
            key: plain(content.key),
            size: content.size,
            e_tag: content.e_tag,
            generation: content.generation,
            written: content.last_modified.and_then(|time| time.parse().ok()),
        });
        let prefixes = result.common_prefixes.into_iter();
        Ok(Self {
            bucket_name: result.name,
            objects: objects.collect(),
            prefixes: prefixes.map(|common| plain(common.prefix)).collect(),
            next,
        })
    }

    pub fn parse_azure(xml: &[u8]) -> Result<Self> {
        let results: EnumerationResults = parse(xml, "<EnumerationResults")?;
        let plain = |name: BlobName| match name.is_encoded {
            true => unescaped(&name.text),
            false => name.text,
        };
        let objects = results.blobs.blob.into_iter().map(|blob| RawObject {
            key: plain(blob.name),
            size: blob.properties.size,
            e_tag: blob.properties.e_tag,
            generation: None,
            written: (blob.properties.last_modified).and_then(|time| parse_http_date(&time)),
        });
        let prefixes = results.blobs.blob_prefix.into_iter();
        Ok(Self {
            bucket_name: None,
            objects: objects.collect(),
            prefixes: prefixes.map(|prefix| plain(prefix.name)).collect(),
            next: results.next_marker.filter(|marker| !marker.is_empty()),
        })
    }

    /// Returns the keys of the objects and the prefixes.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let of_objects = self.objects.iter().map(|object| &object.key);
        of_objects.chain(&self.prefixes).map(String::as_str)
    }
}

/// Any other XML would read as an empty page, so the document must have the tag `root`. The
/// parser's own error could quote a key.
fn parse<T: DeserializeOwned>(xml: &[u8], root: &str) -> Result<T> {
    let text = String::from_utf8_lossy(xml);
    let parsed = quick_xml::de::from_str(&text).ok();
    let parsed = parsed.filter(|_| text.contains(root));
    parsed.ok_or_else(|| bucket_failed("its answer to a listing is no listing"))
}

/// A key that is not UTF-8 keeps its place with a NUL, which no key of a Home has.
fn unescaped(key: &str) -> String {
    let bytes: Vec<u8> = percent_decode_str(key).collect();
    String::from_utf8(bytes).unwrap_or_else(|error| {
        String::from_utf8_lossy(error.as_bytes()).replace(char::REPLACEMENT_CHARACTER, "\0")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(page: Result<RawPage>) -> Vec<String> {
        page.unwrap().keys().map(str::to_owned).collect()
    }

    #[test]
    fn keys_are_read_as_they_were_written() {
        let s3 = "<ListBucketResult><EncodingType>url</EncodingType>\
            <Contents><Key>a+b%2B%0D</Key><Size>1</Size></Contents>\
            <CommonPrefixes><Prefix>c/</Prefix></CommonPrefixes>\
            <Contents><Key>d</Key><Size>1</Size></Contents></ListBucketResult>";
        assert_eq!(
            keys(RawPage::parse_s3(s3.as_bytes())),
            ["a b+\r", "d", "c/"]
        );

        let azure = "<EnumerationResults><Blobs>\
            <BlobPrefix><Name> a&amp;+ </Name></BlobPrefix>\
            <BlobPrefix><Name Encoded=\"true\">b%01/</Name></BlobPrefix>\
            </Blobs><NextMarker/></EnumerationResults>";
        assert_eq!(
            keys(RawPage::parse_azure(azure.as_bytes())),
            [" a&+ ", "b\u{1}/"]
        );
    }

    #[test]
    fn other_xml_is_no_empty_listing() {
        assert!(RawPage::parse_s3(b"<ListAllMyBucketsResult></ListAllMyBucketsResult>").is_err());
        let cut_short = b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>";
        assert!(RawPage::parse_s3(cut_short).is_err());
    }
}
