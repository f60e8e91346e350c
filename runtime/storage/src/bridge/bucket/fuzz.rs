//! The fuzz targets for what a bucket answers.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::list_xml::RawPage;
use super::metadata::{format_seconds, parse_time};

/// Tries `text` as a page of a listing, and as a key in one.
pub fn listing(text: &str) {
    let xml = text.as_bytes();
    let pages = [RawPage::parse_s3(xml), RawPage::parse_azure(xml)];
    for page in pages.into_iter().flatten() {
        let key_bytes: usize = page.keys().map(str::len).sum();
        assert!(key_bytes <= text.len(), "the keys outgrew their page");
        assert_ne!(page.next.as_deref(), Some(""), "the listing would not end");
    }

    // A name of spaces alone is read as empty and passed over, but a Home's key has its owner too.
    if !text.trim().is_empty() {
        check_key(text);
    }
}

/// A key comes back from a page as it was put there.
fn check_key(key: &str) {
    let escaped = utf8_percent_encode(key, NON_ALPHANUMERIC);
    let of_s3 = format!(
        "<ListBucketResult><EncodingType>url</EncodingType>\
         <Contents><Key>{escaped}</Key><Size>1</Size></Contents></ListBucketResult>"
    );
    let page = RawPage::parse_s3(of_s3.as_bytes()).unwrap();
    assert_eq!(page.keys().collect::<Vec<_>>(), [key]);

    // Azure leaves a name as it is if XML can hold it.
    let name = if key.contains(char::is_control) {
        format!("<Name Encoded=\"true\">{escaped}</Name>")
    } else {
        format!("<Name>{}</Name>", quick_xml::escape::escape(key))
    };
    let of_azure = format!(
        "<EnumerationResults><Blobs><BlobPrefix>{name}</BlobPrefix></Blobs></EnumerationResults>"
    );
    let page = RawPage::parse_azure(of_azure.as_bytes()).unwrap();
    assert_eq!(page.keys().collect::<Vec<_>>(), [key]);
}

/// A time that is read from an object's metadata is the same once it is written, in either form.
pub fn mtime(text: &str) {
    let Some(time) = parse_time(text) else {
        return;
    };
    assert_eq!(parse_time(&format_seconds(time)), Some(time));
    assert_eq!(parse_time(&time.to_string()), Some(time));
}
