//! How a command has the daemons of this machine read their config again, and hears how that went.
//!
//! A daemon listens on an abstract Unix socket whose name comes from its config's path. A
//! connection is the request, and the answer is the error, or a line break alone. Such a socket
//! leaves no file behind, and unlike a signal it cannot reach a process that has only inherited the
//! daemon's id.

use std::future::pending;
use std::path::Path;

use alcove_core::fs::real_path;
use alcove_core::resource::{Error, Result};
use alcove_sandbox::sha256;
use rustix::process::geteuid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{Duration, sleep};

/// The most daemons with one config that can be told. Each takes the first name that is free.
const MAX_DAEMONS: usize = 8;

/// The most bytes of an answer that are read. An error's message is shorter.
const MAX_ANSWER: u64 = 16 * 1024;

/// The pause after a connection could not be accepted, as when no descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The daemon's end.
pub(super) struct Control(Option<UnixListener>);

/// A command that waits for its answer.
pub(super) struct Requester(UnixStream);

/// The zero byte makes a name an abstract one.
fn socket_names(config_file: &Path) -> impl Iterator<Item = String> {
    let digest = sha256(real_path(config_file).as_os_str().as_encoded_bytes());
    (0..MAX_DAEMONS).map(move |index| format!("\0alcove/{digest}/{index}"))
}

impl Control {
    /// A daemon that gets no socket serves all the same, and can be sent SIGHUP.
    pub fn listen(config_file: Option<&Path>) -> Self {
        let Some(file) = config_file else {
            return Self(None);
        };
        let listener = socket_names(file).find_map(|name| UnixListener::bind(name).ok());
        if listener.is_none() {
            tracing::warn!("`provider add` cannot reach this daemon, so send it SIGHUP afterwards");
        }
        Self(listener)
    }

    /// Waits for a request from the daemon's own user or from root. It is safe to cancel.
    pub async fn next_request(&self) -> Requester {
        let Some(listener) = &self.0 else {
            return pending().await;
        };
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let allowed_users = [0, geteuid().as_raw()];
            let peer = stream.peer_cred();
            if peer.is_ok_and(|peer| allowed_users.contains(&peer.uid())) {
                return Requester(stream);
            }
        }
    }
}

impl Requester {
    pub async fn answer(mut self, outcome: &Result<()>) {
        let error = outcome.as_ref().err().map(Error::to_string);
        let line = format!("{}\n", error.unwrap_or_default());
        // The command may have been interrupted, and the log has the outcome in any case.
        let _ = self.0.write_all(line.as_bytes()).await;
    }
}

/// Has each daemon that runs with `config_file` read it again, and returns whether there is any.
pub(super) async fn reload_daemons(config_file: &Path) -> Result<bool> {
    let mut outcome = Ok(false);
    for name in socket_names(config_file) {
        if let Ok(stream) = UnixStream::connect(name).await {
            let answer = read_answer(stream).await;
            outcome = outcome.and(answer).map(|()| true);
        }
    }
    outcome
}

async fn read_answer(stream: UnixStream) -> Result<()> {
    let mut answer = String::new();
    let read = stream.take(MAX_ANSWER).read_to_string(&mut answer).await;
    match (read, answer.strip_suffix('\n')) {
        (Ok(_), Some("")) => Ok(()),
        (Ok(_), Some(error)) => Err(Error::failed(format!("the running daemon says: {error}"))),
        _ => Err(Error::failed(
            "the running daemon did not answer: it may be another user's, so send it SIGHUP",
        )),
    }
}
