//! What must hold of each parser for any input. `make fuzz` searches for one where it does not;
//! the tests replay `tests/fuzz/seeds`, where each finding is kept.

use alcove_core::resource::Uri;

/// Panics if `input` breaks the parser named `target`.
pub fn check(target: &str, input: &[u8]) {
    match target {
        "uri" => uri(&String::from_utf8_lossy(input)),
        "envelope" => crate::rpc::fuzz::envelope(input),
        "grant" => alcove_storage::access::fuzz::grants(&String::from_utf8_lossy(input)),
        "section" => section(input),
        "crypt" => alcove_storage::bridge::fuzz::crypt(input),
        "bridge" => alcove_storage::bridge::fuzz::calls(input),
        other => panic!("there is no target {other:?}"),
    }
}

/// What is emitted parses to the same URI, and no part of it leads elsewhere.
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

/// As a whole file, and as the section of a component. The line that would grant an ask is one line of TOML.
fn section(input: &[u8]) {
    use alcove_sandbox::{Declaration, Inspection, Source};

    let _ = Inspection::of(&Source::File("fuzz.wasm".into()), input);
    let Ok(declared) = Declaration::of(&Declaration::append_to(b"\0asm\x0d\0\x01\0", input)) else {
        return;
    };
    for line in declared.asks.iter().map(|ask| ask.config_line()) {
        assert!(
            line.lines().count() == 1
                && line
                    .parse::<toml::Table>()
                    .is_ok_and(|table| table.len() == 1),
            "{line}"
        );
    }
}

#[test]
fn every_seed_passes() {
    for target in ["uri", "envelope", "grant", "section", "crypt", "bridge"] {
        let seeds = std::fs::read_dir(format!(
            "{}/../tests/fuzz/seeds/{target}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        assert!(
            seeds
                .map(|seed| check(target, &std::fs::read(seed.unwrap().path()).unwrap()))
                .count()
                > 0
        );
    }
}
