//! The config's `plugins`, edited so that the rest of the file stays as its owner wrote it.
//!
//! The owner may have written them as `[[plugins]]` tables, or as an array of strings and inline
//! tables. Each edit handles both forms.

use std::os::unix::fs::{MetadataExt, chown};
use std::path::PathBuf;
use std::{fs, iter};

use alcove_client::data_dir::write_private;
use alcove_core::fs::{read_text, real_path};
use alcove_core::resource::{Error, Result};
use toml_edit::{
    Array, ArrayOfTables, Decor, DocumentMut, InlineTable, Item, RawString, Table, TableLike,
    Value, value,
};
use uuid::Uuid;

use super::config_values::Assignment;
use super::inspect;
use crate::Plugin;
use crate::cli::config::Config;

/// A config file that is open for editing its `plugins`.
pub(super) struct Entries {
    file: PathBuf,
    document: DocumentMut,
    /// Its text when it was opened.
    original: String,
    /// The entries as they were when the file was opened. No edit changes this list.
    pub plugins: Vec<Plugin>,
}

/// The component that an entry is to be pointed at.
pub(super) struct EntryUpdate<'a> {
    pub source: &'a str,
    pub schemes: &'a [String],
    /// With `None`, the entry is left with no pin.
    pub sha256: Option<&'a str>,
    /// The keys to set in its `config`, whose other keys stay.
    pub config: &'a [Assignment],
    /// The lines of `allow` that are added to what the entry grants already.
    pub grants: &'a [String],
}

/// Returns the schemes that a plugin's entry names, or else those that its component declares.
pub(super) fn schemes(plugin: &Plugin) -> Vec<String> {
    if !plugin.0.scheme.is_empty() {
        return plugin.0.scheme.clone();
    }
    match inspect(plugin.source()) {
        Ok((_, inspection)) => inspection.schemes,
        Err(_) => vec![plugin.source().stem()],
    }
}

impl Entries {
    /// Reads `file`. One that is not there has no entries.
    pub fn open(file: PathBuf) -> Result<Self> {
        let text = Error::optional(read_text(&file))?.unwrap_or_default();
        let plugins = Config::parse(&text, &file)?.plugins;
        Ok(Self {
            file,
            document: parse_toml(&text)?,
            original: text,
            plugins,
        })
    }

    /// Returns the index of the entry that serves `scheme`.
    pub fn serving(&self, scheme: &str) -> Option<usize> {
        self.plugins.iter().position(|plugin| {
            schemes(plugin)
                .iter()
                .any(|served| served.eq_ignore_ascii_case(scheme))
        })
    }

    /// Removes the entry that serves `scheme`.
    pub fn remove(&mut self, scheme: &str) -> Result<()> {
        let Some(index) = self.serving(scheme) else {
            let file = self.file.display();
            return Err(Error::not_found(format!(
                "no plugin in {file} serves {scheme}:"
            )));
        };

        match &mut self.document["plugins"] {
            Item::ArrayOfTables(tables) => {
                let table = tables.get_mut(index).ok_or_else(cannot_edit)?;
                let marker = clear_and_mark(table);
                self.remove_lines_with(&marker)
            }
            other => {
                other.as_array_mut().ok_or_else(cannot_edit)?.remove(index);
                Ok(())
            }
        }
    }

    fn remove_lines_with(&mut self, marker: &str) -> Result<()> {
        let text = self.document.to_string();
        let kept: String = text
            .split_inclusive('\n')
            .filter(|line| !line.contains(marker))
            .collect();
        self.document = parse_toml(&kept)?;
        Ok(())
    }

    /// Applies `update` to the entry at `index`, or to a new one.
    pub fn set(&mut self, index: Option<usize>, update: &EntryUpdate<'_>) -> Result<()> {
        // The log's advice is to add lines under `[plugins.allow]`, which would clash with an
        // inline table. So `allow` is one only if the entries are.
        let empty_allow = match self.document.get("plugins") {
            None | Some(Item::ArrayOfTables(_)) => Item::Table(Table::new()),
            Some(_) => value(InlineTable::new()),
        };
        let scheme = match update.schemes {
            [only] => Value::from(only),
            several => several.iter().collect(),
        };

        let index = index.unwrap_or(self.plugins.len());
        let entry = self.entry_or_new(index).ok_or_else(cannot_edit)?;
        set_keeping_comments(entry, "source", update.source.into());
        set_keeping_comments(entry, "scheme", scheme);
        match update.sha256 {
            Some(digest) => set_keeping_comments(entry, "sha256", digest.into()),
            None => drop(entry.remove("sha256")),
        }
        for assignment in update.config {
            set_in_config(entry, assignment).ok_or_else(cannot_edit)?;
        }
        if update.grants.is_empty() {
            return Ok(());
        }

        let allow = entry.entry("allow").or_insert(empty_allow);
        let allow = allow.as_table_like_mut().ok_or_else(cannot_edit)?;
        for line in update.grants {
            merge_table(allow, parse_toml(line)?.as_table())?;
        }
        Ok(())
    }

    /// Returns the entry at `index` as a table. One past the last is added, and one that is a bare
    /// string is replaced.
    fn entry_or_new(&mut self, index: usize) -> Option<&mut dyn TableLike> {
        let new_table = self.new_table();
        let no_entries = Item::ArrayOfTables(ArrayOfTables::new());

        match self.document.entry("plugins").or_insert(no_entries) {
            Item::ArrayOfTables(tables) => {
                if index == tables.len() {
                    tables.push(new_table);
                }
                Some(tables.get_mut(index)?)
            }
            other => {
                let entries = other.as_array_mut()?;
                match entries.get(index) {
                    None => entries.push(InlineTable::new()),
                    Some(Value::String(_)) => {
                        entries.replace(index, InlineTable::new());
                    }
                    Some(_) => {}
                }
                Some(entries.get_mut(index)?.as_inline_table_mut()?)
            }
        }
    }

    /// Returns an empty table for a new entry. If the file has nothing but comments, the table
    /// takes them over, so that they stay on top.
    fn new_table(&mut self) -> Table {
        let mut table = Table::new();
        // A table without a position may be written between those of the entry before it. A header
        // such as `[[plugins.allow.http]]` after it would then hand that entry's grant to this one.
        table.set_position(self.document.get("plugins").and_then(last_position));
        if self.document.is_empty() {
            let comments = comments_ending_in(Some(self.document.trailing()), "\n\n");
            table.decor_mut().set_prefix(comments);
            self.document.set_trailing("");
        }
        table
    }

    /// Writes the file, unless the daemon could not read the result. It keeps its owner and mode.
    pub fn save(self) -> Result<()> {
        let mut text = self.document.to_string();
        // `toml_edit` does not keep line endings.
        if self.original.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        Config::parse(&text, &self.file)?;

        // The operator may have edited it while a question waited for their answer.
        if Error::optional(read_text(&self.file))?.unwrap_or_default() != self.original {
            let file = self.file.display();
            return Err(Error::conflict(format!(
                "{file} has changed meanwhile: run this again"
            )));
        }

        let real_file = real_path(&self.file);
        let old_metadata = fs::metadata(&self.file);
        write_private(&real_file, text.as_bytes())?;

        if let Ok(old) = old_metadata {
            // Only root can change the owner, and only root needs to.
            let _ = chown(&real_file, Some(old.uid()), Some(old.gid()));
            fs::set_permissions(&real_file, old.permissions()).map_err(Error::at(&real_file))?;
        }
        Ok(())
    }
}

fn parse_toml(text: &str) -> Result<DocumentMut> {
    text.parse().map_err(Error::invalid)
}

/// Returns the place in the file of the last table in `item`, at any depth.
fn last_position(item: &Item) -> Option<isize> {
    let last_in = |table: &Table| {
        let inner = table.iter().filter_map(|(_, inner)| last_position(inner));
        inner.chain(table.position()).max()
    };
    match item {
        Item::Table(table) => last_in(table),
        Item::ArrayOfTables(tables) => tables.iter().filter_map(last_in).max(),
        Item::None | Item::Value(_) => None,
    }
}

fn cannot_edit() -> Error {
    Error::invalid("the config's plugins have a form that cannot be edited")
}

/// Empties `table`, and puts a unique comment on its header's line. Returns that comment.
///
/// The comments above a table may be about the whole file, so they must stay. To `toml_edit` they
/// belong to the header, and would go with it. So the header's line is cut out of the text instead.
fn clear_and_mark(table: &mut Table) -> String {
    let marker = format!("#{}", Uuid::new_v4());
    let comments = comments_ending_in(table.decor().prefix(), "\n");
    *table.decor_mut() = Decor::new(comments, &marker);
    table.clear();
    marker
}

/// Returns the comments in `text` with `ending` as the space after them, or nothing if it has none.
fn comments_ending_in(text: Option<&RawString>, ending: &str) -> String {
    let text = text.and_then(RawString::as_str).unwrap_or_default();
    match text.trim_end() {
        "" => String::new(),
        comments => format!("{comments}{ending}"),
    }
}

/// Sets `key` to `new`, which takes over the comment and the spacing of the old value.
fn set_keeping_comments(table: &mut dyn TableLike, key: &str, mut new: Value) {
    let slot = table.entry(key).or_insert(Item::None);
    if let Some(old) = slot.as_value() {
        *new.decor_mut() = old.decor().clone();
    }
    *slot = value(new);
}

/// Sets one key of the entry's `config`. A table that is not there is written with dotted keys.
fn set_in_config(entry: &mut dyn TableLike, assignment: &Assignment) -> Option<()> {
    let (name, outer_names) = assignment.path.split_last()?;
    let mut dotted = InlineTable::new();
    dotted.set_dotted(true);

    let mut table = entry;
    for outer in iter::once("config").chain(outer_names.iter().map(String::as_str)) {
        let inner = table.entry(outer).or_insert(value(dotted.clone()));
        table = inner.as_table_like_mut()?;
    }
    set_keeping_comments(table, name, assignment.value.clone());
    Some(())
}

/// Merges `additions` into `table`. A list or a table is added to, and anything else is replaced.
fn merge_table(table: &mut dyn TableLike, additions: &dyn TableLike) -> Result<()> {
    for (key, addition) in additions.iter() {
        if let Some(items) = addition.as_array() {
            extend_list(table.entry(key).or_insert(value(Array::new())), items)?;
        } else if let Some(inner) = addition.as_table_like() {
            let mut empty = InlineTable::new();
            empty.set_dotted(inner.is_dotted());
            let target = table.entry(key).or_insert(value(empty));
            merge_table(target.as_table_like_mut().ok_or_else(cannot_edit)?, inner)?;
        } else {
            table.insert(key, addition.clone());
        }
    }
    Ok(())
}

/// Appends `items` to an array, or to an array of tables.
fn extend_list(list: &mut Item, items: &Array) -> Result<()> {
    match list {
        Item::ArrayOfTables(tables) => {
            for item in items.iter().filter_map(Value::as_inline_table) {
                tables.push(item.clone().into_table());
            }
        }
        other => {
            let array = other.as_array_mut().ok_or_else(cannot_edit)?;
            array.extend(items.iter().cloned());
        }
    }
    Ok(())
}
