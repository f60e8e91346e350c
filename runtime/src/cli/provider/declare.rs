//! `alcove provider declare`, for the toolchains that cannot write a custom section.

use std::path::PathBuf;

use clap::Args;

use crate::cli::output;
use crate::resource::{Error, Result, read_text};
use crate::sandbox::{Inspection, Source};

const CUSTOM_SECTION_ID: u8 = 0;

#[derive(Args)]
pub(in crate::cli) struct Declare {
    /// The component, as it was built
    file: String,
    /// A TOML file with `version = 1`, and any of `schemes`, `stateless` and `asks`
    declaration: PathBuf,
    /// Where to write the result
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
}

impl Declare {
    pub fn run(self) -> Result<()> {
        let (wasm, _) = super::inspect(&self.file.into())?;
        let section = with_length(
            &[&with_length(Inspection::SECTION.as_bytes()), read_text(&self.declaration)?.as_bytes()].concat(),
        );
        let wasm = [&wasm[..], &[CUSTOM_SECTION_ID], &section].concat();
        let found = Inspection::of(&Source::File(self.output.clone()), &wasm)
            .map_err(|error| error.context(self.declaration.display()))?;
        std::fs::write(&self.output, wasm).map_err(Error::at(&self.output))?;
        output::line(format!("wrote {}, which serves {}", self.output.display(), found.schemes.join(", ")))
    }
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
