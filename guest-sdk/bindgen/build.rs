//! Generates the SDK's bindings into `OUT_DIR`, for the program to copy and its test to compare.
//!
//! This is a build script so that it shares the generator that Cargo has already built for the
//! `wit-bindgen` macro. As an ordinary dependency, it would be compiled a second time.

use std::path::{Path, PathBuf};
use std::{env, fs};

use wit_bindgen_core::wit_parser::Resolve;
use wit_bindgen_core::{Files, WorldGenerator};
use wit_bindgen_rust::{Opts, WithOption};

const WIT: &str = "../../wit";

/// The interfaces that the host implements.
const IMPORTS: &[&str] = &[
    "host",
    "cache",
    "files",
    "streams",
    "file-streams",
    "resources",
];

/// The interfaces that a provider may export, each with the imports whose types it uses.
///
/// Each gets a world of its own, so that a component exports only what its `export!` lists.
const EXPORTS: &[(&str, &[&str])] = &[
    ("reader", &["types"]),
    ("lister", &["types"]),
    ("resolver", &["types"]),
    ("writer", &["types"]),
    ("deleter", &["types"]),
    ("directory-maker", &["types"]),
    ("mover", &["types"]),
    ("copier", &["types"]),
    ("describer", &[]),
    ("authorizer", &["types"]),
    ("watcher", &["types"]),
    ("range-reader", &["types", "streams"]),
    ("stream-writer", &["types", "streams"]),
    ("page-lister", &["types", "streams"]),
    ("attribute-keeper", &["types", "streams"]),
    ("space-reporter", &["types", "streams"]),
    ("searcher", &["types"]),
];

/// The first line of each file. Tools such as rustfmt and code review know the word `@generated`.
const NOTICE: &str = "// @generated from wit/provider.wit by `make bindings`. Do not edit.\n";

fn main() {
    println!("cargo::rerun-if-changed={WIT}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("generated");
    if out.exists() {
        fs::remove_dir_all(&out).expect("the earlier output can be removed");
    }
    fs::create_dir(&out).expect("OUT_DIR can be written");

    let mut index = String::from("pub mod imports;\n");
    write(&out, "imports", &generate_imports());
    for (interface, shared) in EXPORTS {
        let module = interface.replace('-', "_");
        write(&out, &module, &generate_export(interface, &module, shared));
        index += &format!("pub mod {module};\n");
    }
    write(&out, "mod", &index);
}

fn generate_imports() -> String {
    let mut items = String::new();
    for interface in IMPORTS {
        items += &format!("import {};", full_name(interface));
    }
    generate("imports", &items, Opts::default())
}

fn generate_export(interface: &str, module: &str, shared: &[&str]) -> String {
    let mut options = Opts {
        pub_export_macro: true,
        export_macro_name: Some(format!("export_{module}")),
        ..Opts::default()
    };
    for import in shared {
        let bindings = WithOption::Path(format!("crate::abi::{import}"));
        options.with.push((full_name(import), bindings));
    }

    let item = format!("export {};", full_name(interface));
    generate(interface, &item, options)
}

/// Returns the bindings of a world that is called `name` and holds `items`.
fn generate(name: &str, items: &str, mut options: Opts) -> String {
    let mut resolve = Resolve::default();
    resolve.push_path(WIT).expect("the WIT is valid");
    let text = format!("package alcove:sdk; world {name} {{ {items} }}");
    let package = resolve.push_str(name, &text).expect("the world is valid");
    let world = resolve.packages[package].worlds[name];

    options.generate_all = true;
    options.format = true;
    let mut files = Files::default();
    let generated = options.build().generate(&mut resolve, world, &mut files);
    generated.expect("the bindings can be generated");

    let (_, source) = files.iter().next().expect("a world gives one file");
    String::from_utf8(source.to_vec()).expect("Rust source is UTF-8")
}

fn full_name(interface: &str) -> String {
    format!("alcove:provider/{interface}@0.1.0")
}

fn write(directory: &Path, module: &str, source: &str) {
    let path = directory.join(module).with_extension("rs");
    fs::write(path, format!("{NOTICE}{source}")).expect("OUT_DIR can be written");
}
