//! How an origin is asked for by a plugin, and how it is granted in the config.

use std::path::PathBuf;

use alcove_core::resource::{Error, Result};
use alcove_storage::credentials::OAuthConfig;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::guest::capability::list_line;
use crate::guest::permission::Word;

/// `http:ORIGIN` asks to send requests to that origin, and `http:config.KEY` to the origin of the
/// URL that the operator gives as that key.
pub(super) const HTTP: Word = Word::with_argument("http").or_config_key();

/// An entry of `allow.http`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HttpEntry {
    pub origin: String,
    /// The only methods that may be used. Without it, any may.
    pub methods: Option<Vec<String>>,
    /// Globs of the only paths that may be asked for. Without it, any may.
    pub paths: Option<Vec<String>>,
    /// The file with the token that the host sends as `Authorization: Bearer`.
    pub bearer_file: Option<PathBuf>,
    pub auth: Option<CredentialKind>,
    /// Certificates to trust beside the system's, for the origin and for its `token_url`.
    pub ca_file: Option<PathBuf>,
    /// Whether the origin's name may resolve to a private address.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
}

/// The credential that the host adds to each request.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
pub(crate) enum CredentialKind {
    Header {
        name: String,
        file: PathBuf,
        #[serde(default)]
        prefix: String,
    },
    Basic {
        user: String,
        password_file: PathBuf,
    },
    OAuth(Box<OAuthConfig>),
    SigV4 {
        region: String,
        service: String,
        credential: PathBuf,
    },
    /// Each caller's own secret.
    Person {
        header: String,
        #[serde(default)]
        prefix: String,
    },
}

impl HttpEntry {
    /// Returns an entry for a public origin, with no credential.
    pub(super) fn new(origin: impl Into<String>) -> Self {
        Self {
            origin: origin.into(),
            ..Self::default()
        }
    }

    pub(super) fn is_personal(&self) -> bool {
        matches!(self.auth, Some(CredentialKind::Person { .. }))
    }

    /// Returns the paths of the files that it names.
    pub(super) fn files_mut(&mut self) -> Vec<&mut PathBuf> {
        let mut files = Vec::from_iter(&mut self.bearer_file);
        files.extend(&mut self.ca_file);
        match &mut self.auth {
            Some(CredentialKind::Header { file, .. }) => files.push(file),
            Some(CredentialKind::Basic { password_file, .. }) => files.push(password_file),
            Some(CredentialKind::SigV4 { credential, .. }) => files.push(credential),
            Some(CredentialKind::OAuth(oauth)) => {
                files.extend(&mut oauth.client_secret_file);
                files.extend(&mut oauth.refresh_token_file);
            }
            Some(CredentialKind::Person { .. }) | None => {}
        }
        files
    }
}

/// Checks an origin, and returns it in its one spelling.
pub(super) fn parse_origin(text: &str) -> Result<String> {
    if let Ok(url) = Url::parse(text) {
        let origin = url.origin().ascii_serialization();
        let is_http = matches!(url.scheme(), "http" | "https");
        let is_origin_alone = url.as_str().strip_suffix('/') == Some(&origin);
        if is_http && is_origin_alone && !text.contains('*') {
            return Ok(origin);
        }
    }
    Err(Error::invalid(format!(
        "{text:?} is not an origin such as https://api.example.com, with no path"
    )))
}

/// Returns the origin of a URL. The error does not quote the URL, which may hold a password.
pub(super) fn origin_of(url: &str) -> Result<String> {
    let url = Url::parse(url);
    if url.as_ref().is_ok_and(|url| url.password().is_some()) {
        return Err(Error::invalid(
            "the plugin could read the password in it: give that as the `auth` of its origin",
        ));
    }
    let origin = url.map(|url| url.origin().ascii_serialization());
    parse_origin(&origin.unwrap_or_default())
        .map_err(|_| Error::invalid("it is not a URL such as https://git.example.com/api"))
}

/// Returns the `http` line that has `entries` and grants `wanted` too, whose origin must be in its
/// one spelling.
pub(super) fn line_with(entries: &[HttpEntry], wanted: HttpEntry) -> String {
    let mut entries = entries.to_vec();
    let mut is_listed = false;
    for entry in &mut entries {
        if parse_origin(&entry.origin).is_ok_and(|origin| origin == wanted.origin) {
            entry.private |= wanted.private;
            is_listed = true;
        }
    }
    if !is_listed {
        entries.push(wanted);
    }
    list_line("http", &entries)
}
