//! The custom section in which a plugin declares its schemes and what it asks for.

use std::mem;

use alcove_core::resource::{Error, Reason, Result};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::{BinaryReaderError, Parser, Payload};

use crate::guest::Permission;
use crate::source::Source;

/// The name of the section.
const SECTION: &str = "alcove:plugin";

/// The version of the section's format that this release reads.
const VERSION: u32 = 1;

/// The largest section, in bytes. It is parsed in the daemon, before anybody trusts the plugin.
const MAX_SECTION: usize = 16 * 1024;

/// The most schemes that one plugin may declare. The host describes each to every client.
const MAX_SCHEMES: usize = 16;

/// The advice for a file that is no component.
const HOW_TO_BUILD: &str =
    "build it with `cargo build --target wasm32-wasip2` or `cargo component build`";

/// What a plugin says of itself. Unknown keys are left for later versions, since they can grant
/// nothing.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Declaration {
    version: u32,
    #[serde(default)]
    pub schemes: Vec<String>,
    /// Whether it keeps nothing between calls, so that several instances can serve it.
    #[serde(default)]
    pub stateless: bool,
    /// Whether a query reads only the resource that it is on, and what is below that.
    #[serde(default)]
    pub local_queries: bool,
    /// What it asks for that this release does not know. Serde puts every ask here, and parsing
    /// then moves the known ones out.
    #[serde(default, rename = "asks")]
    pub unknown_asks: Vec<String>,
    #[serde(skip)]
    pub asks: Vec<Permission>,
    /// The JSON Schema that its `config` must fit.
    #[serde(default, deserialize_with = "json_in_string")]
    pub config_schema: Option<Value>,
}

fn json_in_string<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    let text = String::deserialize(deserializer)
        .map_err(|_| D::Error::custom("config_schema must be a string that holds JSON"))?;
    serde_json::from_str(&text)
        .map(Some)
        .map_err(|error| D::Error::custom(format!("config_schema is not JSON: {error}")))
}

impl Declaration {
    /// Returns the declaration of `component`, which is empty if it has no section. This also
    /// refuses bytes that are no component at all.
    pub fn of(component: &[u8]) -> Result<Self> {
        if Parser::is_core_wasm(component) {
            return Err(Error::invalid(format!(
                "it is a core module, not a component: {HOW_TO_BUILD}"
            )));
        }
        if !Parser::is_component(component) {
            return Err(Error::invalid(format!(
                "it is not a WebAssembly component: {HOW_TO_BUILD}"
            )));
        }

        let Some(section) = last_section(component).map_err(damaged)? else {
            return Ok(Self::default());
        };
        Self::parse(section).map_err(|error| error.context(format!("its {SECTION} section")))
    }

    /// Returns `component` with `section` as its declaration.
    pub fn append_to(component: &[u8], section: &[u8]) -> Vec<u8> {
        let section = CustomSection {
            name: SECTION.into(),
            data: section.into(),
        };
        let mut bytes = component.to_vec();
        section.append_to_component(&mut bytes);
        bytes
    }

    /// Logs what it asks for that this release does not know. That is no error, since the plugin
    /// may be built for a later release and still work without it.
    pub(crate) fn warn_of_unknown_asks(&self, source: &Source) {
        let asks = &self.unknown_asks;
        if !asks.is_empty() {
            tracing::warn!(
                "the plugin {source} asks for {asks:?}, which this Alcove does not know and does \
                 not grant"
            );
        }
    }

    fn parse(section: &[u8]) -> Result<Self> {
        if section.len() > MAX_SECTION {
            let error = Error::invalid(format!("it is larger than {MAX_SECTION} bytes"));
            return Err(error.with_reason(Reason::TooLarge));
        }
        let mut declared: Self = toml::from_slice(section)
            .map_err(|error| Error::invalid(error.message()).with_source(error))?;

        let version = declared.version;
        if version != VERSION {
            return Err(Error::invalid(format!(
                "it has version {version}, and this Alcove reads {VERSION}: upgrade Alcove"
            )));
        }
        if declared.schemes.len() > MAX_SCHEMES {
            return Err(Error::invalid(format!(
                "it declares more than {MAX_SCHEMES} schemes"
            )));
        }

        for text in mem::take(&mut declared.unknown_asks) {
            match Permission::parse(&text)? {
                Some(permission) => declared.asks.push(permission),
                None => declared.unknown_asks.push(text),
            }
        }
        Ok(declared)
    }
}

/// Returns the last section of our name. That one counts, so that a section which is appended
/// replaces what the compiler wrote.
fn last_section(component: &[u8]) -> wasmparser::Result<Option<&[u8]>> {
    let mut last = None;
    for payload in Parser::new(0).parse_all(component) {
        if let Payload::CustomSection(section) = payload?
            && section.name() == SECTION
        {
            last = Some(section.data());
        }
    }
    Ok(last)
}

/// Returns the error for a component that cannot be parsed.
pub(crate) fn damaged(cause: BinaryReaderError) -> Error {
    Error::invalid(format!("it is damaged ({cause}): build or fetch it again")).with_source(cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    #[test]
    fn an_appended_section_replaces_the_one_before() {
        let first = Declaration::append_to(EMPTY_COMPONENT, b"version = 1\nschemes = ['old']");
        // The comment makes the section's length take more than one byte.
        let section = format!("version = 1\nschemes = ['new'] #{}", "x".repeat(200));

        let second = Declaration::append_to(&first, section.as_bytes());

        assert_eq!(Declaration::of(&second).unwrap().schemes, ["new"]);
    }
}
