//! From who is asking to what they reach.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use super::changes::Changes;
use super::jobs::Jobs;
use super::objects::Objects;
use super::quota::Quotas;
use super::{ScopedStore, Storage, TeamFolder, Teams, format};
use crate::access::{Folders, Users};
use alcove_core::resource::{Caller, Error, Limits, Operation, Result, Uri};
use alcove_core::sync::{FairSemaphore, blocking};
use alcove_core::units::Size;

const READERS: usize = 8;

/// Every Home and team folder of one store.
#[derive(Clone)]
pub struct Homes {
    pub(super) objects: Arc<dyn Objects>,
    pub(super) quotas: Arc<Quotas>,
    pub(super) jobs: Arc<Jobs>,
    pub(super) changes: Arc<Changes>,
    pub(super) limits: Arc<Limits>,
    /// FairSemaphore at reading for a call over HTTP, whose size is known only afterwards.
    pub(super) readers: FairSemaphore,
    directory: Directory,
}

/// Who says what teams there are.
#[derive(Clone)]
enum Directory {
    /// Any name is a team, and no person is on one.
    Nobody,
    Users(Arc<Users>),
    Embedder(Arc<dyn Teams>),
}

#[derive(Clone)]
pub enum Owner {
    Operator,
    Person(String),
    Provider(String),
    Team(String),
}

impl Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => f.write_str("operator"),
            Self::Person(id) => write!(f, "user-{id}"),
            Self::Provider(scheme) => write!(f, "provider-{scheme}"),
            Self::Team(id) => write!(f, "team-{id}"),
        }
    }
}

/// A call of the bridge, as far as a person's `home:` grants go.
#[derive(Clone, Copy)]
pub enum HomeAction {
    Read,
    Stat,
    List,
    Write,
    Delete,
    Mkdir,
    Move,
    Copy,
}

impl HomeAction {
    pub fn changes(self) -> bool {
        !matches!(self, Self::Read | Self::Stat | Self::List)
    }

    /// The operation that it amounts to.
    pub fn operation(self) -> Operation {
        self.granted_by()[0]
    }

    /// Refuses the action unless the caller's `home:` grants cover it.
    pub(super) fn check_grant(self, caller: &Caller) -> Result<()> {
        let is_granted = |operation: &Operation| caller.can("home", operation.as_str());
        if self.granted_by().iter().any(is_granted) {
            return Ok(());
        }
        let person = caller.id().unwrap_or_default();
        Err(Error::not_granted(person, "home", self.operation()))
    }

    /// Any one of these will do. Most operations must look before they act, and a watch lists.
    fn granted_by(self) -> &'static [Operation] {
        use Operation::{Copy, Delete, Get, List, Mkdir, Move, Put, Resolve, Watch};
        match self {
            Self::Read => &[Get],
            Self::Stat => &[Resolve, Get, List, Watch, Put, Delete, Move, Copy],
            Self::List => &[List, Watch],
            Self::Write => &[Put],
            Self::Delete => &[Delete],
            Self::Mkdir => &[Mkdir],
            Self::Move => &[Move],
            Self::Copy => &[Copy],
        }
    }
}

impl Homes {
    /// Opens a store, and refuses one that ignores conditions, has a newer format, or was
    /// encrypted with another password. Work that a crash interrupted is then finished in the background.
    pub async fn open(storage: impl Into<Storage>) -> Result<Self> {
        let objects = storage.into().0;
        objects.probe().await?;
        format::check(&*objects).await?;
        let changes = Changes::new(objects.clone());
        Ok(Self {
            jobs: Jobs::start(objects.clone(), changes.clone()),
            objects,
            changes,
            quotas: Arc::default(),
            limits: Arc::default(),
            readers: FairSemaphore::new(READERS).keep_one_free(),
            directory: Directory::Nobody,
        })
    }

    /// Takes teams from `teams` instead of the host's users file.
    pub fn with_teams(self, teams: impl Teams) -> Self {
        Self {
            directory: Directory::Embedder(Arc::new(teams)),
            ..self
        }
    }

    #[doc(hidden)]
    pub fn for_host(mut self, limits: &Limits, users: Option<Arc<Users>>) -> Self {
        if let (Directory::Nobody, Some(users)) = (&self.directory, users) {
            self.directory = Directory::Users(users);
        }
        Self {
            limits: Arc::new(limits.clone()),
            ..self
        }
    }

    #[doc(hidden)]
    pub fn directory(&self) -> Option<&Path> {
        self.objects.directory()
    }

    #[doc(hidden)]
    pub async fn finish_jobs(&self) {
        self.jobs.finish().await;
    }

    #[doc(hidden)]
    pub async fn keeps_files_of(&self, owner: &Owner) -> Result<bool> {
        check_id(&owner.to_string())?;
        Ok(self.objects.list(&owner.to_string(), true, 1).await?.len() > 0)
    }

    #[doc(hidden)]
    pub fn home(&self, owner: Owner, quota: Size) -> ScopedStore {
        ScopedStore::new(self.clone(), &owner, &owner, quota, None)
    }

    #[doc(hidden)]
    pub async fn for_caller(
        &self,
        caller: &Caller,
        team: Option<&str>,
        act: HomeAction,
    ) -> Result<ScopedStore> {
        act.check_grant(caller)?;
        self.for_person(caller.id(), team).await
    }

    pub(super) async fn for_person(
        &self,
        person: Option<&str>,
        team: Option<&str>,
    ) -> Result<ScopedStore> {
        person.into_iter().try_for_each(check_id)?;
        let asker = person.map_or(Owner::Operator, |id| Owner::Person(id.to_owned()));
        match team {
            Some(team) => Ok(self.in_team(&asker, self.team(person, team).await?)),
            None => Ok(self.home(asker, self.limits.person_home)),
        }
    }

    #[doc(hidden)]
    pub async fn team_of_provider(
        &self,
        provider: &Owner,
        team: &str,
        granted: &Folders,
    ) -> Result<ScopedStore> {
        Ok(self.in_team(
            provider,
            TeamFolder {
                folders: granted.clone(),
                ..self.team(None, team).await?
            },
        ))
    }

    fn in_team(&self, asker: &Owner, folder: TeamFolder) -> ScopedStore {
        ScopedStore::new(
            self.clone(),
            asker,
            &Owner::Team(folder.id.clone()),
            self.limits.team_folder,
            Some(folder),
        )
    }

    /// As it is at this very call.
    async fn team(&self, person: Option<&str>, team: &str) -> Result<TeamFolder> {
        let (account, name) = team
            .split_once('/')
            .map_or((None, team), |(account, name)| (Some(account), name));
        let found = match &self.directory {
            Directory::Nobody => {
                (person.is_none() && account.is_none()).then(|| TeamFolder::new(name).writes("."))
            }
            Directory::Users(users) => {
                let roster = users.current().await?;
                roster
                    .team_folder(person, account, name)
                    .map(|(id, keeps_index, folders)| TeamFolder {
                        id: id.to_owned(),
                        folders,
                        keeps_index,
                    })
            }
            Directory::Embedder(teams) => {
                let (teams, person, team) =
                    (teams.clone(), person.map(str::to_owned), team.to_owned());
                let failed =
                    |error| Error::failed(format!("the teams cannot be looked up: {error}"));
                blocking(move || teams.team(person.as_deref(), &team).map_err(failed)).await?
            }
        };
        let folder = found
            .ok_or_else(|| Error::denied(format!("no folder of a team {team:?} is granted")))?;
        check_id(&folder.id).map(|()| folder)
    }

    pub(super) fn team_changed(&self, id: &str, path: &str) {
        if let Directory::Embedder(teams) = &self.directory {
            teams.team_changed(id, path);
        }
    }
}

/// An id is one part of a key.
fn check_id(id: &str) -> Result<()> {
    if Uri::is_name(id.as_bytes()) && !id.contains(char::is_control) {
        Ok(())
    } else {
        Err(Error::invalid(format!("{id:?} is not an id")))
    }
}
