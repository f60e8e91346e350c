//! `alcove provider list`, which shows the config's plugins, or the providers that are built in.

use alcove_client::output::{self, plain};
use alcove_core::resource::Result;
use alcove_sandbox::{Source, bundled_providers};
use clap::Args;
use serde_json::{Value, json};

use super::{entries, inspect};
use crate::Plugin;
use crate::cli::config::Locations;

/// What is said of the one provider of ours that is not bundled.
pub(super) const SQLITE_NOTE: &str =
    "sqlite: comes as a file, providers/sqlite.wasm in a release: give its path to `provider add`";

#[derive(Args)]
pub(in crate::cli) struct List {
    /// List the bundled providers, which `add builtin:NAME` installs
    #[arg(long)]
    available: bool,
    #[command(flatten)]
    locations: Locations,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self) -> Result<()> {
        let summaries: Vec<_> = if self.available {
            let summaries = bundled_providers().map(available_summary);
            summaries.collect::<Result<_>>()?
        } else {
            let config = self.locations.load()?;
            config.plugins.iter().map(plugin_summary).collect()
        };

        if self.json {
            return output::json(&summaries.into());
        }
        if self.available {
            output::lines(summaries.iter().map(available_line))?;
            return output::line(SQLITE_NOTE);
        }
        output::lines(summaries.iter().map(plugin_line))
    }
}

fn plugin_summary(plugin: &Plugin) -> Value {
    json!({
        "schemes": entries::schemes(plugin),
        "source": plugin.0.source.to_string(),
        "sha256": plugin.0.sha256,
    })
}

fn plugin_line(summary: &Value) -> String {
    let schemes = plain(&summary["schemes"]);
    let source = plain(&summary["source"]);
    format!("{schemes:<11} {source}")
}

fn available_summary((source, summary): (Source, &str)) -> Result<Value> {
    let (_, inspection) = inspect(&source)?;
    Ok(json!({
        "schemes": inspection.schemes,
        "source": source.to_string(),
        "summary": summary,
        "asks": inspection.asks,
    }))
}

fn available_line(summary: &Value) -> String {
    let source = plain(&summary["source"]);
    format!("{source:<17} {}", plain(&summary["summary"]))
}
