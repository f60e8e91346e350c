//! A guest that uses all of the released API of `alcove-guest`, so that a break of it fails CI.
//!
//! It is written against release 6a92a2c, and lines are only ever added to it. Users have providers
//! like it, so if it fails to compile, fix the SDK. `runtime/examples/released_api` does the same
//! for the runtime.
//!
//! Compiling it is the check, and nothing runs it. Each result is given its type, so that a changed
//! signature fails. The items are public only so that they do not count as dead code.

#[cfg(not(target_arch = "wasm32"))]
pub mod export_forms;
pub mod files;
pub mod functions;
pub mod records;
mod traits;
pub mod types;

use alcove_guest::{
    Authorize, Caller, Change, Condition, Content, CopyTo, Delete, Describe, Description, Entry,
    List, Metadata, Mkdir, MoveTo, Operation, Progress, Read, Resolve, Result, Scope, Uri, Watch,
    Write,
};

/// A provider that implements every method of every operation.
#[derive(Default)]
pub struct Everything;

alcove_guest::export!(
    Everything: Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo, Describe, Authorize,
        Watch;
    schemes = ["released", "released-too"],
    stateless,
    asks = [
        "home",
        "caller_home",
        "team:web",
        "dir:/input",
        "dir-write:/output",
        "env:LANG",
        "http:https://api.example.com"
    ]
);

impl Read for Everything {
    fn read(&mut self, _caller: &Caller, _uri: &Uri) -> Result<Content> {
        Ok("".into())
    }
}

impl List for Everything {
    fn list(&mut self, _caller: &Caller, _uri: &Uri) -> Result<Vec<Entry>> {
        Ok(Vec::new())
    }
}

impl Resolve for Everything {
    fn resolve(&mut self, _caller: &Caller, _uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        Ok(Metadata::directory())
    }
}

impl Write for Everything {
    fn write(
        &mut self,
        _caller: &Caller,
        _uri: &Uri,
        _content: Content,
        _condition: Condition,
    ) -> Result<()> {
        Ok(())
    }
}

impl Delete for Everything {
    fn delete(&mut self, _caller: &Caller, _uri: &Uri, _recursive: bool) -> Result<()> {
        Ok(())
    }
}

impl Mkdir for Everything {
    fn mkdir(&mut self, _caller: &Caller, _uri: &Uri) -> Result<()> {
        Ok(())
    }
}

impl MoveTo for Everything {
    fn move_to(
        &mut self,
        _caller: &Caller,
        _source: &Uri,
        _destination: &Uri,
        _fail_if_exists: bool,
    ) -> Result<()> {
        Ok(())
    }
}

impl CopyTo for Everything {
    fn copy_to(
        &mut self,
        _caller: &Caller,
        _source: &Uri,
        _destination: &Uri,
        _fail_if_exists: bool,
    ) -> Result<()> {
        Ok(())
    }
}

impl Describe for Everything {
    fn describe(&mut self, scheme: &str) -> Description {
        Description::tree(scheme)
    }
}

impl Authorize for Everything {
    fn authorize(&mut self, _reader: &Caller, _uri: &Uri, _operation: Operation) -> bool {
        false
    }
}

impl Watch for Everything {
    fn poll(
        &mut self,
        _reader: &Caller,
        _scope: &Scope,
        _cursor: Option<&[u8]>,
    ) -> Result<Progress> {
        Ok(Progress::default())
    }

    fn narrow(
        &mut self,
        _reader: &Caller,
        _scope: &Scope,
        changes: Vec<Change>,
    ) -> Result<Vec<Change>> {
        Ok(changes)
    }
}

/// A provider that implements only what is required, so that a new requirement fails to compile.
#[derive(Default)]
pub struct Minimal;

impl Read for Minimal {
    fn read(&mut self, _caller: &Caller<'_>, _uri: &Uri) -> Result<Content> {
        Ok("".into())
    }
}

impl Watch for Minimal {}
