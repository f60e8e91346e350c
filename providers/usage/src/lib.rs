//! `usage://<pool>/<leaf>`: what a pool has been charged.

mod period;

use alcove_guest::records::content;
use alcove_guest::{
    Authorize, Caller, Content, Describe, Description, Entry, Error, List, Metadata, Operation,
    Read, Resolve, Result, Uri,
};
use serde_json::{Value, json};

use self::alcove::private::ledger;
use self::period::Days;

wit_bindgen::generate!({
    path: ["../../wit", "../../runtime/wit"],
    world: "alcove:private/usage-provider",
    with: { "alcove:provider/types@0.1.0": alcove_guest::abi::imports::alcove::provider::types },
});

const LEAVES: [&str; 5] = ["day", "week", "month", "range", "records"];
const MAX_RECORDS: u32 = 200;

#[derive(Default)]
struct Usage;

alcove_guest::export!(Usage: Read, List, Resolve, Describe, Authorize; schemes = ["usage"], stateless);

/// Another's pool takes the whole read group: `usage:get` alone is not enough.
fn may_see(reader: &Caller, uri: &Uri, pool: &str) -> bool {
    reader.can(&format!("{}:read", uri.scheme())) || reader.belongs_to(pool)
}

/// The pool, and the leaf if one is named.
fn locate<'a>(reader: &Caller, uri: &'a Uri) -> Result<(&'a str, Option<&'a str>)> {
    let pool = uri.authority();
    if !matches!(
        pool.split(':').collect::<Vec<_>>()[..],
        ["user" | "team" | "root", _] | ["project", _, _]
    ) {
        return Err(Error::not_found(format!(
            "{uri} is not a pool, such as user:<id> or team:<id>"
        )));
    }
    if !may_see(reader, uri, pool) {
        return Err(Error::denied(format!(
            "{} may not {}:read here",
            reader.person().unwrap_or_default(),
            uri.scheme()
        )));
    }
    match uri.segments() {
        [] => Ok((pool, None)),
        [leaf] if LEAVES.contains(&leaf.as_str()) => Ok((pool, Some(leaf))),
        _ => Err(Error::not_found(format!(
            "a pool has only {}",
            LEAVES.join(", ")
        ))),
    }
}

fn total(pool: &str, days: &Days) -> Result<Value> {
    // Sums of fractions pick up noise in their last digits.
    let number = |amount: f64| {
        if amount.fract() == 0.0 {
            json!(amount as i64)
        } else {
            json!((amount * 1e9).round() / 1e9)
        }
    };
    Ok(ledger::total(pool, &days.first, &days.last)?
        .into_iter()
        .map(|(measure, amount)| (measure, number(amount)))
        .collect())
}

impl Read for Usage {
    fn read(&mut self, reader: &Caller, uri: &Uri) -> Result<Content> {
        let (pool, leaf) = locate(reader, uri)?;
        let today = ledger::today()?.parse().map_err(Error::other)?;
        let days = |leaf| Days::of(leaf, today, uri.parameters());
        Ok(content(&match leaf {
            None => {
                let ((kind, name), total) = (pool.split_once(':').unwrap_or_default(), |leaf| {
                    total(pool, &days(leaf)?)
                });
                json!({ "pool": pool, "kind": kind, "name": name, "day": total("day")?, "week": total("week")?, "month": total("month")? })
            }
            Some(leaf @ "records") => {
                let Days { first, last } = days(leaf)?;
                let lines = ledger::records(pool, &first, &last, MAX_RECORDS)?;
                lines
                    .iter()
                    .filter_map(|line| serde_json::from_str::<Value>(line).ok())
                    .collect()
            }
            Some(leaf) => total(pool, &days(leaf)?)?,
        }))
    }
}

impl List for Usage {
    fn list(&mut self, reader: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        if uri.is_root() {
            return Ok(ledger::pools()?
                .into_iter()
                .filter(|pool| may_see(reader, uri, pool))
                .map(Entry::directory)
                .collect());
        }
        match locate(reader, uri)? {
            (_, None) => Ok(LEAVES.map(Entry::file).into()),
            (_, Some(_)) => Err(Error::not_found(format!("{uri} is not a directory"))),
        }
    }
}

impl Resolve for Usage {
    fn resolve(&mut self, reader: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        if uri.is_root() || locate(reader, uri)?.1.is_none() {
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
    fn authorize(&mut self, reader: &Caller, uri: &Uri, _operation: Operation) -> bool {
        uri.is_root() || reader.belongs_to(uri.authority())
    }
}
