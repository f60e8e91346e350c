//! The bridge's calls as JSON, for sandboxes that are not components.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{HomeAction, Homes, Info, Object, ScopedStore, check_length};
use alcove_core::resource::{Call, Caller, Condition, Error, Kind, Operation, Result, Uri};
use alcove_core::sync::{Reserved, blocking};

/// Every field that any call has. A tagged enum would first copy the whole call, whatever its size.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    action: Action,
    team: Option<String>,
    path: Option<String>,
    folder: Option<String>,
    name: Option<String>,
    engine: Option<String>,
    source: Option<String>,
    destination: Option<String>,
    data: Option<String>,
    #[serde(rename = "if")]
    condition: Option<If>,
    recursive: Option<bool>,
    fail_if_exists: Option<bool>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Read,
    Stat,
    Write,
    Delete,
    Mkdir,
    Rename,
    Copy,
    List,
    IndexGet,
    IndexPut,
    IndexList,
    IndexDelete,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum If {
    Any,
    Absent,
    Version(String),
}

/// A call whose fields are those that its action takes.
pub struct HomeRequest {
    action: Action,
    act: HomeAction,
    team: Option<String>,
    /// The path, folder, name, engine or source.
    subject: String,
    destination: String,
    data: Vec<u8>,
    condition: Condition,
    recursive: Option<bool>,
    fail_if_exists: bool,
}

impl Action {
    /// What it counts as, the fields that it needs, and the one that it may add.
    fn form(self) -> (HomeAction, &'static [&'static str], &'static str) {
        match self {
            Self::Read => (HomeAction::Read, &["path"], ""),
            Self::Stat => (HomeAction::Stat, &["path"], ""),
            Self::Write => (HomeAction::Write, &["path", "data", "if"], ""),
            Self::Delete => (HomeAction::Delete, &["path", "if"], "recursive"),
            Self::Mkdir => (HomeAction::Mkdir, &["path"], ""),
            Self::Rename => (
                HomeAction::Move,
                &["source", "destination"],
                "fail_if_exists",
            ),
            Self::Copy => (
                HomeAction::Copy,
                &["source", "destination"],
                "fail_if_exists",
            ),
            Self::List => (HomeAction::List, &["folder"], "recursive"),
            Self::IndexGet => (HomeAction::Read, &["name"], ""),
            Self::IndexPut => (HomeAction::Write, &["name", "data", "if"], ""),
            Self::IndexList => (HomeAction::List, &["engine"], ""),
            Self::IndexDelete => (HomeAction::Delete, &["name", "if"], ""),
        }
    }
}

impl HomeRequest {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let given: Fields = serde_json::from_slice(text)
            .map_err(|error| Error::invalid(format!("the call is not valid: {error}")))?;
        let (act, needed, optional) = given.action.form();
        for (field, is_given) in [
            ("path", given.path.is_some()),
            ("folder", given.folder.is_some()),
            ("name", given.name.is_some()),
            ("engine", given.engine.is_some()),
            ("source", given.source.is_some()),
            ("destination", given.destination.is_some()),
            ("data", given.data.is_some()),
            ("if", given.condition.is_some()),
            ("recursive", given.recursive.is_some()),
            ("fail_if_exists", given.fail_if_exists.is_some()),
        ] {
            if is_given != needed.contains(&field) && field != optional {
                return Err(Error::invalid(format!(
                    "{} field `{field}` for this action",
                    if is_given { "unknown" } else { "missing" }
                )));
            }
        }
        let names = [
            &given.team,
            &given.path,
            &given.folder,
            &given.name,
            &given.engine,
            &given.source,
            &given.destination,
        ];
        names
            .into_iter()
            .flatten()
            .try_for_each(|name| check_length(name))?;
        let folder = given
            .folder
            .map(|folder| folder.strip_suffix('/').unwrap_or(&folder).to_owned());
        Ok(Self {
            action: given.action,
            act,
            team: given.team,
            subject: given
                .path
                .or(folder)
                .or(given.name)
                .or(given.engine)
                .or(given.source)
                .unwrap_or_default(),
            destination: given.destination.unwrap_or_default(),
            data: STANDARD
                .decode(given.data.unwrap_or_default())
                .map_err(|error| Error::invalid(format!("data is not base64: {error}")))?,
            condition: match given.condition {
                Some(If::Version(version)) => Condition::Matches(version),
                Some(If::Absent) => Condition::Absent,
                Some(If::Any) | None => Condition::Any,
            },
            recursive: given.recursive,
            fail_if_exists: given.fail_if_exists.unwrap_or(false),
        })
    }

    /// As the audit log names what it is aimed at.
    pub fn uris(&self) -> String {
        let team = self.team.as_deref().unwrap_or_default();
        let team = team
            .split_once('/')
            .map_or(team.to_owned(), |(account, name)| {
                format!("{name}@{account}")
            });
        let uri = |path: &str| format!("home://{team}/{}", Uri::encode_path(path.as_bytes()));
        match self.action {
            Action::Rename | Action::Copy => {
                format!("{} {}", uri(&self.subject), uri(&self.destination))
            }
            Action::IndexGet | Action::IndexPut | Action::IndexList | Action::IndexDelete => {
                format!("{}?index={}", uri(""), self.subject)
            }
            _ => uri(&self.subject),
        }
    }

    async fn apply(self, reach: ScopedStore) -> Result<Answer> {
        let Self {
            subject,
            destination,
            data,
            condition,
            recursive,
            fail_if_exists,
            ..
        } = self;
        let (done, version) = (
            |()| Answer::Plain(json!({})),
            |version: String| Answer::Plain(json!({ "version": version })),
        );
        let deleted = |outcome| {
            Error::optional(outcome).map(|_: Option<()>| Answer::Plain(json!({ "deleted": true })))
        };
        match self.action {
            Action::Read => Error::optional(reach.read(&subject).await).map(Answer::Object),
            Action::Stat => Error::optional(reach.stat(&subject).await).map(|found| {
                found.map_or(Answer::Object(None), |info| Answer::Plain(entry(&info)))
            }),
            Action::Write => reach.write(&subject, data, condition).await.map(version),
            Action::Delete => deleted(
                reach
                    .delete(&subject, condition, recursive.unwrap_or(false))
                    .await,
            ),
            Action::Mkdir => reach.mkdir(&subject).await.map(done),
            Action::Rename => reach
                .rename(&subject, &destination, fail_if_exists)
                .await
                .map(done),
            Action::Copy => reach
                .copy(&subject, &destination, fail_if_exists)
                .await
                .map(done),
            Action::List => {
                let mut entries =
                    Error::optional(reach.list(&subject, recursive.unwrap_or(true)).await)?
                        .unwrap_or_default();
                entries.retain(|entry| entry.kind == Kind::File || recursive.is_some());
                Ok(Answer::Entries(entries))
            }
            Action::IndexGet => {
                Error::optional(reach.index_get(&subject).await).map(Answer::Object)
            }
            Action::IndexPut => reach
                .index_put(&subject, data, condition)
                .await
                .map(version),
            Action::IndexList => reach.index_list(&subject).await.map(Answer::Entries),
            Action::IndexDelete => deleted(reach.index_delete(&subject, condition).await),
        }
    }
}

enum Answer {
    Plain(Value),
    Object(Option<Object>),
    Entries(Vec<Info>),
}

fn entry(info: &Info) -> Value {
    json!({ "path": info.path, "kind": info.kind.as_str(), "size": info.size, "version": info.version, "modified": info.modified_ns.unwrap_or(0) })
}

impl Answer {
    fn weight(&self) -> usize {
        match self {
            Self::Object(Some(object)) => object.data.len() / 3 * 4,
            Self::Entries(entries) => entries.iter().map(|entry| entry.path.len() + 128).sum(),
            _ => 0,
        }
    }

    fn encode(self) -> Vec<u8> {
        match self {
            Self::Plain(answer) => answer.to_string().into(),
            Self::Object(None) => json!({ "missing": true }).to_string().into(),
            Self::Object(Some(object)) => {
                let mut text = format!("{{\"version\":{},\"data\":\"", Value::from(object.version));
                STANDARD.encode_string(object.data, &mut text);
                (text + "\"}").into()
            }
            Self::Entries(entries) => format!(
                "{{\"files\":[{}]}}",
                entries
                    .iter()
                    .map(|info| entry(info).to_string())
                    .collect::<Vec<_>>()
                    .join(",")
            )
            .into(),
        }
    }
}

/// Answers one JSON call for the Home and teams of `person`, whom you have signed in yourself: no
/// `home:` grant is checked. `Host::homes` has a host's limits and teams.
/// `docs/files-bridge.md` lists the calls.
pub async fn serve(homes: &Homes, person: &str, call: Vec<u8>) -> Result<Vec<u8>> {
    let call = blocking(move || HomeRequest::parse(&call)).await?;
    let reach = homes.for_person(Some(person), call.team.as_deref()).await?;
    let answer = call.apply(reach).await?;
    blocking(move || Ok(answer.encode())).await
}

/// The answer to a [`HomeRequest`].
pub struct HomeReply {
    pub json: Reserved<Vec<u8>>,
    /// The size of the file that was read, which the caller is charged for.
    pub bytes_read: usize,
}

impl HomeRequest {
    /// Returns the operation on `home:` that the request amounts to.
    pub fn operation(&self) -> Operation {
        self.act.operation()
    }

    /// Returns the size of the file that the request writes.
    pub fn bytes_written(&self) -> usize {
        self.data.len()
    }

    /// Refuses the request unless the caller's `home:` grants cover it.
    pub fn check_grant(&self, caller: &Caller) -> Result<()> {
        self.act.check_grant(caller)
    }

    /// Carries out a request that has passed [`Self::check_grant`], within the call's budget.
    pub async fn perform(self, homes: &Homes, call: &Call) -> Result<HomeReply> {
        let store = homes
            .for_person(call.caller.id(), self.team.as_deref())
            .await?;
        let _permit = if self.act.changes() {
            None
        } else {
            Some(homes.readers.acquire(call.caller.fairness_key()).await)
        };

        let answer = self.apply(store).await?;
        let reservation = call.budget.try_reserve(answer.weight())?;
        let bytes_read = match &answer {
            Answer::Object(Some(object)) => object.data.len(),
            _ => 0,
        };
        let value = blocking(move || Ok(answer.encode())).await?;
        Ok(HomeReply {
            json: Reserved { value, reservation },
            bytes_read,
        })
    }
}
