//! Keeps `file:` closed to the daemon's own files while those change.
//!
//! A new config brings more of them. And a secret may be behind a link that is pointed elsewhere to
//! replace it, as Kubernetes does.

use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use alcove_core::fs::OwnFiles;
use alcove_core::sync::blocking;
use alcove_storage::file::FileStore;
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::{Host, Inner};

/// How often the links to the plugins' secrets are followed again.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// The store of `file:`, and what it has been told to close.
pub(super) struct GuardedFiles {
    store: Arc<FileStore>,
    closed: Mutex<OwnFiles>,
    following: Once,
}

impl GuardedFiles {
    pub fn new(store: Arc<FileStore>, closed: OwnFiles) -> Self {
        Self {
            store,
            closed: Mutex::new(closed),
            following: Once::new(),
        }
    }
}

impl Host {
    /// Has `file:` close the daemon's own files, and wherever the plugins' secrets are now.
    pub(super) async fn guard_own_files(&self) {
        let Some(files) = &self.inner.files else {
            return;
        };
        let mut closed = files.closed.lock().await;
        let mut own_files = OwnFiles::clone(&self.inner.services.own_files.load());
        let host = self.clone();
        let finding = blocking(move || {
            own_files.extend(host.secret_files().without(&own_files));
            Ok(own_files)
        });

        // These fail only while the runtime shuts down.
        if let Ok(own_files) = finding.await
            && own_files != *closed
            && files.store.set_own_files(own_files.clone()).await.is_ok()
        {
            *closed = own_files;
        }
    }

    /// Does that every second from now on, if any plugin has a secret.
    pub(super) fn follow_secret_files(&self) {
        if let Some(files) = &self.inner.files
            && self.secret_files() != OwnFiles::default()
        {
            files.following.call_once(|| {
                let following = follow(Arc::downgrade(&self.inner));
                tokio::spawn(self.stopping().clone().run_until_cancelled_owned(following));
            });
        }
    }

    fn secret_files(&self) -> OwnFiles {
        let mut files = OwnFiles::default();
        for provider in self.inner.router.providers() {
            provider.entry().add_secret_files(&mut files);
        }
        files
    }
}

async fn follow(host: Weak<Inner>) {
    loop {
        sleep(LOOK_EVERY).await;
        let Some(inner) = host.upgrade() else {
            return;
        };
        Host { inner }.guard_own_files().await;
    }
}
