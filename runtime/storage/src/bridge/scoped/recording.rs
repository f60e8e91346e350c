//! Has the history keep what each kind of change destroys. With no history, each is only made.

use std::collections::HashSet;

use alcove_core::resource::{Attributes, Condition, Error, Result};

use super::directory::folder_kept_by;
use super::write::{MAX_RACES, is_lost_race, too_many_races};
use super::{Info, ScopedStore};
use crate::bridge::Owner;
use crate::bridge::concurrently::process_concurrently;
use crate::bridge::history::{Author, End, Meter, Recorder, Standing};
use crate::bridge::jobs::{Action, Plan, Record};
use crate::bridge::objects::{NewObject, ObjectInfo};
use crate::bridge::quota::Amount;

/// About what the entry of a move takes, which holds only a path.
const MOVE_ENTRY_BYTES: u64 = 64;

impl ScopedStore {
    /// Returns `None` if no history is kept here.
    pub(super) fn recorder(&self) -> Option<Recorder> {
        let history = &self.homes.history;
        history.retention()?;

        let token = self.token.as_ref().map(|token| token.name.as_str());
        history.recorder(&self.owner.to_string(), || {
            Author::new(&self.requester, token)
        })
    }

    /// Returns what is known of a file that is written now in the place of `old`.
    pub(super) fn new_object(&self, attributes: Attributes, old: Option<&Info>) -> NewObject {
        NewObject::with(attributes).recorded_by(self.recorder().as_ref(), old.is_none())
    }

    /// Keeps `old`, and then awaits the change that ends it, which must depend on its version.
    pub(super) async fn keep_then<T>(
        &self,
        old: &ObjectInfo,
        end: End,
        change: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let Some(recorder) = self.recorder() else {
            return change.await;
        };
        let amount = Meter::default().measure(&old.key, old.size);
        self.admit(&recorder, amount, end).await?;
        recorder.keep_then(old, end, change).await
    }

    /// Deletes the object at `key` if `condition` holds. One that is not there is no error.
    pub(super) async fn keep_and_delete(&self, key: &str, condition: &Condition) -> Result<()> {
        let backend = &self.homes.backend;
        let path = &key[self.path_offset()..];
        let path = folder_kept_by(path).unwrap_or(path);
        for _ in 0..MAX_RACES {
            let Some(old) = backend.head(key).await? else {
                return Ok(());
            };
            condition.check(format_args!("/{path}"), old.version.as_deref())?;

            let deleting = backend.delete(key, old.version.as_deref());
            match self.keep_then(&old, End::Deleted, deleting).await {
                Err(error) if is_lost_race(&error) => {}
                outcome => return outcome.map_err(|error| error.context(format_args!("/{path}"))),
            }
        }
        Err(too_many_races(path))
    }

    /// Takes the room in the history for all of a job, so that it is refused whole or not at all.
    pub(super) async fn admit_job(&self, record: &Record, plan: &Plan) -> Result<()> {
        let Some(recorder) = self.recorder() else {
            return Ok(());
        };

        let (amount, end) = match record.action {
            Action::Delete => (amount_of(&plan.sources, &[]), End::Deleted),
            Action::Move => {
                let paths = [record.source.as_str(), &record.destination];
                return self.admit_move(&recorder, paths, plan).await;
            }
            Action::Copy => (
                amount_of(self.replaced_by(record, plan), &[]),
                End::Replaced,
            ),
        };
        self.admit(&recorder, amount, end).await
    }

    /// Takes the room in the history for all of a move between two paths.
    ///
    /// It refuses to take a file where it could not be kept, since its trail would end there.
    pub(super) async fn admit_move(
        &self,
        recorder: &Recorder,
        [source, destination]: [&str; 2],
        plan: &Plan,
    ) -> Result<()> {
        let source_length = self.key(source).len();
        let destination_key = self.key(destination);
        process_concurrently(&plan.sources, 1, |object| async {
            let key = format!("{destination_key}{}", &object.key[source_length..]);
            if !recorder.can_keep(&key) && recorder.can_keep(&object.key) {
                return Err(Error::name_too_long(
                    "a path would be too long for the history to keep its file",
                ));
            }
            Ok(())
        })
        .await?;

        let amount = amount_of(&plan.existing, &plan.sources);
        self.admit(recorder, amount, End::Replaced).await
    }

    /// Returns the objects that a copy replaces.
    fn replaced_by<'a>(&self, copy: &Record, plan: &'a Plan) -> Vec<&'a ObjectInfo> {
        let source_length = self.key(&copy.source).len();
        let destination_length = self.key(&copy.destination).len();
        let members = plan.sources.iter().map(|it| &it.key[source_length..]);
        let members: HashSet<&str> = members.collect();

        let is_replaced = |it: &&ObjectInfo| members.contains(&it.key[destination_length..]);
        plan.existing.iter().filter(is_replaced).collect()
    }

    async fn admit(&self, recorder: &Recorder, amount: Amount, end: End) -> Result<()> {
        if amount.names == 0 {
            return Ok(());
        }
        let is_operator = matches!(self.requester, Owner::Operator) && !self.is_narrowed;
        let standing = if is_operator && (self.is_restoring || end == End::Deleted) {
            Standing::Exempt
        } else if self.is_restoring {
            Standing::Restore
        } else {
            Standing::Ordinary
        };
        recorder
            .admit(amount, self.homes.limits.history, standing)
            .await
    }
}

/// Returns the room that the entries take of objects that are `destroyed`, and that are `moved`.
fn amount_of<'a>(
    destroyed: impl IntoIterator<Item = &'a ObjectInfo>,
    moved: &'a [ObjectInfo],
) -> Amount {
    let mut meter = Meter::default();
    let mut amount = Amount::default();
    for object in destroyed {
        amount += meter.measure(&object.key, object.size);
    }
    for object in moved {
        amount += meter.measure(&object.key, MOVE_ENTRY_BYTES);
    }
    amount
}
