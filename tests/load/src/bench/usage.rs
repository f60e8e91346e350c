//! The `usage` group, which measures how long `usage:` takes to add up a large ledger.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::timing::timed;
use crate::call::{Call, decode_content};
use crate::client::Client;
use crate::report::Figure::Seconds;
use crate::report::{Table, Target};
use crate::stats::median;
use crate::test_dir::{Build, TestDir};
use crate::{Result, ensure};

/// The number of records in the ledger.
const RECORDS: usize = 1_000_000;

/// The number of users that the records are spread over.
const USERS: usize = 1000;

/// The usage that each record charges, which is not the record's own size.
const BYTES_PER_RECORD: usize = 1024;

/// The number of daemons that are started, each of which yields one sample for each row.
const ROUNDS: usize = 5;

pub fn run(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir("plugins = ['builtin:usage']\nusage.timezone = 'UTC'")?;
    write_ledger(&dir)?;

    let mut first_reads = Vec::new();
    let mut second_reads = Vec::new();
    for _ in 0..ROUNDS {
        let daemon = dir.start_daemon()?;
        let mut client = daemon.connect()?;
        first_reads.push(time_month_total(&mut client)?);
        second_reads.push(time_month_total(&mut client)?);
    }

    let target = Target::AtMost(Seconds(1.0));
    let name = "a month of a million records, first after a start";
    table.add(name, Seconds(median(&first_reads)), target);
    table.add("the same again", Seconds(median(&second_reads)), target);
    Ok(())
}

/// Reads this month's total for the team `all`, checks it, and returns the seconds that it took.
fn time_month_total(client: &mut Client) -> Result<f64> {
    let read = timed(|| client.call(&Call::with_uri("resourceRead", "usage://team:all/month")))?;
    let total: Value = serde_json::from_slice(&decode_content(&read.value)?)?;
    ensure!(
        total["calls"] == RECORDS && total["bytes"] == RECORDS * BYTES_PER_RECORD,
        "a wrong total: {total}"
    );
    Ok(read.seconds)
}

/// Writes a ledger whose records are spread over this month so far. Each is charged to a user, and
/// to the team `all`.
fn write_ledger(dir: &TestDir) -> Result {
    let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
    let days_so_far = today.day() as usize;
    let month = today.strftime("%Y-%m").to_string();

    fs::create_dir_all(dir.path("data/usage"))?;
    let path = dir.path(&format!("data/usage/{month}-provider.jsonl"));
    let mut ledger = BufWriter::new(File::create(path)?);

    for index in 0..RECORDS {
        let day = 1 + index * days_so_far / RECORDS;
        let owner = format!("user:person-{}", index % USERS);
        writeln!(
            ledger,
            concat!(
                r#"{{"kind":"provider","at":"{month}-{day:02}T00:00:00.000Z","source":"provider","#,
                r#""owner":"{owner}","scheme":"mem","calls":1,"bytes":{bytes},"guestMs":0.25,"#,
                r#""team":"all","pools":["{owner}","team:all"]}}"#,
            ),
            month = month,
            day = day,
            owner = owner,
            bytes = BYTES_PER_RECORD,
        )?;
    }
    ledger.flush()?;
    Ok(())
}
