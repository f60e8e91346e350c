//! What must hold of each parser for any input.
//!
//! `make fuzz` searches for an input where it does not. Each finding is kept in
//! `tests/fuzz/seeds`, which the test here replays.

use alcove_core::resource::Uri;
use alcove_sandbox::{Declaration, Inspection, Source};
use alcove_storage::{access, bridge, file, tokens};

use crate::{host, rpc};

/// The shortest component: a header and no section.
const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

/// Panics if `input` breaks the parser named `target`.
pub fn check(target: &str, input: &[u8]) {
    let text = &String::from_utf8_lossy(input);
    match target {
        "uri" => uri(text),
        "frames" => rpc::fuzz::frames(input),
        "envelope" => rpc::fuzz::envelope(input),
        "webdav" => rpc::fuzz::webdav(text),
        #[cfg(feature = "console")]
        "markdown" => rpc::fuzz::markdown(text),
        "grant" => access::fuzz::grants(text),
        "rules" => host::fuzz::rules(text),
        "search" => block_on(alcove_search::fuzz::search(input)),
        "edit" => alcove_mcp::fuzz::edit(input),
        "section" => section(input),
        "crypt" => bridge::fuzz::crypt(input),
        "bridge" => bridge::fuzz::calls(input),
        "stored" => stored(text),
        other => panic!("there is no target {other:?}"),
    }
}

/// Runs `work` on a runtime of its own, so that no input depends on the one before.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    runtime.block_on(work)
}

/// The first line names one of the formats that a disk or a bucket gives back.
fn stored(input: &str) {
    match input.split_once('\n') {
        Some(("cursor", text)) => bridge::fuzz::cursor(text),
        Some(("history", text)) => bridge::fuzz::history(text),
        Some(("job", json)) => bridge::fuzz::job(json),
        Some(("journal", text)) => file::fuzz::journal(text),
        Some(("listing", xml)) => bridge::fuzz::listing(xml),
        Some(("mtime", text)) => bridge::fuzz::mtime(text),
        Some(("tokens", json)) => tokens::fuzz::tokens_file(json),
        _ => {}
    }
}

/// A URI that is printed parses to the same URI, and no part of it leads elsewhere.
fn uri(text: &str) {
    let Ok(mut uri) = Uri::parse(text) else {
        return;
    };
    assert!(uri.names().all(Uri::is_name));
    assert_eq!(Uri::parse(&uri.to_string()).ok().as_ref(), Some(&uri));
    assert_eq!(uri.relative_to(&uri), Some(Vec::new()));

    uri.promote_first_segment();
    assert!(uri.names().all(Uri::is_name));
}

/// The input is tried as a whole file, and as the plugin section of a component. The line that
/// would grant what it asks for must be one line of TOML, with one key.
fn section(input: &[u8]) {
    let _ = Inspection::of(&Source::File("fuzz.wasm".into()), input);

    let component = Declaration::append_to(EMPTY_COMPONENT, input);
    let Ok(declared) = Declaration::of(&component) else {
        return;
    };
    for permission in &declared.asks {
        let line = permission.config_line();
        assert_eq!(line.lines().count(), 1, "{line}");
        let keys = line.parse::<toml::Table>().map(|table| table.len());
        assert_eq!(keys, Ok(1), "{line}");
    }
}

#[test]
#[cfg(feature = "console")]
fn every_seed_passes() {
    let seeds = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fuzz/seeds");
    for folder in seeds.read_dir().unwrap() {
        let folder = folder.unwrap();
        let target = folder.file_name().into_string().unwrap();
        for file in folder.path().read_dir().unwrap() {
            let path = file.unwrap().path();
            println!("{}", path.display());
            check(&target, &std::fs::read(path).unwrap());
        }
    }
}
