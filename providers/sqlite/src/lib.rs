//! `sqlite:` shows each database under its root as a read-only directory.
//!
//! The root is the mount `/databases`, or the resource that `config.root` names.
//!
//! | URI | Is |
//! |---|---|
//! | `sqlite:///<file>/schema.sql` | The statements that made it |
//! | `sqlite:///<file>/<table>/<rowid or key>.json` | One row |
//! | `sqlite:///<file>?sql=<query>` | The rows that a query gives |

mod database;
mod json;
mod location;
mod names;
mod query;
mod schema;
mod snapshot;
mod table;
mod vfs;
mod watch;

use alcove_guest::streaming::{ListPage, Page, PageEntry};
use alcove_guest::{
    Caller, Content, Describe, Description, Entry, Error, List, Metadata, Read, Resolve, Result,
    Uri,
};
use rusqlite::Connection;
use twox_hash::XxHash64;

use self::database::Databases;
use self::location::{Location, Place};
use self::table::Table;

/// The provider of `sqlite:`. All that it keeps is a cache.
#[derive(Default)]
struct Sqlite {
    databases: Databases,
}

alcove_guest::export!(
    Sqlite: Read, List, Resolve, Describe, Watch, ListPage;
    schemes = ["sqlite"],
    stateless,
    local_queries,
    asks = ["dir:/databases", "resource:config.root"],
    config_schema = include_str!("../config.schema.json")
);

impl Read for Sqlite {
    fn read(&mut self, caller: &Caller, uri: &Uri) -> Result<Content> {
        let root = location::root()?;
        let Location::InDatabase(file, place) = Location::find(&root, uri)? else {
            return Err(is_directory_error(uri));
        };
        let (real_path, tops) = location::follow(&root, &file, uri.scheme())?;
        self.databases.read(&root, &real_path, |connection| {
            read_file(connection, &place, caller, &tops)?.ok_or_else(|| is_directory_error(uri))
        })
    }
}

impl List for Sqlite {
    fn list(&mut self, caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        self.list_all(caller, uri)
    }
}

impl ListPage for Sqlite {
    fn list_page(
        &mut self,
        caller: &Caller,
        uri: &Uri,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page> {
        let root = location::root()?;
        let as_directory = |name| PageEntry::new(name, Metadata::directory());
        let (file, place) = match Location::find(&root, uri)? {
            Location::InDatabase(file, place) => (file, place),
            Location::Directory(path) => {
                let entries = location::list(&root, &path)?.into_iter().map(as_directory);
                return Ok(Page::after(entries, cursor, limit));
            }
        };

        let (real_path, tops) = location::follow(&root, &file, uri.scheme())?;
        self.databases
            .read(&root, &real_path, |connection| match &place {
                Place::Top => {
                    let tables = Table::names(connection)?.into_iter().map(as_directory);
                    let schema = schema::render(connection, caller, &tops)?;
                    let schema = PageEntry::new(schema::FILE_NAME, metadata_of(&schema));
                    Ok(Page::after(tables.chain([schema]), cursor, limit))
                }
                Place::Table(name) => Table::find(connection, name)?.page(cursor, limit),
                _ => Err(Error::not_found(format!("{uri} is not a directory"))),
            })
    }
}

impl Resolve for Sqlite {
    fn resolve(&mut self, caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        let root = location::root()?;
        let location = Location::find(&root, uri)?;
        let mut metadata = match &location {
            // A database is itself a directory, and need not be opened to say so.
            Location::Directory(_) | Location::InDatabase(_, Place::Top) => Metadata::directory(),
            // A query is run only to be read. It may be slow, and may never give the same twice.
            Location::InDatabase(_, Place::Query(_)) => {
                let mut metadata = Metadata::file(0);
                metadata.size = None;
                metadata.content_type = Some(json::MEDIA_TYPE.to_owned());
                metadata
            }
            Location::InDatabase(file, place) => {
                let (real_path, tops) = location::follow(&root, file, uri.scheme())?;
                self.databases.read(&root, &real_path, |connection| {
                    let content = read_file(connection, place, caller, &tops)?;
                    Ok(content.as_ref().map_or(Metadata::directory(), metadata_of))
                })?
            }
        };

        // The host needs this to keep a link from leading a caller out of their reach.
        metadata.uri = location.canonical_uri(&root, uri)?;
        Ok(metadata)
    }
}

impl Describe for Sqlite {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("SQLite databases").summary(
            "Read-only. A row is at sqlite:///<file>/<table>/<rowid or key>.json, and the schema at \
             sqlite:///<file>/schema.sql. Read sqlite:///<file>?sql=<query>, percent-encoded, for \
             the rows of a SELECT.",
        )
    }
}

/// Returns the content of `place`, or `None` if that is a directory. `tops` has the URIs of the
/// database.
fn read_file(
    connection: &Connection,
    place: &Place,
    caller: &Caller,
    tops: &[Uri],
) -> Result<Option<Content>> {
    match place {
        Place::Top => Ok(None),
        Place::Table(name) => Table::find(connection, name).map(|_| None),
        Place::Schema => schema::render(connection, caller, tops).map(Some),
        Place::Row { table, name } => Table::find(connection, table)?.row(name).map(Some),
        Place::Query(sql) => query::run(connection, sql).map(Some),
    }
}

fn metadata_of(content: &Content) -> Metadata {
    let digest = XxHash64::oneshot(0, &content.data);
    let mut metadata = Metadata::file(content.data.len() as u64);
    metadata.content_type.clone_from(&content.content_type);
    metadata.with_etag(format!("\"{digest:x}\""))
}

fn is_directory_error(uri: &Uri) -> Error {
    Error::not_found(format!("{uri} is a directory; list it instead"))
}
