//! What clients are told about each of the four schemes, including the JSON Schema of a new record.

use alcove_guest::Description;
use serde_json::{Value, json};

use crate::Table;

/// Describes the scheme that serves `table`.
pub fn describe(table: Table) -> Description {
    match table {
        Table::User => Description::records("People")
            .summary("Who may sign in.")
            .manifest(user_schema()),
        Table::Team => Description::records("Teams")
            .summary("Groups of people.")
            .manifest(team_schema()),
        Table::Project => Description::records("Projects")
            .summary("What teams work on.")
            .manifest(project_schema()),
        Table::Role => Description::records("Roles")
            .summary("Named sets of grants.")
            .manifest(role_schema()),
    }
}

fn user_schema() -> Value {
    let mut roles = string_array("Roles");
    roles["default"] = json!(["guest"]);

    json!({
        "type": "object",
        "required": ["id"],
        "properties": {
            "id": string("Id"),
            "roles": roles,
            "memberships": string_array("Memberships"),
            "primary": nullable_string("Primary"),
            "account": nullable_string("Account"),
            "issuer": nullable_string("Issuer"),
            "rolesFrom": nullable_string("Roles from"),
        },
    })
}

fn team_schema() -> Value {
    let folder_grant = json!({
        "type": "object",
        "properties": {
            "reads": string_array("Reads"),
            "writes": string_array("Writes"),
        },
    });

    json!({
        "type": "object",
        "required": ["id"],
        "properties": {
            "id": string("Id"),
            "title": nullable_string("Title"),
            "name": nullable_string("Name"),
            "account": nullable_string("Account"),
            "keepsIndex": { "type": "boolean", "title": "Keeps an index" },
            "folders": {
                "type": "object",
                "title": "Folders",
                "additionalProperties": folder_grant,
            },
        },
    })
}

fn project_schema() -> Value {
    json!({
        "type": "object",
        "required": ["id"],
        "properties": {
            "id": string("Id"),
            "title": nullable_string("Title"),
        },
    })
}

fn role_schema() -> Value {
    json!({
        "type": "object",
        "required": ["id", "grants"],
        "properties": {
            "id": string("Id"),
            "grants": string_array("Grants"),
        },
    })
}

fn string(title: &str) -> Value {
    json!({ "type": "string", "title": title })
}

/// Returns the schema of a string field that a write can clear with `null`.
fn nullable_string(title: &str) -> Value {
    json!({ "type": ["string", "null"], "title": title })
}

fn string_array(title: &str) -> Value {
    json!({ "type": "array", "title": title, "items": { "type": "string" } })
}
