//! Makes random trees, rules and actions from a seed.
//!
//! Every file's content, and most names, hold a word that occurs nowhere else. So a text can be
//! searched for what it gives away.

use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::model::{LastLink, Model, READS, Route, WRITES};
use crate::gate::action::{Action, Verb};
use crate::gate::rules::{Grant, Policy, Rules, Token};
use crate::gate::store::{Node, Tree, members};

/// The names that recur, so that one glob hides several things and copies merge.
const COMMON_NAMES: [&str; 3] = [".env", "private", "src"];

/// The most names from the top to a node of a new tree.
const MAX_DEPTH: usize = 4;

/// A file is at least this long, which no link is. So a size shows which of the two it is of.
pub const MIN_FILE_SIZE: usize = 500;

/// Returns the unique words in `text`. Each is a number between `Q` and `Z`.
pub fn unique_words(text: &str) -> Vec<String> {
    let candidates = text.split('Q').skip(1);
    let numbers = candidates.filter_map(|rest| rest.split_once('Z')?.0.parse::<u32>().ok());
    numbers.map(word).collect()
}

/// It has enough digits that none occurs by chance in an id or a temporary name.
fn word(number: u32) -> String {
    format!("Q{number:06}Z")
}

pub struct Generator {
    pub random: Rng,
    top: PathBuf,
    words_used: u32,
}

impl Generator {
    pub fn new(seed: u64, top: &Path) -> Self {
        Self {
            random: Rng::with_seed(seed),
            top: top.to_owned(),
            words_used: 0,
        }
    }

    pub fn content(&mut self) -> String {
        format!("{:.<MIN_FILE_SIZE$}", self.word())
    }

    pub fn word(&mut self) -> String {
        self.words_used += 1;
        word(self.words_used)
    }

    fn name(&mut self) -> String {
        match self.random.u8(..10) {
            0..3 => self.pick(&COMMON_NAMES).to_owned(),
            3 => format!("{}.key", self.word()),
            _ => self.word(),
        }
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    pub fn tree(&mut self, link_count: usize) -> Tree {
        let mut tree = Tree::from([(self.top.clone(), Node::Folder)]);
        for _ in 0..9 {
            let path = self.new_path(&tree);
            tree.entry(path).or_insert(Node::Folder);
        }
        for _ in 0..16 {
            let path = self.new_path(&tree);
            let file = Node::File(self.content());
            tree.entry(path).or_insert(file);
        }
        for _ in 0..link_count {
            let path = self.new_path(&tree);
            let link = Node::Link(self.link_target(&tree, path.parent().unwrap()));
            tree.entry(path).or_insert(link);
        }
        tree
    }

    /// Returns a name in some folder, which is seldom taken.
    fn new_path(&mut self, tree: &Tree) -> PathBuf {
        let mut folders = folders(tree);
        folders.retain(|folder| self.below_top(folder).iter().count() < MAX_DEPTH);
        self.pick(&folders).join(self.name())
    }

    /// Returns a target for a link in `folder`. It may be another link, or be missing.
    fn link_target(&mut self, tree: &Tree, folder: &Path) -> PathBuf {
        let target = match self.random.u8(..6) {
            0 => self.new_path(tree),
            1 | 2 => self.pick(&folders(tree)),
            _ => self.any_path(tree),
        };
        match self.random.u8(..4) {
            0 => target,
            1 => {
                let detour = self.pick(&folders(tree));
                relative_path(folder, &detour).join(relative_path(&detour, &target))
            }
            _ => relative_path(folder, &target),
        }
    }

    fn any_path(&mut self, tree: &Tree) -> PathBuf {
        self.random.choice(tree.keys()).unwrap().clone()
    }

    fn below_top<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.top).unwrap()
    }

    pub fn rules(&mut self, tree: &Tree) -> Rules {
        let mut rules = Rules::default();
        let is_for_person = !self.one_in(3);
        if is_for_person {
            for _ in 0..self.random.usize(1..=4) {
                rules.grants.push(self.grant(tree));
            }
        }

        if !is_for_person || self.random.bool() {
            let token = self.token(tree);
            let child = self.one_in(3).then(|| self.child_token(tree, &token));
            rules.tokens.push(token);
            rules.tokens.extend(child);
        }

        for _ in 0..self.random.usize(..=2) {
            let below = self.root(tree);
            let operation = self.pick(&["*", "*", "*", "write", "read", "get", "put", "delete"]);
            rules.policies.push(Policy {
                scope: self.pick(&["all", "all", "user:ana", "team:web", "user:bo"]),
                glob: below.join(self.glob(tree, &below)),
                operation,
            });
        }
        rules
            .policies
            .retain(|it| !begins_with_link(&it.glob, tree));
        rules
    }

    fn grant(&mut self, tree: &Tree) -> Grant {
        let operation = match self.random.u8(..10) {
            0..5 => "*",
            5..7 => "read",
            7 => "write",
            _ => self.pick(&[&READS[..], &WRITES[..]].concat()),
        };
        let path = match self.random.u8(..10) {
            0 => None,
            1 => Some(self.any_path(tree)),
            2 => Some(self.new_path(tree).join(self.name())),
            _ => Some(self.root(tree)),
        };
        Grant { operation, path }
    }

    /// Returns a folder. One with much in it is the more likely.
    fn root(&mut self, tree: &Tree) -> PathBuf {
        let member = self.any_path(tree);
        let above = member.ancestors().skip(1);
        let mut above: Vec<_> = above.filter(|it| it.starts_with(&self.top)).collect();
        if above.len() > 1 && !self.one_in(4) {
            above.pop();
        }
        let folder = self.random.choice(above);
        folder.unwrap_or(&self.top).to_owned()
    }

    fn token(&mut self, tree: &Tree) -> Token {
        let mut token = Token::default();
        for _ in 0..self.random.usize(..=3) {
            let mut root = self.root(tree);
            if self.one_in(4) {
                root = self.link_to_folder(tree).unwrap_or(root);
            }
            if self.one_in(3) {
                token.read.push(root);
            } else {
                token.write.push(root);
            }
        }
        self.hide_some(tree, token)
    }

    fn link_to_folder(&mut self, tree: &Tree) -> Option<PathBuf> {
        let leads_to_folder = |path: &&PathBuf| {
            let route = Route::of(path, tree, LastLink::Follow);
            !route.is_lost && route.end != **path && tree.get(&route.end) == Some(&Node::Folder)
        };
        let links: Vec<_> = tree.keys().filter(leads_to_folder).collect();
        self.random.choice(links).cloned()
    }

    /// Returns a token that `parent` may make.
    fn child_token(&mut self, tree: &Tree, parent: &Token) -> Token {
        let rules = Rules {
            tokens: vec![parent.clone()],
            ..Rules::default()
        };
        let parent = Model::new(rules, tree);

        let mut token = Token::default();
        for _ in 0..3 {
            let root = self.root(tree);
            if parent.allows_everything(&root) {
                token.write.push(root);
            } else if parent.allows_all_reads(&root) {
                token.read.push(root);
            }
        }
        self.hide_some(tree, token)
    }

    fn hide_some(&mut self, tree: &Tree, mut token: Token) -> Token {
        let root = token.write.iter().chain(&token.read).next();
        let root = root.unwrap_or(&self.top).clone();
        for _ in 0..self.random.usize(..=3) {
            token.hide.push(self.glob(tree, &root));
        }
        token
    }

    /// Returns a glob that is likely to match something below `root`.
    fn glob(&mut self, tree: &Tree, root: &Path) -> String {
        let members: Vec<_> = members(tree, root).skip(1).collect();
        let Some((member, _)) = self.random.choice(members) else {
            return "*".into();
        };
        let name = member.file_name().unwrap().display();
        let path = member.strip_prefix(root).unwrap().display();

        match self.random.u8(..10) {
            0..3 => format!("**/{}", self.pick(&COMMON_NAMES)),
            3 => "**/*.key".into(),
            4 => format!("**/{name}"),
            5 => format!("*/{name}"),
            6 => format!("{path}/**"),
            7 => format!("{path}/*.key"),
            _ => path.to_string(),
        }
    }

    pub fn action(&mut self, tree: &Tree, model: &Model) -> Action {
        let verb = match self.random.u8(..24) {
            0..3 => Verb::Read,
            3..5 => Verb::List,
            5..7 => Verb::Pages(self.random.usize(1..=3)),
            7..9 => Verb::Resolve,
            9 => Verb::ResolveLink,
            10 => Verb::Watch,
            11 | 12 => Verb::Write(self.content()),
            13 => Verb::Append(self.content()),
            14 => Verb::SetTime,
            15 => Verb::Mkdir,
            16 => Verb::Delete,
            17 => Verb::DeleteTree,
            18..21 => Verb::Move(self.destination(tree, model)),
            _ => Verb::Copy(self.destination(tree, model)),
        };

        let path = match verb {
            Verb::Write(_) | Verb::Mkdir => self.destination(tree, model),
            Verb::Read | Verb::Append(_) => self.target(tree, model, is_no_folder),
            Verb::List | Verb::Pages(_) | Verb::Watch => self.target(tree, model, is_no_file),
            _ if self.random.bool() => self.target(tree, model, is_no_file),
            _ => self.target(tree, model, |_| true),
        };
        verb.on(path)
    }

    /// Returns a new name, or now and then one that is taken.
    fn destination(&mut self, tree: &Tree, model: &Model) -> PathBuf {
        match self.random.u8(..10) {
            0..3 => self.target(tree, model, |_| true),
            3 => self.new_path(tree).join(self.name()),
            _ => self.target(tree, model, is_no_file).join(self.name()),
        }
    }

    /// Returns a path that mostly leads to a node that `is_wanted`, and is mostly in reach.
    fn target(&mut self, tree: &Tree, model: &Model, is_wanted: fn(&Node) -> bool) -> PathBuf {
        if self.one_in(12) {
            return self.new_path(tree);
        }

        let mut paths = spellings(tree, is_wanted);
        let preferences = [Model::knows_of, Model::allows_everything];
        for is_preferred in preferences {
            if !self.one_in(4) && paths.iter().any(|path| is_preferred(model, path)) {
                paths.retain(|path| is_preferred(model, path));
            }
        }
        self.random.choice(paths).unwrap_or(self.top.clone())
    }
}

/// Returns the paths of the nodes that are wanted: as they are, and through each link to a folder.
fn spellings(tree: &Tree, is_wanted: fn(&Node) -> bool) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for (path, node) in tree {
        if is_wanted(node) {
            paths.push(path.clone());
        }
        if matches!(node, Node::Link(_)) {
            let real = Route::of(path, tree, LastLink::Follow).end;
            for (member, node) in members(tree, &real) {
                if member.parent() == Some(&real) && is_wanted(node) {
                    paths.push(path.join(member.file_name().unwrap()));
                }
            }
        }
    }
    paths
}

/// Whether the names before the first wildcard lead through a link. The host refuses such a policy.
fn begins_with_link(glob: &Path, tree: &Tree) -> bool {
    let mut beginnings = glob.ancestors();
    beginnings.any(|path| matches!(tree.get(path), Some(Node::Link(_))))
}

fn is_no_file(node: &Node) -> bool {
    !matches!(node, Node::File(_))
}

fn is_no_folder(node: &Node) -> bool {
    *node != Node::Folder
}

fn folders(tree: &Tree) -> Vec<PathBuf> {
    let folders = tree.iter().filter(|(_, node)| **node == Node::Folder);
    folders.map(|(path, _)| path.clone()).collect()
}

fn relative_path(from: &Path, to: &Path) -> PathBuf {
    let mut path = PathBuf::from(".");
    for ancestor in from.ancestors() {
        if let Ok(rest) = to.strip_prefix(ancestor) {
            path.extend(rest);
            break;
        }
        path.push("..");
    }
    path
}
