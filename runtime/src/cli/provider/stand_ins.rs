//! The other schemes that the host of `provider check` serves, and the files that it starts with.
//!
//! `home:` shows the scratch Homes, and a `mem:` of its own stands in for any other scheme.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use alcove_core::access::HOME_SCHEME;
use alcove_core::resource::{Error, ErrorKind, Result, Uri, Write};

use crate::{Plugin, Session};

/// A file or a directory to copy into the host before the suite runs.
pub(super) struct Seed {
    path: PathBuf,
    uri: Uri,
}

impl Seed {
    /// Parses the values of `--seed`, which are a path and a URI in turn.
    pub fn parse_all(values: &[String]) -> Result<Vec<Self>> {
        let mut seeds = Vec::new();
        for [path, uri] in values.as_chunks().0 {
            let uri = Uri::parse(uri).map_err(|error| error.context("--seed PATH URI"))?;
            if Uri::is_reserved_scheme(uri.scheme()) {
                return Err(Error::invalid(format!(
                    "{uri} cannot be seeded, since the check serves no {}:",
                    uri.scheme()
                )));
            }
            seeds.push(Self {
                path: path.into(),
                uri,
            });
        }
        Ok(seeds)
    }

    pub async fn write(&self, session: &Session) -> Result<()> {
        if let Some(parent) = self.uri.parent() {
            make_directory(session, &parent).await?;
        }
        copy(session, &self.path, &self.uri)
            .await
            .map_err(|error| error.context(format_args!("{} cannot be seeded", self.uri)))
    }
}

/// Returns a plugin for each scheme that `checked` is granted or that is seeded, but for its own.
pub(super) fn plugins_for(checked: &Plugin, seeds: &[Seed]) -> Vec<Plugin> {
    let granted = checked.0.allow.resource_uris().map(scheme_of);
    let seeded = seeds.iter().map(|seed| seed.uri.scheme().to_owned());
    let mut schemes: BTreeSet<_> = granted.chain(seeded).collect();
    for own in &checked.0.scheme {
        schemes.remove(&own.to_ascii_lowercase());
    }

    let mut plugins = Vec::new();
    for scheme in schemes {
        if scheme == HOME_SCHEME {
            plugins.push(Plugin::builtin("home").allow_caller_home());
        } else if Uri::is_reserved_scheme(&scheme) {
            tracing::warn!(
                "nothing stands in for {scheme}:, so point the plugin at home:/// with --set, \
                 and fill that with --seed"
            );
        } else {
            plugins.push(Plugin::builtin("mem").scheme(scheme));
        }
    }
    plugins
}

/// Makes an empty directory of each resource that `checked` is granted and no seed has made.
pub(super) async fn make_granted_roots(session: &Session, checked: &Plugin) {
    for uri in checked.0.allow.resource_uris() {
        // A root that is a seeded file, or that nothing stands in for, is for the cases to judge.
        if let Ok(uri) = Uri::parse(uri) {
            let _ = make_directory(session, &uri).await;
        }
    }
}

/// Makes a directory, unless it is there or the scheme has no way to make one.
pub(super) async fn make_directory(session: &Session, uri: &Uri) -> Result<()> {
    let text = uri.to_string();
    if uri.is_root()
        || session
            .resolve(&text, /* follow_links */ true)
            .await
            .is_ok()
    {
        return Ok(());
    }
    match session.mkdir(&text).await {
        Err(error) if error.is(ErrorKind::Unsupported) => Ok(()),
        outcome => outcome.map_err(|error| error.context(format_args!("{uri} cannot be made"))),
    }
}

/// Returns the scheme of a URI, in lower case.
pub(super) fn scheme_of(uri: &str) -> String {
    let scheme = uri.split(':').next().unwrap_or_default();
    scheme.to_ascii_lowercase()
}

async fn copy(session: &Session, path: &Path, uri: &Uri) -> Result<()> {
    if !path.is_dir() {
        let content = fs::read(path).map_err(Error::at(path))?;
        return session.write(&uri.to_string(), Write::new(content)).await;
    }

    make_directory(session, uri).await?;
    for entry in fs::read_dir(path).map_err(Error::at(path))? {
        let name = entry.map_err(Error::at(path))?.file_name();
        Box::pin(copy(session, &path.join(&name), &uri.join(name.as_ref()))).await?;
    }
    Ok(())
}
