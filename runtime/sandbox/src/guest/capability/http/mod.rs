//! `wasi:http`, to the granted origins alone. The host adds the credential to each request, so the
//! guest never has it.

mod address;
mod bounds;
mod credential;
mod draft;
mod echo;
mod entry;
mod fetch;
mod grant;
mod outbound;
mod outgoing;
mod request;
#[cfg_attr(not(feature = "files-bridge"), path = "no_sigv4.rs")]
mod sigv4;

use std::path::PathBuf;

use alcove_core::fs::OwnFiles;
use alcove_core::resource::Result;
use wasmtime::component::Linker;

pub(crate) use self::draft::DraftRequest;
pub(super) use self::entry::HttpEntry;
use self::entry::{CredentialKind, HTTP, line_with, origin_of, parse_origin};
pub(super) use self::fetch::fetch;
pub(super) use self::grant::HttpGrant;
pub(super) use self::outbound::HttpState;
use super::{Allow, Capability, Imports, Sharing};
use crate::guest::data::Guest;
use crate::guest::permission::{Permission, Word};
use crate::guest::plugin::Plugin;

impl Plugin {
    /// Grants it requests to an origin such as `https://api.example.com`.
    pub fn allow_http(mut self, origin: impl Into<String>) -> Self {
        self.0.allow.http.push(HttpEntry::new(origin));
        self
    }
}

pub(super) struct Http;

impl Capability for Http {
    fn imports(&self) -> Imports {
        Imports {
            prefix: "wasi:http/",
            label: "http",
        }
    }

    fn link(&self, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)
    }

    fn words(&self) -> &'static [Word] {
        &[HTTP]
    }

    fn parse_argument(&self, argument: &str) -> Result<String> {
        parse_origin(argument)
    }

    fn argument_from_config(&self, value: &str) -> Result<String> {
        origin_of(value)
    }

    fn permissions(&self, allow: &Allow) -> Vec<Permission> {
        let entries = allow.http.iter();
        entries
            .filter_map(|entry| parse_origin(&entry.origin).ok())
            .map(|origin| Permission::new(HTTP, origin))
            .collect()
    }

    fn line_granting(&self, allow: &Allow, permission: &Permission) -> String {
        line_with(&allow.http, HttpEntry::new(&permission.argument))
    }

    fn advice(&self, permission: &Permission) -> Option<String> {
        Some(format!(
            "{} gets no credential until you add `auth` to it under the entry's allow.http",
            permission.argument
        ))
    }

    fn paths_mut<'a>(&self, allow: &'a mut Allow) -> Vec<&'a mut PathBuf> {
        let entries = allow.http.iter_mut();
        entries.flat_map(HttpEntry::files_mut).collect()
    }

    /// A file of certificates is no secret, but whoever could replace it could pose as the origin.
    fn add_own_files(&self, allow: &Allow, own_files: &mut OwnFiles) {
        for mut entry in allow.http.iter().cloned() {
            if let Some(file) = entry.ca_file.take() {
                own_files.add_public(&file);
            }
            if let Some(CredentialKind::OAuth(oauth)) = &entry.auth
                && let Some(draft) = oauth.draft_file()
            {
                own_files.add(&draft);
            }
            for file in entry.files_mut() {
                own_files.add(file);
            }
        }
    }

    fn sharing(&self, allow: &Allow) -> Sharing {
        if allow.http.iter().all(HttpEntry::is_personal) {
            return Sharing::AsCaller;
        }
        Sharing::Shared
    }

    fn acts_as_caller(&self, allow: &Allow) -> bool {
        allow.http.iter().any(HttpEntry::is_personal)
    }
}
