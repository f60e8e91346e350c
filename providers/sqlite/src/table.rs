//! One table as a directory, with a file for each row.

use std::io::Write;

use alcove_guest::streaming::{Page, PageEntry};
use alcove_guest::{Content, Error, ErrorKind, Metadata, Result};
use rusqlite::{Connection, Row, Statement, params_from_iter};

use crate::database::{column, failure};
use crate::json::{self, Json};
use crate::metadata_of;
use crate::names::{KeyValue, parse_row_name, row_name, table_folder};

/// The names of the rowid. A table may have used any of them for a column of its own.
const ROWID_NAMES: [&str; 3] = ["rowid", "_rowid_", "oid"];

/// A page ends early once its rows have come to this many bytes. Each is made for its size.
const MAX_PAGE_BYTES: u64 = 8 * 1024 * 1024;

/// The longest name that the host lists. A row with a longer one is left out.
const MAX_NAME_BYTES: usize = 4096;

/// Views and virtual tables have no key to name a row by, so only a query reaches them. The shadow
/// tables that hold the data of a virtual one are left out with it.
const TABLES: &str = r"SELECT name FROM pragma_table_list
    WHERE type = 'table' AND name NOT LIKE 'sqlite\_%' ESCAPE '\'";

/// This gives rows only for a table that has no rowid, and is itself the index of its primary key.
const PRIMARY_KEY: &str = r#"SELECT format('"%w"', name), format('COLLATE "%w"', coll), "desc"
    FROM pragma_index_xinfo(?) WHERE key ORDER BY seqno"#;

pub struct Table<'a> {
    connection: &'a Connection,
    name: String,
    /// Its rowid, or the columns of its primary key.
    key: Vec<KeyColumn>,
}

/// One column of a key, as pieces of SQL.
struct KeyColumn {
    name: String,
    collation: String,
    is_descending: bool,
}

/// How much a listing tells of each row.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Full,
    NameOnly,
}

impl<'a> Table<'a> {
    /// Returns the names of all the tables' directories.
    pub fn names(connection: &Connection) -> Result<Vec<String>> {
        let tables: Vec<String> = column(connection, TABLES, [])?;
        Ok(tables.iter().map(|table| table_folder(table)).collect())
    }

    pub fn find(connection: &'a Connection, folder: &str) -> Result<Self> {
        let tables: Vec<String> = column(connection, TABLES, [])?;
        let Some(name) = tables
            .into_iter()
            .find(|table| table_folder(table) == folder)
        else {
            return Err(Error::not_found(format!("there is no table {folder}")));
        };

        let mut statement = connection.prepare(PRIMARY_KEY).map_err(failure)?;
        let columns = statement.query_map([&name], KeyColumn::of_row);
        let mut key: Vec<_> = columns.and_then(Iterator::collect).map_err(failure)?;
        if key.is_empty() {
            key.push(KeyColumn::rowid(connection, &name)?);
        }
        Ok(Self {
            connection,
            name,
            key,
        })
    }

    /// Returns the row whose file is called `name`.
    pub fn row(&self, name: &str) -> Result<Content> {
        let not_found = || Error::not_found(format!("the table {} has no row {name}", self.name));
        let values = self.parse_key(name).ok_or_else(not_found)?;

        let conditions: Vec<_> = self.key.iter().map(KeyColumn::equals).collect();
        let mut statement = self.select(Detail::Full, &conditions)?;
        let columns = self.columns_of(&statement);
        let mut rows = statement.query(params_from_iter(values)).map_err(failure)?;
        match rows.next().map_err(failure)? {
            // SQLite takes `1.0` for `1`, and perhaps `A` for `a`. Only the row's own name counts.
            Some(row) if self.name_of(row) == name => self.content_of(row, &columns),
            _ => Err(not_found()),
        }
    }

    /// Returns the rows that follow the one called `cursor`, in the order of the key.
    pub fn page(&self, cursor: Option<&str>, limit: usize) -> Result<Page> {
        let bad_cursor = || Error::invalid("that is no cursor of this table");
        let last = cursor.map(|name| self.parse_key(name).ok_or_else(bad_cursor));
        let last = last.transpose()?.unwrap_or_default();

        match self.page_after(&last, Detail::Full, limit) {
            // One row that is too large to be read must not hide the others.
            Err(error) if error.kind() == ErrorKind::Invalid => {
                self.page_after(&last, Detail::NameOnly, limit)
            }
            page => page,
        }
    }

    /// `last` is the key of the row before the page, and is empty for the first page.
    ///
    /// After the key `(a, b)` come the rows with the same `a` and a later `b`, and then those with a
    /// later `a`. Each of these is one seek in the index, whichever way its columns are sorted.
    fn page_after(&self, last: &[KeyValue], detail: Detail, limit: usize) -> Result<Page> {
        let mut entries: Vec<PageEntry> = Vec::new();
        let mut bytes = 0;

        for length in (last.len().min(1)..=last.len()).rev() {
            let mut conditions = Vec::new();
            if let Some((later, same)) = self.key[..length].split_last() {
                conditions.extend(same.iter().map(KeyColumn::equals));
                conditions.push(later.follows());
            }
            let mut statement = self.select(detail, &conditions)?;
            let columns = self.columns_of(&statement);
            let mut rows = statement
                .query(params_from_iter(&last[..length]))
                .map_err(failure)?;

            while let Some(row) = rows.next().map_err(failure)? {
                if let Some(entry) = entries.last()
                    && (entries.len() == limit || bytes > MAX_PAGE_BYTES)
                {
                    let next = entry.name.clone();
                    return Ok(Page::new(entries, Some(next)));
                }
                let entry = self.entry_of(row, &columns, detail)?;
                bytes += entry.metadata.size.unwrap_or(0);
                if entry.name.len() <= MAX_NAME_BYTES {
                    entries.push(entry);
                }
            }
        }
        Ok(Page::new(entries, None))
    }

    /// Prepares the query for the key and then the columns of each row, in the order of the key.
    fn select(&self, detail: Detail, conditions: &[String]) -> Result<Statement<'a>> {
        let names: Vec<_> = self.key.iter().map(|column| &*column.name).collect();
        let order: Vec<_> = self.key.iter().map(KeyColumn::order).collect();
        let columns = if detail == Detail::Full { ", *" } else { "" };
        let table = self.name.replace('"', "\"\"");

        let mut sql = format!("SELECT {}{columns} FROM \"{table}\"", names.join(", "));
        if !conditions.is_empty() {
            sql += &format!(" WHERE {}", conditions.join(" AND "));
        }
        sql += &format!(" ORDER BY {}", order.join(", "));
        self.connection.prepare(&sql).map_err(failure)
    }

    fn parse_key(&self, name: &str) -> Option<Vec<KeyValue>> {
        parse_row_name(name).filter(|values| values.len() == self.key.len())
    }

    fn columns_of(&self, statement: &Statement) -> Vec<String> {
        let names = statement.column_names().skip(self.key.len());
        names.map(str::to_owned).collect()
    }

    fn name_of(&self, row: &Row) -> String {
        row_name((0..self.key.len()).map(|index| row.get_ref_unwrap(index)))
    }

    fn entry_of(&self, row: &Row, columns: &[String], detail: Detail) -> Result<PageEntry> {
        let mut metadata = Metadata::file(0);
        metadata.size = None;
        if detail == Detail::Full {
            metadata = metadata_of(&self.content_of(row, columns)?);
        }
        Ok(PageEntry::new(self.name_of(row), metadata))
    }

    fn content_of(&self, row: &Row, columns: &[String]) -> Result<Content> {
        let mut json = Json::new();
        json::write_row(&mut json, row, self.key.len(), columns)?;
        writeln!(json)?;
        Ok(json.into_content())
    }
}

impl KeyColumn {
    fn of_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            name: row.get(0)?,
            collation: row.get(1)?,
            is_descending: row.get(2)?,
        })
    }

    fn rowid(connection: &Connection, table: &str) -> Result<Self> {
        let sql = "SELECT lower(name) FROM pragma_table_xinfo(?)";
        let taken: Vec<String> = column(connection, sql, [table])?;
        let mut names = ROWID_NAMES.map(str::to_owned).into_iter();
        let Some(name) = names.find(|name| !taken.contains(name)) else {
            return Err(Error::unsupported(format!(
                "the columns of {table} hide its rowid: use ?sql="
            )));
        };
        Ok(Self {
            name,
            collation: String::new(),
            is_descending: false,
        })
    }

    fn equals(&self) -> String {
        format!("{} = ? {}", self.name, self.collation)
    }

    fn follows(&self) -> String {
        let operator = if self.is_descending { "<" } else { ">" };
        format!("{} {operator} ? {}", self.name, self.collation)
    }

    fn order(&self) -> String {
        let direction = if self.is_descending { "DESC" } else { "ASC" };
        format!("{} {} {direction}", self.name, self.collation)
    }
}
