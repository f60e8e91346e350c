//! `alcove provider declare`, which appends a declaration to a built component.
//!
//! A declaration lives in a custom section, which some toolchains cannot write.

use std::fs;
use std::path::PathBuf;

use alcove_client::output;
use alcove_core::fs::read_text;
use alcove_core::resource::{Error, Result};
use alcove_sandbox::{ConfigSchema, Declaration, Inspection, ProviderLimits, Source};
use clap::Args;

use super::inspect;

// The arguments of `alcove provider declare`.
#[derive(Args)]
pub(in crate::cli) struct Declare {
    /// The component, as it was built
    file: String,
    /// A TOML file with `version = 1`, and any of `schemes`, `stateless`, `asks` and
    /// `config_schema`
    declaration: PathBuf,
    /// Where to write the result
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
}

impl Declare {
    pub fn run(self) -> Result<()> {
        let (original, _inspection) = inspect(&Source::from(self.file))?;
        let text = read_text(&self.declaration)?;
        let wasm = Declaration::append_to(&original, text.as_bytes());

        let inspection = validate(&wasm, &Source::File(self.output.clone()))
            .map_err(|error| error.context(self.declaration.display()))?;
        fs::write(&self.output, wasm).map_err(Error::at(&self.output))?;

        output::line(format!(
            "wrote {}, which serves {}",
            self.output.display(),
            inspection.schemes.join(", ")
        ))
    }
}

/// Checks the declaration in `wasm`, and inspects the component as if it were at `destination`.
fn validate(wasm: &[u8], destination: &Source) -> Result<Inspection> {
    let declaration = Declaration::of(wasm)?;
    // A daemon ignores a request that it does not know, but here one is most likely a typo.
    if let Some(unknown) = declaration.unknown_asks.first() {
        return Err(Error::invalid(format!(
            "{unknown:?} is nothing that a plugin can ask for"
        )));
    }
    ConfigSchema::new(
        declaration.config_schema.as_ref(),
        &ProviderLimits::default(),
    )?;
    Inspection::of(destination, wasm)
}
