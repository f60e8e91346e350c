//! The generated bindings, which only `export!` names. Nothing here is a stable API.

mod convert;
pub mod exports;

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

/// False in a native test, where there is no host to call.
pub(crate) const IN_HOST: bool = cfg!(target_arch = "wasm32");

/// The way from an exported function to the one provider of this instance.
pub trait Export {
    type Provider;

    fn with<T>(act: impl FnOnce(&mut Self::Provider) -> T) -> T;
}
