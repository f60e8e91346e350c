//! Conversions between the WIT's types and ours.
//!
//! As in the component model, to lower a value is to hand it to a guest, and to lift one is to take
//! it from a guest.

use alcove_core::resource::{
    Attributes, ByteRange, ChangeKind, Condition, Error, ErrorKind, Kind, Result, Upload, Uri,
    to_unix_millis,
};
use wasmtime::component::Resource;

use super::bindings::alcove::provider::{streams, types};
use super::bindings::exports::alcove::provider::{attribute_keeper, resolver};

/// Returns the handle of the caller, for an export's argument. The handle itself carries nothing,
/// since an instance serves one call at a time and knows whose it is.
pub(crate) fn borrow_caller() -> Resource<types::Caller> {
    Resource::new_borrow(0)
}

/// Returns `uri` as a guest gets it. `scheme` is its scheme, spelt as the plugin wrote it.
pub(crate) fn lower_uri(scheme: &str, uri: &Uri) -> Result<types::Uri> {
    let path = uri
        .segments()
        .map(|name| String::from_utf8(name.to_vec()))
        .collect::<Result<_, _>>()
        .map_err(|_| Error::invalid(format!("{uri} has a name that is not UTF-8")))?;

    Ok(types::Uri {
        scheme: scheme.to_owned(),
        authority: uri.authority().to_owned(),
        path,
        query: uri.query().map(str::to_owned),
    })
}

/// Returns a guest's URI, or `None` if it is malformed or names anything outside `scheme`.
pub(crate) fn lift_uri(scheme: &str, uri: &types::Uri) -> Option<Uri> {
    if !uri.scheme.eq_ignore_ascii_case(scheme) {
        return None;
    }
    Uri::from_parts(scheme, &uri.authority, &uri.path)
}

/// Returns `error` as a guest gets it, which is as a kind and a message alone.
pub(crate) fn lower_error(error: &Error) -> types::Error {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::NotFound => types::Error::NotFound(message),
        ErrorKind::Denied | ErrorKind::SignIn => types::Error::Denied(message),
        ErrorKind::Exists => types::Error::Exists(message),
        ErrorKind::Conflict => types::Error::Conflict(message),
        ErrorKind::Invalid => types::Error::Invalid(message),
        ErrorKind::Unsupported => types::Error::Unsupported(message),
        _ => types::Error::Other(message),
    }
}

/// Returns a guest's refusal as an error.
///
/// `import_error` is the last error that an import gave the guest during the call. The WIT has no
/// place for its reason or its source. If the refusal is of the same kind and quotes its message,
/// the guest is passing it on, and so it gets those two back.
pub(crate) fn lift_error(refusal: types::Error, import_error: Option<Error>) -> Error {
    let (kind, message) = match refusal {
        types::Error::NotFound(message) => (ErrorKind::NotFound, message),
        types::Error::Denied(message) => (ErrorKind::Denied, message),
        types::Error::Exists(message) => (ErrorKind::Exists, message),
        types::Error::Conflict(message) => (ErrorKind::Conflict, message),
        types::Error::Invalid(message) => (ErrorKind::Invalid, message),
        types::Error::Unsupported(message) => (ErrorKind::Unsupported, message),
        types::Error::Other(message) => (ErrorKind::Failed, message),
    };

    match import_error {
        Some(original) if original.is(kind) && message.contains(&original.to_string()) => {
            original.with_message(message)
        }
        _ => Error::new(kind, message),
    }
}

/// Returns the attributes that a guest wants to set.
pub(crate) fn lift_attributes(given: streams::Attributes) -> Result<Attributes> {
    let mut attributes = Attributes::new();
    attributes.executable = given.executable;
    if let Some(millis) = given.modified_ms {
        let time = alcove_core::resource::from_unix_millis(millis);
        attributes.modified = Some(time.ok_or_else(|| Error::invalid("the time is out of range"))?);
    }
    Ok(attributes)
}

impl From<Attributes> for streams::Attributes {
    fn from(attributes: Attributes) -> Self {
        Self {
            modified_ms: attributes.modified.map(to_unix_millis),
            executable: attributes.executable,
        }
    }
}

impl From<&Upload> for streams::Upload {
    fn from(upload: &Upload) -> Self {
        Self {
            size: upload.size,
            content_type: upload.content_type.clone(),
            condition: upload.condition.clone().into(),
            attributes: upload.attributes.into(),
        }
    }
}

/// The WIT has the same record in both exports.
impl From<attribute_keeper::Metadata> for resolver::Metadata {
    fn from(found: attribute_keeper::Metadata) -> Self {
        Self {
            uri: found.uri,
            kind: found.kind,
            size: found.size,
            modified_ms: found.modified_ms,
            created_ms: found.created_ms,
            content_type: found.content_type,
            etag: found.etag,
        }
    }
}

impl From<streams::Range> for ByteRange {
    fn from(streams::Range { offset, length }: streams::Range) -> Self {
        Self { offset, length }
    }
}

impl From<ByteRange> for streams::Range {
    fn from(ByteRange { offset, length }: ByteRange) -> Self {
        Self { offset, length }
    }
}

impl From<types::Kind> for Kind {
    fn from(kind: types::Kind) -> Self {
        match kind {
            types::Kind::File => Self::File,
            types::Kind::Directory => Self::Directory,
            types::Kind::Symlink => Self::Symlink,
        }
    }
}

impl From<Kind> for types::Kind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Directory => Self::Directory,
            Kind::Symlink => Self::Symlink,
            _ => Self::File,
        }
    }
}

impl From<types::ChangeKind> for ChangeKind {
    fn from(kind: types::ChangeKind) -> Self {
        match kind {
            types::ChangeKind::Added => Self::Added,
            types::ChangeKind::Updated => Self::Updated,
            types::ChangeKind::Deleted => Self::Deleted,
        }
    }
}

impl From<ChangeKind> for types::ChangeKind {
    fn from(kind: ChangeKind) -> Self {
        match kind {
            ChangeKind::Added => Self::Added,
            ChangeKind::Deleted => Self::Deleted,
            _ => Self::Updated,
        }
    }
}

impl From<types::Condition> for Condition {
    fn from(condition: types::Condition) -> Self {
        match condition {
            types::Condition::Any => Self::Any,
            types::Condition::Absent => Self::Absent,
            types::Condition::Matches(etag) => Self::Matches(etag),
        }
    }
}

impl From<Condition> for types::Condition {
    fn from(condition: Condition) -> Self {
        match condition {
            Condition::Any => Self::Any,
            Condition::Absent => Self::Absent,
            Condition::Matches(etag) => Self::Matches(etag),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use alcove_core::resource::Reason;
    use rustix::io::Errno;

    use super::*;

    fn not_empty() -> Error {
        Error::io("notes", Errno::NOTEMPTY)
    }

    #[test]
    fn an_error_that_a_guest_passes_on_keeps_its_reason_and_source() {
        let message = format!("cannot remove it: {}", not_empty());

        let error = lift_error(types::Error::Denied(message.clone()), Some(not_empty()));

        assert_eq!(error.to_string(), message);
        assert_eq!(error.reason(), Some(Reason::NotEmpty));
        assert!(error.source().is_some());
    }

    #[test]
    fn a_refusal_of_another_kind_gets_no_reason() {
        let refusal = types::Error::Conflict(not_empty().to_string());

        let error = lift_error(refusal, Some(not_empty()));

        assert_eq!(error.kind(), ErrorKind::Conflict);
        assert_eq!(error.reason(), None);
    }

    #[test]
    fn a_refusal_in_the_guests_own_words_gets_no_reason() {
        let refusal = types::Error::Denied("this is read-only".to_owned());

        assert_eq!(lift_error(refusal, Some(not_empty())).reason(), None);
    }
}
