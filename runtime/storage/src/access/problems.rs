//! Finds the mistakes in a users file that is well formed, each of which locks somebody out.
//!
//! None of them stops the file from being used, since another host that shares it may know more.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::value::RawValue;

use super::TokenHash;
use super::grant::{Grant, built_in_role};
use super::model::{Table, Team, User, UsersFile, project_of, team_of};
use super::row::public_fields;

/// The most problems that are reported. Finding the line of each takes a pass over the file.
const MAX_PROBLEMS: usize = 100;

/// The fields at the top of the file.
const TOP_FIELDS: &[&str] = &["roles", "teams", "projects", "users"];

/// The fields of one member's entry in a team's `folders`.
const SHARE_FIELDS: &[&str] = &["reads", "writes"];

/// A JSON value as the part of the file's text that it is, which tells its line.
#[derive(Clone, Copy)]
struct Span<'a>(&'a str);

type Fields<'a> = BTreeMap<String, Span<'a>>;

impl<'a> Span<'a> {
    /// Returns the fields of an object, and none of any other value.
    fn fields(self) -> Fields<'a> {
        let raw: BTreeMap<String, &RawValue> = serde_json::from_str(self.0).unwrap_or_default();
        let spans = raw.into_iter().map(|(name, raw)| (name, Span(raw.get())));
        spans.collect()
    }

    /// Returns the items of an array, and none of any other value.
    fn items(self) -> Vec<Self> {
        let raw: Vec<&RawValue> = serde_json::from_str(self.0).unwrap_or_default();
        raw.into_iter().map(|raw| Span(raw.get())).collect()
    }
}

fn items_of<'a>(fields: &Fields<'a>, name: &str) -> Vec<Span<'a>> {
    fields.get(name).map_or(Vec::new(), |list| list.items())
}

fn fields_of<'a>(fields: &Fields<'a>, name: &str) -> Fields<'a> {
    fields.get(name).map_or(Fields::new(), |it| it.fields())
}

/// Returns each problem of `file`, which was parsed from `text`, as `line N: what is wrong`.
pub(super) fn find_problems(file: &UsersFile, text: &str) -> Vec<String> {
    let mut checker = Checker {
        file,
        people: file.users.iter().map(|user| (&*user.id, user)).collect(),
        teams: file.teams.iter().map(|team| &*team.id).collect(),
        projects: file.projects.iter().map(|project| &*project.id).collect(),
        found: Vec::new(),
    };
    checker.check_file(Span(text));

    let mut found = checker.found;
    found.sort_by_key(|(span, _)| span.0.as_ptr());
    let mut problems = Vec::new();
    for (span, problem) in found.iter().take(MAX_PROBLEMS) {
        let offset = span.0.as_ptr().addr() - text.as_ptr().addr();
        let line = text[..offset].split('\n').count();
        problems.push(format!("line {line}: {problem}"));
    }
    if found.len() > MAX_PROBLEMS {
        problems.push(format!("and {} more", found.len() - MAX_PROBLEMS));
    }
    problems
}

struct Checker<'a> {
    file: &'a UsersFile,
    people: HashMap<&'a str, &'a User>,
    teams: HashSet<&'a str>,
    projects: HashSet<&'a str>,
    found: Vec<(Span<'a>, String)>,
}

impl<'a> Checker<'a> {
    fn report(&mut self, span: Span<'a>, problem: String) {
        self.found.push((span, problem));
    }

    fn check_file(&mut self, whole: Span<'a>) {
        let file = self.file;
        let top = whole.fields();
        self.check_spelling(&top, TOP_FIELDS);

        for (role, spans) in fields_of(&top, "roles") {
            let grants = file.roles.get(&role).into_iter().flatten();
            for (grant, span) in grants.zip(spans.items()) {
                self.check_grant(&role, grant, span);
            }
        }
        for (team, span) in file.teams.iter().zip(items_of(&top, "teams")) {
            self.check_team(team, &span.fields());
        }
        for (user, span) in file.users.iter().zip(items_of(&top, "users")) {
            self.check_user(user, &span.fields());
        }
    }

    fn check_grant(&mut self, role: &str, text: &str, span: Span<'a>) {
        let problem = match Grant::parse(text) {
            Ok(grant) => grant.leads_through_link(),
            Err(error) => Some(error.to_string()),
        };
        if let Some(problem) = problem {
            self.report(span, format!("a grant of {role} is ignored: {problem}"));
        }
    }

    fn check_team(&mut self, team: &Team, fields: &Fields<'a>) {
        let id = &team.id;
        self.check_spelling(fields, public_fields(Table::Team));

        for (member, share) in fields_of(fields, "folders") {
            self.check_spelling(&share.fields(), SHARE_FIELDS);

            let why = match self.people.get(&*member) {
                Some(user) if user.memberships.iter().any(|it| team_of(it) == id) => continue,
                Some(_) => "who is not a member of it",
                None => "who does not exist",
            };
            let problem = format!("the team {id} has folders for {member:?}, {why}");
            self.report(share, problem);
        }
    }

    fn check_user(&mut self, user: &User, fields: &Fields<'a>) {
        let id = &user.id;
        self.check_spelling(fields, public_fields(Table::User));

        for (role, span) in user.roles.iter().zip(items_of(fields, "roles")) {
            if !self.file.roles.contains_key(role) && built_in_role(role).is_none() {
                let problem = format!("{id} has the role {role:?}, which does not exist");
                self.report(span, problem);
            }
        }

        let mut spans = items_of(fields, "memberships");
        spans.extend(fields.get("primary"));
        for (membership, span) in user.memberships_and_primary().zip(spans) {
            if let Some(missing) = self.missing_part_of(membership) {
                self.report(span, format!("{id} is on {missing}, which does not exist"));
            }
        }

        // The value is not quoted, since it may be the secret itself.
        if let Some((token, &span)) = user.token.as_deref().zip(fields.get("token"))
            && TokenHash::from_stored(token).is_none()
        {
            let problem = format!(
                "the token of {id} is not sha256:<64 hex digits>, so it signs nobody in: \
                 run `alcove user token {id}`"
            );
            self.report(span, problem);
        }
    }

    /// Describes the team or the project of a membership that the file lacks.
    fn missing_part_of(&self, membership: &str) -> Option<String> {
        let team = team_of(membership);
        if !self.teams.contains(team) {
            return Some(format!("the team {team:?}"));
        }
        let project = project_of(membership).filter(|&project| project != "*")?;
        (!self.projects.contains(project)).then(|| format!("the project {project:?}"))
    }

    /// Reports a field that stands where one of `known` is missing, and is that one but for its
    /// case or a last `s`. Any other field may be another host's.
    fn check_spelling(&mut self, fields: &Fields<'a>, known: &[&str]) {
        for meant in known.iter().filter(|&&name| !fields.contains_key(name)) {
            for (name, &span) in fields {
                if stem(name).eq_ignore_ascii_case(stem(meant)) {
                    self.report(span, format!("{name:?} is ignored: write {meant:?}"));
                }
            }
        }
    }
}

fn stem(name: &str) -> &str {
    name.strip_suffix('s').unwrap_or(name)
}
