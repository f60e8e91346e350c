//! The providers that are built into the binary, and what each is trusted with.
//!
//! This table is the only place that knows them by name. Other code asks for a [`Privilege`].

use alcove_core::resource::{Error, Result};

/// Something that only a bundled provider can be trusted with. No config grants one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    /// It may read and edit the users file, through the private import `people`.
    UsersFile,
    /// It may read the usage ledger, through the private import `ledger`.
    Ledger,
    /// The rows in its Home bind the gate, which it asks through the private import `policies`.
    Policies,
    /// It may read a file of the caller's Home in order to splice it, for a caller who may only
    /// write. Any other guest could show the caller what it read.
    ReadToSplice,
    /// It gives each resource one URI, and no query of its leads to another resource. So the gate
    /// need not ask it for canonical URIs.
    PlainNames,
    /// It passes every call on to the caller's Homes under the same path, and they judge each
    /// member of a tree.
    MirrorsHomes,
    /// While it serves the operator, it may reach any Home by the name of its owner.
    AnyHome,
}

/// When a bundled provider is loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Loading {
    /// It loads only where the config lists it.
    WhenListed,
    /// It also loads by itself on a host with a users file, if the host has what it needs.
    WithUsersFile,
    /// The same, and it is then granted a Home of its own.
    WithUsersFileAndHome,
}

pub(crate) struct Bundled {
    /// What follows `builtin:` in a config.
    pub name: &'static str,
    /// What `provider list --available` says of it.
    pub summary: &'static str,
    pub component: &'static [u8],
    pub loading: Loading,
    pub privileges: &'static [Privilege],
}

macro_rules! bundled {
    ($name:literal, $summary:literal, $loading:ident, [$($privilege:ident),*]) => {
        Bundled {
            name: $name,
            summary: $summary,
            component: include_bytes!(concat!(env!("ALCOVE_GUESTS"), "/alcove_", $name, ".wasm")),
            loading: Loading::$loading,
            privileges: &[$(Privilege::$privilege),*],
        }
    };
}

/// Those that load by themselves do so in this order.
#[rustfmt::skip]
pub(crate) static BUNDLED: &[Bundled] = &[
    // These ask for no more than a stranger's plugin can have.
    bundled!("git", "Any revision of a git repository", WhenListed, []),
    bundled!("s3", "The buckets of an S3-like store", WhenListed, []),
    bundled!("dav", "The files of a WebDAV server", WhenListed, []),
    bundled!("forge", "Issues and pull requests, as Markdown", WhenListed, []),
    bundled!("zip", "The inside of zip and tar archives", WhenListed, []),
    // The rest are trusted with more.
    bundled!("mem", "A scratch tree in memory", WhenListed, [PlainNames]),
    bundled!("computer", "The status of machines", WhenListed, [PlainNames]),
    bundled!("home", "Homes and team folders", WhenListed, [ReadToSplice, MirrorsHomes, AnyHome]),
    bundled!("bot", "Records of bots", WhenListed, [PlainNames]),
    bundled!("people", "The users file", WithUsersFile, [UsersFile, PlainNames]),
    // Its queries only pick the days of one pool's report.
    bundled!("usage", "Reports of usage", WithUsersFile, [Ledger, PlainNames]),
    bundled!("policy", "Policies", WithUsersFileAndHome, [Policies, PlainNames]),
];

/// The schemes that an outside plugin may not declare for itself. This list must never grow, or a
/// plugin that already declares the new name would no longer load.
const RESERVED_SCHEMES: [&str; 11] = [
    "mem", "zip", "computer", "home", "bot", "usage", "policy", "user", "team", "project", "role",
];

pub(crate) fn find(name: &str) -> Result<&'static Bundled> {
    if let Some(found) = BUNDLED.iter().find(|bundled| bundled.name == name) {
        return Ok(found);
    }
    let names: Vec<_> = BUNDLED.iter().map(|bundled| bundled.name).collect();
    Err(Error::not_found(format!(
        "there is no such bundled provider: choose from {}",
        names.join(", ")
    )))
}

/// Returns the name of the provider that has `privilege`, for a message.
pub(crate) fn holder_of(privilege: Privilege) -> &'static str {
    let holder = BUNDLED
        .iter()
        .find(|bundled| bundled.privileges.contains(&privilege));
    holder.map_or("", |bundled| bundled.name)
}

/// Whether `scheme`, which is in lower case, is kept for a bundled provider.
pub fn is_bundled_scheme(scheme: &str) -> bool {
    RESERVED_SCHEMES.contains(&scheme)
}
