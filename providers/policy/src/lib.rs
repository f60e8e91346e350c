//! `policy://<id>` is a rule that an agent host enforces.
//!
//! Alcove enforces none of them. [`Records`] stores them, and this crate checks that each is valid.

use std::collections::BTreeMap;

use alcove_guest::records::{Record, Records, Save};
use alcove_guest::{Description, Error, Result};
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value, json};

/// A kind of policy, which decides what the policy may match and limit.
struct PolicyKind {
    name: &'static str,
    /// The keys that the policy's `match` may have.
    match_types: &'static [&'static str],
    /// The measures that the policy's limits may have.
    measures: &'static [&'static str],
}

/// The values of a policy's `kind`.
const KINDS: [PolicyKind; 3] = [
    PolicyKind {
        name: "model",
        match_types: &["model", "proxy"],
        measures: &["usd", "tokens", "calls"],
    },
    PolicyKind {
        name: "agent",
        match_types: &["agent", "model", "computer"],
        measures: &["usd", "tokens", "turns", "hours"],
    },
    PolicyKind {
        name: "computer",
        match_types: &["computer"],
        measures: &["hours", "sessions"],
    },
];

/// The values of a policy's `effect`.
const EFFECTS: [&str; 2] = ["allow", "deny"];

/// The values of a limit's `period`.
const PERIODS: [&str; 4] = ["day", "week", "month", "total"];

/// The values of a limit's `pool`.
const LIMIT_POOLS: [&str; 2] = ["shared", "each"];

/// A policy as it is stored.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Policy {
    scope: String,
    kind: String,
    effect: String,
    /// The patterns that the policy applies to, by the type of thing that they match.
    #[serde(rename = "match")]
    patterns: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    limits: Vec<Limit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pool: Option<String>,
    /// Any JSON value. It is not checked, because only the agent host knows its meaning.
    #[serde(skip_serializing_if = "Option::is_none")]
    cap: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<String>,
}

/// A bound on how much of one measure may be used in a period.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Limit {
    amount: Number,
    measure: String,
    period: String,
    pool: String,
}

alcove_guest::export!(
    Records<Policy>: Read, List, Resolve, Write, Delete, Describe, Watch;
    schemes = ["policy"], stateless, asks = ["home"]
);

impl Record for Policy {
    fn describe() -> Description {
        Description::records("Policies")
            .summary("Rules for an agent host, kept here and not enforced.")
            .manifest(manifest())
    }

    fn before_save(&mut self, _save: &Save<Self>) -> Result<()> {
        self.check_scope()?;
        let Some(kind) = KINDS.iter().find(|kind| kind.name == self.kind) else {
            return Err(Error::invalid("kind is one of model, agent, computer"));
        };
        require_one_of("effect", &self.effect, &EFFECTS)?;

        for match_type in self.patterns.keys() {
            require_one_of("a type in match", match_type, kind.match_types)?;
        }
        for limit in &self.limits {
            limit.check(kind)?;
        }
        self.check_time_range()
    }
}

impl Policy {
    fn check_scope(&self) -> Result<()> {
        let parts: Vec<&str> = self.scope.split(':').collect();
        let has_known_form = matches!(
            parts[..],
            ["all"] | ["user" | "team", _] | ["project", _, _]
        );
        if !has_known_form || parts.contains(&"") {
            return Err(Error::invalid(
                "scope is all, user:<id>, team:<id> or project:<team>:<project>",
            ));
        }
        Ok(())
    }

    /// Checks that `from` and `until` parse and are in order. A day counts from its start in
    /// `from`, and up to its end in `until`.
    fn check_time_range(&self) -> Result<()> {
        let from = parse_bound(self.from.as_deref(), Time::MIN)?;
        let until = parse_bound(self.until.as_deref(), Time::MAX)?;
        if let (Some(from), Some(until)) = (from, until)
            && from > until
        {
            return Err(Error::invalid("from is later than until"));
        }
        Ok(())
    }
}

impl Limit {
    fn check(&self, kind: &PolicyKind) -> Result<()> {
        require_one_of("measure", &self.measure, kind.measures)?;
        require_one_of("period", &self.period, &PERIODS)?;
        require_one_of("pool", &self.pool, &LIMIT_POOLS)?;
        match self.amount.as_f64() {
            Some(amount) if amount >= 0.0 => Ok(()),
            _ => Err(Error::invalid("amount is at least 0")),
        }
    }
}

fn require_one_of(field: &str, value: &str, choices: &[&str]) -> Result<()> {
    if !choices.contains(&value) {
        let choices = choices.join(", ");
        return Err(Error::invalid(format!(
            "{field} is one of {choices}, not {value:?}"
        )));
    }
    Ok(())
}

/// Parses an optional ISO instant or day. A day stands for `time_of_day` on that day, in UTC.
fn parse_bound(text: Option<&str>, time_of_day: Time) -> Result<Option<Timestamp>> {
    let Some(text) = text else {
        return Ok(None);
    };
    if let Ok(instant) = text.parse() {
        return Ok(Some(instant));
    }

    // `Date` also parses a day with a time after it, which the length rules out.
    if text.len() == "YYYY-MM-DD".len()
        && let Ok(day) = text.parse::<Date>()
        && let Ok(instant) = Offset::UTC.to_timestamp(day.to_datetime(time_of_day))
    {
        return Ok(Some(instant));
    }
    Err(Error::invalid(format!(
        "{text:?} is neither an ISO instant nor a day"
    )))
}

/// Returns the JSON Schema of a write that creates a policy.
fn manifest() -> Value {
    let string = json!({ "type": "string" });
    let limit = json!({
        "type": "object",
        "required": ["amount", "measure", "period", "pool"],
        "properties": {
            "amount": { "type": "number", "minimum": 0 },
            "measure": string,
            "period": { "enum": PERIODS },
            "pool": { "enum": LIMIT_POOLS },
        },
    });

    json!({
        "type": "object",
        "required": ["id", "scope", "kind", "effect", "match"],
        "properties": {
            "id": string,
            "scope": string,
            "kind": { "enum": KINDS.map(|kind| kind.name) },
            "effect": { "enum": EFFECTS },
            "match": {
                "type": "object",
                "additionalProperties": { "type": "array", "items": string },
            },
            "limits": { "type": "array", "items": limit },
            "pool": string,
            "cap": {},
            "from": string,
            "until": string,
        },
    })
}
