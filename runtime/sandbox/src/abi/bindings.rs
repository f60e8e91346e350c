//! The bindings that Wasmtime generates from the WIT.
//!
//! The imports are `trappable`, so one that can refuse returns Alcove's own error. The bindings
//! pass that to `types::Host::convert_error`, which thus sees every error that a guest is handed.

wasmtime::component::bindgen!({
    path: ["../../wit", "../wit"],
    world: "alcove:private/everything",
    imports: {
        // These never wait, and an async import would cost an allocation for each call.
        "alcove:provider/types": trappable,
        "alcove:provider/host": trappable,
        "alcove:provider/cache": trappable,
        default: async | trappable,
    },
    exports: { default: async },
    trappable_error_type: {
        "alcove:provider/types.error" => alcove_core::resource::Error,
    },
});
