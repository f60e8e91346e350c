//! The cases for a scheme of records that can be written.

use serde_json::{Value, json};

use super::{Outcome, Stop, Trial, cases, refused, require};
use alcove_core::resource::ErrorKind::{Conflict, Exists, Invalid, NotFound};
use alcove_core::resource::{ChangeKind, Result};

cases! {
    a_record_comes_back_as_json: "put",
    a_write_to_the_root_makes_a_record_once: "put",
    a_body_that_is_no_object_is_refused: "put",
    conditions_leave_the_record_alone: "put resolve",
    a_deleted_record_is_gone: "put delete",
    a_watch_reports_a_record: "put watch",
}

fn body(trial: &Trial) -> Value {
    trial.subject.record.clone().unwrap_or_else(|| json!({}))
}

async fn write(trial: &Trial, options: Value) -> Result<()> {
    trial
        .remote
        .write(&trial.uri("r"), body(trial).to_string().as_bytes(), options)
        .await
}

async fn make(trial: &Trial) -> Outcome {
    match write(trial, json!({})).await {
        Err(error) if error.is(Invalid) && trial.subject.record.is_none() => Err(Stop::Skip(
            format!("give a valid record with --record: {error}"),
        )),
        made => Ok(made?),
    }
}

async fn a_record_comes_back_as_json(trial: &Trial) -> Outcome {
    make(trial).await?;
    let found: Value =
        serde_json::from_slice(&trial.remote.read(&trial.uri("r")).await?.data).unwrap_or_default();
    let kept = body(trial)
        .as_object()
        .into_iter()
        .flatten()
        .all(|(name, value)| found[name] == *value);
    require(
        found.is_object() && kept,
        format!("the record reads as {found}"),
    )
}

async fn a_write_to_the_root_makes_a_record_once(trial: &Trial) -> Outcome {
    make(trial).await?;
    let mut record = body(trial);
    record["id"] = format!("{}new", trial.prefix).into();
    let create = async || {
        trial
            .remote
            .write(
                &trial.subject.root,
                record.to_string().as_bytes(),
                json!({}),
            )
            .await
    };
    create().await?;
    trial.remote.read(&trial.uri("new")).await?;
    refused("a taken id", create().await, Exists)
}

async fn a_body_that_is_no_object_is_refused(trial: &Trial) -> Outcome {
    for body in ["{", "[]"] {
        refused(
            &format!("the body {body}"),
            trial.put("r", body).await,
            Invalid,
        )?;
    }
    trial.is_gone("r").await
}

async fn conditions_leave_the_record_alone(trial: &Trial) -> Outcome {
    make(trial).await?;
    refused(
        "a write that ignores the condition \"absent\"",
        write(trial, json!({ "createOnly": true })).await,
        Exists,
    )?;
    let etag = trial.etag("r").await?;
    refused(
        "a write whose condition names another etag",
        write(trial, json!({ "ifMatch": "another" })).await,
        Conflict,
    )?;
    Ok(write(trial, json!({ "ifMatch": etag })).await?)
}

async fn a_deleted_record_is_gone(trial: &Trial) -> Outcome {
    make(trial).await?;
    trial.remote.delete(&trial.uri("r"), false).await?;
    refused(
        "a second delete",
        trial.remote.delete(&trial.uri("r"), false).await,
        NotFound,
    )
    .and(trial.is_gone("r").await)
}

async fn a_watch_reports_a_record(trial: &Trial) -> Outcome {
    let mut watch = trial
        .remote
        .watch(json!({ "uri": trial.subject.root }))
        .await?;
    make(trial).await?;
    trial.hears(&mut watch, "r", ChangeKind::Added).await
}
