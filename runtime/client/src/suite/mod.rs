//! The one behaviour suite. What a scheme advertises selects its cases.

mod browsing;
mod records;
mod trees;

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::{Value, json};

use crate::remote::{Remote, RemoteWatch};
use alcove_core::resource::{ChangeKind, Error, ErrorKind, Result, Uri};

/// Long enough for a provider that polls.
const CHANGE_PATIENCE: Duration = Duration::from_secs(6);

/// What to run the suite on.
#[derive(Default)]
pub struct Subject {
    /// The URI to work under, such as `mem:///`.
    pub root: String,
    /// Whether it is a scheme of records.
    pub is_records: bool,
    /// URIs that can be read.
    pub samples: Vec<String>,
    /// The body of a valid record; by default an empty object.
    pub record: Option<Value>,
}

/// What became of one case.
#[derive(Debug, Serialize)]
pub struct Verdict {
    /// Its name.
    pub case: &'static str,
    /// `pass`, `fail` or `skipped`.
    pub outcome: &'static str,
    /// Why it did not pass.
    pub reason: String,
}

struct Case {
    name: &'static str,
    /// Operations, by their words.
    needs: &'static str,
    run: fn(&Trial) -> LocalBoxFuture<'_, Outcome>,
}

macro_rules! cases {
    ($($name:ident: $needs:literal,)*) => {
        pub const CASES: &[super::Case] =
            &[$(super::Case { name: stringify!($name), needs: $needs, run: |trial| Box::pin($name(trial)) }),*];
    };
}
use cases;

enum Stop {
    Fail(String),
    Skip(String),
}

type Outcome<T = ()> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Fail(error.to_string())
    }
}

/// One run of one case.
struct Trial {
    remote: Remote,
    subject: std::rc::Rc<Subject>,
    operations: Vec<String>,
    /// Begins each name that the case makes.
    prefix: String,
}

fn require(holds: bool, otherwise: impl Into<String>) -> Outcome {
    if holds {
        Ok(())
    } else {
        Err(Stop::Fail(otherwise.into()))
    }
}

fn refused<T>(what: &str, outcome: Result<T>, kind: ErrorKind) -> Outcome {
    match outcome {
        Err(error) => require(
            error.is(kind),
            format!("{what} must be {}, but: {error}", kind.code()),
        ),
        Ok(_) => require(
            false,
            format!("{what} must be {}, but it succeeded", kind.code()),
        ),
    }
}

impl Trial {
    fn has(&self, operation: &str) -> bool {
        self.operations.iter().any(|word| word == operation)
    }

    fn uri(&self, name: &str) -> String {
        super::remote::child(&self.subject.root, &format!("{}{name}", self.prefix))
    }

    async fn put(&self, name: &str, data: impl AsRef<[u8]>) -> Result<()> {
        self.remote
            .write(&self.uri(name), data.as_ref(), json!({}))
            .await
    }

    async fn holds(&self, name: &str, wanted: impl AsRef<[u8]>) -> Outcome {
        let (found, wanted) = (
            self.remote.read(&self.uri(name)).await?.data,
            wanted.as_ref(),
        );
        let shown =
            |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(60)]).into_owned();
        require(
            found == wanted,
            format!(
                "{} holds {:?}, not {:?}",
                self.uri(name),
                shown(&found),
                shown(wanted)
            ),
        )
    }

    async fn is_gone(&self, name: &str) -> Outcome {
        refused(
            "a read of what is not there",
            self.remote.read(&self.uri(name)).await,
            ErrorKind::NotFound,
        )
    }

    async fn etag(&self, name: &str) -> Outcome<Value> {
        let etag = self.remote.resolve(&self.uri(name)).await?["etag"].take();
        if etag.is_null() {
            Err(Stop::Skip("resolve gives no etag".to_owned()))
        } else {
            Ok(etag)
        }
    }

    /// Waits for `name` to be reported as `kind`.
    async fn hears(&self, watch: &mut RemoteWatch, name: &str, kind: ChangeKind) -> Outcome {
        let wanted = Uri::parse(&self.uri(name))?;
        let is_it = |change: &alcove_core::resource::Changed| {
            change.kind == kind
                && Uri::parse(&change.uri).is_ok_and(|uri| uri.names().eq(wanted.names()))
        };
        let listen = async {
            while !watch.next().await?.iter().any(is_it) {}
            Some(())
        };
        let heard = tokio::time::timeout(CHANGE_PATIENCE, listen)
            .await
            .ok()
            .flatten();
        require(
            heard.is_some(),
            format!(
                "the watch did not report {wanted} as {}: announce it, or find it in a poll",
                json!(kind)
            ),
        )
    }
}

/// Runs every case against the host at `url`. The cases leave what they make.
pub async fn run(url: &str, subject: Subject) -> Result<Vec<Verdict>> {
    let remote = Remote::connect(&url.parse().map_err(Error::invalid)?).await?;
    let scheme = subject.root.split(':').next().unwrap_or_default();
    let operations: Vec<String> =
        serde_json::from_value(remote.advertised["ahpd.grants"][scheme]["operations"].clone())
            .map_err(|_| Error::unsupported(format!("the host does not serve {scheme}:")))?;
    let (subject, run_id) = (std::rc::Rc::new(subject), fastrand::u32(..));
    // Browsing comes last, so that it finds what the others wrote.
    let (cases, mut verdicts) = (
        if subject.is_records {
            records::CASES
        } else {
            trees::CASES
        }
        .iter()
        .chain(browsing::CASES),
        Vec::new(),
    );
    for (index, case) in cases.enumerate() {
        let trial = Trial {
            remote: remote.clone(),
            subject: subject.clone(),
            operations: operations.clone(),
            prefix: format!("check-{run_id:x}-{index}-"),
        };
        let outcome = match case.needs.split_whitespace().find(|need| !trial.has(need)) {
            Some(missing) => Err(Stop::Skip(format!("it has no {missing}"))),
            None => (case.run)(&trial).await,
        };
        let (outcome, reason) = match outcome {
            Ok(()) => ("pass", String::new()),
            Err(Stop::Fail(reason)) => ("fail", reason),
            Err(Stop::Skip(reason)) => ("skipped", reason),
        };
        verdicts.push(Verdict {
            case: case.name,
            outcome,
            reason,
        });
    }
    Ok(verdicts)
}
