//! A test provider that shows the directory at `config.root` under a scheme of its own.
//!
//! It changes one resource at a time, and leaves the rest to the SDK's tree helper.

use alcove_guest::streaming::{
    Attributes, ByteRange, ListPage, Page, Part, ReadRange, SetAttributes, Target, Upload,
    WriteStream,
};
use alcove_guest::tree::Tree;
use alcove_guest::{
    Caller, Change, Condition, Content, Entry, Kind, List, Metadata, Progress, Read, Resolve,
    Result, Scope, Uri, Watch, Write, config_as, resources,
};
use serde::Deserialize;

/// The provider of `view:`.
#[derive(Default)]
struct View {
    /// The config is parsed once, since it does not change for an instance.
    root: Option<Uri>,
}

alcove_guest::export!(
    View: Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo, Watch,
        ReadRange, WriteStream, ListPage, SetAttributes;
    schemes = ["view"], stateless, asks = ["resource-write:config.root"]
);

#[derive(Deserialize)]
struct Config {
    root: String,
}

impl View {
    /// Returns the resource that `uri` shows.
    fn behind(&mut self, uri: &Uri) -> Result<Uri> {
        let root = match &self.root {
            Some(root) => root,
            None => self.root.insert(config_as::<Config>()?.root.parse()?),
        };
        Ok(root.join(&uri.refuse_query()?.path()))
    }
}

impl Read for View {
    fn read(&mut self, _: &Caller, uri: &Uri) -> Result<Content> {
        resources::read(&self.behind(uri)?)
    }
}

impl List for View {
    fn list(&mut self, _: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        resources::list(&self.behind(uri)?)
    }
}

impl Resolve for View {
    fn resolve(&mut self, _: &Caller, uri: &Uri, follow_links: bool) -> Result<Metadata> {
        Ok(resources::resolve(&self.behind(uri)?, follow_links)?.metadata)
    }
}

impl Write for View {
    fn write(&mut self, _: &Caller, uri: &Uri, file: Content, condition: Condition) -> Result<()> {
        resources::write(&self.behind(uri)?, &file, condition)
    }
}

impl Tree for View {
    fn create_directory(&mut self, _: &Caller, uri: &Uri) -> Result<()> {
        resources::mkdir(&self.behind(uri)?)
    }

    fn remove(&mut self, _: &Caller, uri: &Uri, _: Kind) -> Result<()> {
        resources::delete(&self.behind(uri)?, /* recursive */ false)
    }
}

impl Watch for View {
    fn poll(&mut self, _: &Caller, scope: &Scope, _: Option<&[u8]>) -> Result<Progress> {
        let mut progress = Progress::default();
        for event in resources::watch(&self.behind(&scope.root)?, scope.recursive)? {
            let uri = scope.root.join(&event.path);
            progress.changes.push(Change::new(uri, event.kind));
        }
        Ok(progress)
    }
}

impl ReadRange for View {
    fn read_range(&mut self, _: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        resources::open(&self.behind(uri)?, range)
    }
}

impl WriteStream for View {
    fn begin_upload(&mut self, _: &Caller, uri: &Uri, upload: &Upload) -> Result<Target> {
        resources::create(&self.behind(uri)?, upload)
    }
}

impl ListPage for View {
    fn list_page(
        &mut self,
        _: &Caller,
        uri: &Uri,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page> {
        resources::list_page(&self.behind(uri)?, cursor, limit)
    }
}

impl SetAttributes for View {
    fn set_attributes(&mut self, _: &Caller, uri: &Uri, attributes: Attributes) -> Result<()> {
        resources::set_attributes(&self.behind(uri)?, attributes)
    }
}
