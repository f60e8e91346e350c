//! A test provider that keeps or breaks the rules of streams and pages on request.
//!
//! A URI is `rogue://<action>?<argument>`, and `rogue://calls` has a line for each earlier call
//! that the instance served. It is built on the bare WIT, since the SDK would keep the rules. It is
//! apart from `rogue` because these exports change how the host makes every read.
#![cfg(target_arch = "wasm32")]
#![expect(unsafe_code, reason = "the generated bindings are made of it")]

mod pages;
mod reads;
mod writes;

use std::cell::RefCell;

use self::alcove::provider::files::{Owner, Place};
use self::alcove::provider::types::Uri;

wit_bindgen::generate!({
    path: "../../../../wit",
    inline: "
        package local:rogue;
        world rogue {
            include alcove:provider/provider@0.1.0;
            export alcove:provider/lister@0.1.0;
            export alcove:provider/resolver@0.1.0;
            export alcove:provider/writer@0.1.0;
            export alcove:provider/range-reader@0.1.0;
            export alcove:provider/stream-writer@0.1.0;
            export alcove:provider/page-lister@0.1.0;
        }
    ",
    world: "local:rogue/rogue",
    generate_all,
});

struct Rogue;

export!(Rogue);

const CALLERS_HOME: &Place = &Place {
    owner: Owner::Caller,
    team: None,
};

thread_local! {
    static CALLS: RefCell<String> = const { RefCell::new(String::new()) };
}

fn record(call: &str) {
    CALLS.with_borrow_mut(|calls| *calls += &format!("{call}\n"));
}

fn argument(uri: &Uri) -> &str {
    uri.query.as_deref().unwrap_or_default()
}
