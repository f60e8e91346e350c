//! The `mcp` group: the tools of `alcovectl mcp` against those of the reference filesystem server.
//! Both are confined to one folder, and are called on stdio by the same client.

use std::cell::RefCell;
use std::process::Command;

use serde_json::{Value, json};

use super::programs::{alcovectl, is_installed};
use super::timing::{Sampler, interleaved_medians, timed};
use crate::daemon::TOKEN;
use crate::fixture::{self, KIB};
use crate::mcp::Server;
use crate::report::Figure::Seconds;
use crate::report::{Reference, Table, Target};
use crate::test_dir::Build;
use crate::{Result, ensure};

const ROUNDS: usize = 400;

const REFERENCE: &str = "mcp-server-filesystem";

/// The folder that both servers are given, relative to the daemon's directory.
const WORK: &str = "work";

/// One job, as a call of each server.
struct Job {
    name: &'static str,
    ours: Value,
    theirs: Value,
    /// What each server's answer must hold.
    expected: String,
}

/// Runs the `mcp` group.
pub fn run(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir("")?;
    let path = |name: &str| dir.path(&format!("{WORK}/{name}"));
    let tool = |name: &str, arguments| json!({ "name": name, "arguments": arguments });

    let mut jobs = Vec::new();
    for (name, size) in [("read 1 KiB", KIB), ("read 60 KiB", 60 * KIB)] {
        let text = fixture::text(size);
        let uri = dir.write_file(&format!("{WORK}/{size}"), &text)?;
        jobs.push(Job {
            name,
            ours: tool("ahp_resource", json!({ "uri": uri })),
            theirs: tool("read_text_file", json!({ "path": path(&size.to_string()) })),
            expected: String::from_utf8(text.to_vec())?,
        });
    }
    for (name, count) in [("list 20 entries", 20), ("list 1,000 entries", 1000)] {
        let folder = format!("folder-{count}");
        let uris = dir.create_files(&format!("{WORK}/{folder}"), count)?;
        let last = uris.last().and_then(|uri| uri.rsplit('/').next());
        jobs.push(Job {
            name,
            ours: tool("ahp_list", json!({ "uri": path(&folder) })),
            theirs: tool("list_directory", json!({ "path": path(&folder) })),
            expected: last.ok_or("no file was made")?.to_owned(),
        });
    }

    let daemon = dir.start_daemon()?;
    let start = |command: &mut Command| Server::start(command).map(RefCell::new);
    let ours = start(alcovectl(build, &daemon, TOKEN)?.args(["mcp", &dir.uri(WORK)]))?;
    let mut theirs = None;
    if is_installed(REFERENCE, table) {
        theirs = Some(start(Command::new(REFERENCE).arg(dir.path(WORK)))?);
    }

    for job in &jobs {
        let mut samplers = vec![sampler(&ours, &job.ours, &job.expected)];
        if let Some(theirs) = &theirs {
            samplers.push(sampler(theirs, &job.theirs, &job.expected));
        }
        let medians = interleaved_medians(ROUNDS, samplers)?;
        let reference = medians.get(1);
        let reference = reference.map(|&it| Reference::new(Seconds(it), "reference server"));
        let figure = Seconds(medians[0]);
        table.compare(job.name, figure, reference, Target::TimesLess(1.0));
    }
    Ok(())
}

fn sampler<'a>(server: &'a RefCell<Server>, call: &'a Value, expected: &'a str) -> Sampler<'a> {
    Box::new(move || {
        let run = timed(|| server.borrow_mut().request("tools/call", call))?;
        let response: Value = serde_json::from_str(&run.value)?;
        let text = response["result"]["content"][0]["text"].as_str();
        ensure!(
            text.is_some_and(|text| text.contains(expected)),
            "{call} was answered with {response}"
        );
        Ok(run.seconds)
    })
}
