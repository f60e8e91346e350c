//! `schema.sql`: the statements that made the tables, indexes, views and triggers.

use alcove_guest::{Caller, Content, Result, Uri};
use rusqlite::Connection;

use crate::database::{column, failure};
use crate::names::table_folder;

pub const FILE_NAME: &str = "schema.sql";

const MEDIA_TYPE: &str = "application/sql";

const EVERY_NAME: &str = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')";

/// Each statement, with the name of its table if it makes a plain table or an index of one.
const STATEMENTS: &str = "
    SELECT sql, tables.name
    FROM sqlite_schema AS made LEFT JOIN pragma_table_list AS tables
        ON made.type IN ('table', 'index') AND tables.type = 'table' AND tables.name = made.tbl_name
    WHERE sql IS NOT NULL ORDER BY made.rowid";

/// `tops` has each URI that the database is known by in this call.
///
/// A view or a trigger can quote any table. So a caller from whom anything is hidden gets only the
/// plain tables that they may read, and their indexes.
pub fn render(connection: &Connection, caller: &Caller, tops: &[Uri]) -> Result<Content> {
    let may_read = |name: &String| {
        let folder = table_folder(name);
        tops.iter().all(|top| caller.can_read(&top.join(&folder)))
    };
    let may_read_all = column(connection, EVERY_NAME, [])?.iter().all(may_read);

    let mut statement = connection.prepare(STATEMENTS).map_err(failure)?;
    let rows = statement.query_map([], |row| <(String, Option<String>)>::try_from(row));
    let mut text = String::new();
    for row in rows.map_err(failure)? {
        let (sql, table) = row.map_err(failure)?;
        if may_read_all || table.as_ref().is_some_and(may_read) {
            text += &sql;
            text += ";\n";
        }
    }
    Ok(Content::typed(text, MEDIA_TYPE))
}
