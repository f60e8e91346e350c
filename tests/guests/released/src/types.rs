//! The variants, fields and methods of the types at the top of the crate.

use std::time::{Duration, SystemTime};

use alcove_guest::{
    Caller, Change, ChangeKind, Condition, Content, Description, Entry, Error, ErrorKind, Kind,
    Level, Metadata, Operation, Progress, Result, Scope, Uri,
};

pub fn variants() {
    let _ = [ChangeKind::Added, ChangeKind::Updated, ChangeKind::Deleted];
    let _ = [
        Condition::Any,
        Condition::Absent,
        Condition::Matches(String::new()),
    ];
    let _ = [Kind::File, Kind::Directory, Kind::Symlink];
    let _ = [Level::Debug, Level::Info, Level::Warn, Level::Error];
    let _ = [
        ErrorKind::NotFound,
        ErrorKind::Denied,
        ErrorKind::Exists,
        ErrorKind::Conflict,
        ErrorKind::Invalid,
        ErrorKind::Unsupported,
        ErrorKind::Other,
    ];
    let _ = [
        Operation::Get,
        Operation::List,
        Operation::Resolve,
        Operation::Watch,
        Operation::Put,
        Operation::Delete,
        Operation::Mkdir,
        Operation::Move,
        Operation::Copy,
    ];
}

pub fn caller(caller: &Caller<'_>) {
    let _: Option<String> = caller.person();
    let _: Vec<String> = caller.memberships();
    let _: bool = caller.can("usage:read");
    let _: bool = caller.belongs_to("team:web");
}

pub fn uri(uri: &Uri) {
    let _: Uri = Uri::root("notes");
    let _: &str = uri.scheme();
    let _: &str = uri.authority();
    let _: &[String] = uri.segments();
    let _: String = uri.path();
    let _: Option<&str> = uri.query();
    let _: Result<&Uri> = uri.refuse_query();
    let _: Vec<(String, String)> = uri.parameters();
    let _: bool = uri.is_root();
    let _: Uri = uri.join("a/b");
    let _: Uri = uri.clone().with_authority("ana");
}

pub fn change(uri: &Uri) {
    let _: Change = Change::added(uri).with_note("note");
    let _: Change = Change::updated(uri).with_note(String::new());
    let _: Change = Change::deleted(uri);

    let change: Change = Change::new(uri.clone(), ChangeKind::Added);
    let _: Uri = change.uri;
    let _: ChangeKind = change.kind;
    let _: Option<String> = change.note;
}

pub fn scope(root: Uri) {
    let scope: Scope = Scope::new(root, true);
    let _: Uri = scope.root;
    let _: bool = scope.recursive;
}

pub fn progress(progress: Progress) {
    let _: Vec<Change> = progress.changes;
    let _: Vec<u8> = progress.cursor;
    let _: Option<Duration> = progress.poll_again;
}

pub fn content() {
    let _: Content = Content::typed("text", "text/plain");
    let _: Content = Content::typed(b"bytes", "text/plain");

    let content: Content = Content::typed(vec![0_u8], "text/plain");
    let _: Vec<u8> = content.data;
    let _: Option<String> = content.content_type;
}

pub fn entry() {
    let _: [Entry; 2] = [Entry::file("a"), Entry::file(String::new())];
    let _: [Entry; 2] = [Entry::directory("a"), Entry::directory(String::new())];
    let _: Entry = Entry::new(String::new(), Kind::File);

    let entry: Entry = Entry::new("a", Kind::Symlink);
    let _: String = entry.name;
    let _: Kind = entry.kind;
}

pub fn metadata() {
    let _: Metadata = Metadata::directory().with_etag("1");

    let metadata: Metadata = Metadata::file(0_u64).with_etag(String::new());
    let _: Option<Uri> = metadata.uri;
    let _: Kind = metadata.kind;
    let _: Option<u64> = metadata.size;
    let _: Option<SystemTime> = metadata.modified;
    let _: Option<SystemTime> = metadata.created;
    let _: Option<String> = metadata.content_type;
    let _: Option<String> = metadata.etag;
}

pub fn condition(condition: &Condition, etag: Option<&str>) -> Result<()> {
    condition.check(etag)
}

pub fn description() {
    let _: &'static str = Operation::Get.word();
    let _: Description = Description::tree("Title")
        .summary("One line")
        .manifest("{}");
    let _: Description = Description::records("Title")
        .manifest(serde_json::json!({ "type": "object" }))
        .omit(Operation::Delete);
}

/// Each constructor takes any `Display`, even one that is borrowed and cannot be sent.
pub fn error(message: &dyn std::fmt::Display) {
    let _: Error = Error::not_found(message);
    let _: Error = Error::denied(message);
    let _: Error = Error::exists(message);
    let _: Error = Error::conflict(message);
    let _: Error = Error::invalid(message);
    let _: Error = Error::unsupported(message);

    let error: Error = Error::other(message);
    let _: ErrorKind = error.kind();
    let _: Result<Option<u8>> = Error::optional::<u8>(Err(error));

    // The alias also takes another type of error.
    let _: Result<u8, String> = std::result::Result::Ok(0);
}
