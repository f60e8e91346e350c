//! The cases for a scheme of records that can be written.

use alcove_core::resource::ErrorKind::{Conflict, Exists, Invalid, NotFound};
use alcove_core::resource::{ChangeKind, Result};
use serde_json::{Value, json};

use super::case::{CaseResult, cases, ensure, expect_error, skip};
use super::context::CaseContext;
use crate::remote::{IfExists, WriteOptions};

/// The name of the record that each case works on.
const RECORD: &str = "r";

cases! {
    a_record_comes_back_as_json: [Put],
    a_write_to_the_root_makes_a_record_once: [Put],
    a_body_that_is_no_object_is_refused: [Put],
    conditions_leave_the_record_alone: [Put, Resolve],
    a_deleted_record_is_gone: [Put, Delete],
    a_watch_reports_a_record: [Put, Watch],
}

async fn a_record_comes_back_as_json(cx: &CaseContext<'_>) -> CaseResult {
    create_record(cx).await?;

    let data = cx.read(RECORD).await?;
    let stored: Value = serde_json::from_slice(&data).unwrap_or_default();
    ensure(
        stored.is_object() && has_fields_of(&stored, &record_body(cx)),
        format!("the record reads as {stored}"),
    )
}

async fn a_write_to_the_root_makes_a_record_once(cx: &CaseContext<'_>) -> CaseResult {
    create_record(cx).await?;

    let mut record = record_body(cx);
    record["id"] = format!("{}new", cx.prefix).into();
    let body = record.to_string();
    let root = cx.directory();
    let options = WriteOptions::default();

    cx.remote.write(root, body.as_bytes(), &options).await?;
    cx.read("new").await?;

    let second_write = cx.remote.write(root, body.as_bytes(), &options).await;
    expect_error(second_write, Exists, "a taken id")
}

async fn a_body_that_is_no_object_is_refused(cx: &CaseContext<'_>) -> CaseResult {
    for body in ["{", "[]"] {
        let write = cx.put(RECORD, body).await;
        expect_error(write, Invalid, &format!("the body {body}"))?;
    }
    cx.expect_missing(RECORD).await
}

async fn conditions_leave_the_record_alone(cx: &CaseContext<'_>) -> CaseResult {
    create_record(cx).await?;

    expect_error(
        write_record(cx, WriteOptions::if_exists(IfExists::Fail)).await,
        Exists,
        "a write that ignores the condition \"absent\"",
    )?;

    let etag = cx.etag(RECORD).await?;
    expect_error(
        write_record(cx, WriteOptions::if_match("another")).await,
        Conflict,
        "a write whose condition names another etag",
    )?;
    write_record(cx, WriteOptions::if_match(etag)).await?;
    Ok(())
}

async fn a_deleted_record_is_gone(cx: &CaseContext<'_>) -> CaseResult {
    create_record(cx).await?;
    cx.delete(RECORD).await?;

    let second_delete = cx.delete(RECORD).await;
    let missing = cx.expect_missing(RECORD).await;
    expect_error(second_delete, NotFound, "a second delete")?;
    missing
}

async fn a_watch_reports_a_record(cx: &CaseContext<'_>) -> CaseResult {
    let mut watch = cx.remote.watch(cx.directory()).await?;

    create_record(cx).await?;
    cx.expect_change(&mut watch, RECORD, ChangeKind::Added)
        .await
}

/// Returns the record that the user gave, or else an empty object.
fn record_body(cx: &CaseContext<'_>) -> Value {
    cx.subject.record.clone().unwrap_or_else(|| json!({}))
}

async fn write_record(cx: &CaseContext<'_>, options: WriteOptions) -> Result<()> {
    let body = record_body(cx).to_string();
    cx.put_with(RECORD, body, &options).await
}

/// Creates the record. A scheme may fairly refuse the default empty object, so that skips the case.
async fn create_record(cx: &CaseContext<'_>) -> CaseResult {
    match write_record(cx, WriteOptions::default()).await {
        Ok(()) => Ok(()),
        Err(error) if error.is(Invalid) && cx.subject.record.is_none() => {
            skip(format!("give a valid record with --record: {error}"))
        }
        Err(error) => Err(error.into()),
    }
}

/// Whether `stored` has each field of `written`, with the same value. It may have more.
fn has_fields_of(stored: &Value, written: &Value) -> bool {
    let Some(fields) = written.as_object() else {
        return true;
    };
    fields.iter().all(|(name, value)| stored[name] == *value)
}
