//! The index that is kept beside a Home or a team's folder.

use super::{Info, ScopedStore, missing};
use crate::bridge::objects::{Object, check_length, join};
use crate::bridge::team::Need;
use alcove_core::resource::{Condition, Error, Result};

fn check_parts(name: &str, count: usize) -> Result<()> {
    check_length(name)?;
    let is_part = |part: &str| {
        (1..=128).contains(&part.len())
            && !part.starts_with('.')
            && part
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
    };
    if name.split('/').count() == count && name.split('/').all(is_part) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{name:?} does not fit <engine>/<file>, each 1 to 128 of A-Z a-z 0-9 . _ - with no dot first"
    )))
}

impl ScopedStore {
    fn index_key(&self, name: &str) -> Result<String> {
        check_parts(name, 2).map(|()| join(&self.index, name))
    }

    pub async fn index_get(&self, name: &str) -> Result<Object> {
        self.allow(Need::ReadIndex)?;
        self.homes
            .objects
            .get(&self.index_key(name)?, self.homes.limits.resource.0)
            .await?
            .ok_or_else(|| missing(name))
    }

    pub async fn index_put(
        &self,
        name: &str,
        data: Vec<u8>,
        condition: Condition,
    ) -> Result<String> {
        self.allow(Need::KeepIndex(name))?;
        let key = self.index_key(name)?;
        let old = self.homes.objects.head(&key).await?;
        self.store(&key, data.into(), condition, old.map(|old| old.size), true)
            .await
            .map_err(|error| error.context(name))
    }

    pub async fn index_list(&self, engine: &str) -> Result<Vec<Info>> {
        self.allow(Need::ReadIndex)?;
        check_parts(engine, 1)?;
        let limit = self.homes.limits.entries;
        let found = self
            .homes
            .objects
            .list(&join(&self.index, engine), false, limit.saturating_add(1))
            .await?
            .objects;
        if found.len() > limit {
            return Err(Error::failed(format!(
                "the index {engine} has more than {limit} objects (limits.entries)"
            )));
        }
        let mut objects: Vec<_> = found
            .iter()
            .filter_map(|object| Some(Info::file(object.key.get(self.index.len() + 1..)?, object)))
            .collect();
        objects.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(objects)
    }

    pub async fn index_delete(&self, name: &str, condition: Condition) -> Result<()> {
        self.allow(Need::KeepIndex(name))?;
        let (key, objects) = (self.index_key(name)?, &self.homes.objects);
        match condition {
            Condition::Any => objects.delete(&key, None).await?,
            Condition::Matches(version) => objects.delete(&key, Some(&version)).await?,
            Condition::Absent => condition.check(name, objects.head(&key).await?.map(|_| ""))?,
        }
        self.homes.quotas.note_freed(&self.cap(true));
        Ok(())
    }
}
