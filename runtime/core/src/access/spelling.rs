//! The several URIs that can name one resource.
//!
//! A rule must not be got round by another spelling. Where the host cannot know whether two
//! spellings are one resource, as with `x://a/b` and `x:///a/b`, a rule that allows covers only its
//! own, and a rule that denies covers both.

use std::borrow::Cow;

use crate::resource::{Shape, Uri};

/// The scheme of Homes. Its authorities are teams, whose folders are not inside `home:///`.
pub const HOME_SCHEME: &str = "home";

/// The account of the operator, and of a person or a team that names none.
pub const DEFAULT_ACCOUNT: &str = "local";

/// What the meaning of a URI's authority depends on.
#[derive(Clone, Copy)]
pub struct Naming<'a> {
    /// In a scheme of records, `bot://ada` is also `bot:/ada`.
    pub shape: Shape,
    /// In the account `acme`, `home://web` is also `home://web@acme`.
    pub account: &'a str,
}

/// One way to write a URI, without its scheme.
pub(super) struct Spelling<'a> {
    pub authority: Cow<'a, [u8]>,
    /// How many of the URI's [names](Uri::names) the authority stands for, which is 0 or 1.
    names_in_authority: usize,
    uri: &'a Uri,
}

impl<'a> Spelling<'a> {
    pub fn as_given(uri: &'a Uri) -> Self {
        let authority = uri.authority().as_bytes();
        Self::with_authority(uri, authority.into())
    }

    /// Returns the spelling in which `authority` stands for the first name, unless it is empty.
    fn with_authority(uri: &'a Uri, authority: Cow<'a, [u8]>) -> Self {
        Self {
            names_in_authority: usize::from(!authority.is_empty()),
            authority,
            uri,
        }
    }

    /// Returns the spelling with the authority as the first segment.
    fn as_path(uri: &'a Uri) -> Self {
        Self::with_authority(uri, Cow::Borrowed(b""))
    }

    pub fn segments(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.uri.names().skip(self.names_in_authority)
    }

    /// Returns the authority, and then each segment with a `/` before it.
    pub fn to_bytes(&self) -> Vec<u8> {
        // There is room for a `/` at each end, since growing would cost more than a match does.
        let capacity = self.authority.len() + self.uri.length_of_names() + 2;
        let mut bytes = Vec::with_capacity(capacity);
        bytes.extend_from_slice(&self.authority);
        for segment in self.segments() {
            bytes.push(b'/');
            bytes.extend_from_slice(segment);
        }
        bytes
    }
}

impl Naming<'_> {
    /// Returns the spellings that are known to name what `uri` does.
    pub(super) fn certain_spellings(self, uri: &Uri) -> impl Iterator<Item = Spelling<'_>> {
        let other = match team_of(uri) {
            Some((name, None)) => Some(self.with_account(uri, name)),
            Some((name, Some(account))) if account == self.account => Some(by_name(uri, name)),
            Some(_) => None,
            None if self.shape == Shape::Records => other_record_spelling(uri),
            None => None,
        };
        std::iter::once(Spelling::as_given(uri)).chain(other)
    }

    /// Returns the spellings under which a rule that denies may have named `uri`. Only a team's
    /// have an authority, so such a rule's own must be turned into a segment too.
    pub(super) fn possible_spellings(self, uri: &Uri) -> impl Iterator<Item = Spelling<'_>> {
        let (first, other) = match team_of(uri) {
            Some((name, None)) => (Spelling::as_given(uri), Some(self.with_account(uri, name))),
            Some((name, Some(_))) => (Spelling::as_given(uri), Some(by_name(uri, name))),
            None => (Spelling::as_path(uri), None),
        };
        std::iter::once(first).chain(other)
    }

    fn with_account<'a>(self, uri: &'a Uri, team: &str) -> Spelling<'a> {
        let authority = format!("{team}@{}", self.account);
        Spelling::with_authority(uri, authority.into_bytes().into())
    }
}

fn by_name<'a>(uri: &'a Uri, team: &'a str) -> Spelling<'a> {
    Spelling::with_authority(uri, team.as_bytes().into())
}

/// Returns the name of the team whose folder `uri` is in, and its account if the URI gives one.
pub fn team_of(uri: &Uri) -> Option<(&str, Option<&str>)> {
    if uri.scheme() != HOME_SCHEME || uri.authority().is_empty() {
        return None;
    }
    Some(match uri.authority().split_once('@') {
        Some((name, account)) => (name, Some(account)),
        None => (uri.authority(), None),
    })
}

fn other_record_spelling(uri: &Uri) -> Option<Spelling<'_>> {
    if !uri.authority().is_empty() {
        return Some(Spelling::as_path(uri));
    }
    let record = uri.segments().next()?;
    Some(Spelling::with_authority(uri, record.into()))
}
