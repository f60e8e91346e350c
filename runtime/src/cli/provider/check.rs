//! `alcove provider check`

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::entries::Entries;
use crate::cli::listener;
use crate::host::{CommandOptions, Purpose};
use crate::{Host, Plugin};
use alcove_client::output;
use alcove_client::suite::{self, Subject};
use alcove_core::resource::{Error, Result, Shape};
use alcove_sandbox::{Inspection, Mount, Permission, Source};
use alcove_storage::access::{Folders, new_token};

#[derive(Args)]
pub(in crate::cli) struct Check {
    /// A .wasm file, or builtin:NAME
    file: String,
    /// A URI that it must be able to read
    #[arg(long, value_name = "URI")]
    sample: Vec<String>,
    /// The JSON of a valid record, for a scheme of records
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<serde_json::Map<String, Value>>(text))]
    record: Option<serde_json::Map<String, Value>>,
    /// Take its config, limits and grants from the entry for its scheme in this file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub async fn run(self) -> Result<()> {
        let source = Source::from(self.file.clone());
        let (found, scratch) = (
            super::inspect(&source)?.1,
            tempfile::tempdir().map_err(Error::failed)?,
        );
        let plugin = self.plugin(source, &found, scratch.path())?;
        let (schemes, mut builder) = (
            plugin.0.scheme.clone(),
            Host::builder()
                .data_dir(scratch.path().join("data"))
                .plugin(plugin),
        );
        builder = builder.options(CommandOptions {
            purpose: Purpose::CheckProvider,
            compile_in_child: true,
            ..CommandOptions::default()
        });
        let (host, token) = (builder.build().await?, new_token()?);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0")
            .await
            .map_err(Error::failed)?;
        let url = format!(
            "ws://{}/?tkn={token}",
            listener.local_addr().map_err(Error::failed)?
        );
        let _listening = AbortOnDropHandle::new(tokio::spawn(listener::listen(
            listener,
            host.router(&token),
            None,
            host.limits().clone(),
        )));
        let is_of = |sample: &str, scheme: &str| {
            sample
                .split(':')
                .next()
                .is_some_and(|given| given.eq_ignore_ascii_case(scheme))
        };
        if let Some(stray) = self
            .sample
            .iter()
            .find(|sample| !schemes.iter().any(|scheme| is_of(sample, scheme)))
        {
            return Err(Error::invalid(format!(
                "the sample {stray} is not of its schemes, {}",
                schemes.join(", ")
            )));
        }

        let (mut report, mut failures) = (json!({}), 0);
        for scheme in schemes {
            let is_records = host.shape(&scheme) == Shape::Records;
            let (root, samples) = (
                format!("{scheme}://{}", if is_records { "" } else { "/" }),
                self.sample.iter().filter(|sample| is_of(sample, &scheme)),
            );
            let verdicts = suite::run(
                &url,
                Subject {
                    root,
                    is_records,
                    samples: samples.cloned().collect(),
                    record: self.record.clone().map(Value::from),
                },
            )
            .await?;
            let count = |outcome| {
                verdicts
                    .iter()
                    .filter(|verdict| verdict.outcome == outcome)
                    .count()
            };
            if !self.json {
                output::lines(verdicts.iter().map(|verdict| {
                    format!(
                        "{:<8}{:<50}{}",
                        verdict.outcome,
                        verdict.case.replace('_', " "),
                        verdict.reason
                    )
                }))?;
                output::line(format!(
                    "{scheme}: {} passed, {} failed, {} skipped",
                    count("pass"),
                    count("fail"),
                    count("skipped")
                ))?;
            }
            failures += count("fail");
            report[scheme] = json!(verdicts);
        }
        self.json.then(|| output::json(&report)).transpose()?;
        if failures > 0 {
            Err(Error::failed(format!("{failures} of the cases failed")))
        } else {
            Ok(())
        }
    }

    /// What it asks for is granted only where the scratch directory can stand in for it.
    fn plugin(&self, source: Source, found: &Inspection, scratch: &Path) -> Result<Plugin> {
        let mut plugin = Plugin::new(source.clone());
        if let Some(file) = &self.config {
            let mut entries = Entries::open(file.clone())?;
            let same_file = entries.plugins.iter().position(|entry| {
                entry.0.source.file().map(alcove_core::fs::real_path)
                    == source.file().map(alcove_core::fs::real_path)
            });
            let index = found
                .schemes
                .iter()
                .find_map(|scheme| entries.serving(scheme))
                .or(same_file);
            plugin = entries.plugins.swap_remove(index.ok_or_else(|| {
                Error::not_found(format!("{} has no entry for it", file.display()))
            })?);
            (plugin.0.source, plugin.0.sha256) = (source, None);
        }
        if plugin.0.scheme.is_empty() {
            plugin.0.scheme = found.schemes.clone();
        }
        let allow = &mut plugin.0.allow;
        (allow.home, allow.caller_home) = (
            true,
            allow.caller_home || found.asks.contains(&Permission::CallerHome),
        );
        for (index, ask) in found.asks.iter().enumerate() {
            match ask {
                _ if allow.covers(ask) => {}
                Permission::Team(name) => {
                    _ = allow.teams.insert(
                        name.clone(),
                        Folders {
                            reads: Vec::new(),
                            writes: vec![".".to_owned()],
                        },
                    )
                }
                Permission::Dir { guest, write } => {
                    let host = scratch.join(format!("mount-{index}"));
                    std::fs::create_dir(&host).map_err(Error::at(&host))?;
                    allow.dirs.push(Mount {
                        host,
                        guest: guest.clone(),
                        write: *write,
                    });
                }
                _ => {}
            }
        }
        Ok(plugin)
    }
}
