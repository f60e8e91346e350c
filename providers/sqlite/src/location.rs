//! The mapping of URIs onto the directories and databases of the root.

use alcove_guest::root::Root;
use alcove_guest::tree::path_below;
use alcove_guest::{Error, Kind, Result, Uri, config_as};
use serde::Deserialize;

use crate::schema;

/// The guest path at which the operator mounts the databases.
const MOUNT: &str = "/databases";

/// The extensions of the files that are shown as databases. Every other file is hidden.
const EXTENSIONS: [&str; 4] = ["db", "db3", "sqlite", "sqlite3"];

#[derive(Deserialize)]
struct Config {
    root: Option<String>,
}

/// What a URI names. Each path is one in the root.
pub enum Location {
    Directory(String),
    InDatabase(String, Place),
}

/// A resource in a database, which need not exist. Its names are as the URI has them.
pub enum Place {
    Top,
    Schema,
    Table(String),
    Row { table: String, name: String },
    Query(String),
}

pub fn root() -> Result<Root> {
    Root::resource_or_mount(config_as::<Config>()?.root.as_deref(), MOUNT)
}

impl Location {
    /// Follows the path of `uri` through the root's directories, until it ends or enters a database.
    pub fn find(root: &Root, uri: &Uri) -> Result<Self> {
        let path = uri.path();
        let not_found = || Error::not_found(format!("{uri} is no directory, database or row"));

        let ends = path.match_indices('/').map(|(end, _)| end);
        for end in ends.chain([path.len()]) {
            let (walked, rest) = path.split_at(end);
            if !is_database_name(walked) && !rest.is_empty() {
                continue;
            }
            match Error::optional(root.metadata(walked, /* follow_links */ true))? {
                Some(found) if found.kind == Kind::Directory => {}
                Some(_) if is_database_name(walked) => {
                    let place = Place::of(rest, uri)?.ok_or_else(not_found)?;
                    return Ok(Self::InDatabase(walked.to_owned(), place));
                }
                _ => return Err(not_found()),
            }
        }
        uri.refuse_query()?;
        Ok(Self::Directory(path))
    }

    /// Returns the URI that leads here by way of no link, if that is not `uri` itself.
    pub fn canonical_uri(&self, root: &Root, uri: &Uri) -> Result<Option<Uri>> {
        let (Self::Directory(path) | Self::InDatabase(path, _)) = self;
        let canonical = root.canonical_path(path)?;
        if canonical == *path {
            return Ok(None);
        }
        let whole = uri.path();
        let rest = path_below(path, &whole).unwrap_or_default();
        Ok(Some(Uri::root(uri.scheme()).join(&canonical).join(rest)))
    }
}

impl Place {
    /// `rest` is what follows the database's name in the path of `uri`.
    fn of(rest: &str, uri: &Uri) -> Result<Option<Self>> {
        let names: Vec<_> = rest.split('/').skip(1).collect();
        if names.is_empty() && uri.query().is_some() {
            return match &uri.parameters()[..] {
                [(name, sql)] if name == "sql" => Ok(Some(Self::Query(sql.clone()))),
                _ => Err(Error::invalid(
                    "a database takes one parameter, ?sql=, in which & is written %26",
                )),
            };
        }

        uri.refuse_query()?;
        Ok(match names[..] {
            [] => Some(Self::Top),
            [schema::FILE_NAME] => Some(Self::Schema),
            [table] => Some(Self::Table(table.to_owned())),
            [table, name] => Some(Self::Row {
                table: table.to_owned(),
                name: name.to_owned(),
            }),
            _ => None,
        })
    }
}

/// Returns the path that leads to the database at `path` by way of no link, and the URIs of both.
pub fn follow(root: &Root, path: &str, scheme: &str) -> Result<(String, [Uri; 2])> {
    let real_path = root.canonical_path(path)?;
    let tops = [path, &real_path].map(|path| Uri::root(scheme).join(path));
    Ok((real_path, tops))
}

/// Returns the names of the directories and databases in `directory`. A link is left out.
pub fn list(root: &Root, directory: &str) -> Result<Vec<String>> {
    let mut entries = root.list(directory)?;
    entries.retain(|entry| match entry.kind {
        Kind::File => is_database_name(&entry.name),
        kind => kind == Kind::Directory,
    });
    Ok(entries.into_iter().map(|entry| entry.name).collect())
}

fn is_database_name(path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    EXTENSIONS
        .iter()
        .any(|it| extension.eq_ignore_ascii_case(it))
}
