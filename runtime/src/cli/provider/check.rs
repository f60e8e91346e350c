//! `alcove provider check`, which runs the behaviour suite against a component.
//!
//! The component is served by a host of its own, on loopback, whose data is in a scratch directory.

use std::io;
use std::path::{Path, PathBuf};

use alcove_client::output;
use alcove_client::suite::{self, Subject, Verdict};
use alcove_core::fs::real_path;
use alcove_core::resource::{Error, Result, Shape, Uri};
use alcove_sandbox::{Inspection, Source};
use alcove_storage::access::new_token;
use clap::Args;
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::config_values::ConfigValues;
use super::entries::Entries;
use super::inspect;
use super::stand_ins::{self, Seed, scheme_of};
use crate::cli::listener::listen;
use crate::host::{CommandOptions, Purpose};
use crate::{Host, Plugin};

/// The case that makes the plainest write. If it fails, every other that writes will too.
const PLAIN_WRITE_CASE: &str = "bytes_come_back_as_written";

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
    /// Set a key of its config, such as root=home:///
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Copy a file or a directory to a URI first, such as home:///a.zip for the caller's Home
    #[arg(long, num_args = 2, value_names = ["PATH", "URI"])]
    seed: Vec<String>,
    /// The directory to write in, for a provider whose root cannot be written
    #[arg(long, value_name = "URI")]
    write_under: Vec<String>,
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
        self.check_uris(&schemes)?;
        let seeds = Seed::parse_all(&self.seed)?;

        let host = start_host(&plugin, &seeds, scratch.path()).await?;
        self.prepare_data(&host, &plugin, &seeds).await?;
        let token = new_token()?;
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(io_failure)?;
        let address = listener.local_addr().map_err(io_failure)?;
        let listening = listen(listener, host.router(&token), None, host.limits().clone());
        let _listening = AbortOnDropHandle::new(tokio::spawn(listening));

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
        let mut values = ConfigValues::new(inspection, settings.config, &settings.limits)?;
        values.set_from_flags(&self.set)?;
        let asks = values.resolve_asks()?;
        settings.config = values.config;

        for (index, ask) in asks.iter().enumerate() {
            if !settings.allow.covers(ask) {
                let unused_path = scratch.join(format!("mount-{index}"));
                settings.allow.add_stand_in(ask, &unused_path)?;
            }
        }
        Ok(Plugin(settings))
    }

    /// Refuses a URI of the flags that would never be used.
    fn check_uris(&self, schemes: &[String]) -> Result<()> {
        for uri in self.sample.iter().chain(&self.write_under) {
            if !schemes.iter().any(|scheme| has_scheme(uri, scheme)) {
                let schemes = schemes.join(", ");
                return Err(Error::invalid(format!(
                    "{uri} is not of its schemes, {schemes}"
                )));
            }
        }

        for scheme in schemes {
            if of_scheme(&self.write_under, scheme).len() > 1 {
                return Err(Error::invalid(format!(
                    "--write-under is given twice for {scheme}:, so choose one"
                )));
            }
        }
        Ok(())
    }

    /// Writes the seeds, and makes the directories that the plugin and the suite count on.
    async fn prepare_data(&self, host: &Host, plugin: &Plugin, seeds: &[Seed]) -> Result<()> {
        let session = host.operator();
        for seed in seeds {
            seed.write(&session).await?;
        }
        stand_ins::make_granted_roots(&session, plugin).await;

        for directory in &self.write_under {
            let directory = Uri::parse(directory)?;
            if host.shape(directory.scheme()) == Shape::Records {
                return Err(Error::invalid(
                    "a scheme of records has no directories, so leave out --write-under",
                ));
            }
            stand_ins::make_directory(&session, &directory).await?;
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
            if let Some(advice) = self.advice(&scheme, &verdicts) {
                // With `--json`, stdout has nothing but the report.
                if self.json {
                    eprintln!("{advice}");
                } else {
                    output::line(advice)?;
                }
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

    /// Returns what the verdicts do not show by themselves: that a flag may be missing.
    fn advice(&self, scheme: &str, verdicts: &[Verdict]) -> Option<String> {
        let cannot_write = |it: &Verdict| it.case == PLAIN_WRITE_CASE && it.outcome == "fail";
        if verdicts.iter().any(cannot_write) && of_scheme(&self.write_under, scheme).is_empty() {
            return Some(format!(
                "{scheme}: if it is writable only below some path, name that with --write-under"
            ));
        }

        let proves_reading = |it: &Verdict| it.has_read && it.outcome == "pass";
        if count(verdicts, "fail") == 0 && !verdicts.iter().any(proves_reading) {
            return Some(format!(
                "{scheme}: this proved nothing, since no resource was read: name one with \
                 --sample, and give it its data with --seed or --config"
            ));
        }
        None
    }

    fn subject(&self, scheme: &str, shape: Shape) -> Subject {
        let root = match shape {
            Shape::Tree => format!("{scheme}:///"),
            Shape::Records => format!("{scheme}://"),
        };
        Subject {
            root,
            is_records: shape == Shape::Records,
            samples: of_scheme(&self.sample, scheme),
            write_under: of_scheme(&self.write_under, scheme).pop(),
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

async fn start_host(plugin: &Plugin, seeds: &[Seed], scratch: &Path) -> Result<Host> {
    let options = CommandOptions {
        purpose: Purpose::CheckProvider,
        compile_in_child: true,
        ..CommandOptions::default()
    };
    let mut builder = Host::builder()
        .data_dir(scratch.join("data"))
        .plugin(plugin.clone())
        .options(options);
    for stand_in in stand_ins::plugins_for(plugin, seeds) {
        builder = builder.plugin(stand_in);
    }
    builder.build().await
}

fn has_scheme(uri: &str, scheme: &str) -> bool {
    scheme_of(uri).eq_ignore_ascii_case(scheme)
}

/// Returns those of `uris` that have `scheme`.
fn of_scheme(uris: &[String], scheme: &str) -> Vec<String> {
    let matching = uris.iter().filter(|uri| has_scheme(uri, scheme));
    matching.cloned().collect()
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
