//! `alcove provider check`, which runs the behaviour suite against a component.
//!
//! The component is served by a host of its own, on loopback, whose data is in a scratch directory.

use std::io;
use std::path::{Path, PathBuf};

use alcove_client::output;
use alcove_client::suite::{self, Subject, Verdict};
use alcove_core::fs::real_path;
use alcove_core::resource::{Error, Result, Shape};
use alcove_sandbox::{Inspection, Source};
use alcove_storage::access::new_token;
use clap::Args;
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::entries::Entries;
use super::inspect;
use crate::cli::listener::listen;
use crate::host::{CommandOptions, Purpose};
use crate::{Host, Plugin};

#[derive(Args)]
pub(in crate::cli) struct Check {
    /// A .wasm file, or builtin:NAME
    file: String,
    /// A URI that it must be able to read
    #[arg(long, value_name = "URI")]
    sample: Vec<String>,
    /// The JSON of a valid record, for a scheme of records
    #[arg(long, value_name = "JSON", value_parser = parse_record)]
    record: Option<Map<String, Value>>,
    /// Take its config, limits and grants from the entry for its scheme in this file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_record(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

impl Check {
    pub async fn run(self) -> Result<()> {
        let source = Source::from(self.file.clone());
        let (_, inspection) = inspect(&source)?;
        let scratch = tempfile::tempdir().map_err(io_failure)?;
        let plugin = self.plugin(source, &inspection, scratch.path())?;
        let schemes = plugin.0.scheme.clone();

        let host = start_host(plugin, scratch.path()).await?;
        let token = new_token()?;
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(io_failure)?;
        let address = listener.local_addr().map_err(io_failure)?;
        let listening = listen(listener, host.router(&token), None, host.limits().clone());
        let _listening = AbortOnDropHandle::new(tokio::spawn(listening));

        self.check_samples(&schemes)?;
        let url = format!("ws://{address}/?tkn={token}");
        self.run_suite(&host, &url, schemes).await
    }

    /// Returns the plugin to check. What it asks for is granted only where `scratch` can stand in
    /// for the real thing.
    fn plugin(&self, source: Source, inspection: &Inspection, scratch: &Path) -> Result<Plugin> {
        let plugin = match &self.config {
            Some(file) => configured_plugin(file, source, inspection)?,
            None => Plugin::new(source),
        };
        let Plugin(mut settings) = plugin.allow_home();

        if settings.scheme.is_empty() {
            settings.scheme = inspection.schemes.clone();
        }
        for (index, ask) in inspection.asks.iter().enumerate() {
            if !settings.allow.covers(ask) {
                let unused_path = scratch.join(format!("mount-{index}"));
                settings.allow.add_stand_in(ask, &unused_path)?;
            }
        }
        Ok(Plugin(settings))
    }

    /// Refuses a sample that is of none of `schemes`, and so would never be read.
    fn check_samples(&self, schemes: &[String]) -> Result<()> {
        for sample in &self.sample {
            if !schemes.iter().any(|scheme| has_scheme(sample, scheme)) {
                return Err(Error::invalid(format!(
                    "the sample {sample} is not of its schemes, {}",
                    schemes.join(", ")
                )));
            }
        }
        Ok(())
    }

    /// Runs the suite on each scheme and prints the verdicts. It fails if any case did.
    async fn run_suite(&self, host: &Host, url: &str, schemes: Vec<String>) -> Result<()> {
        let mut report = Map::new();
        let mut failures = 0;

        for scheme in schemes {
            let subject = self.subject(&scheme, host.shape(&scheme));
            let verdicts = suite::run(url, subject).await?;
            if !self.json {
                print_verdicts(&scheme, &verdicts)?;
            }
            failures += count(&verdicts, "fail");
            report.insert(scheme, json!(verdicts));
        }

        if self.json {
            output::json(&Value::Object(report))?;
        }
        if failures > 0 {
            return Err(Error::failed(format!("{failures} of the cases failed")));
        }
        Ok(())
    }

    fn subject(&self, scheme: &str, shape: Shape) -> Subject {
        let root = match shape {
            Shape::Tree => format!("{scheme}:///"),
            Shape::Records => format!("{scheme}://"),
        };
        let mut samples = self.sample.clone();
        samples.retain(|sample| has_scheme(sample, scheme));

        Subject {
            root,
            is_records: shape == Shape::Records,
            samples,
            record: self.record.clone().map(Value::Object),
        }
    }
}

/// Returns the component's entry in the config `file`, with `source` in the place of its own. That
/// is the entry which serves one of its schemes, or else the one which names its file.
fn configured_plugin(file: &Path, source: Source, inspection: &Inspection) -> Result<Plugin> {
    let mut entries = Entries::open(file.to_owned())?;

    let mut schemes = inspection.schemes.iter();
    let by_scheme = schemes.find_map(|scheme| entries.serving(scheme));
    let real_file = source.file().map(real_path);
    let by_file = entries
        .plugins
        .iter()
        .position(|entry| entry.source().file().map(real_path) == real_file);
    let Some(index) = by_scheme.or(by_file) else {
        let file = file.display();
        return Err(Error::not_found(format!("{file} has no entry for it")));
    };

    let mut plugin = entries.plugins.swap_remove(index);
    plugin.0.source = source;
    plugin.0.sha256 = None;
    Ok(plugin)
}

async fn start_host(plugin: Plugin, scratch: &Path) -> Result<Host> {
    let options = CommandOptions {
        purpose: Purpose::CheckProvider,
        compile_in_child: true,
        ..CommandOptions::default()
    };
    Host::builder()
        .data_dir(scratch.join("data"))
        .plugin(plugin)
        .options(options)
        .build()
        .await
}

fn has_scheme(uri: &str, scheme: &str) -> bool {
    let given = uri.split(':').next().unwrap_or_default();
    given.eq_ignore_ascii_case(scheme)
}

fn print_verdicts(scheme: &str, verdicts: &[Verdict]) -> Result<()> {
    for verdict in verdicts {
        let case = verdict.case.replace('_', " ");
        output::line(format!(
            "{:<8}{case:<50}{}",
            verdict.outcome, verdict.reason
        ))?;
    }

    let passed = count(verdicts, "pass");
    let failed = count(verdicts, "fail");
    let skipped = count(verdicts, "skipped");
    output::line(format!(
        "{scheme}: {passed} passed, {failed} failed, {skipped} skipped"
    ))
}

fn count(verdicts: &[Verdict], outcome: &str) -> usize {
    let matching = verdicts.iter().filter(|verdict| verdict.outcome == outcome);
    matching.count()
}

fn io_failure(error: io::Error) -> Error {
    Error::failed(&error).with_source(error)
}
