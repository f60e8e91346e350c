//! The commands that print a line for each of many things.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::output::{self, plain};
use crate::remote::{Remote, as_folder, child};
use alcove_core::resource::{Entry, Error, Kind, Result};

const RESOLVES_AT_ONCE: usize = 32;

pub(super) async fn list(remote: &Remote, uri: &str, long: bool, as_json: bool) -> Result<()> {
    let describe = |entry: Entry| async move {
        // A scheme may have no resolve, and a link no target.
        let mut found = if long {
            remote
                .resolve(&child(&as_folder(uri), &entry.name))
                .await
                .ok()
        } else {
            None
        }
        .unwrap_or_else(|| json!({}));
        (found["name"], found["type"]) = (entry.name.into(), entry.kind.as_str().into());
        found
    };
    let entries: Vec<Value> = stream::iter(remote.list(uri).await?)
        .map(describe)
        .buffered(RESOLVES_AT_ONCE)
        .collect()
        .await;
    let line = |entry: &Value| {
        let name = format!(
            "{}{}",
            plain(&entry["name"]),
            if entry["type"] == Kind::Directory.as_str() {
                "/"
            } else {
                ""
            }
        );
        let or_dash = |field: &str| {
            Some(plain(&entry[field]))
                .filter(|text| !text.is_empty())
                .unwrap_or_else(|| "-".to_owned())
        };
        if long {
            format!("{:>12}  {:<24}  {name}", or_dash("size"), or_dash("mtime"))
        } else {
            name
        }
    };
    if as_json {
        output::json(&entries.into())
    } else {
        output::lines(entries.iter().map(line))
    }
}

/// Each scheme that the host serves, by name.
pub(super) fn served(remote: &Remote) -> Value {
    let mut schemes = json!({ "file": remote.advertised["ahpd.grants"]["file"] });
    schemes["file"]["root"] = "file:///".into();
    for (name, provider) in remote.advertised["ahpd.resourceProviders"]
        .as_object()
        .into_iter()
        .flatten()
    {
        schemes[name] = provider.clone();
    }
    schemes
}

pub(super) fn schemes(remote: &Remote, as_json: bool) -> Result<()> {
    let schemes = served(remote);
    let line = |(name, scheme): (&String, &Value)| {
        format!(
            "{:<11} {:<10} {}",
            format!("{name}:"),
            plain(&scheme["title"]),
            plain(&scheme["operations"])
        )
    };
    if as_json {
        output::json(&schemes)
    } else {
        output::lines(schemes.as_object().into_iter().flatten().map(line))
    }
}

pub(super) async fn watch(remote: &Remote, params: Value, as_json: bool) -> Result<()> {
    let mut watch = remote.watch(params).await?;
    eprintln!("watching; stop with Ctrl-C");
    while let Some(changes) = watch.next().await {
        let entries = changes
            .iter()
            .map(|change| json!({ "uri": change.uri, "type": change.kind }));
        if as_json {
            output::bytes(
                entries
                    .map(|entry| format!("{entry}\n"))
                    .collect::<String>()
                    .as_bytes(),
            )?;
        } else {
            output::lines(
                entries
                    .map(|entry| format!("{:<8}{}", plain(&entry["type"]), plain(&entry["uri"]))),
            )?;
        }
    }
    Err(Error::failed("the host closed the connection"))
}
