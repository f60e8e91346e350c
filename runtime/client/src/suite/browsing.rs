//! The cases that only read.

use super::{Outcome, Stop, Trial, cases, refused, require};
use crate::remote::child;
use alcove_core::resource::ErrorKind::NotFound;
use alcove_core::resource::Kind;

/// A provider may have no end of directories.
const MAX_VISITS: usize = 200;

cases! {
    each_sample_is_read: "get",
    what_is_missing_is_not_found: "get",
    what_is_listed_can_be_read: "list",
}

/// Reads a file, and holds it against what resolve says.
async fn visit(trial: &Trial, uri: &str) -> Outcome {
    let size = trial
        .remote
        .read(uri)
        .await
        .map_err(|error| error.context(format_args!("{uri} cannot be read")))?
        .data
        .len();
    if !trial.has("resolve") {
        return Ok(());
    }
    let found = trial.remote.resolve(uri).await?;
    require(
        found["type"] == "file" && (found["size"].is_null() || found["size"] == size),
        format!("{uri} has {size} bytes, but resolves as {found}"),
    )
}

async fn each_sample_is_read(trial: &Trial) -> Outcome {
    for sample in &trial.subject.samples {
        visit(trial, sample).await?;
    }
    if trial.subject.samples.is_empty() {
        Err(Stop::Skip("no --sample URI was given".to_owned()))
    } else {
        Ok(())
    }
}

async fn what_is_missing_is_not_found(trial: &Trial) -> Outcome {
    let read = trial.remote.read(&trial.uri("none")).await;
    if read.is_ok() && !trial.has("put") && !trial.has("list") {
        return Err(Stop::Skip("it makes something of any URI".to_owned()));
    }
    refused("a read of what is not there", read, NotFound)?;
    if trial.has("resolve") {
        refused(
            "a resolve of what is not there",
            trial.remote.resolve(&trial.uri("none")).await,
            NotFound,
        )?;
    }
    Ok(())
}

async fn what_is_listed_can_be_read(trial: &Trial) -> Outcome {
    let (mut waiting, mut visits) = (vec![trial.subject.root.clone()], 0);
    while let Some(directory) = waiting.pop() {
        let entries = trial
            .remote
            .list(&directory)
            .await
            .map_err(|error| error.context(format_args!("{directory} cannot be listed")))?;
        for entry in entries.into_iter().take(MAX_VISITS - visits) {
            let uri = child(&directory, &entry.name);
            visits += 1;
            if entry.kind == Kind::Directory {
                waiting.push(uri)
            } else {
                visit(trial, &uri).await?
            }
        }
    }
    if visits == 0 {
        Err(Stop::Skip("it lists nothing".to_owned()))
    } else {
        Ok(())
    }
}
