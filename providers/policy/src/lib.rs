//! `policy://<id>` is a rule. The host enforces those of the kind `resource`, and the other kinds
//! are kept for an agent host.
//!
//! [`Records`] stores the rows in this provider's Home, where the host reads them. After each
//! change this provider waits for the host to do so, through the private `policies` interface.

mod row;

use alcove_guest::files::Home;
use alcove_guest::records::{self, Edit, Records};
use alcove_guest::{
    Caller, Change, Condition, Content, Delete, Describe, Description, Entry, List, Metadata,
    Progress, Read, Resolve, Result, Scope, Uri, Watch, Write, announce,
};

use self::alcove::private::policies;
use self::row::Policy;

wit_bindgen::generate!({
    path: ["../../wit", "../../runtime/wit"],
    world: "alcove:private/policy-provider",
    with: { "alcove:provider/types@0.1.0": alcove_guest::abi::imports::alcove::provider::types },
});

/// The provider of `policy:`.
#[derive(Default)]
struct Policies(Records<Policy>);

alcove_guest::export!(
    Policies: Read, List, Resolve, Write, Delete, Describe, Watch;
    schemes = ["policy"], stateless, asks = ["home"]
);

impl Write for Policies {
    fn write(
        &mut self,
        caller: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()> {
        let id = Edit::parse(uri, &content.data, condition.clone())?.id;
        self.0.write(caller, uri, content, condition)?;
        Ok(policies::apply(&id)?)
    }
}

impl Delete for Policies {
    fn delete(&mut self, caller: &Caller, uri: &Uri, recursive: bool) -> Result<()> {
        if let Err(error) = self.0.delete(caller, uri, recursive)
            && !delete_unread(uri)
        {
            return Err(error);
        }
        Ok(policies::apply(uri.authority())?)
    }
}

/// Deletes the file of a row without reading it, and returns whether there was one to delete.
/// [`Records`] deletes only what it can parse, and a damaged row may keep everybody out.
fn delete_unread(uri: &Uri) -> bool {
    let Ok(Some(id)) = records::id_in(uri) else {
        return false;
    };
    let home = Home::own();
    let path = format!("records/{id}.json");
    let deleted = home
        .stat(&path)
        .and_then(|_| home.delete(&path, Condition::Any, /* recursive */ false));

    if deleted.is_ok() {
        announce(Change::deleted(uri));
    }
    deleted.is_ok()
}

impl Read for Policies {
    fn read(&mut self, caller: &Caller, uri: &Uri) -> Result<Content> {
        self.0.read(caller, uri)
    }
}

impl List for Policies {
    fn list(&mut self, caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        self.0.list(caller, uri)
    }
}

impl Resolve for Policies {
    fn resolve(&mut self, caller: &Caller, uri: &Uri, follow_links: bool) -> Result<Metadata> {
        self.0.resolve(caller, uri, follow_links)
    }
}

impl Describe for Policies {
    fn describe(&mut self, scheme: &str) -> Description {
        self.0.describe(scheme)
    }
}

impl Watch for Policies {
    fn poll(&mut self, reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        self.0.poll(reader, scope, cursor)
    }

    fn narrow(
        &mut self,
        reader: &Caller,
        scope: &Scope,
        changes: Vec<Change>,
    ) -> Result<Vec<Change>> {
        self.0.narrow(reader, scope, changes)
    }
}
