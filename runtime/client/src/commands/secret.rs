//! `alcovectl secret`, which sets and removes a person's own credential for a provider.

use std::io::{self, IsTerminal, Read};

use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use clap::Subcommand;

use super::Format;
use crate::endpoint::Endpoint;
use crate::output::{self, plain};

/// The most bytes that are read from stdin. The host refuses a secret long before that.
const MAX_INPUT: u64 = 64 * 1024;

#[derive(Subcommand)]
pub(super) enum SecretCommand {
    /// Set your own credential for a scheme, from stdin; it can never be read back
    #[command(after_help = "Example:
  alcovectl secret set forge < my-token.txt")]
    Set { scheme: String },
    /// Remove your credential for a scheme
    Rm { scheme: String },
}

pub(super) async fn run(endpoint: &Endpoint, command: SecretCommand, format: Format) -> Result<()> {
    let remote = endpoint.connect().await?;
    remote.require_secrets()?;
    match command {
        SecretCommand::Set { scheme } => {
            let secret = blocking(read_secret).await?;
            let answer = remote.set_secret(name_of(&scheme), &secret).await?;
            match format {
                Format::Text => output::line(format!(
                    "set; it is sent on your calls alone, to {}",
                    plain(&answer["origins"])
                )),
                Format::Json => output::json(&answer),
            }
        }
        SecretCommand::Rm { scheme } => remote.remove_secret(name_of(&scheme)).await,
    }
}

/// A scheme may be given as its root, such as `forge:` or `forge:///`.
fn name_of(scheme: &str) -> &str {
    scheme.trim_end_matches([':', '/'])
}

/// At a terminal, what is typed is not shown.
fn read_secret() -> Result<String> {
    let read = if io::stdin().is_terminal() {
        rpassword::prompt_password("Secret: ")
    } else {
        io::read_to_string(io::stdin().take(MAX_INPUT))
    };
    let text = read.map_err(|error| Error::io("stdin", error))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}
