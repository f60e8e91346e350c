//! The `metrics` group, which compares a daemon that has metrics and the audit log on with one that
//! has both off.

use super::small_reads::{Reader, compare_small_reads, small_file_read};
use crate::report::Table;
use crate::test_dir::Build;
use crate::{Result, ensure};

pub fn run(build: &Build, table: &mut Table) -> Result {
    let enabled_dir = build.test_dir("metrics = true\naudit = true")?;
    let disabled_dir = build.test_dir("metrics = false\naudit = false")?;
    let enabled_daemon = enabled_dir.start_daemon()?;
    let disabled_daemon = disabled_dir.start_daemon()?;
    let read = small_file_read(&enabled_dir)?;

    let subject = Reader {
        name: "with metrics and audit",
        client: enabled_daemon.connect()?,
        read: &read,
    };
    let baseline = Reader {
        name: "both off",
        client: disabled_daemon.connect()?,
        read: &read,
    };
    compare_small_reads(table, subject, baseline, 1.05)?;

    // The comparison means nothing unless the two daemons really differed.
    ensure!(
        enabled_daemon.metric("alcove_calls_total")?.is_some(),
        "no call was counted with metrics on"
    );
    ensure!(
        disabled_daemon.metric("alcove_calls_total")?.is_none(),
        "calls were counted with metrics off"
    );
    Ok(())
}
