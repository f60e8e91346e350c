//! What must hold before a request goes ahead: its conditional headers, and the locks.

use std::sync::Arc;

use alcove_core::resource::{Attributes, Result, Uri, Verb};
use axum::body::Bytes;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

use super::Dav;
use super::if_header::IfHeader;
use super::library::Library;
use super::lock_table::Claim;
use super::refusal::{DavResult, Refusal};
use crate::host::ResourceKey;

const IF: HeaderName = HeaderName::from_static("if");

/// What a change does to a resource, which decides the locks that it needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    /// It changes the content or the properties.
    Alter,
    /// It replaces all that is at a name that stays.
    Replace,
    /// It makes or removes the name, and so changes the folder too.
    AddOrRemove,
}

/// The conditional headers of a request, in the form that the library can be given.
#[derive(Default)]
pub(super) struct Conditions {
    pub headers: HeaderMap,
    /// The lock tokens that the request submits.
    pub tokens: Vec<String>,
    pub has_etag: bool,
}

impl Dav {
    /// Returns the header `If` alone.
    fn if_header(&self) -> DavResult<Conditions> {
        let Some(header) = self.header(IF.as_str())? else {
            return Ok(Conditions::default());
        };
        let parsed = IfHeader::parse(header, |tag| {
            // The library looks only at the path, and finds nothing outside the base.
            Ok(match self.path_at(tag)? {
                Some(path) => format!("http://alcove{}", self.href(&path)),
                None => "http://alcove/".to_owned(),
            })
        })?;

        let value = HeaderValue::try_from(parsed.text).map_err(Refusal::bad_request)?;
        Ok(Conditions {
            headers: HeaderMap::from_iter([(IF, value)]),
            tokens: parsed.tokens,
            has_etag: parsed.has_etag,
        })
    }

    /// Returns `If` together with HTTP's own conditions.
    pub(super) fn all_conditions(&self) -> DavResult<Conditions> {
        let mut conditions = self.if_header()?;
        for name in [header::IF_MATCH, header::IF_NONE_MATCH] {
            for value in self.head.headers.get_all(&name) {
                if !value.to_str().is_ok_and(has_paired_quotes) {
                    return Err(Refusal::malformed_header(name.as_str()));
                }
                conditions.headers.append(name.clone(), value.clone());
            }
        }
        if let Some(date) = self.head.headers.get(header::IF_UNMODIFIED_SINCE) {
            let headers = &mut conditions.headers;
            headers.insert(header::IF_UNMODIFIED_SINCE, date.clone());
        }
        Ok(conditions)
    }

    /// Fails unless `If` holds. This is for a read, and for a PUT, whose other conditions are
    /// compared with the very version that is opened or replaced.
    pub(super) async fn check_if_header(self: &Arc<Self>) -> DavResult<Conditions> {
        let conditions = self.if_header()?;
        self.evaluate(&conditions).await?;
        Ok(conditions)
    }

    /// Fails unless all conditional headers hold, and returns the lock tokens that they submit.
    pub(super) async fn check_conditions(self: &Arc<Self>) -> DavResult<Vec<String>> {
        let conditions = self.all_conditions()?;
        self.evaluate(&conditions).await?;
        Ok(conditions.tokens)
    }

    /// The library evaluates conditions only as the first step of a method. So it is given a MKCOL,
    /// whose only other step is a call of our `create_dir`, which does nothing.
    async fn evaluate(self: &Arc<Self>, conditions: &Conditions) -> DavResult<()> {
        if !conditions.headers.is_empty() {
            let library = Library::new(self.clone());
            let headers = conditions.headers.clone();
            Box::pin(library.handle("MKCOL", headers, Bytes::new())).await?;
        }
        Ok(())
    }

    /// Fails if a lock whose token is not among `tokens` forbids a change of `uri`.
    pub(super) async fn check_locks(
        &self,
        uri: &Uri,
        effect: Effect,
        tokens: &[String],
    ) -> DavResult<()> {
        if self.locks().is_empty() {
            return Ok(());
        }
        let key = self.key_of(uri).await?;
        if self.locks_allow(uri, &key, effect, tokens) {
            return Ok(());
        }

        // Somebody who could not make the change anyway learns nothing of the lock.
        self.check_may_write(uri).await?;
        Err(locked(uri))
    }

    /// Whether the locks allow a change of `uri`, whose key is `key`.
    pub(super) fn locks_allow(
        &self,
        uri: &Uri,
        key: &ResourceKey,
        effect: Effect,
        tokens: &[String],
    ) -> bool {
        let locks = self.locks();
        let claim = self.claim(tokens);
        // The pipeline refuses to change a member that is out of reach, and in the same words
        // whether or not that is locked.
        let counts = |member: &ResourceKey| self.is_in_reach(&uri.join(member.path_from(key)));
        let allows_tree = || locks.allows(key, claim) && locks.allows_members(key, claim, counts);

        match effect {
            Effect::Alter => locks.allows(key, claim),
            Effect::Replace => allows_tree(),
            Effect::AddOrRemove => {
                let folder = key.parent();
                allows_tree() && folder.is_none_or(|folder| locks.allows(&folder, claim))
            }
        }
    }

    pub(super) async fn check_may_write(&self, uri: &Uri) -> Result<()> {
        let nothing = Verb::SetAttributes(Attributes::new());
        self.perform(uri, nothing).await.map(drop)
    }

    pub(super) async fn key_of(&self, uri: &Uri) -> Result<ResourceKey> {
        self.host().key_of(&self.call().caller, uri).await
    }

    pub(super) fn claim<'a>(&'a self, tokens: &'a [String]) -> Claim<'a> {
        Claim {
            holder: &self.holder,
            tokens,
        }
    }
}

/// Returns the refusal of a change of `uri`. It does not say which lock forbids that.
pub(super) fn locked(uri: &Uri) -> Refusal {
    let message = format!("a lock forbids this change of {uri}, and its token was not given");
    Refusal::new(StatusCode::LOCKED, message).with_precondition("lock-token-submitted")
}

/// Whether each etag of a list has both its quotes or neither. The library panics on a lone one.
fn has_paired_quotes(list: &str) -> bool {
    let mut etags = list.split(',');
    etags.all(|etag| etag.matches('"').count() != 1)
}
