//! The config's `plugins`, edited so that the rest of the file stays as its owner wrote it.

use std::path::PathBuf;

use toml_edit::{
    Array, ArrayOfTables, Decor, DocumentMut, InlineTable, Item, Table, TableLike, Value, value,
};

use crate::Plugin;
use crate::cli::config::Config;
use alcove_client::data_dir::write_private;
use alcove_core::fs::{read_text, real_path};
use alcove_core::resource::{Error, Result};
use alcove_sandbox::Permission;

pub(super) struct Entries {
    file: PathBuf,
    document: DocumentMut,
    has_crlf: bool,
    /// As the file was when it was opened.
    pub plugins: Vec<Plugin>,
}

/// Those that the entry pins, or else those that its file declares.
pub(super) fn schemes(plugin: &Plugin) -> Vec<String> {
    let declared = || {
        super::inspect(&plugin.0.source)
            .map_or_else(|_| vec![plugin.0.source.stem()], |(_, found)| found.schemes)
    };
    if plugin.0.scheme.is_empty() {
        declared()
    } else {
        plugin.0.scheme.clone()
    }
}

fn shape_error() -> Error {
    Error::invalid("the config's plugins have a form that cannot be edited")
}

impl Entries {
    /// A file that is not there has none.
    pub fn open(file: PathBuf) -> Result<Self> {
        let text = Error::optional(read_text(&file))?.unwrap_or_default();
        let plugins = Config::parse(&text, &file)?.plugins;
        Ok(Self {
            document: text.parse().map_err(Error::invalid)?,
            has_crlf: text.contains("\r\n"),
            plugins,
            file,
        })
    }

    pub fn serving(&self, scheme: &str) -> Option<usize> {
        self.plugins.iter().position(|plugin| {
            schemes(plugin)
                .iter()
                .any(|served| served.eq_ignore_ascii_case(scheme))
        })
    }

    pub fn remove(&mut self, scheme: &str) -> Result<()> {
        let index = self.serving(scheme).ok_or_else(|| {
            Error::not_found(format!(
                "no plugin in {} serves {scheme}:",
                self.file.display()
            ))
        })?;
        let Item::ArrayOfTables(tables) = &mut self.document["plugins"] else {
            return self.document["plugins"]
                .as_array_mut()
                .map(|entries| _ = entries.remove(index))
                .ok_or_else(shape_error);
        };
        // The comments above it may be about the whole file, so they stay where they are. They belong
        // to its header, which is therefore marked and cut out of the text.
        let (table, mark) = (
            tables.get_mut(index).ok_or_else(shape_error)?,
            format!("#{}", uuid::Uuid::new_v4()),
        );
        let comments = table
            .decor()
            .prefix()
            .and_then(|text| text.as_str())
            .unwrap_or_default()
            .trim_end();
        *table.decor_mut() = Decor::new(
            if comments.is_empty() {
                String::new()
            } else {
                format!("{comments}\n")
            },
            &mark,
        );
        table.clear();
        let text: String = self
            .document
            .to_string()
            .split_inclusive('\n')
            .filter(|line| !line.contains(&mark))
            .collect();
        self.document = text.parse().map_err(Error::invalid)?;
        Ok(())
    }

    /// The entry at `index`, or a new one.
    fn entry(&mut self, index: Option<usize>) -> Option<&mut dyn TableLike> {
        let index = index.unwrap_or(self.plugins.len());
        // In a file of comments alone, they stay on top.
        let mut table = Table::new();
        if self.document.is_empty() {
            let comments = self
                .document
                .trailing()
                .as_str()
                .unwrap_or_default()
                .trim_end();
            table.decor_mut().set_prefix(if comments.is_empty() {
                String::new()
            } else {
                format!("{comments}\n\n")
            });
            self.document.set_trailing("");
        }
        match self
            .document
            .entry("plugins")
            .or_insert(Item::ArrayOfTables(ArrayOfTables::new()))
        {
            Item::ArrayOfTables(tables) => {
                tables.extend((index == tables.len()).then_some(table));
                Some(tables.get_mut(index)?)
            }
            other => {
                let entries = other.as_array_mut()?;
                match entries.get(index) {
                    None => entries.push(InlineTable::new()),
                    Some(Value::String(_)) => _ = entries.replace(index, InlineTable::new()),
                    Some(_) => {}
                }
                Some(entries.get_mut(index)?.as_inline_table_mut()?)
            }
        }
    }

    /// Points an entry at a component, and adds to what it is granted.
    pub fn set(
        &mut self,
        index: Option<usize>,
        source: &str,
        schemes: &[String],
        sha256: &str,
        granted: &[&Permission],
    ) -> Result<()> {
        // The log's advice is to add lines under `[plugins.allow]`, which an inline table would clash with.
        let has_headers = self
            .document
            .get("plugins")
            .is_none_or(Item::is_array_of_tables);
        let no_grants = || {
            if has_headers {
                Table::new().into()
            } else {
                value(InlineTable::new())
            }
        };
        let entry = self.entry(index).ok_or_else(shape_error)?;
        let scheme = if let [one] = schemes {
            Value::from(one)
        } else {
            schemes.iter().collect()
        };
        for (key, mut new) in [
            ("source", Value::from(source)),
            ("scheme", scheme),
            ("sha256", sha256.into()),
        ] {
            let slot = entry.entry(key).or_insert(Item::None);
            slot.as_value()
                .into_iter()
                .for_each(|old| *new.decor_mut() = old.decor().clone());
            *slot = value(new);
        }
        for ask in granted {
            let allow = entry
                .entry("allow")
                .or_insert_with(no_grants)
                .as_table_like_mut()
                .ok_or_else(shape_error)?;
            let line: DocumentMut = ask.config_line().parse().map_err(Error::invalid)?;
            line.iter()
                .try_for_each(|(key, addition)| merge(allow, key, addition))
                .ok_or_else(shape_error)?;
        }
        Ok(())
    }

    /// Writes nothing that the daemon could not read.
    pub fn save(self) -> Result<()> {
        let text = self.document.to_string();
        let text = if self.has_crlf {
            text.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            text
        };
        Config::parse(&text, &self.file)?;
        let (real, old) = (real_path(&self.file), std::fs::metadata(&self.file));
        write_private(&real, text.as_bytes())?;
        old.map_or(Ok(()), |old| {
            use std::os::unix::fs::MetadataExt;
            // Only root can, and only root needs to.
            let _ = std::os::unix::fs::chown(&real, Some(old.uid()), Some(old.gid()));
            std::fs::set_permissions(&real, old.permissions()).map_err(Error::at(&real))
        })
    }
}

/// Adds to a list or a table, and replaces anything else.
fn merge(table: &mut dyn TableLike, key: &str, addition: &Item) -> Option<()> {
    if let Some(items) = addition.as_array() {
        match table.entry(key).or_insert(value(Array::new())) {
            Item::ArrayOfTables(tables) => tables.extend(
                items
                    .iter()
                    .filter_map(Value::as_inline_table)
                    .map(|item| item.clone().into_table()),
            ),
            list => list.as_array_mut()?.extend(items.iter().cloned()),
        }
    } else if let Some(inner) = addition.as_table_like() {
        let mut empty = InlineTable::new();
        empty.set_dotted(inner.is_dotted());
        let target = table
            .entry(key)
            .or_insert(value(empty))
            .as_table_like_mut()?;
        inner
            .iter()
            .try_for_each(|(key, addition)| merge(target, key, addition))?;
    } else {
        table.insert(key, addition.clone());
    }
    Some(())
}
