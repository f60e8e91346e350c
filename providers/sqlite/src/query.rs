//! A caller's own query.

use std::io::Write;

use alcove_guest::{Content, Error, Result};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, ErrorCode};

use crate::database::failure;
use crate::json::{self, Json};

/// The pragmas that only tell of the database. Some others change a setting of the whole instance.
const PRAGMAS: [&str; 15] = [
    "application_id",
    "data_version",
    "foreign_key_check",
    "foreign_key_list",
    "index_info",
    "index_list",
    "index_xinfo",
    "integrity_check",
    "page_count",
    "page_size",
    "quick_check",
    "table_info",
    "table_list",
    "table_xinfo",
    "user_version",
];

/// Returns the rows of one statement that only reads, as an array with an object on each line.
pub fn run(connection: &Connection, sql: &str) -> Result<Content> {
    let mut statement = connection.prepare(sql).map_err(query_failure)?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(not_a_read_error());
    }
    let names: Vec<_> = statement.column_names().map(str::to_owned).collect();

    let mut json = Json::new();
    let mut separator = "";
    let mut rows = statement.query([]).map_err(query_failure)?;
    write!(json, "[")?;
    while let Some(row) = rows.next().map_err(query_failure)? {
        write!(json, "{separator}")?;
        json::write_row(&mut json, row, 0, &names)?;
        separator = ",\n";
    }
    writeln!(json, "]")?;
    Ok(json.into_content())
}

/// No write could reach the file. A virtual table prepares some for later as it is opened, so they
/// are left to the check of the whole statement.
pub fn authorize(context: AuthContext) -> Authorization {
    let is_allowed = |name: &str| PRAGMAS.iter().any(|it| name.eq_ignore_ascii_case(it));
    match context.action {
        AuthAction::Pragma { pragma_name, .. } if !is_allowed(pragma_name) => Authorization::Deny,
        AuthAction::Attach { .. } => Authorization::Deny,
        _ => Authorization::Allow,
    }
}

/// Returns the error for a failure that is the query's own fault, unless SQLite says otherwise.
fn query_failure(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::AuthorizationForStatementDenied) => not_a_read_error(),
        None | Some(ErrorCode::Unknown | ErrorCode::TypeMismatch) => Error::invalid(error),
        Some(_) => failure(error),
    }
}

fn not_a_read_error() -> Error {
    Error::invalid("?sql= takes one statement that only reads, such as a SELECT")
}
