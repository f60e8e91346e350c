//! `usage://<pool>/<report>` shows what a pool has been charged.
//!
//! The root lists the pools, and each pool is a directory of reports. Reading a pool itself gives a
//! summary. The figures come from the host's private `ledger` interface.

mod report;

use alcove_guest::{
    Authorize, Caller, Content, Describe, Description, Entry, Error, List, Metadata, Operation,
    Read, Resolve, Result, Uri, records,
};
use jiff::civil::Date;
use serde_json::{Map, Value, json};

use self::alcove::private::ledger;
use self::report::{DayRange, Report};

wit_bindgen::generate!({
    path: ["../../wit", "../../runtime/wit"],
    world: "alcove:private/usage-provider",
    with: { "alcove:provider/types@0.1.0": alcove_guest::abi::imports::alcove::provider::types },
});

/// The most charges that the `records` report shows, which bounds the size of its response.
const MAX_RECORDS: u32 = 200;

/// The provider of `usage:`.
#[derive(Default)]
struct Usage;

alcove_guest::export!(
    Usage: Read, List, Resolve, Describe, Authorize;
    schemes = ["usage"], stateless
);

impl Read for Usage {
    fn read(&mut self, reader: &Caller, uri: &Uri) -> Result<Content> {
        let Location { pool, report } = locate(reader, uri)?;
        let today: Date = ledger::today()?.parse().map_err(Error::other)?;
        let parameters = uri.parameters();

        let body = match report {
            None => summary(pool, today, &parameters)?,
            Some(Report::Records) => charges(pool, &Report::Records.days(today, &parameters)?)?,
            Some(Report::Days) => traffic(pool, &Report::Days.days(today, &parameters)?)?,
            Some(report) => totals(pool, &report.days(today, &parameters)?)?,
        };
        Ok(records::content(&body))
    }
}

impl List for Usage {
    fn list(&mut self, reader: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        if uri.is_root() {
            let mut pools = ledger::pools()?;
            pools.retain(|pool| may_see(reader, uri.scheme(), pool));
            return Ok(pools.into_iter().map(Entry::directory).collect());
        }

        if locate(reader, uri)?.report.is_some() {
            return Err(Error::not_found(format!("{uri} is not a directory")));
        }
        let entries = Report::LISTED.map(|report| Entry::file(report.as_str()));
        Ok(entries.into())
    }
}

impl Resolve for Usage {
    fn resolve(&mut self, reader: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        if uri.is_root() || locate(reader, uri)?.report.is_none() {
            return Ok(Metadata::directory());
        }

        let content = self.read(reader, uri)?;
        let mut metadata = Metadata::file(content.data.len() as u64);
        metadata.content_type = content.content_type;
        Ok(metadata)
    }
}

impl Describe for Usage {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::records("Usage").summary("What each pool has been charged.")
    }
}

impl Authorize for Usage {
    /// Opens the root, and a reader's own pools, to a reader who has no grant.
    fn authorize(&mut self, reader: &Caller, uri: &Uri, _operation: Operation) -> bool {
        uri.is_root() || reader.belongs_to(uri.authority())
    }
}

/// What a URI below the root names.
struct Location<'a> {
    pool: &'a str,
    /// The report, or `None` if the URI names the pool itself.
    report: Option<Report>,
}

/// Parses `uri`, and checks that `reader` may see its pool.
fn locate<'a>(reader: &Caller, uri: &'a Uri) -> Result<Location<'a>> {
    let pool = uri.authority();
    if !is_pool_name(pool) {
        return Err(Error::not_found(format!(
            "{uri} is not a pool, such as user:<id> or team:<id>"
        )));
    }
    if !may_see(reader, uri.scheme(), pool) {
        return Err(Error::denied(format!(
            "{} may not {}:read here",
            reader.person().unwrap_or_default(),
            uri.scheme()
        )));
    }

    let report = match uri.segments() {
        [] => None,
        [name] => Some(Report::from_name(name).ok_or_else(unknown_report)?),
        _ => return Err(unknown_report()),
    };
    Ok(Location { pool, report })
}

fn is_pool_name(name: &str) -> bool {
    let parts: Vec<&str> = name.split(':').collect();
    matches!(parts[..], ["user" | "team" | "root", _] | ["project", _, _])
}

/// Returns whether `reader` may see `pool`. A pool that is not their own needs the entire `read`
/// group of grants, so `usage:get` alone is not enough.
fn may_see(reader: &Caller, scheme: &str, pool: &str) -> bool {
    reader.can(&format!("{scheme}:read")) || reader.belongs_to(pool)
}

fn unknown_report() -> Error {
    let names = Report::LISTED.map(Report::as_str).join(", ");
    Error::not_found(format!("a pool has only {names} and days"))
}

/// Returns the pool's name and its totals for today, this week and this month.
fn summary(pool: &str, today: Date, parameters: &[(String, String)]) -> Result<Value> {
    let (kind, name) = pool.split_once(':').unwrap_or_default();
    let mut summary = json!({ "pool": pool, "kind": kind, "name": name });
    for report in [Report::Day, Report::Week, Report::Month] {
        let days = report.days(today, parameters)?;
        summary[report.as_str()] = totals(pool, &days)?;
    }
    Ok(summary)
}

/// Returns an object with the total of each measure that is not zero.
fn totals(pool: &str, days: &DayRange) -> Result<Value> {
    let mut totals = Map::new();
    for (measure, amount) in ledger::total(pool, &days.first, &days.last)? {
        totals.insert(measure, amount_to_json(amount));
    }
    Ok(Value::Object(totals))
}

/// Returns the range of days, and a row for each day and scheme that was charged in it.
fn traffic(pool: &str, days: &DayRange) -> Result<Value> {
    let mut rows = Vec::new();
    for row in ledger::traffic(pool, &days.first, &days.last)? {
        rows.push(json!({
            "day": row.day,
            "scheme": row.scheme,
            "calls": amount_to_json(row.calls),
            "bytes": amount_to_json(row.bytes),
        }));
    }
    Ok(json!({ "from": days.first, "until": days.last, "rows": rows }))
}

/// Returns a whole amount as an integer. Any other is rounded to nine decimal places, because sums
/// of fractions pick up noise in their last digits.
fn amount_to_json(amount: f64) -> Value {
    if amount.fract() == 0.0 {
        json!(amount as i64)
    } else {
        json!((amount * 1e9).round() / 1e9)
    }
}

/// Returns an array of the pool's charges, newest first. A line that is not JSON is left out.
fn charges(pool: &str, days: &DayRange) -> Result<Value> {
    let lines = ledger::records(pool, &days.first, &days.last, MAX_RECORDS)?;
    let charges = lines
        .iter()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect();
    Ok(Value::Array(charges))
}
