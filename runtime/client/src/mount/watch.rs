//! Keeps a watch on each root that is in use, and passes its reports to the tree.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{ChangeKind, ErrorKind, Result, Uri};
use futures_util::future::select_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::host::Host;
use super::layout::{Layout, Root, relative_path};
use super::tree::{Question, SHORT_LIFETIME, Tree, WATCHED_LIFETIME};
use crate::output;
use crate::remote::{Remote, RemoteWatch, WatchOptions};

/// How long a new mount waits for its watch. That of a large tree opens later.
const FIRST_WATCH_WAIT: Duration = Duration::from_secs(1);

/// How long a root stays unwatched after the host has given no watch for it.
const REFUSED_PAUSE: Duration = Duration::from_secs(300);

/// The most watches on the parts of one root. A host allows a connection a few hundred in all.
const MAX_WATCHES_IN_ROOT: usize = 32;

/// The watches of a mount. Its clones share them.
#[derive(Clone)]
pub(super) struct Watches {
    host: Host,
    layout: Layout,
    tree: Arc<Mutex<Tree>>,
    state: Arc<Mutex<State>>,
    /// Notified when the host has opened or refused the watches of a root.
    answered: Arc<Notify>,
}

#[derive(Default)]
struct State {
    /// The roots that have a task.
    started: HashSet<PathBuf>,
    /// The paths that have an open watch.
    watched: HashSet<PathBuf>,
}

/// An open watch on all that is below a folder.
struct Watch {
    folder: Root,
    changes: RemoteWatch,
}

impl Watches {
    pub fn new(host: Host, layout: Layout, tree: Arc<Mutex<Tree>>) -> Self {
        Self {
            host,
            layout,
            tree,
            state: Arc::default(),
            answered: Arc::default(),
        }
    }

    /// Opens the watch of a mounted folder, so that its first use is cached already.
    pub async fn open_first(&self) {
        if let Some(root) = self.layout.root_of(Path::new("")) {
            self.start(root);
            let _ = timeout(FIRST_WATCH_WAIT, self.answered.notified()).await;
        }
    }

    /// Notes that the host is about to be asked of the entries of `folder`. If that has no watch,
    /// one is opened for later questions.
    pub fn question_in(&self, folder: &Path) -> Question {
        let asked = Instant::now();
        let state = self.state.lock();
        let is_watched = folder.ancestors().any(|path| state.watched.contains(path));
        drop(state);

        if is_watched {
            let lifetime = WATCHED_LIFETIME;
            return Question { asked, lifetime };
        }
        if let Some(root) = self.layout.root_of(folder) {
            self.start(root);
        }
        let lifetime = SHORT_LIFETIME;
        Question { asked, lifetime }
    }

    fn start(&self, root: Root) {
        if self.state.lock().started.insert(root.path.clone()) {
            tokio::spawn(self.clone().run(root));
        }
    }

    /// Watches a root until the connection ends. The next use of the root starts this again.
    async fn run(self, root: Root) {
        let opened = self
            .host
            .long_call(|remote, _| self.open_all(remote, &root));
        let opened = opened.await;
        self.answered.notify_one();

        match opened {
            Ok(watches) if watches.is_empty() => sleep(REFUSED_PAUSE).await,
            Ok(watches) => self.follow_all(watches).await,
            // The host is away, which the calls of programs report.
            Err(_) => {}
        }
        self.state.lock().started.remove(&root.path);
    }

    /// Watches all of a root, or else the parts of it that the caller reaches.
    async fn open_all(&self, remote: Remote, root: &Root) -> Result<Vec<Watch>> {
        if let Some(watch) = self.open(&remote, root.clone()).await? {
            return Ok(vec![watch]);
        }

        let mut watches: Vec<Watch> = Vec::new();
        let places = remote.places().await.unwrap_or_default();
        let parts = places.iter().filter_map(|place| part_of(root, &place.uri));
        for part in parts.take(MAX_WATCHES_IN_ROOT) {
            let holds_part = |watch: &Watch| part.path.starts_with(&watch.folder.path);
            if !watches.iter().any(holds_part) {
                watches.extend(self.open(&remote, part).await?);
            }
        }
        Ok(watches)
    }

    /// Returns `None` if the host has no watch for `folder`. It fails only with the connection.
    async fn open(&self, remote: &Remote, folder: Root) -> Result<Option<Watch>> {
        // A watch on the whole disk would use up what the host has for everybody.
        if folder.uri.scheme() == "file" && folder.uri.is_root() {
            return Ok(None);
        }
        let mount_point = self.layout.mount_point_below(&folder.uri);
        let excludes = mount_point.map(|path| globset::escape(&path.to_string_lossy()));
        let options = WatchOptions {
            recursive: true,
            includes: &[],
            excludes: excludes.as_slice(),
        };

        let error = match remote.watch_with(&folder.uri.to_string(), options).await {
            Ok(changes) => return Ok(Some(Watch { folder, changes })),
            Err(error) => error,
        };
        remote.check_connection(&error).await?;
        if matches!(error.kind(), ErrorKind::Failed | ErrorKind::Invalid) {
            let uri = &folder.uri;
            output::warning(format!("{uri} has no watch, so less is cached: {error}"));
        }
        Ok(None)
    }

    async fn follow_all(&self, watches: Vec<Watch>) {
        let paths: Vec<_> = watches.iter().map(|it| it.folder.path.clone()).collect();
        self.state.lock().watched.extend(paths.iter().cloned());

        select_all(watches.into_iter().map(|it| Box::pin(self.follow(it)))).await;

        for path in paths {
            self.state.lock().watched.remove(&path);
            self.tree.lock().doubt(&path, ChangeKind::Updated);
        }
    }

    async fn follow(&self, mut watch: Watch) {
        while let Some(changes) = watch.changes.next().await {
            for change in changes {
                let uri = Uri::parse(&change.uri).ok();
                let below = uri.and_then(|uri| relative_path(&uri, &watch.folder.uri));
                // A change that another host has spelled in a way of its own may be to anything.
                let path = watch.folder.path.join(below.unwrap_or_default());
                self.tree.lock().doubt(&path, change.kind);
            }
        }
    }
}

/// Returns the place at `uri`, if that is below `root` and not the root itself.
fn part_of(root: &Root, uri: &str) -> Option<Root> {
    let uri = Uri::parse(uri).ok()?;
    let path = root.path.join(relative_path(&uri, &root.uri)?);
    // A team's folder is not in the Home, though its URI has that form.
    let is_part = uri.authority() == root.uri.authority() && uri != root.uri;
    is_part.then_some(Root { path, uri })
}
