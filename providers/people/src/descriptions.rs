use alcove_guest::Description;
use serde_json::{Value, json};

use crate::Table;

pub fn of(table: Table) -> Description {
    let text = |title: &str| json!({ "type": "string", "title": title });
    let clearable = |title: &str| json!({ "type": ["string", "null"], "title": title });
    let texts =
        |title: &str| json!({ "type": "array", "title": title, "items": { "type": "string" } });
    let describe = |title, summary, required: &[&str], properties: Value| {
        Description::records(title)
            .summary(summary)
            .manifest(json!({ "type": "object", "required": required, "properties": properties }))
    };
    match table {
        Table::User => {
            let mut roles = texts("Roles");
            roles["default"] = json!(["guest"]);
            let properties = json!({
                "id": text("Id"), "roles": roles, "memberships": texts("Memberships"), "primary": clearable("Primary"),
                "account": clearable("Account"), "issuer": clearable("Issuer"), "rolesFrom": clearable("Roles from"),
            });
            describe("People", "Who may sign in.", &["id"], properties)
        }
        Table::Team => {
            let granted = json!({ "type": "object", "properties": { "reads": texts("Reads"), "writes": texts("Writes") } });
            let properties = json!({
                "id": text("Id"), "title": clearable("Title"), "name": clearable("Name"), "account": clearable("Account"),
                "keepsIndex": { "type": "boolean", "title": "Keeps an index" },
                "folders": { "type": "object", "title": "Folders", "additionalProperties": granted },
            });
            describe("Teams", "Groups of people.", &["id"], properties)
        }
        Table::Project => describe(
            "Projects",
            "What teams work on.",
            &["id"],
            json!({ "id": text("Id"), "title": clearable("Title") }),
        ),
        Table::Role => describe(
            "Roles",
            "Named sets of grants.",
            &["id", "grants"],
            json!({ "id": text("Id"), "grants": texts("Grants") }),
        ),
    }
}
