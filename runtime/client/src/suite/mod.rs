//! The behaviour suite, which checks that a scheme behaves as clients expect.
//!
//! `alcove provider check` runs it. It works through the protocol alone, so the same cases apply
//! to any scheme of any host. A case that needs an operation which the scheme does not advertise
//! is reported as skipped.

mod browsing;
mod case;
mod context;
mod details;
mod records;
mod streams;
mod trees;

use std::cell::Cell;
use std::fmt::Display;

use alcove_core::resource::{Error, ErrorKind, Operation, Result};
use serde::Serialize;
use serde_json::Value;
use url::Url;

use self::case::{CaseError, CaseResult, skip};
use self::context::CaseContext;
use crate::remote::Remote;

/// What to run the suite on.
#[derive(Default)]
pub struct Subject {
    /// The URI to browse from, such as `mem:///`.
    pub root: String,
    /// The directory for the cases to write in, if that is not the root.
    pub write_under: Option<String>,
    /// Whether the scheme holds records, rather than files in directories.
    pub is_records: bool,
    /// URIs that the scheme must be able to read.
    pub samples: Vec<String>,
    /// The body of a valid record. The default is an empty object.
    pub record: Option<Value>,
}

/// The result of one case.
#[derive(Debug, Serialize)]
pub struct Verdict {
    /// The name of the case.
    pub case: &'static str,
    /// One of `pass`, `fail` and `skipped`.
    pub outcome: &'static str,
    /// Why the case did not pass. It is empty if it did.
    pub reason: String,
    /// Whether the case read a resource. A run with no such pass shows little of a provider.
    #[serde(skip)]
    pub has_read: bool,
}

impl Verdict {
    fn new(case: &'static str, result: CaseResult, cx: &CaseContext<'_>) -> Self {
        let (outcome, reason) = match result {
            Ok(()) => ("pass", String::new()),
            Err(CaseError::Failed(reason)) => ("fail", reason),
            Err(CaseError::Skipped(reason)) => ("skipped", reason),
        };
        Self {
            case,
            outcome,
            reason,
            has_read: cx.has_read.get(),
        }
    }
}

/// Runs every case against the host at `url`. The cases do not remove what they make.
pub async fn run(url: &str, subject: Subject) -> Result<Vec<Verdict>> {
    let url = Url::parse(url).map_err(|error| Error::invalid(error).with_source(error))?;
    let remote = Remote::connect(&url).await?;

    let scheme = subject.root.split(':').next().unwrap_or_default();
    let Some(operations) = remote.operations(scheme) else {
        let message = format!("the host does not serve {scheme}:");
        return Err(Error::unsupported(message));
    };

    let writing_cases: &[_] = if subject.is_records {
        &[records::CASES]
    } else {
        &[trees::CASES, streams::CASES, details::CASES]
    };
    // Browsing comes last, so that it finds what the other cases wrote.
    let cases = writing_cases
        .iter()
        .copied()
        .flatten()
        .chain(browsing::CASES);

    let run_id = fastrand::u32(..);
    let context = |label: &dyn Display| CaseContext {
        remote: &remote,
        subject: &subject,
        operations: &operations,
        prefix: format!("check-{run_id:x}-{label}-"),
        has_read: Cell::new(false),
    };
    let described = remote.schemes().remove(scheme).unwrap_or_default();
    let has_manifest = described.get("manifest").is_some();
    let skips_writes = has_manifest && takes_no_files(&context(&"probe")).await;

    let mut verdicts = Vec::new();
    for (index, case) in cases.enumerate() {
        let cx = context(&index);
        let result = if skips_writes && case.needs.contains(&Operation::Put) {
            skip("it takes no plain file, and makes its resources from its manifest")
        } else {
            case.run(&cx).await
        };
        verdicts.push(Verdict::new(case.name, result, &cx));
    }
    Ok(verdicts)
}

/// Whether a tree refuses a plain file, and nobody has named a directory where it should take one.
async fn takes_no_files(cx: &CaseContext<'_>) -> bool {
    if cx.subject.is_records || cx.subject.write_under.is_some() {
        return false;
    }
    let refusal = cx.put("f", "x").await.err();
    refusal.is_some_and(|error| !error.is(ErrorKind::Failed))
}
