//! Running some work on one state of a database, and trying again while a writer gets in the way.

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;
use std::thread::sleep;
use std::time::Duration;

use alcove_guest::root::Root;
use alcove_guest::{Error, ErrorKind, Result, memory_limit, time_left};
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::FromSql;
use rusqlite::{Connection, ErrorCode, Params};

use crate::snapshot::{Snapshot, Wal};
use crate::{query, vfs};

/// The pause before another attempt. It is short, since a busy writer leaves only short gaps.
const PAUSE: Duration = Duration::from_millis(1);

/// How long a caller is told to wait when every attempt has failed.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The number of SQLite's own instructions between two looks at the clock.
const STEPS_PER_CHECK: i32 = 20_000;

/// SQLite may allocate one part in this many of the provider's memory. It sorts in memory.
const HEAP_FRACTION: u64 = 2;

/// One text or blob may be one part in this many of it.
const VALUE_FRACTION: u64 = 8;

/// The number of databases whose logs an instance need not read again from their start.
const MAX_KNOWN_WALS: usize = 4;

#[derive(Default)]
pub struct Databases {
    /// The paths of the last few databases, each with its log as far as that has been read.
    wals: Vec<(String, Wal)>,
}

impl Databases {
    /// Returns what `work` makes of the database at `path`, in a state that was committed and
    /// current at some moment of this call. Fails as "try later" if a writer leaves no such moment.
    ///
    /// `path` must lead through no link, since SQLite keeps the log beside the real file.
    pub fn read<T>(
        &mut self,
        root: &Root,
        path: &str,
        work: impl Fn(&Connection) -> Result<T>,
    ) -> Result<T> {
        let mut wal = self.take_wal(path);
        let outcome = read_patiently(root, path, &mut wal, work);

        if self.wals.len() == MAX_KNOWN_WALS {
            self.wals.remove(0);
        }
        self.wals.push((path.to_owned(), wal));
        outcome
    }

    /// Removes and returns what is known of the log of the database at `path`.
    fn take_wal(&mut self, path: &str) -> Wal {
        let index = self.wals.iter().position(|(other, _)| other == path);
        index
            .map(|index| self.wals.remove(index).1)
            .unwrap_or_default()
    }
}

fn read_patiently<T>(
    root: &Root,
    path: &str,
    wal: &mut Wal,
    work: impl Fn(&Connection) -> Result<T>,
) -> Result<T> {
    let reserve = time_left() / 2;
    loop {
        let disturbance = match attempt(root, path, wal, &work) {
            Err(error) if error.kind() == ErrorKind::Conflict => error,
            Err(error) if error.kind() == ErrorKind::Other => {
                return Err(error.context(format_args!("cannot read the database {path}")));
            }
            outcome => return outcome,
        };
        if time_left() <= reserve {
            let message = format!("the database {path} is busy: {disturbance}");
            return Err(Error::try_later(message, Some(RETRY_AFTER)));
        }
        sleep(PAUSE);
    }
}

fn attempt<T>(
    root: &Root,
    path: &str,
    wal: &mut Wal,
    work: impl Fn(&Connection) -> Result<T>,
) -> Result<T> {
    let snapshot = Rc::new(RefCell::new(Snapshot::take(root, path, wal)?));
    let outcome = vfs::connect(&snapshot).and_then(|mut connection| {
        configure(&mut connection).map_err(failure)?;
        work(&connection)
    });

    let mut snapshot = snapshot.borrow_mut();
    let verdict = match snapshot.failure.take() {
        // SQLite knows a failed read only as an error of I/O.
        Some(cause) => Err(cause),
        None if outcome.is_err() && time_left().is_zero() => Ok(()),
        // An error needs checking too, since a torn state can look damaged, or lack a row.
        None => snapshot.verify(),
    };
    *wal = mem::take(&mut snapshot.wal);
    verdict.and(outcome)
}

fn configure(connection: &mut Connection) -> rusqlite::Result<()> {
    // The schema is a stranger's, so its views and indexes may call only harmless functions.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.progress_handler(STEPS_PER_CHECK, Some(|| time_left().is_zero()))?;

    let longest_value = (memory_limit() / VALUE_FRACTION).try_into();
    connection.set_limit(
        Limit::SQLITE_LIMIT_LENGTH,
        longest_value.unwrap_or(i32::MAX),
    )?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    let heap = memory_limit() / HEAP_FRACTION;
    connection.execute_batch(&format!(
        "PRAGMA temp_store = MEMORY; PRAGMA hard_heap_limit = {heap}"
    ))?;
    connection.authorizer(Some(query::authorize))
}

/// Returns the first column of each row that `sql` gives.
pub fn column<T: FromSql>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
) -> Result<Vec<T>> {
    let mut statement = connection.prepare(sql).map_err(failure)?;
    let rows = statement.query_map(params, |row| row.get(0));
    rows.and_then(Iterator::collect).map_err(failure)
}

/// Returns the error for a failure of SQLite, which is the database's fault unless it is a limit.
pub fn failure(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::OperationInterrupted) => {
            Error::invalid("the query did not end within limits.timeout")
        }
        Some(ErrorCode::OutOfMemory) => {
            Error::invalid("the query needs more than half of limits.memory")
        }
        Some(ErrorCode::TooBig) => Error::invalid("a value is past an eighth of limits.memory"),
        _ => Error::other(error),
    }
}
