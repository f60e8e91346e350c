//! The entry to the bridge, which finds the Home or team folder that a caller may use.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Caller, Error, ErrorKind, Limits, Operation, Result, Uri};
use alcove_core::sync::{FairSemaphore, blocking};
use alcove_core::units::Size;

use super::changes::Changes;
use super::format::Marker;
use super::history::History;
use super::jobs::Jobs;
use super::objects::{Backend, Depth};
use super::path_rules::PathRules;
use super::quota::Quotas;
use super::view::{Need, View};
use super::{HomeAction, ScopedStore, Storage, TeamFolder, Teams, format};
use crate::access::{Folders, Users};

/// The number of calls over HTTP that may read at once. The size of a reply is known only after
/// the read, so the byte budget cannot bound the memory that reads take.
const MAX_CONCURRENT_READS: usize = 8;

/// How many of one person's uploads may be at work in the store at once. Each may take one of the
/// runtime's 512 blocking threads, and the disk commits a batch while the next one gathers.
const UPLOAD_STEPS_PER_PERSON: usize = 192;

/// Every Home and team folder of one store.
#[derive(Clone)]
pub struct Homes {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) quotas: Arc<Quotas>,
    pub(super) jobs: Arc<Jobs>,
    pub(super) changes: Arc<Changes>,
    pub(super) history: Arc<History>,
    pub(super) limits: Arc<Limits>,
    /// Enforces [`MAX_CONCURRENT_READS`].
    pub(super) read_permits: FairSemaphore,
    /// Enforces [`UPLOAD_STEPS_PER_PERSON`].
    pub(super) upload_permits: FairSemaphore,
    team_source: TeamSource,
}

/// Where teams and their members are looked up.
#[derive(Clone)]
enum TeamSource {
    /// Any name is a team, and no person is on one.
    Unconfigured,
    UsersFile(Arc<Users>),
    Embedder(Arc<dyn Teams>),
}

/// Whoever has a Home or a team folder. It displays as the name of their folder in the store.
#[derive(Clone)]
pub enum Owner {
    Operator,
    /// A person, by id.
    Person(String),
    /// A provider, by its first scheme.
    Provider(String),
    /// A team, by id.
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

impl Homes {
    /// Opens a store, and refuses one that ignores conditions, has a newer format, or was encrypted
    /// with another password. Work that a crash interrupted is then finished in the background.
    pub async fn open(storage: impl Into<Storage>) -> Result<Self> {
        let homes = Self::unchecked(storage);
        homes.backend.probe().await?;
        if format::check(&*homes.backend).await? == Marker::Missing {
            format::write_marker(&*homes.backend).await;
        }

        homes.backend.start_sweeping();
        homes.jobs.start_recovery();
        Ok(homes)
    }

    /// Refuses what [`Self::open`] refuses, but leaves the store as it is.
    #[doc(hidden)]
    pub async fn check(&self) -> Result<()> {
        self.backend.probe().await?;
        format::check(&*self.backend).await?;
        Ok(())
    }

    /// Returns the Homes of a store without touching it, for a command that only looks at them.
    #[doc(hidden)]
    pub fn unchecked(storage: impl Into<Storage>) -> Self {
        let backend = storage.into().0;
        let changes = Changes::new(backend.clone());
        let history = History::new(backend.clone());
        let jobs = Jobs::new(backend.clone(), changes.clone(), history.clone());
        Self {
            backend,
            quotas: Arc::default(),
            jobs,
            changes,
            history,
            limits: Arc::default(),
            read_permits: FairSemaphore::new(MAX_CONCURRENT_READS).keep_one_free(),
            upload_permits: FairSemaphore::new(usize::MAX).per_person(UPLOAD_STEPS_PER_PERSON),
            team_source: TeamSource::Unconfigured,
        }
    }

    /// Keeps whatever is overwritten or deleted in a person's Home or a team's folder for
    /// `retention`, and removes it in the background after that.
    ///
    /// It fails if it is called twice, or on a disk that has no extended attributes.
    pub async fn with_history(self, retention: Duration) -> Result<Self> {
        self.history.start(retention).await?;
        Ok(self)
    }

    /// Returns how long old versions are kept, if they are.
    #[doc(hidden)]
    pub fn retention(&self) -> Option<Duration> {
        self.history.retention()
    }

    /// Takes teams from `teams` instead of the host's users file.
    pub fn with_teams(mut self, teams: impl Teams) -> Self {
        self.team_source = TeamSource::Embedder(Arc::new(teams));
        self
    }

    /// Adopts a host's limits, and its users file unless the teams have a source already.
    #[doc(hidden)]
    pub fn for_host(mut self, limits: &Limits, users: Option<Arc<Users>>) -> Self {
        if let TeamSource::Unconfigured = self.team_source
            && let Some(users) = users
        {
            self.team_source = TeamSource::UsersFile(users);
        }
        self.limits = Arc::new(limits.clone());
        self
    }

    /// Returns the directory that holds the store, if it is on this machine.
    #[doc(hidden)]
    pub fn directory(&self) -> Option<&Path> {
        self.backend.directory()
    }

    /// Fails if the store is not there any more. It would otherwise pass for an empty one.
    #[doc(hidden)]
    pub async fn check_present(&self) -> Result<()> {
        format::check_present(&*self.backend).await
    }

    /// Waits for the jobs under way, and takes over no more from other daemons. It also waits for
    /// abandoned uploads to be removed.
    #[doc(hidden)]
    pub async fn finish_jobs(&self) {
        self.jobs.finish().await;
        self.backend.finish_uploads().await;
    }

    /// Returns whether the store holds any object of `owner`, be it an old version.
    #[doc(hidden)]
    pub async fn keeps_files_of(&self, owner: &Owner) -> Result<bool> {
        let folder = owner.to_string();
        check_id(&folder)?;

        let listing = self.backend.list(&folder, Depth::Recursive, 1).await?;
        Ok(listing.len() > 0 || self.history.has_any_of(&folder).await?)
    }

    /// Returns the Home of `owner`, for the owner's own use.
    #[doc(hidden)]
    pub fn home(&self, owner: Owner, quota: Size) -> ScopedStore {
        ScopedStore::new(self.clone(), &owner, &owner, quota, View::default())
    }

    /// Returns the caller's Home, or their view of the folder of `team`, as far as their grants,
    /// their token and the policies allow `action`.
    #[doc(hidden)]
    pub async fn for_caller(
        &self,
        caller: &Caller,
        team: Option<&str>,
        action: HomeAction,
    ) -> Result<ScopedStore> {
        let rules = PathRules::of(caller, team, action)?;
        let store = self.for_person(caller.id(), team).await?;
        Ok(store.within(rules).through(caller))
    }

    /// Returns a provider's view of the folder of `team`, in which it may use `granted`.
    #[doc(hidden)]
    pub async fn team_of_provider(
        &self,
        provider: &Owner,
        team: &str,
        granted: &Folders,
    ) -> Result<ScopedStore> {
        let mut folder = self.look_up_team(None, team).await?;
        folder.folders = granted.clone();
        Ok(self.team_store(provider, folder))
    }

    /// Returns a person's Home, or their view of the folder of `team`, and checks no `home:` grant.
    /// A `person` of `None` is the operator.
    pub(super) async fn for_person(
        &self,
        person: Option<&str>,
        team: Option<&str>,
    ) -> Result<ScopedStore> {
        let requester = match person {
            Some(id) => {
                check_id(id)?;
                Owner::Person(id.to_owned())
            }
            None => Owner::Operator,
        };

        let Some(team) = team else {
            return Ok(self.home(requester, self.limits.person_home));
        };
        let folder = self.look_up_team(person, team).await?;
        Ok(self.team_store(&requester, folder))
    }

    /// Returns the id of `team`, or `None` if `person` is granted nothing of its folder.
    #[doc(hidden)]
    pub async fn team_id(&self, person: Option<&str>, team: &str) -> Result<Option<String>> {
        match self.look_up_team(person, team).await {
            Ok(folder) => Ok(Some(folder.id)),
            Err(error) if error.is(ErrorKind::Denied) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Fails unless `person` is granted `operation` on the file at `path` in the folder of `team`.
    #[doc(hidden)]
    pub async fn check_team_grant(
        &self,
        person: Option<&str>,
        team: &str,
        operation: Operation,
        path: &str,
    ) -> Result<()> {
        let need = if operation.changes() {
            Need::Write(path)
        } else {
            Need::Read(path)
        };
        self.look_up_team(person, team).await?.check(need)
    }

    /// Whether a users file or an embedder says which teams there are.
    pub(super) fn has_source_of_teams(&self) -> bool {
        !matches!(self.team_source, TeamSource::Unconfigured)
    }

    /// Tells the embedder, if it supplies the teams, that `path` changed in a team's folder.
    pub(super) fn team_changed(&self, id: &str, path: &str) {
        if let TeamSource::Embedder(teams) = &self.team_source {
            teams.team_changed(id, path);
        }
    }

    pub(super) fn team_store(&self, requester: &Owner, folder: TeamFolder) -> ScopedStore {
        let owner = Owner::Team(folder.id.clone());
        let quota = self.limits.team_folder;
        ScopedStore::new(
            self.clone(),
            requester,
            &owner,
            quota,
            View::of_team(folder),
        )
    }

    /// Returns what `person` is granted of `team`, which is `<name>` or `<account>/<name>`.
    ///
    /// The answer is not cached, so a change of membership holds from the next call.
    async fn look_up_team(&self, person: Option<&str>, team: &str) -> Result<TeamFolder> {
        let (account, name) = match team.split_once('/') {
            Some((account, name)) => (Some(account), name),
            None => (None, team),
        };

        let found = match &self.team_source {
            TeamSource::Unconfigured if person.is_none() && account.is_none() => {
                Some(TeamFolder::new(name).writes("."))
            }
            TeamSource::Unconfigured => None,
            TeamSource::UsersFile(users) => {
                let snapshot = users.current().await?;
                let granted = snapshot.team_folder(person, account, name);
                granted.map(|grant| TeamFolder {
                    id: grant.team_id.to_owned(),
                    folders: grant.folders,
                    keeps_index: grant.keeps_index,
                })
            }
            TeamSource::Embedder(teams) => ask_embedder(teams.clone(), person, team).await?,
        };

        let Some(folder) = found else {
            return Err(Error::denied(format!(
                "no folder of a team {team:?} is granted"
            )));
        };
        check_id(&folder.id)?;
        Ok(folder)
    }
}

/// Looks a team up in the embedder's [`Teams`], which is allowed to block.
async fn ask_embedder(
    teams: Arc<dyn Teams>,
    person: Option<&str>,
    team: &str,
) -> Result<Option<TeamFolder>> {
    let person = person.map(str::to_owned);
    let team = team.to_owned();
    blocking(move || {
        teams.team(person.as_deref(), &team).map_err(|error| {
            Error::failed(format!("the teams cannot be looked up: {error}"))
                .with_source(io::Error::other(error))
        })
    })
    .await
}

/// Refuses an id that cannot be one part of a key in the store.
pub(super) fn check_id(id: &str) -> Result<()> {
    if !Uri::is_name(id.as_bytes()) || id.contains(char::is_control) {
        return Err(Error::invalid(format!("{id:?} is not an id")));
    }
    Ok(())
}
