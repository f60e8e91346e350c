//! `alcove provider declare`, for the toolchains that cannot write a custom section.

use std::path::PathBuf;

use clap::Args;

use alcove_client::output;
use alcove_core::fs::read_text;
use alcove_core::resource::{Error, Result};
use alcove_sandbox::{Declaration, Inspection, Source};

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
        let wasm = Declaration::append_to(&wasm, read_text(&self.declaration)?.as_bytes());
        // A daemon passes over what it does not know, but here it is most likely a slip.
        let declared =
            Declaration::of(&wasm).map_err(|error| error.context(self.declaration.display()))?;
        if let Some(ask) = declared.unknown_asks.first() {
            let file = self.declaration.display();
            return Err(Error::invalid(format!(
                "{file}: {ask:?} is nothing that a plugin can ask for"
            )));
        }
        let found = Inspection::of(&Source::File(self.output.clone()), &wasm)
            .map_err(|error| error.context(self.declaration.display()))?;
        std::fs::write(&self.output, wasm).map_err(Error::at(&self.output))?;
        output::line(format!(
            "wrote {}, which serves {}",
            self.output.display(),
            found.schemes.join(", ")
        ))
    }
}
