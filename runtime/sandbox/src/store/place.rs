//! Where a URI really leads, as far as its guest's `resolve` tells.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use alcove_core::resource::{
    Confinement, Error, ErrorKind, Kind, Links, Metadata, Operation, Result, Uri,
};

use super::call::SchemeCall;

/// The most missing folders above a URI. Each costs two calls of the guest.
const MAX_MISSING: usize = 64;

/// A resource, or the place where one would be made.
#[derive(Clone)]
pub(super) struct Place {
    pub uri: Uri,
    /// It is `None` unless `uri` is an alias.
    pub canonical: Option<Uri>,
    /// It is `None` if nothing is known to be there.
    pub kind: Option<Kind>,
}

impl Place {
    pub fn new(uri: Uri, kind: Option<Kind>) -> Self {
        Self {
            uri,
            canonical: None,
            kind,
        }
    }

    /// Returns each URI that a rule could know it by.
    pub fn uris(&self) -> impl Iterator<Item = &Uri> {
        std::iter::once(&self.uri).chain(&self.canonical)
    }

    pub fn is_folder(&self) -> bool {
        self.kind == Some(Kind::Directory)
    }
}

impl SchemeCall<'_> {
    /// Whether a URI may be an alias, and the guest can be asked of what.
    pub fn tells_of_aliases(self) -> bool {
        self.scheme.description().confinement == Confinement::MayHaveAliases
            && self.has(Operation::Resolve)
    }

    /// Finds out where `uri` leads. What is missing would be made below its nearest ancestor.
    pub async fn locate(self, uri: &Uri, links: Links) -> Result<Place> {
        if let Some(place) = self.look_up(uri, links).await? {
            return Ok(place);
        }

        let mut place = Place::new(uri.clone(), None);
        let ancestors = std::iter::successors(uri.parent(), Uri::parent);
        for (missing, ancestor) in ancestors.enumerate() {
            if missing == MAX_MISSING {
                return Err(self.refusal(Operation::Resolve, uri));
            }
            if let Some(found) = self.look_up(&ancestor, Links::Follow).await? {
                let rest = uri.relative_to(&ancestor).unwrap_or_default();
                let rest = Path::new(OsStr::from_bytes(&rest));
                place.canonical = found.canonical.map(|canonical| canonical.join(rest));
                break;
            }
        }
        Ok(place)
    }

    /// Returns `None` if nothing is at `uri`.
    ///
    /// A dangling link is refused. Its target could be out of reach, where a write would make it,
    /// and where "not found" would tell that it is missing.
    pub async fn look_up(self, uri: &Uri, links: Links) -> Result<Option<Place>> {
        let mut found = self.find(uri, links).await?;
        if found.is_none() && links == Links::Follow {
            found = self.find(uri, Links::NoFollow).await?;
        }
        let Some(found) = found else {
            return Ok(None);
        };
        if found.kind == Kind::Symlink && links == Links::Follow {
            return Err(self.refusal(Operation::Resolve, uri));
        }

        let canonical = Uri::parse(&found.uri).map_err(|error| self.masked(uri, error))?;
        Ok(Some(Place {
            canonical: Some(canonical).filter(|canonical| !canonical.has_names_of(uri)),
            ..Place::new(uri.clone(), Some(found.kind))
        }))
    }

    /// A name that the guest holds to be invalid is missing. The verb itself will say why.
    async fn find(self, uri: &Uri, links: Links) -> Result<Option<Metadata>> {
        match self.resolve(uri, links == Links::Follow).await {
            Ok(found) => Ok(Some(found)),
            Err(error) if error.is(ErrorKind::NotFound) || error.is(ErrorKind::Invalid) => Ok(None),
            Err(error) => Err(self.masked(uri, error)),
        }
    }

    /// Returns what the caller is told of a call that the host made of its own accord. The guest's
    /// words could name a link's target or a hidden member.
    pub fn masked(self, uri: &Uri, error: Error) -> Error {
        if !error.is(ErrorKind::Failed) {
            return self.refusal(Operation::Resolve, uri);
        }
        let scheme = &self.scheme.name;
        tracing::debug!(scheme, "a check of reach failed: {:?}", error.to_string());
        error.with_message(format!(
            "the {scheme}: provider failed to tell what the call would reach"
        ))
    }
}
