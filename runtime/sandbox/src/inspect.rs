//! What a component is, learnt without compiling or running it.

use std::collections::BTreeSet;

use serde::Serialize;
use wasmparser::{Parser, Payload};

use super::abi::{self, INTERFACES, PACKAGE};
use super::declaration::{Declaration, damaged};
use super::{Permission, Source, sha256};
use alcove_core::resource::{Operations, Result};

#[derive(Debug, Serialize)]
pub struct Inspection {
    pub schemes: Vec<String>,
    pub operations: Vec<&'static str>,
    pub stateless: bool,
    pub asks: Vec<Permission>,
    /// The capabilities that its imports could use.
    pub imports: BTreeSet<&'static str>,
    pub abi: String,
    pub size: usize,
    pub sha256: String,
    #[serde(skip)]
    pub import_names: Vec<String>,
    #[serde(skip)]
    pub export_names: Vec<String>,
}

impl Inspection {
    pub fn of(source: &Source, component: &[u8]) -> Result<Self> {
        let declared = Declaration::of(component)?;
        declared.warn_of_unknown_asks(source);
        let Declaration {
            schemes,
            stateless,
            asks,
            ..
        } = declared;
        let (imports, exports) = names(component)?;
        let abi = abi::version(exports.iter().copied())?;
        let exported = |interface: &str| {
            exports
                .iter()
                .any(|name| name.starts_with(&format!("{PACKAGE}/{interface}@")))
        };
        let operations: Operations = INTERFACES
            .iter()
            .filter(|(_, interface)| exported(interface))
            .map(|(operation, _)| *operation)
            .collect();
        Ok(Self {
            schemes: if schemes.is_empty() {
                vec![source.stem()]
            } else {
                schemes
            },
            operations: operations.names(),
            stateless,
            asks,
            import_names: imports.iter().map(|name| name.to_string()).collect(),
            export_names: exports.iter().map(|name| name.to_string()).collect(),
            imports: imports.into_iter().filter_map(capability).collect(),
            abi,
            size: component.len(),
            sha256: sha256(component),
        })
    }
}

/// The imports and exports of the outermost component.
fn names(component: &[u8]) -> Result<(Vec<&str>, Vec<&str>)> {
    let (mut imports, mut exports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(component) {
        match payload.map_err(damaged)? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    imports.push(import.map_err(damaged)?.name.name);
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exports.push(export.map_err(damaged)?.name.name);
                }
            }
            _ => {}
        }
    }
    Ok((imports, exports))
}

fn capability(import: &str) -> Option<&'static str> {
    let known = [
        ("alcove:provider/files@", "files"),
        ("alcove:private/", "private (never granted)"),
        ("wasi:filesystem/", "dirs"),
        ("wasi:cli/environment@", "env"),
        ("wasi:http/", "http"),
        ("wasi:sockets/", "sockets (never granted)"),
    ];
    known
        .into_iter()
        .find(|(prefix, _)| import.starts_with(prefix))
        .map(|(_, name)| name)
}
