//! The tools that a model is offered, and how a call reaches one.

mod advice;
mod answer;
mod change;
mod definition;
mod edit;
mod list;
mod read;
mod search;
mod stat;

use alcove_core::resource::{Error, Result, TransferKind};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(crate) use self::advice::{advised, with_code};
use self::answer::Answer;
use crate::backend::Backend;
use crate::server::Access;

/// One of the tools.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tool {
    Read,
    List,
    Stat,
    Find,
    Search,
    Edit,
    Write,
    Mkdir,
    Move,
    Copy,
    Delete,
}

impl Tool {
    const ALL: [Self; 11] = [
        Self::Read,
        Self::List,
        Self::Stat,
        Self::Find,
        Self::Search,
        Self::Edit,
        Self::Write,
        Self::Mkdir,
        Self::Move,
        Self::Copy,
        Self::Delete,
    ];

    pub fn offered(access: Access) -> impl Iterator<Item = Self> {
        let is_offered = move |tool: &Self| access == Access::ReadWrite || tool.is_read_only();
        Self::ALL.into_iter().filter(is_offered)
    }

    /// Returns the name by which a model calls the tool.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "ahp_resource",
            Self::List => "ahp_list",
            Self::Stat => "ahp_stat",
            Self::Find => "ahp_find",
            Self::Search => "ahp_search",
            Self::Edit => "ahp_edit",
            Self::Write => "ahp_write",
            Self::Mkdir => "ahp_mkdir",
            Self::Move => "ahp_move",
            Self::Copy => "ahp_copy",
            Self::Delete => "ahp_delete",
        }
    }

    fn is_read_only(self) -> bool {
        matches!(
            self,
            Self::Read | Self::List | Self::Stat | Self::Find | Self::Search
        )
    }

    pub async fn call(
        self,
        backend: &dyn Backend,
        access: Access,
        arguments: Map<String, Value>,
    ) -> Result<Answer> {
        match self {
            Self::Read => read::read(backend, self.parse(arguments)?).await,
            Self::List => list::list(backend, access, self.parse(arguments)?).await,
            Self::Stat => stat::stat(backend, self.parse(arguments)?).await,
            Self::Find => search::find(backend, self.parse(arguments)?).await,
            Self::Search => search::search(backend, self.parse(arguments)?).await,
            Self::Edit => edit::edit(backend, self.parse(arguments)?).await,
            Self::Write => change::write(backend, self.parse(arguments)?).await,
            Self::Mkdir => change::mkdir(backend, self.parse(arguments)?).await,
            Self::Move => {
                change::transfer(backend, TransferKind::Move, self.parse(arguments)?).await
            }
            Self::Copy => {
                change::transfer(backend, TransferKind::Copy, self.parse(arguments)?).await
            }
            Self::Delete => change::delete(backend, self.parse(arguments)?).await,
        }
    }

    /// Parses the arguments of a call. A null or an empty version counts as left out, which is how
    /// some models send that.
    ///
    /// One that the tool does not take is refused: a write that ignored an `offset` would replace
    /// the whole resource.
    fn parse<T: DeserializeOwned>(self, mut arguments: Map<String, Value>) -> Result<T> {
        arguments.retain(|key, value| !value.is_null() && (key != "version" || value != ""));

        let name = self.name();
        let taken = self.argument_names();
        if let Some(key) = arguments.keys().find(|key| !taken.contains(&key.as_str())) {
            let taken = taken.join(", ");
            let message = format!("{name} takes no `{key}`. It takes {taken}");
            return Err(Error::invalid(message));
        }

        serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
            match error.path().iter().next() {
                Some(_) => Error::invalid(format!("`{}`: {}", error.path(), error.inner())),
                None => Error::invalid(error.inner()),
            }
        })
    }
}
