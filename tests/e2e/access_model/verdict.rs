//! Which answer a call must get over the WebSocket. Without this, refusing everything would pass.

use std::path::Path;

use super::generate::MIN_FILE_SIZE;
use super::model::{LastLink, Reach, Route};
use super::{Check, Step, ensure};
use crate::gate::action::{Outcome, Verb};
use crate::gate::store::{Node, members};
use crate::support::*;

/// The fields of a resolve and of a page's entry that tell more than a name and a kind.
const FACTS: [&str; 6] = ["size", "etag", "mtime", "ctime", "modifiedMs", "createdMs"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    MustSucceed,
    /// It must get the one refusal that is the same whatever is there.
    MustBeRefused,
    /// It may fail for a reason of its own, or the rules leave it open.
    Open,
}

impl Step<'_> {
    pub fn verdict(&self) -> Verdict {
        let routes = self.routes();
        let source = &routes[0];
        if routes.iter().any(|route| self.is_blocked(route)) {
            return Verdict::Open;
        }

        let is_source_refused =
            self.is_refused_as_source(&self.action.path) || self.is_refused_as_source(&source.end);
        let Some(destination) = self.action.verb.destination() else {
            return match is_source_refused {
                true => Verdict::MustBeRefused,
                false if self.is_clear(source) && self.can_succeed(source) => Verdict::MustSucceed,
                false => Verdict::Open,
            };
        };

        // With a fault at one end, a move or a copy may fail before it comes to the other.
        let target = &routes[1];
        let is_free = self.is_free(&target.end);
        let has_source = self.node(&source.end).is_some();
        let is_target_refused = [destination, &target.end]
            .iter()
            .any(|path| !self.model.allows(self.action.verb.operation(), path));
        let is_direct = source.end == self.action.path && target.end == destination;

        if target.end.starts_with(&source.end) || destination.starts_with(&self.action.path) {
            Verdict::Open
        } else if (is_source_refused && is_free) || (is_target_refused && has_source) {
            Verdict::MustBeRefused
        } else if is_direct && is_free && has_source && self.can_transfer(destination) {
            Verdict::MustSucceed
        } else {
            Verdict::Open
        }
    }

    pub fn check_verdict(&self) -> Check {
        match self.verdict() {
            Verdict::MustSucceed => {
                ensure!(self.answer.outcome == Outcome::Done, "it should succeed");
                self.check_effect()?;
            }
            Verdict::MustBeRefused => {
                let text = &self.answer.text;
                let is_plain = text.contains(" may not ") && text.ends_with(" here");
                let is_refused = self.answer.outcome == Outcome::Denied && is_plain;
                ensure!(is_refused, "it should get the plain refusal");
            }
            Verdict::Open => {}
        }

        if self.answer.outcome == Outcome::Done {
            self.check_details()?;
        }
        Ok(())
    }

    /// Whether a route is lost, or runs into a file that is no secret where it needs a folder.
    fn is_blocked(&self, route: &Route) -> bool {
        let is_known_file = |path: &Path| {
            matches!(self.node(path), Some(Node::File(_))) && self.model.knows_of(path)
        };
        route.is_lost || route.end.ancestors().skip(1).any(is_known_file)
    }

    fn is_refused_as_source(&self, path: &Path) -> bool {
        let operation = self.action.verb.operation();
        match operation {
            "list" | "resolve" | "mkdir" => self.model.reach(operation, path) == Reach::None,
            "copy" => !self.model.allows("get", path) && !self.model.allows("copy", path),
            _ => !self.model.allows(operation, path),
        }
    }

    /// Whether a route has no link, or stays all the way where everything is allowed.
    fn is_clear(&self, route: &Route) -> bool {
        let is_link = |path: &Path| matches!(self.node(path), Some(Node::Link(_)));
        let mut passed = route.passed.iter();
        let is_open = |path: &Path| {
            self.model.allows_everything(path) || (route.end.starts_with(path) && route.end != path)
        };
        let is_direct = route.end == self.action.path && !is_link(&route.end);
        is_direct || (is_open(&self.action.path) && passed.all(|path| is_open(path)))
    }

    /// Whether a call with one path finds what it needs there.
    fn can_succeed(&self, route: &Route) -> bool {
        let path = &route.end;
        let node = self.node(path);
        let is_file = matches!(node, Some(Node::File(_)));
        let is_folder = node == Some(&Node::Folder);
        let is_allowed = self.model.allows(self.action.verb.operation(), path);

        match self.action.verb {
            Verb::Read | Verb::SetTime => is_file,
            Verb::List | Verb::Pages(_) | Verb::Watch => is_folder,
            Verb::Resolve | Verb::ResolveLink => is_folder || (is_allowed && node.is_some()),
            Verb::Write(_) | Verb::Append(_) => is_file || self.is_free(path),
            Verb::Mkdir => is_allowed && self.is_free(path),
            Verb::Delete => node.is_some() && !is_folder,
            Verb::DeleteTree => {
                let mut members = members(&self.before.tree, path);
                node.is_some() && members.all(|(member, _)| self.model.allows("delete", member))
            }
            Verb::Move(_) | Verb::Copy(_) | Verb::Request => false,
        }
    }

    /// Whether each member is plainly allowed at both ends, or is plainly left out of a copy.
    fn can_transfer(&self, destination: &Path) -> bool {
        let source = &self.action.path;
        let is_copy = matches!(self.action.verb, Verb::Copy(_));
        members(&self.before.tree, source).all(|(member, _)| {
            let new_name = destination.join(member.strip_prefix(source).unwrap());
            let may_place = self.model.allows_everything(&new_name);
            if is_copy {
                let is_left_out = member != source && !self.model.knows_of(member);
                is_left_out || (self.model.allows_all_reads(member) && may_place)
            } else {
                self.model.allows_everything(member) && may_place
            }
        })
    }

    /// Checks that a call that succeeded did its work.
    fn check_effect(&self) -> Check {
        let path = &self.routes()[0].end;
        let result: Value = serde_json::from_str(&self.answer.text).unwrap();
        let new = self.after.tree.get(path);

        let is_done = match &self.action.verb {
            Verb::Read => new == Some(&Node::File(result["data"].as_str().unwrap().into())),
            Verb::Write(text) => new == Some(&Node::File(text.clone())),
            Verb::Append(text) => matches!(new, Some(Node::File(all)) if all.ends_with(text)),
            Verb::Mkdir => new == Some(&Node::Folder),
            Verb::Delete | Verb::DeleteTree => new.is_none(),
            Verb::List | Verb::Pages(_) => self.lists_all_in_reach(path, &result),
            Verb::Move(to) => new.is_none() && self.has_arrived(to),
            Verb::Copy(to) => self.has_arrived(to),
            _ => true,
        };
        ensure!(is_done, "it left something undone");
        Ok(())
    }

    fn lists_all_in_reach(&self, folder: &Path, result: &Value) -> bool {
        let entries = result["entries"].as_array().unwrap();
        let mut members = members(&self.before.tree, folder);
        members.all(|(member, node)| {
            let name = member.file_name().unwrap().to_str().unwrap();
            let needed = match node {
                Node::Folder => Reach::WayDown,
                _ => Reach::Allowed,
            };
            let is_due = member.parent() == Some(folder)
                && self.model.reach("list", member) >= needed
                && self.model.reach("list", &self.action.path.join(name)) >= needed;
            !is_due || entries.iter().filter(|entry| entry["name"] == name).count() == 1
        })
    }

    fn has_arrived(&self, destination: &Path) -> bool {
        let source = &self.action.path;
        members(&self.before.tree, source).all(|(member, node)| {
            let new_name = destination.join(member.strip_prefix(source).unwrap());
            let expected = self.model.knows_of(member).then_some(node);
            self.after.tree.get(&new_name) == expected
        })
    }

    /// Checks each entry of a listing, and the facts that it or a resolve gives.
    fn check_details(&self) -> Check {
        let path = &self.routes()[0].end;
        let result: Value = serde_json::from_str(&self.answer.text).unwrap();
        match self.action.verb.operation() {
            "resolve" => self.check_facts("resolve", path, &result),
            "list" => {
                for entry in result["entries"].as_array().unwrap() {
                    let member = path.join(entry["name"].as_str().unwrap());
                    let is_in_reach = self.model.reach("list", &member) != Reach::None;
                    ensure!(is_in_reach, "it listed {member:?}");
                    self.check_entry(&member, entry)?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// A link's entry has the kind and the facts of its target, if that is in reach.
    fn check_entry(&self, member: &Path, entry: &Value) -> Check {
        let route = Route::of(member, &self.before.tree, LastLink::Follow);
        if route.is_lost {
            return Ok(());
        }
        if self.model.knows_of(&route.end) {
            return self.check_facts("list", &route.end, entry);
        }

        let has_files_size = entry["size"].as_u64() >= Some(MIN_FILE_SIZE as u64);
        let tells = entry["type"] == "directory" || has_files_size;
        ensure!(!tells, "it told of {:?} in {entry}", route.end);
        Ok(())
    }

    /// Checks that nothing on the way down, and no folder with a secret entry, has facts.
    fn check_facts(&self, operation: &str, path: &Path, described: &Value) -> Check {
        let is_open =
            |path| self.model.allows(operation, path) || self.model.allows("resolve", path);
        let mut members = members(&self.before.tree, path);
        let has_secret = members.any(|(member, _)| !self.model.knows_of(member));
        if has_secret || !is_open(path) {
            let has_facts = FACTS.iter().any(|fact| !described[fact].is_null());
            ensure!(!has_facts, "it gave facts of {path:?} in {described}");
        }
        Ok(())
    }

    fn node(&self, path: &Path) -> Option<&Node> {
        self.before.tree.get(path)
    }

    /// Whether something can be made at `path`.
    fn is_free(&self, path: &Path) -> bool {
        self.node(path).is_none() && self.node(path.parent().unwrap()) == Some(&Node::Folder)
    }
}
