//! The generated bindings, and the way between their types and ours.

use wasmtime::Store;
use wasmtime::component::{Instance, InstancePre, Resource};

pub(super) use self::alcove::private::{ledger, people};
pub(super) use self::alcove::provider::{files, host, types};
pub(super) use self::exports::alcove::provider::{
    authorizer, copier, deleter, describer, directory_maker, lister, mover, reader, resolver,
    watcher, writer,
};
use super::guest::Guest;
use alcove_core::resource::{
    ChangeKind, Condition, Error, ErrorKind, Kind, Operation, Result, Uri,
};

wasmtime::component::bindgen!({
    path: ["../../wit", "../wit"],
    world: "alcove:private/everything",
    imports: { "alcove:provider/files": async, "alcove:private/people": async, "alcove:private/ledger": async },
    exports: { default: async },
});

pub(super) const PACKAGE: &str = "alcove:provider";

/// The interface that serves each operation.
pub(super) const INTERFACES: [(Operation, &str); 9] = [
    (Operation::Get, "reader"),
    (Operation::List, "lister"),
    (Operation::Resolve, "resolver"),
    (Operation::Watch, "watcher"),
    (Operation::Put, "writer"),
    (Operation::Delete, "deleter"),
    (Operation::Mkdir, "directory-maker"),
    (Operation::Move, "mover"),
    (Operation::Copy, "copier"),
];

/// The version of the package that these exports are from, if it is one that we speak.
pub(super) fn version<'a>(exports: impl Iterator<Item = &'a str>) -> Result<String> {
    let mut of_reader = None;
    for name in exports.filter_map(|name| name.strip_prefix(PACKAGE)?.strip_prefix('/')) {
        let (interface, version) = name.split_once('@').unwrap_or((name, "none"));
        if version
            .strip_prefix("0.1.")
            .is_none_or(|patch| patch.parse::<u64>().is_err())
        {
            return Err(Error::invalid(format!(
                "it is built on {PACKAGE} version {version}, and this Alcove speaks 0.1: rebuild it, or upgrade Alcove"
            )));
        }
        of_reader = of_reader.or((interface == "reader").then(|| version.to_owned()));
    }
    of_reader.ok_or_else(|| {
        Error::invalid(format!(
            "it does not export {PACKAGE}/reader: every provider must have Read"
        ))
    })
}

macro_rules! optional_exports {
    ($($interface:ident),*) => {
        /// Where a component's exports are.
        pub(super) struct Indices {
            $($interface: Option<$interface::GuestIndices>),*
        }

        /// An instance's exports.
        pub(super) struct Exports {
            $(pub $interface: Option<$interface::Guest>),*
        }

        impl Indices {
            pub fn find(linked: &InstancePre<Guest>) -> wasmtime::Result<Self> {
                // Looked for first, so that a malformed export does not pass for a missing one.
                let has = |name: &str| {
                    let name = format!("{PACKAGE}/{}@0.1.0", name.replace('_', "-"));
                    linked.component().get_export_index(None, name.as_str()).is_some()
                };
                Ok(Self {
                    $($interface: has(stringify!($interface)).then(|| $interface::GuestIndices::new(linked)).transpose()?),*
                })
            }

            pub fn has(&self, interface: &str) -> bool {
                $((self.$interface.is_some() && interface == stringify!($interface).replace('_', "-")))||*
            }

            /// This is what checks the signatures.
            pub fn load(&self, store: &mut Store<Guest>, instance: &Instance) -> wasmtime::Result<Exports> {
                let wrong = |name| format!("its {name} export has the wrong signature; rebuild it against Alcove's WIT");
                Ok(Exports {$(
                    $interface: self.$interface.as_ref().map(|found| found.load(&mut *store, instance)).transpose()
                        .map_err(|error| error.context(wrong(stringify!($interface))))?
                ),*})
            }
        }
    };
}

optional_exports!(
    reader,
    lister,
    resolver,
    writer,
    deleter,
    directory_maker,
    mover,
    copier,
    describer,
    authorizer,
    watcher
);

/// The handle carries nothing: the caller of the call under way is in the store.
pub(super) fn lent_caller() -> Resource<types::Caller> {
    Resource::new_borrow(0)
}

/// `scheme` is the URI's, as the plugin wrote it.
pub(super) fn lower_uri(scheme: &str, uri: &Uri) -> Result<types::Uri> {
    let path = uri
        .segments()
        .map(|name| String::from_utf8(name.to_vec()))
        .collect::<Result<_, _>>();
    Ok(types::Uri {
        scheme: scheme.to_owned(),
        authority: uri.authority().to_owned(),
        path: path.map_err(|_| Error::invalid(format!("{uri} has a name that is not UTF-8")))?,
        query: uri.query().map(str::to_owned),
    })
}

/// None if it names anything outside `scheme`.
pub(super) fn lift_uri(scheme: &str, uri: &types::Uri) -> Option<Uri> {
    Uri::from_parts(scheme, &uri.authority, &uri.path)
        .filter(|_| uri.scheme.eq_ignore_ascii_case(scheme))
}

impl From<types::Error> for Error {
    fn from(refusal: types::Error) -> Self {
        match refusal {
            types::Error::NotFound(message) => Self::not_found(message),
            types::Error::Denied(message) => Self::denied(message),
            types::Error::Exists(message) => Self::exists(message),
            types::Error::Conflict(message) => Self::conflict(message),
            types::Error::Invalid(message) => Self::invalid(message),
            types::Error::Unsupported(message) => Self::unsupported(message),
            types::Error::Other(message) => Self::failed(message),
        }
    }
}

impl From<Error> for types::Error {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error.kind() {
            ErrorKind::NotFound => Self::NotFound(message),
            ErrorKind::Denied | ErrorKind::SignIn => Self::Denied(message),
            ErrorKind::Exists => Self::Exists(message),
            ErrorKind::Conflict => Self::Conflict(message),
            ErrorKind::Invalid => Self::Invalid(message),
            ErrorKind::Unsupported => Self::Unsupported(message),
            _ => Self::Other(message),
        }
    }
}

/// `From` between two enums whose variants have the same names.
macro_rules! same_variants {
    ($($from:ty => $to:ty: $($variant:ident $(($field:ident))?),*;)*) => {$(
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Given = $from;
                match value { $(Given::$variant $(($field))? => Self::$variant $(($field))?),* }
            }
        }
    )*};
}

same_variants! {
    types::Kind => Kind: File, Directory, Symlink;
    types::ChangeKind => ChangeKind: Added, Updated, Deleted;
    types::Condition => Condition: Any, Absent, Matches(etag);
    Condition => types::Condition: Any, Absent, Matches(etag);
    people::Table => alcove_storage::access::Table: User, Team, Project, Role;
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
