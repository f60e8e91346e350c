//! `bot://<slug>`: the record of a bot, open to its owner.

use std::hash::{BuildHasher, RandomState};

use alcove_guest::records::{Record, Records, Save};
use alcove_guest::{Caller, Description, Error, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

const BODIES: [&str; 15] = [
    "robot",
    "humanoid",
    "alien",
    "gumbo",
    "circle",
    "semicircle",
    "smash",
    "square",
    "triangle",
    "pentagon",
    "hexagon",
    "drop",
    "bean",
    "cloud",
    "ghost",
];
const COLORS: [&str; 11] = [
    "red", "orange", "yellow", "green", "teal", "blue", "purple", "pink", "brown", "grey", "black",
];

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Bot {
    name: String,
    #[serde(default)]
    labels: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    body: Option<String>,
    color: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    harness: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preset: Option<String>,
    workspace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    computer: Option<String>,
    /// None for a bot that the operator keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    created_at: Option<String>,
    updated_at: Option<String>,
}

alcove_guest::export!(
    Records<Bot>: Read, List, Resolve, Write, Delete, Describe, Authorize, Watch;
    schemes = ["bot"], stateless, asks = ["home"]
);

fn choose(field: &str, value: &mut Option<String>, choices: &[&str], default: usize) -> Result<()> {
    if choices.contains(
        &value
            .get_or_insert_with(|| choices[default % choices.len()].to_owned())
            .as_str(),
    ) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{field} is one of {}",
        choices.join(", ")
    )))
}

impl Bot {
    fn require_keeper(&self, caller: &Caller) -> Result<()> {
        if caller.can("*:*") || self.opens_to(caller) {
            Ok(())
        } else {
            Err(Error::denied("only its owner may change a bot"))
        }
    }

    fn begin(&mut self, save: &Save<Self>) -> Result<()> {
        if self.created_at.is_some() || self.updated_at.is_some() {
            return Err(Error::invalid("createdAt and updatedAt cannot be written"));
        }
        self.owner = self
            .owner
            .take()
            .or_else(|| save.caller.person().map(|id| format!("user:{id}")));
        if let Some(owner) = &self.owner {
            if !matches!(
                owner.split(':').collect::<Vec<_>>()[..],
                ["user" | "team", _] | ["project", _, _]
            ) {
                return Err(Error::invalid(
                    "owner is user:<id>, team:<id> or project:<team>:<project>",
                ));
            }
            if save.caller.person().is_some() && !save.caller.belongs_to(owner) {
                return Err(Error::denied(format!(
                    "{owner} is neither the maker nor a team or project of theirs"
                )));
            }
        }
        let config: serde_json::Value =
            serde_json::from_str(&alcove_guest::config()).map_err(Error::other)?;
        self.workspace.get_or_insert_with(|| {
            format!(
                "{}/{}",
                config["root"]
                    .as_str()
                    .unwrap_or("bots")
                    .trim_end_matches('/'),
                save.id
            )
        });
        Ok(())
    }
}

impl Record for Bot {
    const RETIRES_IDS: bool = true;

    fn describe() -> Description {
        let text = json!({ "type": "string" });
        Description::records("Bot").summary("Bots, each open to its owner.").manifest(json!({
            "type": "object",
            "required": ["id", "name"],
            "properties": {
                "id": { "type": "string", "pattern": "^[a-z][a-z0-9-]{0,39}$" },
                "name": text, "labels": { "type": "array", "items": text }, "description": text,
                "body": { "enum": BODIES }, "color": { "enum": COLORS }, "instructions": text, "harness": text,
                "model": text, "preset": text, "workspace": text, "computer": text, "owner": text,
            },
        }))
    }

    fn check_id(id: &str) -> Result<()> {
        let plain = id
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        if plain && id.len() <= 40 && id.starts_with(|first: char| first.is_ascii_lowercase()) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{id:?} is not a slug: a small letter, then up to 39 of a-z, 0-9 and -"
        )))
    }

    fn before_save(&mut self, save: &Save<Self>) -> Result<()> {
        match &save.old {
            Some(old) => {
                old.require_keeper(save.caller)?;
                if (&self.owner, &self.workspace, &self.created_at)
                    != (&old.owner, &old.workspace, &old.created_at)
                {
                    return Err(Error::invalid(
                        "a bot's owner, workspace and createdAt cannot change",
                    ));
                }
            }
            None => self.begin(save)?,
        }
        if self.name.trim().is_empty() {
            return Err(Error::invalid("a bot needs a name"));
        }
        choose(
            "body",
            &mut self.body,
            &BODIES,
            RandomState::new().hash_one(save.id) as usize,
        )?;
        choose("color", &mut self.color, &COLORS, 0)?;
        let now = format!("{:.3}", Timestamp::now());
        self.created_at.get_or_insert_with(|| now.clone());
        self.updated_at = Some(now);
        if save.old.is_none() && !save.claim(self.workspace.as_deref().unwrap_or_default())? {
            return Err(Error::invalid("another bot has that workspace"));
        }
        Ok(())
    }

    fn before_delete(&self, caller: &Caller) -> Result<()> {
        self.require_keeper(caller)
    }

    fn opens_to(&self, reader: &Caller) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|owner| reader.belongs_to(owner))
    }
}
