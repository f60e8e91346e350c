//! A flat store that is sound but for the one fault that its `config.fault` names.

use std::collections::BTreeMap;

use alcove_guest::*;

#[derive(Default)]
struct Sloppy {
    /// With the number of the write that made each.
    files: BTreeMap<String, (Vec<u8>, u64)>,
    writes: u64,
}

alcove_guest::export!(Sloppy: Read, List, Resolve, Write, MoveTo, Describe, Watch; schemes = ["sloppy"], asks = ["home"]);

fn has_fault(fault: &str) -> bool {
    serde_json::from_str::<serde_json::Value>(&config()).unwrap()["fault"] == fault
}

impl Sloppy {
    fn find(&self, uri: &Uri) -> Result<&(Vec<u8>, u64)> {
        self.files
            .get(&uri.path())
            .ok_or_else(|| Error::not_found(uri))
    }
}

impl Read for Sloppy {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        Ok(self.find(uri)?.0.clone().into())
    }
}

impl List for Sloppy {
    fn list(&mut self, _caller: &Caller, _uri: &Uri) -> Result<Vec<Entry>> {
        Ok(self
            .files
            .keys()
            .map(Entry::file)
            .chain(has_fault("lists-a-ghost").then(|| Entry::file("a-ghost")))
            .collect())
    }
}

impl Resolve for Sloppy {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        if uri.is_root() {
            return Ok(Metadata::directory());
        }
        let (data, write) = self.find(uri)?;
        let found = Metadata::file(data.len() as u64);
        Ok(if has_fault("has-no-etags") {
            found
        } else {
            found.with_etag(write.to_string())
        })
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
        let etag = self.find(uri).ok().map(|(_, write)| write.to_string());
        if !has_fault("ignores-conditions") {
            condition.check(etag.as_deref())?;
        }
        self.writes += 1;
        self.files.insert(uri.path(), (content.data, self.writes));
        if !has_fault("announces-nothing") {
            announce(if etag.is_some() {
                Change::updated(uri)
            } else {
                Change::added(uri)
            });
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
        let file = self
            .files
            .remove(&source.path())
            .ok_or_else(|| Error::not_found(source))?;
        self.files.insert(destination.path(), file);
        Ok(())
    }
}

impl Describe for Sloppy {
    /// Its move is too crude for the behaviour suite, and serves only to race with an append.
    fn describe(&mut self, _scheme: &str) -> Description {
        let description = Description::tree("Sloppy").omit(Operation::Mkdir);
        if has_fault("has-no-etags") {
            description
        } else {
            description.omit(Operation::Move)
        }
    }
}

impl Watch for Sloppy {}
