//! `bot://<slug>` is the record of a bot.
//!
//! [`Records`] does the storage and the watches. This crate adds the rules: a bot's owner may read
//! it without a grant, only its owner may change it, and no two bots share a workspace.

use std::hash::{BuildHasher, RandomState};

use alcove_guest::records::{Record, Records, Save};
use alcove_guest::{Caller, Description, Error, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The bodies that a bot may have. A bot that names none gets one at random.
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

/// The colors that a bot may have. The first is the default.
const COLORS: [&str; 11] = [
    "red", "orange", "yellow", "green", "teal", "blue", "purple", "pink", "brown", "grey", "black",
];

/// The longest slug. The manifest's pattern for `id` states the same bound.
const MAX_SLUG_BYTES: usize = 40;

/// The directory of the default workspaces, unless the plugin's `config.root` names another.
const DEFAULT_WORKSPACE_ROOT: &str = "bots";

/// A bot as it is stored.
///
/// A write may leave out `body`, `color`, `workspace` and the two times. They are filled in before
/// the bot is saved, so a stored bot always has them.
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
    /// The user, team or project that owns the bot, or `None` if the operator does.
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    created_at: Option<String>,
    updated_at: Option<String>,
}

alcove_guest::export!(
    Records<Bot>: Read, List, Resolve, Write, Delete, Describe, Authorize, Watch;
    schemes = ["bot"], stateless, asks = ["home"]
);

impl Record for Bot {
    const RETIRES_IDS: bool = true;

    fn describe() -> Description {
        Description::records("Bot")
            .summary("Bots, each open to its owner.")
            .manifest(manifest())
    }

    fn check_id(id: &str) -> Result<()> {
        let starts_with_letter = id.starts_with(|c: char| c.is_ascii_lowercase());
        let has_valid_characters = id.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
        if !starts_with_letter || !has_valid_characters || id.len() > MAX_SLUG_BYTES {
            return Err(Error::invalid(format!(
                "{id:?} is not a slug: a small letter, then up to 39 of a-z, 0-9 and -"
            )));
        }
        Ok(())
    }

    fn before_save(&mut self, save: &Save<Self>) -> Result<()> {
        match &save.old {
            Some(old) => self.check_update(old, save.caller)?,
            None => self.initialize(save.id, save.caller)?,
        }
        if self.name.trim().is_empty() {
            return Err(Error::invalid("a bot needs a name"));
        }

        let body = self.body.get_or_insert_with(|| random_body(save.id));
        require_one_of("body", body, &BODIES)?;
        let color = self.color.get_or_insert_with(|| COLORS[0].to_owned());
        require_one_of("color", color, &COLORS)?;

        let now = format!("{:.3}", Timestamp::now());
        if self.created_at.is_none() {
            self.created_at = Some(now.clone());
        }
        self.updated_at = Some(now);

        // The claim comes last, so that a bot that is refused reserves no workspace.
        if save.old.is_none() {
            let workspace = self.workspace.as_deref().unwrap_or_default();
            if !save.claim(workspace)? {
                return Err(Error::invalid("another bot has that workspace"));
            }
        }
        Ok(())
    }

    fn before_delete(&self, caller: &Caller) -> Result<()> {
        self.require_owner_or_admin(caller)
    }

    fn opens_to(&self, reader: &Caller) -> bool {
        self.is_owned_by(reader)
    }
}

impl Bot {
    fn is_owned_by(&self, caller: &Caller) -> bool {
        match &self.owner {
            Some(owner) => caller.belongs_to(owner),
            None => false,
        }
    }

    fn require_owner_or_admin(&self, caller: &Caller) -> Result<()> {
        if caller.can("*:*") || self.is_owned_by(caller) {
            Ok(())
        } else {
            Err(Error::denied("only its owner may change a bot"))
        }
    }

    /// Checks a new bot, and gives it the default owner and workspace if it names none.
    fn initialize(&mut self, id: &str, creator: &Caller) -> Result<()> {
        if self.created_at.is_some() || self.updated_at.is_some() {
            return Err(Error::invalid("createdAt and updatedAt cannot be written"));
        }

        if self.owner.is_none() {
            self.owner = creator.person().map(|person| format!("user:{person}"));
        }
        if let Some(owner) = &self.owner {
            check_owner(owner, creator)?;
        }

        if self.workspace.is_none() {
            self.workspace = Some(default_workspace(id)?);
        }
        Ok(())
    }

    /// Checks that `caller` may replace `old` with this bot.
    fn check_update(&self, old: &Self, caller: &Caller) -> Result<()> {
        old.require_owner_or_admin(caller)?;
        if self.owner != old.owner
            || self.workspace != old.workspace
            || self.created_at != old.created_at
        {
            return Err(Error::invalid(
                "a bot's owner, workspace and createdAt cannot change",
            ));
        }
        Ok(())
    }
}

/// Checks that `owner` is well formed, and that `creator` may create a bot for it. The operator may
/// create one for any owner.
fn check_owner(owner: &str, creator: &Caller) -> Result<()> {
    let parts: Vec<&str> = owner.split(':').collect();
    if !matches!(parts[..], ["user" | "team", _] | ["project", _, _]) {
        return Err(Error::invalid(
            "owner is user:<id>, team:<id> or project:<team>:<project>",
        ));
    }

    let is_operator = creator.person().is_none();
    if !is_operator && !creator.belongs_to(owner) {
        return Err(Error::denied(format!(
            "{owner} is neither the maker nor a team or project of theirs"
        )));
    }
    Ok(())
}

/// Returns `<config.root>/<id>`.
fn default_workspace(id: &str) -> Result<String> {
    let config: Value = serde_json::from_str(&alcove_guest::config()).map_err(Error::other)?;
    let root = config["root"].as_str().unwrap_or(DEFAULT_WORKSPACE_ROOT);
    Ok(format!("{}/{id}", root.trim_end_matches('/')))
}

fn random_body(id: &str) -> String {
    // Each `RandomState` has random keys, so this is a random number that needs no dependency.
    let random = RandomState::new().hash_one(id) as usize;
    BODIES[random % BODIES.len()].to_owned()
}

fn require_one_of(field: &str, value: &str, choices: &[&str]) -> Result<()> {
    if !choices.contains(&value) {
        let choices = choices.join(", ");
        return Err(Error::invalid(format!("{field} is one of {choices}")));
    }
    Ok(())
}

/// Returns the JSON Schema of a write that creates a bot.
fn manifest() -> Value {
    let string = json!({ "type": "string" });
    json!({
        "type": "object",
        "required": ["id", "name"],
        "properties": {
            "id": { "type": "string", "pattern": "^[a-z][a-z0-9-]{0,39}$" },
            "name": string,
            "labels": { "type": "array", "items": string },
            "description": string,
            "body": { "enum": BODIES },
            "color": { "enum": COLORS },
            "instructions": string,
            "harness": string,
            "model": string,
            "preset": string,
            "workspace": string,
            "computer": string,
            "owner": string,
        },
    })
}
