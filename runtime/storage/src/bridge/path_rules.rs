//! Judges the paths of a Home by the caller's grants, token and policies, as `home:` URIs.
//!
//! Every path that comes here has passed the store's own check, which refuses all but one spelling
//! of it. So the URI names the very object that the store will use.

use std::path::Path;

use alcove_core::access::{Access, HOME_SCHEME, Reach};
use alcove_core::resource::{Caller, Error, Operation, Result, Uri};

use super::HomeAction;
use super::team::authority_of;
use super::view::Need;

/// One caller's rules, as they bear on one action in one Home or team folder.
pub(super) struct PathRules {
    caller: Caller,
    /// The URI of the empty path.
    top: Uri,
    action: HomeAction,
}

impl PathRules {
    /// Refuses `action` unless the caller may take it somewhere in their Home, or in the folder of
    /// `team`. Returns `None` if their rules do not tell one path from another.
    pub fn of(caller: &Caller, team: Option<&str>, action: HomeAction) -> Result<Option<Self>> {
        let access = caller.access();
        let refusal = || access.refusal(action.operation(), HOME_SCHEME);

        if !access.has_path_rules(HOME_SCHEME) {
            let is_granted = |&operation| access.allows_everywhere(operation, HOME_SCHEME);
            if !action.granted_by().iter().any(is_granted) {
                return Err(refusal());
            }
            return Ok(None);
        }

        let rules = Self {
            caller: caller.clone(),
            top: top_of(team).ok_or_else(refusal)?,
            action,
        };
        if rules.reach("") == Reach::None {
            return Err(refusal());
        }
        Ok(Some(rules))
    }

    pub fn allow(&self, need: Need) -> bool {
        match need {
            Need::See(path) => self.reach(path) != Reach::None,
            Need::Watch(path) | Need::Read(path) | Need::Write(path) => {
                self.reach(path) == Reach::Allowed
            }
            Need::Space => self.holds_all(),
            Need::ReadIndex | Need::KeepIndex(_) => self.allow_tree(""),
        }
    }

    /// Returns the one error for whatever is out of reach.
    pub fn refusal(&self) -> Error {
        self.access().refusal(self.action.operation(), HOME_SCHEME)
    }

    /// Returns how far the action is allowed on `path`.
    pub fn reach(&self, path: &str) -> Reach {
        let uri = self.uri(path);
        self.weigh(|access, operation| access.reach(operation, &uri))
    }

    /// Whether the action is allowed on `path` and on whatever could be below it.
    pub fn allow_tree(&self, path: &str) -> bool {
        let uri = self.uri(path);
        self.weigh_as_bool(|access, operation| access.allows_tree(operation, &uri))
    }

    /// Whether the grants and the token leave the action on everything. A policy that hides some
    /// files does not count, or one glob would keep everybody from knowing their quota.
    fn holds_all(&self) -> bool {
        self.weigh_as_bool(|access, operation| access.as_held().allows_tree(operation, &self.top))
    }

    fn weigh_as_bool(&self, is_allowed: impl Fn(Access, Operation) -> bool) -> bool {
        let reach = self.weigh(|access, operation| {
            if is_allowed(access, operation) {
                Reach::Allowed
            } else {
                Reach::None
            }
        });
        reach == Reach::Allowed
    }

    /// Returns the names that the rules have in `folder`.
    pub fn names_in(&self, folder: &str) -> impl Iterator<Item = &str> + use<'_> {
        let names = self.access().names_in_rules(&self.uri(folder));
        names
            .into_iter()
            .filter_map(|name| str::from_utf8(name).ok())
    }

    /// Whether an error may say what is at `path`.
    pub fn may_describe(&self, path: &str) -> bool {
        self.reach(path) == Reach::Allowed
            || self.access().allows(Operation::Resolve, &self.uri(path))
    }

    /// Whether a change may make the missing folder `path` on its way. That needs no grant of its
    /// own, but a policy can deny it.
    pub fn may_make_parent(&self, path: &str) -> bool {
        let access = self.access().without_need_of_grants();
        access.reach(Operation::Mkdir, &self.uri(path)) != Reach::None
    }

    /// Whether the action, a move or a copy, may take one file or folder to `destination`.
    pub fn allow_transfer(&self, source: &str, destination: &str) -> bool {
        let operation = self.action.operation();
        self.access()
            .allows_transfer(operation, &self.uri(source), &self.uri(destination))
    }

    /// Whether the action may do away with what is at `path`.
    pub fn allow_removal(&self, path: &str) -> bool {
        let operation = self.action.operation();
        self.access().allows_removal(operation, &self.uri(path))
    }

    /// Whether a transfer that is allowed at its two ends is allowed for whatever they could hold.
    pub fn allow_any_members(&self, source: &str, destination: &str) -> bool {
        let is_uniform = |path| self.access().is_uniform_below(&self.uri(path));
        is_uniform(source) && is_uniform(destination) && self.allow_removal(destination)
    }

    /// Whether a copy of the tree at `source` passes over `member`.
    pub fn copy_leaves_out(&self, source: &str, member: &str) -> bool {
        self.access()
            .copy_leaves_out(&self.uri(source), &self.uri(member))
    }

    /// Returns the best `answer` for any operation whose grant covers the action. A policy that
    /// denies the action's own operation holds whatever other is granted.
    fn weigh(&self, answer: impl Fn(Access, Operation) -> Reach) -> Reach {
        let access = self.access();
        let denied_as = self.action.denied_as();

        let mut best = Reach::None;
        for &operation in self.action.granted_by() {
            best = best.max(answer(access, operation));
            if best != Reach::Allowed {
                continue;
            }
            if denied_as == Some(operation) {
                return best;
            }
            break;
        }

        match denied_as {
            Some(operation) => best.min(answer(access.without_need_of_grants(), operation)),
            None => best,
        }
    }

    fn access(&self) -> Access<'_> {
        self.caller.access()
    }

    fn uri(&self, path: &str) -> Uri {
        self.top.join(Path::new(path))
    }
}

/// Returns the URI of the top of the caller's Home, or of the folder of `team`. It is `None` for a
/// team that no URI names, since the nearest URI would be that of another folder.
fn top_of(team: Option<&str>) -> Option<Uri> {
    let Some(team) = team else {
        return Uri::from_parts(HOME_SCHEME, "", &[]);
    };
    let name = team.split_once('/').map_or(team, |(_, name)| name);
    if name.is_empty() || name.contains('@') {
        return None;
    }
    Uri::from_parts(HOME_SCHEME, &authority_of(team), &[])
}
