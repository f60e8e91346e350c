//! A model test of access by path. Each seed makes a tree, some rules and some calls, and every
//! call is checked against [`Model`].
//!
//! `ALCOVE_MODEL_SEEDS=100..200` runs other seeds than the usual few. A failure prints its seed,
//! its tree, its rules and the calls that led to it.

mod generate;
mod model;
mod safety;
mod search;
mod verdict;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use self::generate::Generator;
use self::model::{LastLink, Model, Reach, Route};
use self::verdict::Verdict;
use crate::gate::action::{Action, Answer, Outcome, Verb};
use crate::gate::server::Server;
use crate::gate::store::{Node, Snapshot, Store, StoreKind, Tree, members};
use crate::gate::ways::{Connection, Way};
use crate::support::*;

const CALLS_PER_SEED: usize = 60;

/// The number of links in a tree on `file:`. No other store has any.
const LINKS: usize = 10;

/// The ways in that a call may take instead of the WebSocket.
const OTHER_WAYS: [Way; 3] = [Way::WebDav, Way::Content, Way::Bridge];

/// An error says which rule was broken.
type Check = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}
use ensure;

/// One call, with all that is needed to judge it.
struct Step<'a> {
    model: &'a Model,
    action: &'a Action,
    answer: &'a Answer,
    before: &'a Snapshot,
    after: &'a Snapshot,
}

impl Step<'_> {
    fn routes(&self) -> Vec<Route> {
        routes(self.action, &self.before.tree)
    }
}

/// Returns where an action's path leads, and then where its destination does.
fn routes(action: &Action, tree: &Tree) -> Vec<Route> {
    let last_link = match action.verb {
        Verb::Read | Verb::List | Verb::Pages(_) | Verb::Resolve | Verb::Watch => LastLink::Follow,
        Verb::Copy(_) => LastLink::Follow,
        _ => LastLink::Keep,
    };
    let mut routes = vec![Route::of(&action.path, tree, last_link)];
    if let Some(destination) = action.verb.destination() {
        routes.push(Route::of(destination, tree, LastLink::Keep));
    }
    routes
}

/// The calls of one seed.
struct Run<'a> {
    server: &'a Server,
    generator: Generator,
    model: Model,
    store: Store,
    token: String,
    client: Client,
    snapshot: Snapshot,
    /// What a failure prints.
    story: Vec<String>,
}

impl<'a> Run<'a> {
    async fn begin(server: &'a Server, kind: StoreKind, seed: u64) -> Self {
        let top = server.path_in(kind, &format!("{}seed-{seed}", padding(kind)));
        let mut generator = Generator::new(seed, &top);
        let tree = generator.tree(if kind == StoreKind::File { LINKS } else { 0 });
        let rules = generator.rules(&tree);

        let mut story = vec![format!("seed {seed} on {kind:?}"), format!("{rules:?}")];
        story.extend(tree.iter().map(|(path, node)| format!("{path:?} {node:?}")));

        let store = server.store(kind, top, &rules);
        store.plant(&tree).await;
        let token = server.impose(kind, &rules).await;
        Self {
            server,
            generator,
            model: Model::new(rules, &tree),
            snapshot: store.snapshot().await,
            store,
            client: server.connect(&token).await,
            token,
            story,
        }
    }

    /// Makes and checks the calls, and counts those of each verdict in `verdicts`.
    async fn make_calls(&mut self, verdicts: &mut BTreeMap<Verdict, usize>) -> Check {
        let mut websocket = Connection::WebSocket(self.client.clone());
        let mut others = Vec::new();
        for way in OTHER_WAYS {
            others.push(Connection::open(way, self.server, &self.token).await);
        }

        for _ in 0..CALLS_PER_SEED {
            let action = self.next_action();
            let other = self.generator.random.usize(..2 * others.len());
            let mut answer = None;
            if let Some(connection) = others.get_mut(other) {
                answer = connection.perform(self.store.kind, &action).await;
            }
            let way = answer
                .as_ref()
                .map_or(Way::WebSocket, |_| OTHER_WAYS[other]);
            if answer.is_none() {
                answer = websocket.perform(self.store.kind, &action).await;
            }
            let answer = answer.unwrap();
            self.story.push(format!("{way:?} {action:?}: {answer:?}"));

            // A snapshot of `mem:` takes many calls. If a read changed it, the next one shows that.
            let after = if self.store.kind == StoreKind::Mem && action.verb.is_read() {
                self.snapshot.clone()
            } else {
                self.store.snapshot().await
            };
            let step = Step {
                model: &self.model,
                action: &action,
                answer: &answer,
                before: &self.snapshot,
                after: &after,
            };
            step.check_safety()?;
            if way == Way::WebSocket {
                step.check_verdict()?;
                *verdicts.entry(step.verdict()).or_default() += 1;
            }
            self.snapshot = after;

            if action.verb == Verb::Watch && answer.outcome == Outcome::Done {
                let channel = answer.text.trim_matches('"');
                self.check_watch(&action.path, channel).await?;
            }
            if matches!(action.verb, Verb::List | Verb::Pages(_)) && answer.outcome == Outcome::Done
            {
                self.check_search(&action.path).await?;
            }
        }
        Ok(())
    }

    /// Returns an action that stays in the tree and leaves its top. A link that has been moved
    /// may lead out of it.
    fn next_action(&mut self) -> Action {
        loop {
            let action = self.generator.action(&self.snapshot.tree, &self.model);
            let stays_inside = |path| self.stays_inside(path, &action.verb);
            if stays_inside(&action.path) && action.verb.destination().is_none_or(stays_inside) {
                return action;
            }
        }
    }

    fn stays_inside(&self, path: &Path, verb: &Verb) -> bool {
        let top = &self.store.top;
        let route = Route::of(path, &self.snapshot.tree, LastLink::Follow);
        let mut passed = route.passed.iter();
        passed.all(|path| path.starts_with(top) || top.starts_with(path))
            && route.end.starts_with(top)
            && (route.end != *top || verb.is_read())
    }

    /// Has somebody else change every file below a watch's root, and checks what the watch reports.
    async fn check_watch(&mut self, root: &Path, channel: &str) -> Check {
        let tree = &self.snapshot.tree;
        let real_root = Route::of(root, tree, LastLink::Follow).end;
        let marker = self.generator.word();
        let may_hear_of = |relative: &str| {
            let mut paths = [root, &real_root].into_iter().map(|it| it.join(relative));
            paths.all(|path| self.model.reach("watch", &path) != Reach::None)
        };
        // Nobody else can write a person's own Home through the daemon, and a poll is slow.
        if self.store.kind == StoreKind::OwnHome
            || tree.get(&real_root) != Some(&Node::Folder)
            || !may_hear_of(&marker)
        {
            return Ok(());
        }

        let mut watch = self.client.subscribe(channel).await.unwrap();
        for (path, node) in members(tree, &real_root) {
            if matches!(node, Node::File(_)) {
                let new = Node::File(self.generator.content());
                self.store.put_as_operator(path, &new).await;
            }
        }
        // Once the marker is reported, so are all the changes before it.
        let marker_file = Node::File(self.generator.content());
        let marker_path = real_root.join(&marker);
        self.store.put_as_operator(&marker_path, &marker_file).await;

        let mut has_ended = false;
        while !has_ended {
            let batch = watch.batch().await;
            self.story.push(format!("the watch reports {batch:?}"));
            for change in &batch {
                let (_kind, relative) = change.split_once(' ').unwrap();
                ensure!(may_hear_of(relative), "the watch told of {relative}");
                has_ended |= relative == marker;
            }
        }

        self.client.ahp.unsubscribe(channel.into()).await.unwrap();
        self.snapshot = self.store.snapshot().await;
        Ok(())
    }
}

/// Returns the folders to put above a tree. A relative link that is moved up leads above the tree,
/// and must still end in the site if a faulty daemon follows it.
fn padding(kind: StoreKind) -> &'static str {
    match kind {
        StoreKind::File => "a/a/a/a/a/a/a/a/",
        _ => "",
    }
}

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("ALCOVE_MODEL_SEEDS") else {
        return usual;
    };
    let (first, end) = text.split_once("..").expect("seeds are written 100..200");
    first.parse().unwrap()..end.parse().unwrap()
}

async fn check_seeds(kind: StoreKind, usual_seeds: Range<u64>) {
    let server = Server::daemon(Site::new(), "").await;
    let mut verdicts = BTreeMap::new();
    let mut failures = Vec::new();

    for seed in seeds(usual_seeds) {
        let mut run = Run::begin(&server, kind, seed).await;
        if let Err(fault) = run.make_calls(&mut verdicts).await {
            // The padding of files and the path of the top would drown the rest.
            let story = run.story.join("\n").replace("....", "");
            let top = run.store.top.to_str().unwrap();
            eprintln!("{}\n", story.replace(top, ""));
            failures.push(format!("seed {seed}: {}", fault.replace(top, "")));
        }
        run.store.remove(&run.store.top).await;
    }

    assert!(failures.is_empty(), "{kind:?}\n{}", failures.join("\n"));
    eprintln!("{kind:?}: {verdicts:?}");
    assert!(verdicts.contains_key(&Verdict::MustSucceed));
}

#[tokio::test]
async fn random_calls_on_files_with_links_agree_with_the_model() {
    check_seeds(StoreKind::File, 0..12).await;
}

#[tokio::test]
async fn random_calls_on_a_home_agree_with_the_model() {
    check_seeds(StoreKind::OwnHome, 100..106).await;
}

#[tokio::test]
async fn random_calls_on_a_teams_folder_agree_with_the_model() {
    check_seeds(StoreKind::TeamFolder, 200..206).await;
}

#[tokio::test]
async fn random_calls_on_a_provider_agree_with_the_model() {
    check_seeds(StoreKind::Mem, 303..307).await;
}
