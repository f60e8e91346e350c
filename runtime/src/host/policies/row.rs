//! The one parser of `policy:` rows. It checks a row that is written, and reads one that is stored.

use std::collections::BTreeMap;
use std::time::SystemTime;

use alcove_core::access::{PatternCost, Policy, PolicyScope};
use alcove_core::resource::{Error, Operations, Result};
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// The kind of row that is enforced. A row of any other is only a record.
const RESOURCE_KIND: &str = "resource";

/// The bounds of one row, which keep it from using up those of all.
const MAX_ROW_COST: PatternCost = PatternCost {
    patterns: 256,
    bytes: 16 * 1024,
    wildcards: 256,
};

/// The bounds of all rows together. They are compiled at each change, and matched at each call.
const MAX_TOTAL_COST: PatternCost = PatternCost {
    patterns: 2048,
    bytes: 128 * 1024,
    wildcards: 1024,
};

#[derive(Deserialize)]
struct Kind {
    kind: String,
}

/// The fields that rows of every kind have, and that mean the same in each.
#[derive(Deserialize)]
struct Row {
    kind: String,
    scope: String,
    from: Option<String>,
    until: Option<String>,
    effect: String,
    #[serde(rename = "match")]
    patterns: BTreeMap<String, Vec<String>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

/// Returns the policy in a stored row, or `None` if the row says that it is of another kind.
pub(super) fn parse_stored(json: &[u8]) -> Result<Option<Policy>> {
    let Kind { kind } = serde_json::from_slice(json).map_err(Error::invalid)?;
    if kind != RESOURCE_KIND {
        return Ok(None);
    }
    parse(json)
}

/// Checks a row of any kind, and returns its policy if it is of the kind that is enforced.
pub(super) fn parse(json: &[u8]) -> Result<Option<Policy>> {
    let mut row: Row = serde_json::from_slice(json).map_err(Error::invalid)?;
    let scope = parse_scope(&row.scope)?;
    // A day counts from its start in `from`, and up to its end in `until`.
    let from = parse_time(row.from.as_deref(), Time::MIN)?;
    let until = parse_time(row.until.as_deref(), Time::MAX)?;
    if from.zip(until).is_some_and(|(from, until)| from > until) {
        return Err(Error::invalid("from is later than until"));
    }
    if row.kind != RESOURCE_KIND {
        return Ok(None);
    }

    let uris = row.patterns.remove("uri").unwrap_or_default();
    let operations = row.patterns.remove("operation");
    row.refuse_what_is_not_honoured()?;
    if uris.is_empty() {
        return Err(Error::invalid(
            "match.uri needs a pattern, such as file:///**/.env",
        ));
    }

    let mut policy = Policy::new(scope, &uris)?;
    check_cost(policy.cost(), MAX_ROW_COST, "one row")?;
    policy.from = from;
    policy.until = until;
    if let Some(names) = operations {
        policy.operations = parse_operations(&names)?;
    }
    Ok(Some(policy))
}

impl Row {
    /// The types of `match` that are honoured must have been taken out.
    fn refuse_what_is_not_honoured(&self) -> Result<()> {
        let why = if self.effect != "deny" {
            let effect = &self.effect;
            format!("can only deny, so its effect cannot be {effect:?}: a grant is what allows")
        } else if let Some(field) = self.others.keys().next() {
            format!("takes no {field:?}")
        } else if let Some(match_type) = self.patterns.keys().next() {
            format!("has uri and operation in match, not {match_type:?}")
        } else if self.scope.contains('*') || self.scope.trim() != self.scope {
            "takes no wildcard or stray space in its scope: give one id, or all".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("a row of the kind resource {why}")))
    }
}

fn parse_scope(text: &str) -> Result<PolicyScope> {
    let invalid =
        || Error::invalid("scope is all, user:<id>, team:<id> or project:<team>:<project>");

    let parts: Vec<_> = text.split(':').collect();
    match parts[..] {
        _ if parts.contains(&"") => Err(invalid()),
        ["all"] => Ok(PolicyScope::All),
        ["user", id] => Ok(PolicyScope::User(id.to_owned())),
        ["team", id] => Ok(PolicyScope::Team(id.to_owned())),
        ["project", team, project] => Ok(PolicyScope::Project {
            team: team.to_owned(),
            project: project.to_owned(),
        }),
        _ => Err(invalid()),
    }
}

/// Parses an optional ISO instant or day. A day stands for `time_of_day` on that day, in UTC.
fn parse_time(text: Option<&str>, time_of_day: Time) -> Result<Option<SystemTime>> {
    let Some(text) = text else {
        return Ok(None);
    };
    if let Ok(instant) = text.parse::<Timestamp>() {
        return instant.try_into().map(Some).map_err(Error::invalid);
    }

    // `Date` also parses a day with a time after it, which the length rules out.
    if text.len() == "YYYY-MM-DD".len()
        && let Ok(day) = text.parse::<Date>()
        && let Ok(instant) = Offset::UTC.to_timestamp(day.to_datetime(time_of_day))
    {
        return instant.try_into().map(Some).map_err(Error::invalid);
    }
    Err(Error::invalid(format!(
        "{text:?} is neither an ISO instant nor a day"
    )))
}

fn parse_operations(names: &[String]) -> Result<Operations> {
    if names.is_empty() {
        return Err(Error::invalid(
            "match.operation is empty: leave it out to deny every operation",
        ));
    }

    let mut operations = Operations::default();
    for name in names {
        operations |= Operations::from_name(name).ok_or_else(|| {
            let known = Operations::all().names().join(", ");
            Error::invalid(format!(
                "an operation is one of read, write, *, {known}, not {name:?}"
            ))
        })?;
    }
    Ok(operations)
}

/// Refuses the cost of all rows together, if it is too high.
pub(super) fn check_total_cost(cost: PatternCost) -> Result<()> {
    check_cost(cost, MAX_TOTAL_COST, "all rows together")
}

fn check_cost(cost: PatternCost, max: PatternCost, of_what: &str) -> Result<()> {
    let wildcards = "wildcards (a ? or [ after a * counts as several)";
    for (count, max, unit) in [
        (cost.patterns, max.patterns, "patterns"),
        (cost.bytes, max.bytes, "bytes of patterns"),
        (cost.wildcards, max.wildcards, wildcards),
    ] {
        if count > max {
            return Err(Error::invalid(format!(
                "{of_what} may have {max} {unit}, and this makes {count}"
            )));
        }
    }
    Ok(())
}
