//! The plugin's own section, which is read without running any of its code.

use serde::Deserialize;
use sha2::{Digest, Sha256};
use wasmparser::{Parser, Payload};

use super::{Permission, Source};
use alcove_core::resource::{Error, Result};

const SECTION: &str = "alcove:plugin";
const CUSTOM_SECTION_ID: u8 = 0;
const VERSION: u32 = 1;
const MAX_SECTION: usize = 16 * 1024;
const MAX_SCHEMES: usize = 16;

/// Unknown keys are left for later versions: they can grant nothing.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Declaration {
    version: u32,
    #[serde(default)]
    pub schemes: Vec<String>,
    #[serde(default)]
    pub stateless: bool,
    /// Once parsed, only the asks that this release does not know are left here.
    #[serde(default, rename = "asks")]
    pub unknown_asks: Vec<String>,
    #[serde(skip)]
    pub asks: Vec<Permission>,
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn check_pin(pin: &str, digest: &str) -> Result<()> {
    if pin
        .trim_start_matches("sha256:")
        .eq_ignore_ascii_case(digest)
    {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "its sha256 is {digest}, not {pin}: fetch it again, or change the pin"
    )))
}

impl Declaration {
    /// Also refuses what is no component at all.
    pub fn of(component: &[u8]) -> Result<Self> {
        const BUILD: &str =
            "build it with `cargo build --target wasm32-wasip2` or `cargo component build`";
        if Parser::is_core_wasm(component) {
            return Err(Error::invalid(format!(
                "it is a core module, not a component: {BUILD}"
            )));
        }
        if !Parser::is_component(component) {
            return Err(Error::invalid(format!(
                "it is not a WebAssembly component: {BUILD}"
            )));
        }
        // The last counts, so that one which is appended replaces what the compiler wrote.
        let mut last = None;
        for payload in Parser::new(0).parse_all(component) {
            if let Payload::CustomSection(section) = payload.map_err(damaged)?
                && section.name() == SECTION
            {
                last = Some(section.data());
            }
        }
        last.map_or_else(|| Ok(Self::default()), Self::parse)
            .map_err(|error| error.context(format!("its {SECTION} section")))
    }

    /// The component with this as its section.
    pub fn append_to(component: &[u8], section: &[u8]) -> Vec<u8> {
        let named = [&with_length(SECTION.as_bytes()), section].concat();
        [component, &[CUSTOM_SECTION_ID], &with_length(&named)].concat()
    }

    fn parse(section: &[u8]) -> Result<Self> {
        if section.len() > MAX_SECTION {
            return Err(Error::invalid(format!(
                "it is larger than {MAX_SECTION} bytes"
            )));
        }
        let mut declared: Self =
            toml::from_slice(section).map_err(|error| Error::invalid(error.message()))?;
        if declared.version != VERSION {
            let version = declared.version;
            return Err(Error::invalid(format!(
                "it has version {version}, and this Alcove reads {VERSION}: upgrade Alcove"
            )));
        }
        if declared.schemes.len() > MAX_SCHEMES {
            return Err(Error::invalid(format!(
                "it declares more than {MAX_SCHEMES} schemes"
            )));
        }
        for text in std::mem::take(&mut declared.unknown_asks) {
            match Permission::parse(&text)? {
                Some(ask) => declared.asks.push(ask),
                None => declared.unknown_asks.push(text),
            }
        }
        Ok(declared)
    }

    /// The plugin may be built for a later release, and work without what this one cannot grant.
    pub fn warn_of_unknown_asks(&self, source: &Source) {
        if !self.unknown_asks.is_empty() {
            let asks = &self.unknown_asks;
            tracing::warn!(
                "the plugin {source} asks for {asks:?}, which this Alcove does not know and does not grant"
            );
        }
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("it is damaged ({cause}): build or fetch it again"))
}

/// Behind their length, in LEB128.
fn with_length(bytes: &[u8]) -> Vec<u8> {
    let (mut rest, mut encoded) = (bytes.len(), Vec::new());
    while rest >= 0x80 {
        encoded.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    encoded.push(rest as u8);
    encoded.extend(bytes);
    encoded
}
