//! The `console` group: how soon Chromium shows a large folder, from a bookmark of it.

use std::process::Command;

use super::programs::{alcovectl, is_installed, printed_by};
use crate::Result;
use crate::daemon::TOKEN;
use crate::report::Figure::Seconds;
use crate::report::{Table, Target};
use crate::stats::median;
use crate::test_dir::Build;

const ENTRIES: usize = 100_000;

/// It drives the browser with Playwright, which `tests/interop/install` provides.
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../interop/console_timing.py");

/// Runs the `console` group.
pub fn run(build: &Build, table: &mut Table) -> Result {
    if !is_installed("chromium", table) {
        return Ok(());
    }
    let dir = build.test_dir("")?;
    dir.create_files("many", ENTRIES)?;
    let daemon = dir.start_daemon()?;
    let link = printed_by(alcovectl(build, &daemon, TOKEN)?.arg("console"))?;

    let mut script = Command::new(build.target_dir.join("interop/venv/bin/python"));
    script.args(["-B", SCRIPT, str::from_utf8(&link)?.trim()]);
    script.args([dir.uri("many"), ENTRIES.to_string()]);

    let mut first_pages = Vec::new();
    let mut last_entries = Vec::new();
    for round in String::from_utf8(printed_by(&mut script)?)?.lines() {
        let (first_page, last_entry) = round.split_once(' ').ok_or("a round has two times")?;
        first_pages.push(first_page.parse()?);
        last_entries.push(last_entry.parse()?);
    }

    table.add(
        "first page of 100,000 entries",
        Seconds(median(&first_pages)),
        Target::AtMost(Seconds(1.0)),
    );
    table.add(
        "all of them read and sorted",
        Seconds(median(&last_entries)),
        Target::None,
    );
    Ok(())
}
