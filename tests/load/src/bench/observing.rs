//! Metrics and the audit log, on against off.

use super::sandbox::small_file_read;
use super::timing::{Reader, compare_small_reads};
use crate::daemon::Build;
use crate::report::Table;
use crate::{Result, ensure};

pub fn overhead(build: &Build, table: &mut Table) -> Result {
    let (on_site, off_site) = (
        build.site("metrics = true\naudit = true")?,
        build.site("metrics = false\naudit = false")?,
    );
    let (on, off, read) = (
        on_site.start()?,
        off_site.start()?,
        &small_file_read(&on_site)?,
    );
    compare_small_reads(
        table,
        Reader {
            name: "with metrics and audit",
            client: on.client()?,
            read,
        },
        Reader {
            name: "both off",
            client: off.client()?,
            read,
        },
        1.05,
    )?;
    ensure!(
        on.metric("alcove_calls_total")?.is_some(),
        "no call was counted with metrics on"
    );
    ensure!(
        off.metric("alcove_calls_total")?.is_none(),
        "calls were counted with metrics off"
    );
    Ok(())
}
