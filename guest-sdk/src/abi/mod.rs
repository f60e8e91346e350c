//! The bindings that are generated from the WIT, and the glue between them and the SDK's traits.
//!
//! This module is public so that `export!` can name it. Nothing here is a stable API.

mod convert;
pub mod exports;

/// The interfaces that the host implements.
pub mod imports {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package alcove:sdk;
            world imports {
                import alcove:provider/host@0.1.0;
                import alcove:provider/files@0.1.0;
            }",
        generate_all,
    });
}

#[cfg(feature = "files-client")]
pub(crate) use imports::alcove::provider::files;
pub(crate) use imports::alcove::provider::{host, types};

/// Whether there is a host to call. A native test has none.
pub(crate) const HAS_HOST: bool = cfg!(target_arch = "wasm32");

/// Gives the exported functions access to the one provider of this instance. `export!` implements
/// it.
pub trait Export {
    /// The type that implements the operations.
    type Provider;

    /// Calls `f` with the provider, which is created at the first call.
    fn with<T>(f: impl FnOnce(&mut Self::Provider) -> T) -> T;
}
