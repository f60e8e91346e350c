//! The tokens of a host, in memory and in their file.
//!
//! A look-up reads the table in memory and takes no lock. Another daemon may share the file, so the
//! table remembers the file's [`FileStamp`], and is read again when that differs.
//!
//! Whatever replaces the table holds the one permit of `Tokens::turn`. A change then takes an
//! advisory lock on `<file>.lock`, reads the file if it differs, and renames `<file>.draft` over
//! it. Nothing is written before the first change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use alcove_core::fs::{create_private_directory, keep_owner, replace_file};
use alcove_core::resource::{Error, ErrorKind, Reason, Result};
use alcove_core::sync::{FairSemaphore, blocking};
use alcove_core::text::printable;
use arc_swap::ArcSwap;

use super::record::{encode, read_records};
use super::table::Table;
use super::{Maker, Token};
use crate::access::{FileStamp, TokenHash, Users, UsersSnapshot, Who, acquire_lock_file};

/// The name under which a reading of the file waits for its turn. No [`Who`] is shown so.
const READER: &str = "reader";

/// The tokens of a host.
pub struct Tokens {
    /// If it is `None`, the tokens end with the process.
    path: Option<PathBuf>,
    users: Option<Arc<Users>>,
    state: ArcSwap<State>,
    turn: FairSemaphore,
    started: Instant,
    /// When the file's stamp was last compared, in milliseconds since `started`.
    compared_at: AtomicU64,
}

struct State {
    /// It is the cause, and no token works, if the file cannot be used.
    table: Result<Table>,
    /// It is `None` if the file was missing.
    stamp: Option<FileStamp>,
    /// Whether the stamp stands for the content. It does not just after a change, when the file
    /// could change again and keep its stamp, or after a failure that may pass by itself.
    is_settled: bool,
}

impl Tokens {
    /// How long a change that another process made to the file may go unnoticed by a token that is
    /// signed in.
    pub const REFRESH_EVERY: Duration = Duration::from_secs(1);

    /// Returns the tokens in the file at `path`, which is not read yet and need not exist.
    pub fn new(path: Option<PathBuf>, users: Option<Arc<Users>>) -> Arc<Self> {
        Arc::new(Self {
            state: ArcSwap::from_pointee(State {
                table: Ok(Table::default()),
                stamp: None,
                is_settled: false,
            }),
            path,
            users,
            turn: FairSemaphore::new(1),
            started: Instant::now(),
            compared_at: AtomicU64::new(0),
        })
    }

    /// Brings the table up to date, and fails with the cause if the file cannot be used.
    pub async fn refresh(self: &Arc<Self>) -> Result<()> {
        let began = self.millis_since_start();
        if self.is_stale() {
            let turn = self.turn.acquire(READER).await;
            // Another caller may have read the file during the wait.
            if self.compared_at.load(Relaxed) <= began {
                let tokens = self.clone();
                let reading = blocking(move || {
                    let _turn = turn;
                    tokens.reload_if_stale();
                    Ok(())
                });
                reading.await?;
            }
        }
        self.state.load().table().map(|_| ())
    }

    /// Returns the token whose secret this is. It may have expired.
    pub async fn find(self: &Arc<Self>, secret: &str) -> Result<Option<Arc<Token>>> {
        // The host is at fault, so nobody is told that a good token is wrong.
        let not_known = |_| Error::failed(unusable()).with_reason(Reason::Busy);
        self.refresh().await.map_err(not_known)?;
        let state = self.state.load();
        let table = state.table().map_err(not_known)?;
        Ok(table.by_hash(TokenHash::of(secret)).cloned())
    }

    /// Fails if `token` has expired or been revoked, here or by another process.
    pub async fn check(self: &Arc<Self>, token: &Token) -> Result<()> {
        let age = self
            .millis_since_start()
            .saturating_sub(self.compared_at.load(Relaxed));
        if Duration::from_millis(age) >= Self::REFRESH_EVERY {
            self.refresh().await.map_err(|_| unusable())?;
        }
        token.check()
    }

    /// Fails if the token `id` has expired or been revoked, as far as the table knows.
    pub fn check_id(&self, id: &str) -> Result<()> {
        let state = self.state.load();
        match state.table().map_err(|_| unusable())?.by_id(id) {
            Some(token) => token.check(),
            None => Err(Error::sign_in("the token has expired or was revoked")),
        }
    }

    /// Returns the live tokens that `who` manages, oldest first.
    pub async fn list(self: &Arc<Self>, who: &Who) -> Result<Vec<Arc<Token>>> {
        self.refresh().await.map_err(|error| as_told(who, error))?;
        let people = self.people().await;
        let state = self.state.load();

        let mut listed = state.table()?.tokens().to_vec();
        listed.retain(|token| token.is_managed_by(who) && !is_dead(token, people.as_deref()));
        Ok(listed)
    }

    /// Drops the dead tokens, applies `change`, and saves the result unless `change` fails.
    pub(super) async fn change<T: Send + 'static>(
        self: &Arc<Self>,
        who: &Who,
        change: impl FnOnce(&mut Table) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turn.acquire(&who.to_string()).await;
        let people = self.people().await;
        let who = who.clone();
        let tokens = self.clone();

        blocking(move || {
            let _turn = turn;
            let _lock = tokens.path.as_deref().map(lock).transpose()?;
            tokens.reload_if_stale();

            let current = tokens.state.load().table.clone();
            let mut table = current.map_err(|error| as_told(&who, error))?;
            table.remove_where(|token| is_dead(token, people.as_deref()));
            // It may have ended during the wait, and a token that it made would then be an orphan.
            if let Some(token) = who.token().filter(|token| !table.holds(token)) {
                token.check()?;
                return Err(Error::sign_in("the token's maker is no longer signed in"));
            }

            let outcome = change(&mut table)?;
            tokens.save(table)?;
            Ok(outcome)
        })
        .await
    }

    fn save(&self, table: Table) -> Result<()> {
        if let Some(path) = &self.path {
            let content = encode(table.tokens().iter().map(|token| token.record()))?;
            replace_file(path, &path.with_added_extension("draft"), &content)?;
        }
        self.replace(State {
            table: Ok(table),
            stamp: self.path.as_deref().and_then(FileStamp::of),
            is_settled: false,
        });
        Ok(())
    }

    /// Whether the file may hold something other than the table does.
    fn is_stale(&self) -> bool {
        let now = self.millis_since_start();
        let state = self.state.load();
        let is_stale = match &self.path {
            Some(path) => !state.is_settled || state.stamp != FileStamp::of(path),
            None => false,
        };
        if !is_stale {
            self.compared_at.fetch_max(now, Relaxed);
        }
        is_stale
    }

    /// It blocks, and must be called with the permit of `turn`.
    fn reload_if_stale(&self) {
        let Some(path) = self.path.as_deref().filter(|_| self.is_stale()) else {
            return;
        };
        let began = self.millis_since_start();
        let old = self.state.load_full();
        // The stamp is taken first, so that a change during the read is noticed later.
        let stamp = FileStamp::of(path);
        let is_recent = stamp.is_some_and(FileStamp::is_recent);

        let none = Table::default();
        let known = old.table().unwrap_or(&none);
        let table = read_records(path).and_then(|records| Table::of_records(records, known));
        let may_pass = matches!(&table, Err(error) if !error.is(ErrorKind::Invalid));
        let table = table.map_err(|cause| {
            let path = path.display();
            Error::failed(format!("the tokens file {path} cannot be used: {cause}"))
        });

        if let Err(error) = &table
            && (old.table.is_ok() || old.stamp != stamp)
        {
            let cause = error.to_string();
            let cause = printable(&cause);
            tracing::error!("no token from `token create` works until this is mended: {cause}");
        }
        self.replace(State {
            table,
            stamp,
            is_settled: !is_recent && !may_pass,
        });
        self.compared_at.fetch_max(began, Relaxed);
    }

    /// Replaces the table, and ends each token that the new one lacks.
    fn replace(&self, new: State) {
        let new = Arc::new(new);
        let old = self.state.swap(new.clone());
        for token in old.table.iter().flat_map(Table::tokens) {
            match &new.table {
                Ok(table) if table.holds(token) => {}
                Ok(_) => token.revoke(),
                Err(_) => token.end(unusable()),
            }
        }
    }

    /// Returns the users file, if it can say who has left. One that has nobody cannot, since it may
    /// be missing only for a moment.
    async fn people(&self) -> Option<Arc<UsersSnapshot>> {
        let people = self.users.as_ref()?.current().await.ok()?;
        people.has_anybody().then_some(people)
    }

    fn millis_since_start(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }
}

impl State {
    fn table(&self) -> Result<&Table> {
        self.table.as_ref().map_err(Error::clone)
    }
}

/// Whether a token has expired, or its maker has left or has had their own token replaced.
fn is_dead(token: &Token, people: Option<&UsersSnapshot>) -> bool {
    let has_lost_maker = match (&token.record().maker, people) {
        (Maker::Person { id, token }, Some(people)) => people.caller(id, Some(*token)).is_none(),
        _ => false,
    };
    has_lost_maker || token.has_expired()
}

/// Returns what the holder of a token is told, who may be a stranger.
fn unusable() -> Error {
    Error::sign_in("the host's tokens file cannot be used; its log says why")
}

/// Returns why the file cannot be used as `who` is told it. The cause may quote the file.
fn as_told(who: &Who, cause: Error) -> Error {
    match who {
        Who::Operator => cause,
        _ => Error::failed(unusable()),
    }
}

/// Keeps other processes from changing the file at `path`, until the result is dropped.
fn lock(path: &Path) -> Result<std::fs::File> {
    if let Some(directory) = path.parent() {
        create_private_directory(directory)?;
    }
    let lock_file = acquire_lock_file(&path.with_added_extension("lock"))?;
    keep_owner(&lock_file, path);
    Ok(lock_file)
}
