//! The summary of a component that `provider inspect` shows.

use std::collections::BTreeSet;

use alcove_core::resource::{Error, Result};
use alcove_core::text::truncated;
use serde::Serialize;
use serde_json::Value;
use wasmparser::{Parser, Payload};

use super::declaration::{Declaration, damaged};
use super::digest::sha256;
use crate::abi;
use crate::guest::{Permission, import_label};
use crate::source::Source;

/// The bytes of an import's name that an error shows. The plugin chooses the name.
const MAX_SHOWN_NAME: usize = 128;

/// What a component is and what it asks for.
#[derive(Debug, Serialize)]
pub struct Inspection {
    /// The schemes that it declares, or else the one that its file's name gives it.
    pub schemes: Vec<String>,
    /// The operations that it has an export for.
    pub operations: Vec<&'static str>,
    pub stateless: bool,
    pub asks: Vec<Permission>,
    /// The JSON Schema that its `config` must fit.
    pub config_schema: Option<Value>,
    /// The capabilities that its imports could use.
    pub imports: BTreeSet<&'static str>,
    /// The version of the WIT package that it is built on.
    pub abi: String,
    pub size: usize,
    pub sha256: String,
    /// The full names of the outermost component's imports, in its own order.
    #[serde(skip)]
    pub import_names: Vec<String>,
    /// The full names of the outermost component's exports, in its own order.
    #[serde(skip)]
    pub export_names: Vec<String>,
}

impl Inspection {
    pub fn of(source: &Source, component: &[u8]) -> Result<Self> {
        let declared = Declaration::of(component)?;
        declared.warn_of_unknown_asks(source);

        let names = Names::of(component).map_err(damaged)?;
        names.check_wasi_version()?;
        let abi = abi::version(names.exports.iter().map(String::as_str))?;
        let imports = names.imports.iter().filter_map(|name| import_label(name));

        let mut schemes = declared.schemes;
        if schemes.is_empty() {
            schemes.push(source.stem());
        }

        Ok(Self {
            schemes,
            operations: abi::exported_operations(&names.exports).names(),
            stateless: declared.stateless,
            asks: declared.asks,
            config_schema: declared.config_schema,
            imports: imports.collect(),
            abi,
            size: component.len(),
            sha256: sha256(component),
            import_names: names.imports,
            export_names: names.exports,
        })
    }
}

/// Refuses a component that is built on WASI 0.3. The compiler or the linker would refuse it too,
/// but would blame the first feature or function that it lacks.
pub(crate) fn check_wasi_version(component: &[u8]) -> Result<()> {
    Names::of(component).map_err(damaged)?.check_wasi_version()
}

/// The imports and the exports of the outermost component.
#[derive(Default)]
struct Names {
    imports: Vec<String>,
    exports: Vec<String>,
}

impl Names {
    fn check_wasi_version(&self) -> Result<()> {
        let is_too_new = |name: &&String| name.starts_with("wasi:") && name.contains("@0.3.");
        match self.imports.iter().find(is_too_new) {
            Some(name) => Err(Error::invalid(format!(
                "it imports {}, and this Alcove runs WASI 0.2. Build for wasm32-wasip2",
                truncated(name.clone(), MAX_SHOWN_NAME)
            ))),
            None => Ok(()),
        }
    }

    fn of(component: &[u8]) -> wasmparser::Result<Self> {
        let mut names = Self::default();
        let mut depth = 0;

        for payload in Parser::new(0).parse_all(component) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                Payload::ComponentImportSection(section) if depth == 1 => {
                    for import in section {
                        names.imports.push(import?.name.name.to_owned());
                    }
                }
                Payload::ComponentExportSection(section) if depth == 1 => {
                    for export in section {
                        names.exports.push(export?.name.name.to_owned());
                    }
                }
                _ => {}
            }
        }
        Ok(names)
    }
}
