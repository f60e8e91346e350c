//! Turns the stored rows into the policies that bind, and says what is wrong with them.

use std::collections::BTreeSet;
use std::sync::Arc;

use alcove_core::access::{PatternCost, Policies, Policy, PolicyScope};
use alcove_core::resource::{Error, Reason, Result};
use alcove_core::sync::blocking;
use alcove_storage::access::{Table, Users, UsersSnapshot};

use super::links::{Links, describe_link};
use super::problems::{Problem, Problems};
use super::stored::{StoredRow, StoredRows};

/// What a refresh reads, and what it keeps for the next.
#[derive(Default)]
pub(super) struct Follower {
    /// The rows of each time that the provider is loaded.
    pub sources: Vec<StoredRows>,
    pub users: Option<Arc<Users>>,
    /// The schemes that the host serves, in lower case.
    pub schemes: Vec<String>,
    links: Links,
    /// It is `None` until the rows are first known.
    compiled: Option<Compiled>,
    problems: Problems,
}

/// Policies, with what they were compiled from.
struct Compiled {
    rows: Vec<Arc<Policy>>,
    policies: Arc<Policies>,
}

impl Follower {
    /// Reads what has changed, and returns the policies that bind from here on. On an error the
    /// last ones stand, and anybody may be told its message.
    pub async fn refresh(&mut self) -> Result<Arc<Policies>> {
        for index in 0..self.sources.len() {
            if let Err(error) = self.sources[index].update().await {
                return Err(self.report_failure(&error));
            }
        }

        let mut policies = Vec::new();
        let mut paths = BTreeSet::new();
        for policy in self.rows().filter_map(|(_, row)| row.policy.as_ref()) {
            paths.extend(policy.plain_paths());
            policies.push(policy.clone());
        }
        let links = self.links.update(paths).await;

        let mut problems = self.find_problems().await;
        if let Err(error) = &links {
            let message = format!("{error}, so it is not known whether it holds a link");
            problems.push((Problem::Links, message));
        }
        let outcome = match self.check_complete() {
            Ok(()) => self.compile(policies).await.inspect_err(|error| {
                let message = format!("the policies cannot be compiled: {error}");
                problems.push((Problem::Rows, message));
            }),
            Err(error) => Err(error),
        };
        self.problems.replace(problems);
        outcome.map_err(refusal)
    }

    /// Logs why the rows could not be listed, and returns the error that anybody may be told.
    pub fn report_failure(&mut self, cause: &Error) -> Error {
        let consequence = self.consequence();
        let message = format!("the policies cannot be read, so {consequence}: {cause}");
        self.problems.report(Problem::Rows, &message);
        refusal("their store fails, and the host's log says how")
    }

    /// Returns each row, with its URI.
    pub fn rows(&self) -> impl Iterator<Item = (String, &StoredRow)> {
        self.sources.iter().flat_map(|source| {
            let rows = source.rows.iter();
            rows.map(|(id, row)| (row_uri(&source.scheme, id), row))
        })
    }

    /// Returns the cost of every policy but that in the row `uri`.
    pub fn cost_without(&self, uri: &str) -> PatternCost {
        let mut cost = PatternCost::default();
        for (other, row) in self.rows() {
            if let Some(policy) = &row.policy
                && other != uri
            {
                cost += policy.cost();
            }
        }
        cost
    }

    /// Fails if something is missing, and no earlier policies are known that could stand in for it.
    fn check_complete(&self) -> Result<()> {
        if self.compiled.is_some() {
            return Ok(());
        }
        match self.rows().find(|(_, row)| row.fault.is_some()) {
            Some((uri, _)) => Err(Error::failed(format!("the row {uri} is unreadable"))),
            None => Ok(()),
        }
    }

    fn consequence(&self) -> &'static str {
        match self.compiled {
            Some(_) => "what was last known binds",
            None => "everybody but the operator is refused",
        }
    }

    async fn compile(&mut self, rows: Vec<Arc<Policy>>) -> Result<Arc<Policies>> {
        if let Some(last) = &self.compiled
            && (last.rows.iter().map(Arc::as_ptr)).eq(rows.iter().map(Arc::as_ptr))
        {
            return Ok(last.policies.clone());
        }

        let compiled = blocking(move || {
            let policies = rows.iter().map(|row| Policy::clone(row));
            let policies = Policies::new(policies.collect())?;
            Ok(Compiled {
                rows,
                policies: Arc::new(policies),
            })
        });
        Ok(self.compiled.insert(compiled.await?).policies.clone())
    }

    /// Returns the problems of single rows, each with its line for the log.
    async fn find_problems(&self) -> Vec<(Problem, String)> {
        let mut people = None;
        if let Some(users) = &self.users
            && self.rows().any(|(_, row)| row.policy.is_some())
        {
            people = users.current().await.ok();
        }

        let mut problems = Vec::new();
        for (uri, row) in self.rows() {
            if let Some(fault) = &row.fault {
                let consequence = match (&self.compiled, &row.policy) {
                    (Some(_), None) => "it denies nothing, and a restart will refuse people",
                    _ => self.consequence(),
                };
                let message = format!(
                    "the row {uri} is unreadable, so {consequence}: {fault}. \
                     If it is damaged, delete it with `alcovectl rm {uri}`"
                );
                problems.push((Problem::DamagedRow(uri.clone()), message));
            }

            let mut paths = row.policy.iter().flat_map(|policy| policy.plain_paths());
            if let Some(path) = paths.find(|path| self.links.found.contains(path)) {
                let message = format!("in the row {uri}, {}", describe_link(&path));
                problems.push((Problem::LinkInRow(uri.clone()), message));
            }

            let policy = row.policy.iter();
            for name in policy.flat_map(|policy| self.unknown_names(policy, people.as_deref())) {
                let message = format!("the row {uri} names {name}, which this host does not have");
                let row = uri.clone();
                problems.push((Problem::UnknownName { row, name }, message));
            }
        }
        problems
    }

    /// Returns what may be a typo in `policy`. It is not refused, since the daemons of one store
    /// may have different people and schemes, and a row may be written before its person is added.
    fn unknown_names(&self, policy: &Policy, people: Option<&UsersSnapshot>) -> Vec<String> {
        let named = match &policy.scope {
            PolicyScope::All => vec![],
            PolicyScope::User(id) => vec![(Table::User, "user", id)],
            PolicyScope::Team(id) => vec![(Table::Team, "team", id)],
            PolicyScope::Project { team, project } => vec![
                (Table::Team, "team", team),
                (Table::Project, "project", project),
            ],
        };

        let mut unknown = Vec::new();
        for (table, noun, id) in named {
            let is_missing = match people {
                Some(people) => !people.has(table, id),
                // A users file that cannot be read says nothing either way.
                None => self.users.is_none(),
            };
            if is_missing {
                unknown.push(format!("the {noun} {id}"));
            }
        }
        for name in policy.team_names() {
            if people.is_some_and(|people| !people.has_team_named(name)) {
                unknown.push(format!("the team {name}"));
            }
        }
        for scheme in policy.schemes() {
            if !self.schemes.iter().any(|served| served == scheme) {
                unknown.push(format!("the scheme {scheme}:"));
            }
        }
        unknown
    }
}

pub(super) fn row_uri(scheme: &str, id: &str) -> String {
    format!("{scheme}://{id}")
}

/// Returns what people are told while no rows are known. It passes by itself, so over HTTP it is a
/// 503, which a client that syncs does not take for a loss of access.
pub(super) fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::denied(format!("the host cannot read its policies: {cause}")).with_reason(Reason::Busy)
}
