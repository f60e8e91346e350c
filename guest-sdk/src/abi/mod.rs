//! The bindings that are generated from the WIT, and the glue between them and the SDK's traits.
//!
//! This module is public so that `export!` can name it. Nothing here is a stable API.

mod convert;
pub mod exports;
mod streaming;

/// The interfaces that the host implements.
pub mod imports {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package alcove:sdk;
            world imports {
                import alcove:provider/host@0.1.0;
                import alcove:provider/files@0.1.0;
                import alcove:provider/streams@0.1.0;
                import alcove:provider/file-streams@0.1.0;
            }",
        generate_all,
    });
}

#[cfg(all(feature = "files-client", target_arch = "wasm32"))]
pub(crate) use imports::alcove::provider::file_streams;
#[cfg(feature = "files-client")]
pub(crate) use imports::alcove::provider::files;
pub(crate) use imports::alcove::provider::{host, streams, types};
#[cfg(feature = "files-client")]
pub(crate) use streaming::metadata_of;

/// Whether there is a host to call. A native test has none.
pub(crate) const HAS_HOST: bool = cfg!(target_arch = "wasm32");

/// Fails the build of an `export!` whose list of `traits` lacks one that the host needs.
pub const fn check_exports(traits: &[&str]) {
    assert!(lists(traits, "Read"), "every provider must export Read");
    assert!(
        lists(traits, "Write") || !lists(traits, "WriteStream"),
        "a provider that exports WriteStream must export Write"
    );
    assert!(
        lists(traits, "List") || !lists(traits, "ListPage"),
        "a provider that exports ListPage must export List"
    );
    assert!(
        lists(traits, "Resolve") || !lists(traits, "SetAttributes"),
        "a provider that exports SetAttributes must export Resolve"
    );
}

const fn lists(mut traits: &[&str], name: &str) -> bool {
    while let [first, rest @ ..] = traits {
        // A const function cannot use `==` on text.
        if first.eq_ignore_ascii_case(name) {
            return true;
        }
        traits = rest;
    }
    false
}

/// Gives the exported functions access to the one provider of this instance. `export!` implements
/// it.
pub trait Export {
    /// The type that implements the operations.
    type Provider;

    /// Calls `f` with the provider, which is created at the first call.
    fn with<T>(f: impl FnOnce(&mut Self::Provider) -> T) -> T;
}
