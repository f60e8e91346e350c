//! A guest only stores whole contents. The host does the rest of a write, which is easy to get wrong.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::abi::lent_caller;
use super::instance::export_call;
use super::store::ComponentStore;
use alcove_core::resource::{
    Call, Condition, Error, ErrorKind, Group, Kind, Metadata, Operation, Result, Shape, Store, Uri,
    Write,
};
use alcove_core::units::Size;

const LONGEST_PAUSE_MS: u64 = 128;
/// A bucket may refuse a write for a rival that has not landed yet, so one version is tried again.
const MAX_REPEATS: u32 = 2;

impl ComponentStore {
    pub async fn splice(&self, call: &Call, uri: &Uri, write: Write) -> Result<()> {
        let description = self.description();
        if !write.is_whole() && (uri.is_root() || description.shape == Shape::Records) {
            return Err(Error::invalid(format!(
                "{uri} is written whole: it takes no mode or position"
            )));
        }
        if uri.is_root() {
            return self.create(call, uri, write).await;
        }
        let resolves = description.operations.contains(Operation::Resolve);
        if !resolves && (write.create_only || write.if_match.is_some()) {
            return Err(Error::invalid(format!(
                "{}: has no resolve, so ifMatch and createOnly cannot be checked",
                self.scheme
            )));
        }
        let locked = self.lock(call, &[uri]).await?;
        locked
            .store
            .write_under_lock(call, uri, write, resolves)
            .await
    }

    async fn write_under_lock(
        &self,
        call: &Call,
        uri: &Uri,
        write: Write,
        resolves: bool,
    ) -> Result<()> {
        if write.is_whole() && !write.create_only && write.if_match.is_none() {
            return self
                .store(call, uri, write.data, write.content_type, Condition::Any)
                .await;
        }
        if write.is_whole()
            && self.provider.grants.services.tests_conditions
            && write.create_only != write.if_match.is_some()
        {
            let condition = write.if_match.map_or(Condition::Absent, Condition::Matches);
            return self
                .store(call, uri, write.data, write.content_type, condition)
                .await;
        }
        if write.is_whole() {
            let condition = self.check(uri, &write, self.look(call, uri).await?)?;
            return self
                .store(call, uri, write.data, write.content_type, condition)
                .await;
        }
        // The lock holds only within this daemon.
        let deadline = Instant::now() + self.provider.grants.limits.timeout.0;
        let mut pause = 1;
        let mut last_tried = None;
        let mut repeats = 0;
        loop {
            // The version comes first. What is read after it can only be newer, and then the write fails.
            let condition = if resolves {
                self.check(uri, &write, self.look(call, uri).await?)?
            } else {
                Condition::Any
            };
            let is_same_version =
                resolves && last_tried.replace(condition.clone()).as_ref() == Some(&condition);
            repeats = if is_same_version { repeats + 1 } else { 0 };
            match self.rewrite(call, uri, &write, condition).await {
                // If the version stands still, no other writer won: the conflict is of another kind, such as a job.
                Err(error) if repeats == MAX_REPEATS => return Err(error),
                Err(error)
                    if is_lost_race(&error) && write.if_match.is_none() && !write.create_only =>
                {
                    if Instant::now() >= deadline {
                        return Err(Error::failed(format!("{}: {error}", self.busy(uri))));
                    }
                }
                outcome => return outcome,
            }
            pause = (pause * 2).min(LONGEST_PAUSE_MS);
            sleep(Duration::from_millis(fastrand::u64(..=pause))).await;
        }
    }

    /// A write to the root, whose condition is about what gets made.
    async fn create(&self, call: &Call, root: &Uri, mut write: Write) -> Result<()> {
        let condition = match (write.create_only, write.if_match.take()) {
            (true, Some(_)) => {
                return Err(Error::invalid("createOnly and ifMatch exclude each other"));
            }
            (true, None) => Condition::Absent,
            (false, etag) => etag.map_or(Condition::Any, Condition::Matches),
        };
        let manifest = self.provider.build.load().faces[self.index]
            .manifest
            .clone();
        if let Some(manifest) = manifest {
            let limit = self.provider.grants.limits.timeout;
            let slow = |_| {
                Error::failed(format!(
                    "the manifest of {root} took {limit} to check (limits.timeout)"
                ))
            };
            write.data = timeout(limit.0, manifest.check_in_turn(write.data))
                .await
                .map_err(slow)??;
        }
        self.store(call, root, write.data, write.content_type, condition)
            .await
    }

    async fn look(&self, call: &Call, uri: &Uri) -> Result<Option<Metadata>> {
        Error::optional(self.resolve(call, uri, true).await)
    }

    /// Holds the write's conditions against what is there, and gives the one to pass on.
    fn check(&self, uri: &Uri, write: &Write, found: Option<Metadata>) -> Result<Condition> {
        let Some(found) = found else {
            return write.check(uri, None).map(|()| Condition::Absent);
        };
        if found.kind == Kind::Directory && !write.create_only {
            return Err(Error::denied(format!("{uri} is a directory")));
        }
        if found.etag.is_none() && write.if_match.is_some() && !write.create_only {
            return Err(Error::invalid(format!(
                "{uri} has no etag, so ifMatch cannot be checked"
            )));
        }
        write.check(uri, Some(found.etag.as_deref().unwrap_or_default()))?;
        Ok(found.etag.map_or(Condition::Any, Condition::Matches))
    }

    async fn rewrite(
        &self,
        call: &Call,
        uri: &Uri,
        write: &Write,
        condition: Condition,
    ) -> Result<()> {
        let reader = Self {
            is_splicing: true,
            ..self.clone()
        };
        let old = if condition == Condition::Absent {
            None
        } else {
            Error::optional(reader.read(call, uri).await)?
        };
        let (data, old_type, _reservation) = match old {
            Some(old) => (
                old.value.data,
                old.value.content_type,
                Some(old.reservation),
            ),
            None => (Vec::new(), None, None),
        };
        self.store(
            call,
            uri,
            write.applied_to(data),
            write.content_type.clone().or(old_type),
            condition,
        )
        .await
    }

    async fn store(
        &self,
        call: &Call,
        uri: &Uri,
        data: Vec<u8>,
        content_type: Option<String>,
        condition: Condition,
    ) -> Result<()> {
        let grants = &self.provider.grants;
        grants
            .services
            .limits
            .check_resource(uri, data.len() as u64)?;
        // A guest has no way to refuse what does not fit: it would trap, and lose all that it keeps.
        let fits = Size(grants.limits.memory.0 / 4);
        if data.len() + content_type.as_ref().map_or(0, String::len) > fits.bytes() {
            return Err(Error::invalid(format!(
                "{uri} is too large: its provider takes {fits}, a quarter of its limits.memory"
            )));
        }
        let (target, condition) = (self.lower(uri)?, condition.into());
        let work = export_call!(writer.call_write(
            lent_caller(),
            &target,
            &data,
            content_type.as_deref(),
            &condition
        ));
        self.ask(call, Group::Write, work).await
    }
}

fn is_lost_race(error: &Error) -> bool {
    error.is(ErrorKind::Conflict) || error.is(ErrorKind::Exists)
}
