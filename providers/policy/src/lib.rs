//! `policy://<id>`: rows that an agent host enforces. Alcove only keeps them, and keeps them valid.

use std::collections::BTreeMap;

use alcove_guest::records::{Record, Records, Save};
use alcove_guest::{Description, Error, Result};
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use serde_json::{Number, json};

/// Each kind, with the types that it may match and the measures that it may limit.
const KINDS: [(&str, &[&str], &[&str]); 3] = [
    ("model", &["model", "proxy"], &["usd", "tokens", "calls"]),
    (
        "agent",
        &["agent", "model", "computer"],
        &["usd", "tokens", "turns", "hours"],
    ),
    ("computer", &["computer"], &["hours", "sessions"]),
];
const EFFECTS: [&str; 2] = ["allow", "deny"];
const PERIODS: [&str; 4] = ["day", "week", "month", "total"];
const SHARING: [&str; 2] = ["shared", "each"];

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Policy {
    scope: String,
    kind: String,
    effect: String,
    #[serde(rename = "match")]
    patterns: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    limits: Vec<Limit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pool: Option<String>,
    /// The agent host gives it its meaning.
    #[serde(skip_serializing_if = "Option::is_none")]
    cap: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<String>,
}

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

fn one_of(field: &str, value: &str, choices: &[&str]) -> Result<()> {
    choices.contains(&value).then_some(()).ok_or_else(|| {
        Error::invalid(format!(
            "{field} is one of {}, not {value:?}",
            choices.join(", ")
        ))
    })
}

/// A whole day counts from, or up to, `time_of_day`.
fn instant(text: Option<&String>, time_of_day: Time) -> Result<Option<Timestamp>> {
    let day = |text: &str| {
        text.parse::<Date>()
            .ok()
            .filter(|_| text.len() == 10)
            .and_then(|day| Offset::UTC.to_timestamp(day.to_datetime(time_of_day)).ok())
    };
    let parse = |text: &String| {
        text.parse()
            .ok()
            .or_else(|| day(text))
            .ok_or_else(|| Error::invalid(format!("{text:?} is neither an ISO instant nor a day")))
    };
    text.map(parse).transpose()
}

impl Record for Policy {
    fn describe() -> Description {
        let text = json!({ "type": "string" });
        let limit = json!({
            "type": "object",
            "required": ["amount", "measure", "period", "pool"],
            "properties": { "amount": { "type": "number", "minimum": 0 }, "measure": text, "period": { "enum": PERIODS }, "pool": { "enum": SHARING } },
        });
        Description::records("Policies").summary("Rules for an agent host, kept here and not enforced.").manifest(json!({
            "type": "object",
            "required": ["id", "scope", "kind", "effect", "match"],
            "properties": {
                "id": text, "scope": text, "kind": { "enum": KINDS.map(|(kind, ..)| kind) }, "effect": { "enum": EFFECTS },
                "match": { "type": "object", "additionalProperties": { "type": "array", "items": text } },
                "limits": { "type": "array", "items": limit }, "pool": text, "cap": {}, "from": text, "until": text,
            },
        }))
    }

    fn before_save(&mut self, _save: &Save<Self>) -> Result<()> {
        let scope: Vec<_> = self.scope.split(':').collect();
        if scope.contains(&"")
            || !matches!(
                scope[..],
                ["all"] | ["user" | "team", _] | ["project", _, _]
            )
        {
            return Err(Error::invalid(
                "scope is all, user:<id>, team:<id> or project:<team>:<project>",
            ));
        }
        let kind = KINDS.iter().find(|(kind, ..)| *kind == self.kind);
        let (_, types, measures) =
            kind.ok_or_else(|| Error::invalid("kind is one of model, agent, computer"))?;
        one_of("effect", &self.effect, &EFFECTS)?;
        self.patterns
            .keys()
            .try_for_each(|matched| one_of("a type in match", matched, types))?;
        for limit in &self.limits {
            one_of("measure", &limit.measure, measures)
                .and(one_of("period", &limit.period, &PERIODS))
                .and(one_of("pool", &limit.pool, &SHARING))?;
            if limit.amount.as_f64().is_none_or(|amount| amount < 0.0) {
                return Err(Error::invalid("amount is at least 0"));
            }
        }
        match (
            instant(self.from.as_ref(), Time::MIN)?,
            instant(self.until.as_ref(), Time::MAX)?,
        ) {
            (Some(from), Some(until)) if from > until => {
                Err(Error::invalid("from is later than until"))
            }
            _ => Ok(()),
        }
    }
}
