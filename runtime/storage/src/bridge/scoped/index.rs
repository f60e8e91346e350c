//! The index: room for a search engine's objects, beside a Home or a team's folder.
//!
//! An object is named `<engine>/<file>`. No job or watch covers the index, so its calls take no
//! lock and publish no change.

use alcove_core::resource::{Condition, Error, Reason, Result};

use super::{Area, Info, ScopedStore, not_found};
use crate::bridge::objects::{Depth, Object, check_length, join};
use crate::bridge::view::Need;

/// The longest name of an engine or of a file, in bytes. It is part of the released protocol.
const MAX_SEGMENT_BYTES: usize = 128;

impl ScopedStore {
    /// Returns the content and the version of the index object `name`.
    pub async fn index_get(&self, name: &str) -> Result<Object> {
        self.check(Need::ReadIndex)?;
        let key = self.index_key(name)?;

        let max_size = self.homes.limits.resource.0;
        let object = self.homes.backend.get(&key, max_size).await?;
        object.ok_or_else(|| not_found(name))
    }

    /// Writes the index object `name`, and returns its new version.
    pub async fn index_put(
        &self,
        name: &str,
        data: Vec<u8>,
        condition: Condition,
    ) -> Result<String> {
        self.check(Need::KeepIndex(name))?;
        let key = self.index_key(name)?;

        let old = self.homes.backend.head(&key).await?;
        let old_size = old.map(|old| old.size);
        let size = data.len() as u64;
        let storing = async {
            self.homes.limits.check_resource("it", size)?;
            let _reservation = self.reserve_for(Area::Index, &key, size, old_size).await?;
            self.homes.backend.put(&key, data.into(), condition).await
        };
        storing.await.map_err(|error| error.context(name))
    }

    /// Returns the index objects of `engine`, sorted by name.
    pub async fn index_list(&self, engine: &str) -> Result<Vec<Info>> {
        self.check(Need::ReadIndex)?;
        check_segments(engine, 1)?;

        let folder = join(&self.index_root, engine);
        let limit = self.homes.limits.entries;
        let enough = limit.saturating_add(1);
        let backend = &self.homes.backend;
        let listing = backend.list(&folder, Depth::Children, enough).await?;
        if listing.objects.len() > limit {
            let message =
                format!("the index {engine} has more than {limit} objects (limits.entries)");
            return Err(Error::failed(message).with_reason(Reason::TooLarge));
        }

        let name_offset = self.index_root.len() + 1;
        let mut entries = Vec::new();
        for object in &listing.objects {
            if let Some(name) = object.key.get(name_offset..) {
                entries.push(Info::file(name, object));
            }
        }
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    /// Deletes the index object `name`. One that is not there is no error.
    pub async fn index_delete(&self, name: &str, condition: Condition) -> Result<()> {
        self.check(Need::KeepIndex(name))?;
        let key = self.index_key(name)?;

        let backend = &self.homes.backend;
        match condition {
            Condition::Any => backend.delete(&key, None).await?,
            Condition::Matches(version) => backend.delete(&key, Some(&version)).await?,
            // This condition holds only where there is nothing to delete, whatever the version.
            Condition::Absent => {
                let found = backend.head(&key).await?;
                condition.check(name, found.map(|_| ""))?;
            }
        }
        self.note_freed(Area::Index);
        Ok(())
    }

    /// Deletes every object of the index.
    pub(super) async fn clear_index(&self) -> Result<()> {
        let backend = &self.homes.backend;
        let listing = backend.list(&self.index_root, Depth::Recursive, self.max_scanned());
        for object in listing.await?.objects {
            backend.delete(&object.key, None).await?;
        }
        self.note_freed(Area::Index);
        Ok(())
    }

    fn index_key(&self, name: &str) -> Result<String> {
        check_segments(name, 2)?;
        Ok(join(&self.index_root, name))
    }
}

/// Refuses a name unless it is `count` valid segments with slashes between them.
fn check_segments(name: &str, count: usize) -> Result<()> {
    check_length(name)?;
    if name.split('/').count() == count && name.split('/').all(is_valid_segment) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{name:?} does not fit <engine>/<file>, \
         each 1 to {MAX_SEGMENT_BYTES} of A-Z a-z 0-9 . _ - with no dot first"
    )))
}

fn is_valid_segment(segment: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=MAX_SEGMENT_BYTES).contains(&segment.len())
        && !segment.starts_with('.')
        && segment.bytes().all(is_allowed)
}
