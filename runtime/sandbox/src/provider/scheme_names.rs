//! The choice of the schemes that a plugin serves, and the check of their names.

use std::collections::HashSet;

use alcove_core::resource::{Error, Result, Uri};
use alcove_storage::access::is_built_in_subject;

use crate::bundled::is_bundled_scheme;
use crate::component::Declaration;
use crate::guest::Settings;

/// The longest name of a scheme, in bytes. It is repeated in messages, grants and metrics.
const MAX_SCHEME: usize = 64;

/// Who chose the name of a scheme.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NamedBy {
    /// The operator wrote it, or it is a bundled provider's own.
    Operator,
    /// An outside plugin gave it to itself, so it may not be a reserved one.
    Plugin,
}

/// Returns the schemes in the plugin's entry, or else those that it declares, or else the one that
/// its file's name gives it.
pub(super) fn choose_schemes(settings: &Settings, declared: &Declaration) -> Result<Vec<String>> {
    let schemes = if !settings.scheme.is_empty() {
        settings.scheme.clone()
    } else if !declared.schemes.is_empty() {
        declared.schemes.clone()
    } else {
        vec![settings.source.stem()]
    };
    let named_by = if !settings.scheme.is_empty() || settings.source.is_bundled() {
        NamedBy::Operator
    } else {
        NamedBy::Plugin
    };

    let mut seen = HashSet::new();
    for scheme in &schemes {
        check_scheme(scheme, named_by)?;
        let is_new = seen.insert(scheme.to_ascii_lowercase());
        if !is_new {
            return Err(Error::invalid(format!(
                "it names the scheme {scheme} twice"
            )));
        }
    }
    Ok(schemes)
}

/// Refuses a name that a plugin may not be served under.
pub fn check_scheme(scheme: &str, named_by: NamedBy) -> Result<()> {
    let lowercase = scheme.to_ascii_lowercase();
    let is_reserved = is_bundled_scheme(&lowercase) || is_built_in_subject(&lowercase);

    let problem = if !Uri::is_scheme(scheme) || scheme.len() > MAX_SCHEME {
        "is not a letter followed by letters, digits, + - or ."
    } else if Uri::is_reserved_scheme(scheme) {
        "is the host's own"
    } else if is_reserved && named_by == NamedBy::Plugin {
        "is reserved unless the operator writes it"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!(
        "the scheme {scheme:?} {problem}: give the plugin one with `scheme` in the config, \
         --plugin SCHEME=SOURCE, or `provider add --scheme`"
    )))
}
