//! The calls on a Home's history, with the params and results that `docs/history.md` describes.

use alcove_core::access::HOME_SCHEME;
use alcove_core::resource::{Caller, Error, Operation, Result, Uri};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::bridge::history::{Author, End, Moment, Origin};
use crate::bridge::scoped::{Restore, Restored, Selection, Target, Version};
use crate::bridge::{HomeAction, Homes, ScopedStore, check_length, team_at};

/// The number of versions that a listing has unless it asks for another, and the most it may.
const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 10_000;

/// A call on the history of what is at a `home:` URI.
pub struct HistoryRequest {
    uri: Uri,
    action: Action,
}

enum Action {
    List { limit: usize },
    Restore(Target),
    Purge(Selection),
}

impl HistoryRequest {
    /// Returns the call that lists versions.
    pub fn list(uri: Uri, limit: Option<usize>) -> Result<Self> {
        match limit.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=MAX_LIMIT => Self::new(uri, Action::List { limit }),
            _ => Err(Error::invalid(format!(
                "the limit must be 1 to {MAX_LIMIT}"
            ))),
        }
    }

    /// Returns the call that brings back `version`, what was there `at` a time, or else the latest.
    pub fn restore(uri: Uri, version: Option<String>, at: Option<&str>) -> Result<Self> {
        let target = match (version, at) {
            (None, None) => Target::Latest,
            (Some(version), None) => Target::Version(parse_version(&version)?.to_string()),
            (None, Some(time)) => Target::At(parse_time(time)?),
            (Some(_), Some(_)) => return Err(Error::invalid("give a version or a time, not both")),
        };
        Self::new(uri, Action::Restore(target))
    }

    /// Returns the call that removes `version`, those written `after` a time, or else all.
    pub fn purge(uri: Uri, version: Option<String>, after: Option<&str>) -> Result<Self> {
        let selection = match (version, after) {
            (None, None) => Selection::All,
            (Some(version), None) => Selection::One(parse_version(&version)?),
            (None, Some(time)) => Selection::WrittenAfter(parse_time(time)?),
            (Some(_), Some(_)) => return Err(Error::invalid("give a version or a time, not both")),
        };
        Self::new(uri, Action::Purge(selection))
    }

    fn new(uri: Uri, action: Action) -> Result<Self> {
        if uri.scheme() != HOME_SCHEME {
            return Err(Error::unsupported(format!(
                "the scheme {}: has no history; only home: has",
                uri.scheme()
            )));
        }
        if uri.query().is_some() {
            return Err(Error::invalid("the URI of a history takes no query"));
        }
        check_length(uri.authority())?;
        Ok(Self { uri, action })
    }

    /// Returns the operation on `home:` that the call counts as.
    pub fn operation(&self) -> Operation {
        match self.action {
            Action::List { .. } => Operation::List,
            Action::Restore(_) => Operation::Put,
            Action::Purge(_) => Operation::Delete,
        }
    }

    /// Returns what the audit log shows of the call.
    pub fn uris(&self) -> String {
        let query = match &self.action {
            Action::List { .. } => "history".to_owned(),
            Action::Restore(Target::Latest) => "restore=latest".to_owned(),
            Action::Restore(Target::Version(version)) => format!("restore={version}"),
            Action::Restore(Target::At(time)) => format!("restore={}", time.timestamp()),
            Action::Purge(Selection::All) => "purge=all".to_owned(),
            Action::Purge(Selection::One(version)) => format!("purge={version}"),
            Action::Purge(Selection::WrittenAfter(time)) => {
                format!("purge=after-{}", time.timestamp())
            }
        };
        format!("{}?{query}", self.uri)
    }

    /// Carries out the call as far as `caller` may, and returns its result.
    pub async fn perform(self, homes: &Homes, caller: &Caller) -> Result<Value> {
        let Self { uri, action } = self;
        let names: Result<Vec<_>, _> = uri.segments().map(str::from_utf8).collect();
        let path = names.map_err(Error::invalid)?.join("/");
        let team = Some(uri.authority())
            .filter(|it| !it.is_empty())
            .map(team_at);
        let open = |action| homes.named_by(caller, team.as_deref(), action);

        match action {
            Action::List { limit } => {
                let reader = open(HomeAction::Read).await?;
                let lister = open(HomeAction::List).await.ok();
                let _permit = homes.read_permits.acquire(caller.fairness_key()).await;
                let versions = reader.versions(&path, lister, limit + 1).await?;
                Ok(listing(&uri, &path, versions, limit))
            }
            Action::Restore(target) => {
                let restore = Restore {
                    reader: open(HomeAction::Read).await?,
                    lister: open(HomeAction::List).await,
                    writer: open(HomeAction::Write).await,
                    remover: open(HomeAction::Delete).await,
                };
                Ok(summary(restore.run(path, target).await?))
            }
            Action::Purge(_) if !caller.is_operator() => Err(Error::denied(
                "only the operator, with their own token, can purge the history",
            )),
            Action::Purge(selection) => {
                let store: ScopedStore = open(HomeAction::Delete).await?;
                let purging = async move { store.purge(&path, selection).await };
                Ok(json!({ "purged": homes.jobs.run_detached(purging).await? }))
            }
        }
    }
}

fn parse_version(text: &str) -> Result<Moment> {
    Moment::parse(text).ok_or_else(|| Error::invalid("a version is a number that the history gave"))
}

fn parse_time(text: &str) -> Result<Moment> {
    match text.parse::<Timestamp>() {
        Ok(time) => Ok(time.into()),
        Err(_) => Err(Error::invalid(
            "a time is written as in 2027-01-31T09:30:00Z",
        )),
    }
}

/// `top` is the path of `uri`.
fn listing(uri: &Uri, top: &str, versions: Vec<Version>, limit: usize) -> Value {
    let describe = |version: &Version| match version {
        Version::Current(file, origin) => {
            let nanos = file.modified_ns.map(i128::from);
            let modified = nanos.and_then(|nanos| Timestamp::from_nanosecond(nanos).ok());
            let unsigned = modified.map(|time| change(time.into(), &Author::default()));
            json!({
                "uri": uri.to_string(),
                "size": file.size,
                "written": origin.as_ref().map(write_of).or(unsigned),
            })
        }
        Version::Old(entry) => {
            let below = entry.path()[top.len()..].trim_start_matches('/');
            let mut ended = change(entry.ended_at, &entry.ended_by);
            ended["how"] = entry.end.as_str().into();
            json!({
                "uri": uri.join(below.as_ref()).to_string(),
                "version": entry.ended_at.to_string(),
                "size": Some(entry.size).filter(|_| entry.end != End::Moved),
                "written": entry.origin.as_ref().map(write_of),
                "ended": ended,
            })
        }
    };
    let described: Vec<Value> = versions.iter().take(limit).map(describe).collect();
    json!({ "versions": described, "more": versions.len() > limit })
}

fn write_of(origin: &Origin) -> Value {
    change(origin.time, &origin.author)
}

fn change(time: Moment, author: &Author) -> Value {
    let (principal, token) = author.parts();
    json!({ "time": time.timestamp().to_string(), "by": principal, "token": token })
}

fn summary(restored: Restored) -> Value {
    json!({
        "restored": restored.written,
        "removed": restored.removed,
        "missing": restored.missing,
        "undoAt": restored.began.timestamp().to_string(),
    })
}
