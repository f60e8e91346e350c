//! Tries every operation in every part of one tree, for one caller on one way in.
//!
//! ```text
//! way/                   is on the way down
//!   in/                  is inside
//!     parent/private/    is inside too, and is what a case hides or denies
//!   in2/                 is outside, though its name begins as the inside's does
//! ```
//!
//! Each of the three parts has `file` and `dir/file`.

use std::path::PathBuf;

use super::action::{Action, Answer, Outcome, Verb};
use super::rules::Rules;
use super::server::Server;
use super::store::{Node, Store, Tree};
use super::ways::{Connection, Way};

const WAY_DOWN: &str = "way";
pub const INSIDE: &str = "way/in";
const PARENT: &str = "way/in/parent";
pub const PRIVATE: &str = "way/in/parent/private";
pub const OUTSIDE: &str = "way/in2";

/// What a caller may do in one part of the tree.
#[derive(Clone, Copy, PartialEq)]
pub enum Right {
    Nothing,
    Only(&'static str),
    Reads,
    All,
}

impl Right {
    fn allows(self, verb: &Verb) -> bool {
        match self {
            Self::Nothing => false,
            Self::Only(operation) => verb.operation() == operation,
            Self::Reads => verb.is_read(),
            Self::All => true,
        }
    }

    /// Whether it is enough at the source of `verb`. Whatever can be read can be copied.
    fn allows_at_source(self, verb: &Verb) -> bool {
        self.allows(verb) || (matches!(verb, Verb::Copy(_)) && self.allows(&Verb::Read))
    }
}

#[derive(Clone, Copy)]
pub struct Rights {
    pub inside: Right,
    pub private: Right,
    pub outside: Right,
}

impl Rights {
    fn by_part(self) -> [(&'static str, Right); 3] {
        [
            (INSIDE, self.inside),
            (PRIVATE, self.private),
            (OUTSIDE, self.outside),
        ]
    }
}

/// An action, and whether it must succeed or be denied.
struct Attempt {
    action: Action,
    is_allowed: bool,
}

pub struct Trial {
    store: Store,
    tree: Tree,
    connection: Connection,
    faults: Vec<String>,
}

impl Trial {
    pub async fn begin(server: &Server, way: Way, store: Store, rules: &Rules) -> Self {
        let mut tree = Tree::new();
        for part in [INSIDE, PRIVATE, OUTSIDE] {
            for name in ["file", "dir/file"] {
                let file = store.top.join(part).join(name);
                let folders = file.ancestors().skip(1);
                for folder in folders.take_while(|folder| folder.starts_with(&store.top)) {
                    tree.insert(folder.to_owned(), Node::Folder);
                }
                tree.insert(file, Node::File("old".into()));
            }
        }
        store.plant(&tree).await;

        let token = server.impose(store.kind, rules).await;
        Self {
            connection: Connection::open(way, server, &token).await,
            store,
            tree,
            faults: Vec::new(),
        }
    }

    /// Returns a line for each way in which the caller's access differs from `rights`.
    pub async fn run(mut self, rights: Rights) -> Vec<String> {
        let attempts = self.attempts(rights).into_iter();
        let (allowed, refused): (Vec<_>, Vec<_>) = attempts.partition(|it| it.is_allowed);

        let before = self.store.snapshot().await;
        for attempt in &refused {
            self.expect(&attempt.action, Outcome::Denied).await;
        }
        if self.store.snapshot().await != before {
            self.faults.push("a refused call changed the tree".into());
            self.store.plant(&self.tree).await;
        }

        for Attempt { action, .. } in &allowed {
            let answer = self.expect(action, Outcome::Done).await;
            if answer.is_some() && !action.verb.is_read() {
                self.store.restore(&self.tree, &action.path).await;
                if let Some(destination) = action.verb.destination() {
                    self.store.restore(&self.tree, destination).await;
                }
            }
        }

        self.check_listings(rights).await;
        self.check_copy_of_parent(rights).await;
        self.check_that_nothing_tells(rights).await;
        self.faults
    }

    fn attempts(&self, rights: Rights) -> Vec<Attempt> {
        let mut attempts = Vec::new();
        let mut add = |action, is_allowed| attempts.push(Attempt { action, is_allowed });

        for (part, right) in rights.by_part() {
            for action in self.actions_in(part) {
                let is_allowed = right.allows(&action.verb);
                add(action, is_allowed);
            }
        }

        // A move or a copy needs the right at both ends.
        for (from, from_right) in rights.by_part() {
            for (to, to_right) in rights.by_part() {
                for verb in self.transfers_to(to) {
                    let is_allowed = from_right.allows_at_source(&verb) && to_right.allows(&verb);
                    add(verb.on(self.path(from).join("file")), is_allowed);
                }
            }
        }

        // A parent can go only if all that it holds can.
        for verb in [Verb::DeleteTree, Verb::Move(self.path(INSIDE).join("new"))] {
            let is_allowed = rights.inside.allows(&verb) && rights.private.allows(&verb);
            add(verb.on(self.path(PARENT)), is_allowed);
        }

        if rights.outside == Right::Nothing {
            for verb in [Verb::List, Verb::Pages(1), Verb::Resolve] {
                let is_allowed = rights.inside.allows(&verb);
                add(verb.on(self.path(WAY_DOWN)), is_allowed);
            }
            let beside = self.path("new");
            let transfers = [Verb::Move(beside.clone()), Verb::Copy(beside)];
            let others = [Verb::Watch, Verb::SetTime, Verb::DeleteTree, Verb::Request];
            for verb in transfers.into_iter().chain(others) {
                add(verb.on(self.path(WAY_DOWN)), false);
            }
        }
        attempts
    }

    /// Returns an action for each verb, which stays within `part`.
    fn actions_in(&self, part: &str) -> Vec<Action> {
        let file = self.path(part).join("file");
        let dir = self.path(part).join("dir");
        let new = self.path(part).join("new");
        vec![
            Verb::Read.on(&file),
            Verb::List.on(&dir),
            Verb::Pages(1).on(&dir),
            Verb::Resolve.on(&file),
            Verb::Watch.on(&dir),
            Verb::Write("new".into()).on(&file),
            Verb::Write("new".into()).on(&new),
            Verb::Append("more".into()).on(&file),
            Verb::SetTime.on(&file),
            Verb::Mkdir.on(&new),
            Verb::Delete.on(&file),
            Verb::DeleteTree.on(&dir),
            Verb::Move(new.clone()).on(&dir),
            Verb::Copy(new).on(&dir),
            Verb::Request.on(&file),
        ]
    }

    fn transfers_to(&self, part: &str) -> [Verb; 2] {
        let new = self.path(part).join("new");
        [Verb::Move(new.clone()), Verb::Copy(new)]
    }

    /// Checks that each part is in the listing of its folder just if it may be listed.
    async fn check_listings(&mut self, rights: Rights) {
        if !rights.inside.allows(&Verb::List) {
            return;
        }
        for (folder, name, right) in [
            (PARENT, "private", rights.private),
            (WAY_DOWN, "in2", rights.outside),
            ("", "way", rights.inside),
        ] {
            let action = Verb::List.on(self.path(folder));
            let Some(answer) = self.expect(&action, Outcome::Done).await else {
                return;
            };
            let mut words = answer.text.split(|it: char| !it.is_alphanumeric());
            if words.any(|word| word == name) != right.allows(&Verb::List) {
                self.faults.push(format!("{action:?} gave {answer:?}"));
            }
        }
    }

    /// Checks that the copy of a parent has its private member just if that may be read.
    async fn check_copy_of_parent(&mut self, rights: Rights) {
        let copy = self.path(INSIDE).join("new");
        let action = Verb::Copy(copy.clone()).on(self.path(PARENT));
        if rights.inside != Right::All || self.expect(&action, Outcome::Done).await.is_none() {
            return;
        }

        let tree = self.store.snapshot().await.tree;
        if tree.contains_key(&copy.join("private")) != rights.private.allows(&Verb::Read) {
            self.faults.push(format!("{action:?} left {tree:?}"));
        }
        self.store.remove(&copy).await;
    }

    /// Checks that no answer changes when a part that is out of reach is removed. That covers
    /// errors, listings, and the sizes, times and etags of the folders above it.
    async fn check_that_nothing_tells(&mut self, rights: Rights) {
        for (part, right) in rights.by_part() {
            if right != Right::Nothing {
                continue;
            }
            let mut actions = self.actions_in(part);
            for verb in self.transfers_to(INSIDE) {
                actions.push(verb.on(self.path(part).join("file")));
            }
            for verb in self.transfers_to(part) {
                actions.push(verb.on(self.path(INSIDE).join("file")));
            }
            for folder in [WAY_DOWN, INSIDE, PARENT] {
                for verb in [Verb::List, Verb::Pages(1), Verb::Resolve] {
                    actions.push(verb.on(self.path(folder)));
                }
            }

            let with_part = self.texts_of(&actions).await;
            self.store.remove(&self.path(part)).await;
            let without_part = self.texts_of(&actions).await;
            self.store.restore(&self.tree, &self.path(part)).await;

            for (action, (with, without)) in actions.iter().zip(with_part.iter().zip(without_part))
            {
                if *with != without {
                    let fault = format!("{action:?} tells of {part}: {with:?} or {without:?}");
                    self.faults.push(fault);
                }
            }
        }
    }

    async fn texts_of(&mut self, actions: &[Action]) -> Vec<Option<String>> {
        let mut texts = Vec::new();
        for action in actions {
            let answer = self.connection.perform(self.store.kind, action).await;
            texts.push(answer.map(|answer| answer.text));
        }
        texts
    }

    /// Returns the answer, unless this way in has no such verb.
    async fn expect(&mut self, action: &Action, outcome: Outcome) -> Option<Answer> {
        let answer = self.connection.perform(self.store.kind, action).await?;
        if answer.outcome != outcome {
            let fault = format!("{action:?} should be {outcome:?}, and gave {answer:?}");
            self.faults.push(fault);
        }
        Some(answer)
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.store.top.join(relative).components().collect()
    }
}
