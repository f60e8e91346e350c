//! The conditional headers of RFC 9110, section 13.

use alcove_core::content_headers::entity_tag;
use alcove_core::resource::{Error, Metadata};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use headers::{
    ETag, Header, HeaderMapExt, IfMatch, IfModifiedSince, IfNoneMatch, IfRange, IfUnmodifiedSince,
    LastModified,
};
use percent_encoding::percent_decode_str;

use super::status::Refusal;
use super::within_http_dates;

/// Returns the store's etag that `If-Match` names, if it names exactly one.
pub(super) fn single_if_match(headers: &HeaderMap) -> Option<String> {
    let mut values = headers.get_all(header::IF_MATCH).iter();
    let (Some(value), None) = (values.next(), values.next()) else {
        return None;
    };
    let escaped = value.to_str().ok()?.strip_prefix('"')?.strip_suffix('"')?;
    if escaped.contains('"') {
        return None;
    }
    Some(percent_decode_str(escaped).decode_utf8().ok()?.into_owned())
}

pub(super) fn precondition_failed() -> Refusal {
    let error = Error::conflict("the resource is not as the request's conditions require");
    Refusal::new(StatusCode::PRECONDITION_FAILED, error)
}

/// What conditions are compared with, of a resource that exists.
pub(super) struct Validators {
    pub etag: Option<ETag>,
    pub modified: Option<LastModified>,
}

impl Validators {
    pub fn of(metadata: &Metadata) -> Self {
        let etag = metadata.etag.as_deref().map(entity_tag);
        let modified = metadata.modified.and_then(within_http_dates);
        Self {
            etag: etag.and_then(|etag| etag.parse().ok()),
            modified: modified.map(LastModified::from),
        }
    }

    /// Whether `If-Match` holds, or without that `If-Unmodified-Since`.
    pub fn is_as_expected(&self, headers: &HeaderMap) -> bool {
        if headers.contains_key(header::IF_MATCH) {
            return match (entity_tags::<IfMatch>(headers), &self.etag) {
                (Some(wanted), Some(etag)) => wanted.precondition_passes(etag),
                (Some(wanted), None) => wanted.is_any(),
                (None, _) => false,
            };
        }
        match (headers.typed_get::<IfUnmodifiedSince>(), self.modified) {
            (Some(since), Some(modified)) => since.precondition_passes(modified.into()),
            _ => true,
        }
    }

    /// Whether `If-None-Match` names this version.
    pub fn is_excluded(&self, headers: &HeaderMap) -> bool {
        match (entity_tags::<IfNoneMatch>(headers), &self.etag) {
            (Some(excluded), Some(etag)) => !excluded.precondition_passes(etag),
            (Some(excluded), None) => excluded == IfNoneMatch::any(),
            (None, _) => false,
        }
    }

    /// Whether the client says that it has this version already.
    pub fn is_cached_by_client(&self, headers: &HeaderMap) -> bool {
        if headers.contains_key(header::IF_NONE_MATCH) {
            return self.is_excluded(headers);
        }
        match (headers.typed_get::<IfModifiedSince>(), self.modified) {
            (Some(since), Some(modified)) => !since.is_modified(modified.into()),
            _ => false,
        }
    }

    /// Whether a range may be sent. After `If-Range`, it must be of the version that is named.
    pub fn allows_range(&self, headers: &HeaderMap) -> bool {
        let Some(value) = headers.get(header::IF_RANGE) else {
            return true;
        };
        // A time can be set back, so a date must be the very one, where the library takes a later.
        if !value.as_bytes().ends_with(b"\"") {
            let date = self.modified.map(|modified| IfRange::date(modified.into()));
            return date.is_some() && date == headers.typed_get();
        }
        let wanted = entity_tags::<IfRange>(headers);
        wanted.is_some_and(|wanted| !wanted.is_modified(self.etag.as_ref(), None))
    }
}

/// Decodes a header of entity tags. A debug build of the library panics at a space within a tag.
/// So that becomes a comma, which no tag of ours has either.
fn entity_tags<H: Header>(headers: &HeaderMap) -> Option<H> {
    let values = headers.get_all(H::name()).iter();
    let values: Vec<_> = values.map(HeaderValue::as_bytes).collect();
    if values.is_empty() {
        return None;
    }

    // The library would join them with a space, which may fall after a quote that is left open.
    let mut list = values.join(&b',');
    let mut is_quoted = false;
    for byte in &mut list {
        is_quoted ^= *byte == b'"';
        if is_quoted && byte.is_ascii_whitespace() {
            *byte = b',';
        }
    }
    let list = HeaderValue::try_from(list).ok()?;
    H::decode(&mut std::iter::once(&list)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn if_match(value: &str) -> Option<String> {
        let headers = HeaderMap::from_iter([(header::IF_MATCH, value.parse().unwrap())]);
        single_if_match(&headers)
    }

    #[test]
    fn any_etag_comes_back_from_its_entity_tag() {
        for etag in [
            "",
            "1f-2a",
            "\"quoted\"",
            "a, b\r\nSet-Cookie: c",
            "50%",
            "é",
        ] {
            assert_eq!(if_match(&entity_tag(etag)).as_deref(), Some(etag));
        }
    }

    #[test]
    fn a_list_a_star_and_a_weak_tag_name_no_single_etag() {
        for value in [r#""a", "b""#, "*", r#"W/"a""#, "a", "\""] {
            assert_eq!(if_match(value), None, "{value}");
        }
    }
}
