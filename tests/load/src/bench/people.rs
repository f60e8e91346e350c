//! Many people, and much usage.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::sandbox::small_file_read;
use super::timing::{Reader, compare_small_reads, timed};
use crate::call::{Call, content};
use crate::client::Client;
use crate::daemon::{Build, Site};
use crate::report::Figure::Seconds;
use crate::report::{Table, Target, median};
use crate::{Result, ensure};

const PEOPLE: usize = 10_000;
const TEAMS: usize = 100;
const RECORDS: usize = 1_000_000;
const BYTES_PER_RECORD: usize = 1024;

fn token(person: usize) -> String {
    format!("token-of-person-{person}")
}

fn users_file() -> String {
    let user = |index| {
        json!({
            "id": format!("person-{index}"),
            "roles": ["member"],
            "memberships": [format!("team-{}", index % TEAMS)],
            "token": format!("sha256:{}", hex::encode(Sha256::digest(token(index)))),
        })
    };
    let teams: Value = (0..TEAMS)
        .map(|index| json!({ "id": format!("team-{index}") }))
        .collect();
    json!({ "teams": teams, "users": (0..PEOPLE).map(user).collect::<Value>() }).to_string()
}

pub fn gate(build: &Build, table: &mut Table) -> Result {
    let (gated_site, open_site) = (build.site("users = 'users.json'")?, build.site("")?);
    let users = gated_site.put("users.json", users_file().as_bytes())?;
    let (gated, open, read) = (
        gated_site.start()?,
        open_site.start()?,
        &small_file_read(&open_site)?,
    );
    let mut person = Client::connect(&gated.endpoint.with_token(&token(PEOPLE - 1)))?;
    // The operator would be given it, so this shows that the gate is in the way.
    person.call(&Call::failing_read(&users, ""))?;
    compare_small_reads(
        table,
        Reader {
            name: "by one of 10,000 people",
            client: person,
            read,
        },
        Reader {
            name: "no users file",
            client: open.client()?,
            read,
        },
        1.1,
    )
}

/// Spreads the records over this month so far. Each is charged to a person, and to the team `all`.
fn write_ledger(site: &Site) -> Result {
    let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
    let month = today.strftime("%Y-%m").to_string();
    fs::create_dir_all(site.path("data/usage"))?;
    let mut ledger = BufWriter::new(File::create(
        site.path(&format!("data/usage/{month}-provider.jsonl")),
    )?);
    for index in 0..RECORDS {
        let (day, owner) = (
            1 + index * today.day() as usize / RECORDS,
            format!("user:person-{}", index % 1000),
        );
        write!(
            ledger,
            r#"{{"kind":"provider","at":"{month}-{day:02}T00:00:00.000Z","source":"provider","#
        )?;
        write!(
            ledger,
            r#""owner":"{owner}","scheme":"mem","calls":1,"bytes":{BYTES_PER_RECORD},"guestMs":0.25,"#
        )?;
        writeln!(ledger, r#""team":"all","pools":["{owner}","team:all"]}}"#)?;
    }
    Ok(ledger.flush()?)
}

pub fn usage(build: &Build, table: &mut Table) -> Result {
    let site = build.site("plugins = ['builtin:usage']\nusage.timezone = 'UTC'")?;
    write_ledger(&site)?;
    let month = |client: &mut Client| -> Result<f64> {
        let (took, result) =
            timed(|| client.call(&Call::on("resourceRead", "usage://team:all/month")))?;
        let total: Value = serde_json::from_slice(&content(&result)?)?;
        ensure!(
            total["calls"] == RECORDS && total["bytes"] == RECORDS * BYTES_PER_RECORD,
            "a wrong total: {total}"
        );
        Ok(took)
    };
    let (mut first, mut later) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        let daemon = site.start()?;
        let mut client = daemon.client()?;
        first.push(month(&mut client)?);
        later.push(month(&mut client)?);
    }
    for (name, samples) in [
        ("a month of a million records, first after a start", first),
        ("the same again", later),
    ] {
        table.add(name, Seconds(median(samples)), Target::AtMost(Seconds(1.0)));
    }
    Ok(())
}
