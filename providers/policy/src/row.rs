//! A row of `policy:`, and what makes one valid.
//!
//! The host checks the scope and the times of every row, and all else that the gate needs of a row
//! of the kind `resource`. It does so with the parser that it enforces them by.

use std::collections::BTreeMap;

use alcove_guest::records::{Record, Save};
use alcove_guest::{Description, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value, json};

use crate::alcove::private::policies;

/// The kind of row that the host enforces.
const RESOURCE_KIND: &str = "resource";

/// A kind of policy that is kept for an agent host. It decides what a row may match and limit.
struct PolicyKind {
    name: &'static str,
    /// The keys that the policy's `match` may have.
    match_types: &'static [&'static str],
    /// The measures that the policy's limits may have.
    measures: &'static [&'static str],
}

/// The other values of a policy's `kind`.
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
pub struct Policy {
    scope: String,
    kind: String,
    effect: String,
    /// The patterns that the policy applies to, by the type of thing that they match.
    #[serde(rename = "match")]
    patterns: BTreeMap<String, Patterns>,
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

/// The patterns of one type. A single one may be written without a list around it.
#[derive(Deserialize, Serialize)]
#[serde(from = "OneOrMany")]
struct Patterns(Vec<String>);

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "each type in match takes a string, or a list of strings"
)]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl From<OneOrMany> for Patterns {
    fn from(written: OneOrMany) -> Self {
        match written {
            OneOrMany::One(pattern) => Self(vec![pattern]),
            OneOrMany::Many(patterns) => Self(patterns),
        }
    }
}

impl Record for Policy {
    fn describe() -> Description {
        Description::records("Policies")
            .summary("Rules. The kind resource denies URIs here; the others are for an agent host.")
            .manifest(manifest())
    }

    fn before_save(&mut self, save: &Save<Self>) -> Result<()> {
        if self.kind != RESOURCE_KIND {
            self.check_for_agent_host()?;
        }
        let row = serde_json::to_string(self).map_err(Error::other)?;
        Ok(policies::check(save.id, &row)?)
    }
}

impl Policy {
    fn check_for_agent_host(&self) -> Result<()> {
        let Some(kind) = KINDS.iter().find(|kind| kind.name == self.kind) else {
            let kinds = kind_names().join(", ");
            return Err(Error::invalid(format!("kind is one of {kinds}")));
        };
        require_one_of("effect", &self.effect, &EFFECTS)?;

        for match_type in self.patterns.keys() {
            require_one_of("a type in match", match_type, kind.match_types)?;
        }
        for limit in &self.limits {
            limit.check(kind)?;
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

fn kind_names() -> Vec<&'static str> {
    let others = KINDS.iter().map(|kind| kind.name);
    others.chain([RESOURCE_KIND]).collect()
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
            "kind": { "enum": kind_names() },
            "effect": { "enum": EFFECTS },
            "match": {
                "type": "object",
                "description": "For the kind resource: uri, such as file:///**/.env, and perhaps \
                                operation, such as write.",
                "additionalProperties": { "type": ["array", "string"], "items": string },
            },
            "limits": { "type": "array", "items": limit },
            "pool": string,
            "cap": {},
            "from": string,
            "until": string,
        },
    })
}
