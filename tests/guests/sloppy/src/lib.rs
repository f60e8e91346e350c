//! A test provider with a flat store of files, which is correct except for one chosen fault.
//!
//! The plugin's `config.fault` names the fault: `lists-a-ghost`, `has-no-etags`,
//! `ignores-conditions` or `announces-nothing`.

use std::collections::BTreeMap;

use alcove_guest::{
    Caller, Change, Condition, Content, Describe, Description, Entry, Error, List, Metadata,
    MoveTo, Operation, Read, Resolve, Result, Uri, Watch, Write, announce, config,
};
use serde_json::Value;

/// The provider of `sloppy:`.
#[derive(Default)]
struct Sloppy {
    files: BTreeMap<String, File>,
    write_count: u64,
}

/// A stored file.
struct File {
    data: Vec<u8>,
    /// The number of the write that stored the file, which serves as its etag.
    version: u64,
}

alcove_guest::export!(
    Sloppy: Read, List, Resolve, Write, MoveTo, Describe, Watch;
    schemes = ["sloppy"], asks = ["home"]
);

fn has_fault(fault: &str) -> bool {
    let config: Value = serde_json::from_str(&config()).unwrap();
    config["fault"] == fault
}

impl Sloppy {
    fn find(&self, uri: &Uri) -> Result<&File> {
        self.files
            .get(&uri.path())
            .ok_or_else(|| Error::not_found(uri))
    }
}

impl Read for Sloppy {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        Ok(self.find(uri)?.data.clone().into())
    }
}

impl List for Sloppy {
    fn list(&mut self, _caller: &Caller, _uri: &Uri) -> Result<Vec<Entry>> {
        let mut entries: Vec<Entry> = self.files.keys().map(Entry::file).collect();
        if has_fault("lists-a-ghost") {
            entries.push(Entry::file("a-ghost"));
        }
        Ok(entries)
    }
}

impl Resolve for Sloppy {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        if uri.is_root() {
            return Ok(Metadata::directory());
        }

        let file = self.find(uri)?;
        let mut metadata = Metadata::file(file.data.len() as u64);
        if !has_fault("has-no-etags") {
            metadata.etag = Some(file.version.to_string());
        }
        Ok(metadata)
    }
}

impl Write for Sloppy {
    fn write(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()> {
        let old_etag = self.find(uri).ok().map(|file| file.version.to_string());
        if !has_fault("ignores-conditions") {
            condition.check(old_etag.as_deref())?;
        }

        self.write_count += 1;
        let file = File {
            data: content.data,
            version: self.write_count,
        };
        self.files.insert(uri.path(), file);

        if !has_fault("announces-nothing") {
            match old_etag {
                Some(_) => announce(Change::updated(uri)),
                None => announce(Change::added(uri)),
            }
        }
        Ok(())
    }
}

impl MoveTo for Sloppy {
    fn move_to(
        &mut self,
        _caller: &Caller,
        source: &Uri,
        destination: &Uri,
        _fail_if_exists: bool,
    ) -> Result<()> {
        let Some(file) = self.files.remove(&source.path()) else {
            return Err(Error::not_found(source));
        };
        self.files.insert(destination.path(), file);
        Ok(())
    }
}

impl Describe for Sloppy {
    fn describe(&mut self, _scheme: &str) -> Description {
        let description = Description::tree("Sloppy").omit(Operation::Mkdir);

        // The move is too crude to pass the behaviour suite. It exists only to race with an append
        // to a store that has no etags.
        if has_fault("has-no-etags") {
            description
        } else {
            description.omit(Operation::Move)
        }
    }
}

impl Watch for Sloppy {}
