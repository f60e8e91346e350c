//! The mount's connection to the host, which is opened again whenever it has ended.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Error, ErrorKind, Result};
use alcove_core::units::TimeSpan;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::endpoint::Endpoint;
use crate::output;
use crate::remote::Remote;

/// How long a host may be silent, though it is pinged, before it counts as away.
const MAX_SILENCE: Duration = Duration::from_secs(9);

/// How long calls wait for a host that has gone away. A restart takes less.
const RETURN_WAIT: Duration = Duration::from_secs(10);

/// How long a call waits once the host has been away for longer. That is enough to find that it is
/// back, and a program that makes many calls does not wait in full for each.
const LATE_WAIT: Duration = Duration::from_secs(1);

/// The longest attempt to connect.
const CONNECT_TIMEOUT: TimeSpan = TimeSpan::seconds(5);

/// The pause after an attempt that did not reach the host.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// The pause after the host has refused the token. Its file may be renewed, but seldom is.
const REFUSED_PAUSE: Duration = Duration::from_secs(2);

/// The longest wait for an answer of a host that is there. It is past a provider's own timeouts.
const CALL_TIMEOUT: TimeSpan = TimeSpan::seconds(60);

/// The most connections that one call may lose. The call may itself be what ends them.
const MAX_LOST_CONNECTIONS: u32 = 3;

/// The connection. Its clones share it.
#[derive(Clone)]
pub(crate) struct Host {
    origin: Arc<str>,
    /// Whether the host was first found at the default address, for want of any other.
    was_guessed: bool,
    state: Arc<watch::Sender<State>>,
    /// Notified by each call that waits for a connection. An idle mount makes no attempts.
    wanted: Arc<Notify>,
}

enum State {
    Connected(Remote),
    Away { since: Instant, cause: Error },
}

/// Whether a call has been sent before, over a connection that ended before the answer came.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attempt {
    First,
    /// The host may have carried out an earlier attempt.
    Repeat,
}

impl Host {
    /// Connects, and fails if that cannot be done at once.
    pub async fn connect(endpoint: Endpoint) -> Result<Self> {
        let target = endpoint.locate()?;
        let origin = target.url.origin().ascii_serialization();
        let was_guessed = target.is_guess;
        let remote = target.connect_with(MAX_SILENCE).await?;

        let host = Self {
            origin: origin.into(),
            was_guessed,
            state: Arc::new(watch::Sender::new(State::Connected(remote))),
            wanted: Arc::default(),
        };
        tokio::spawn(host.clone().reconnect_when_wanted(endpoint));
        Ok(host)
    }

    /// Returns where the host was first found, as in `ws://127.0.0.1:9187`.
    pub(super) fn origin(&self) -> &str {
        &self.origin
    }

    /// Returns an open connection, and waits for one if the host is away.
    pub async fn remote(&self) -> Result<Remote> {
        let began = Instant::now();
        loop {
            let mut changes = self.state.subscribe();
            let lost = match &*changes.borrow_and_update() {
                State::Connected(remote) if !remote.is_closed() => return Ok(remote.clone()),
                State::Connected(remote) => Some(remote.clone()),
                State::Away { since, cause } => {
                    self.wanted.notify_one();
                    let deadline = (*since + RETURN_WAIT).max(began + LATE_WAIT);
                    if cause.is(ErrorKind::SignIn) || Instant::now() >= deadline {
                        return Err(cause.clone());
                    }
                    None
                }
            };
            match lost {
                Some(remote) => self.discard(&remote),
                None => drop(timeout(RETRY_PAUSE, changes.changed()).await),
            }
        }
    }

    /// Makes a call that the host answers soon, if it is well.
    pub(super) async fn call<T, F>(&self, work: impl Fn(Remote, Attempt) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let result = timeout(CALL_TIMEOUT.0, self.long_call(work)).await;
        let late = || Error::timed_out(format!("the host gave no answer in {CALL_TIMEOUT}"));
        result.unwrap_or_else(|_| Err(late()))
    }

    /// Makes a call whose time grows with what it moves. It is made again if the host refuses it as
    /// busy, or if the connection ends first.
    pub(super) async fn long_call<T, F>(&self, work: impl Fn(Remote, Attempt) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut attempt = Attempt::First;
        let mut lost_connections = 0;
        loop {
            let remote = self.remote().await?;
            let patient = remote.patient();
            let error = match patient.patiently(|| work(remote.clone(), attempt)).await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            if remote.check_connection(&error).await.is_ok() {
                return Err(error);
            }

            self.discard(&remote);
            lost_connections += 1;
            if lost_connections == MAX_LOST_CONNECTIONS {
                return Err(error);
            }
            attempt = Attempt::Repeat;
        }
    }

    /// Gives up `lost`, unless another connection has taken its place.
    fn discard(&self, lost: &Remote) {
        self.state.send_if_modified(|state| {
            let is_current = matches!(state, State::Connected(it) if it.is_same_connection(lost));
            if is_current {
                *state = State::Away {
                    since: Instant::now(),
                    cause: Error::failed("the connection to the host was lost"),
                };
            }
            is_current
        });
    }

    async fn reconnect_when_wanted(self, endpoint: Endpoint) {
        loop {
            self.wanted.notified().await;
            if matches!(*self.state.borrow(), State::Connected(_)) {
                continue;
            }
            let error = match self.connect_again(&endpoint).await {
                Ok(remote) => {
                    output::warning("connected to the host again");
                    self.state.send_replace(State::Connected(remote));
                    continue;
                }
                Err(error) => error,
            };

            let pause = match error.kind() {
                ErrorKind::SignIn => REFUSED_PAUSE,
                _ => RETRY_PAUSE,
            };
            self.state.send_modify(|state| {
                if let State::Away { cause, .. } = state {
                    *cause = error;
                }
            });
            sleep(pause).await;
        }
    }

    /// The address and the token are looked for anew, since a restart may have changed both.
    async fn connect_again(&self, endpoint: &Endpoint) -> Result<Remote> {
        // A token file that is missing must not pass for a resource that is missing.
        let target = endpoint.locate().map_err(Error::failed)?;
        // Another daemon may listen at the default address, and must not be sent the token.
        if target.is_guess && !self.was_guessed {
            return Err(Error::failed("the daemon that ran here has stopped"));
        }
        match timeout(CONNECT_TIMEOUT.0, target.connect_with(MAX_SILENCE)).await {
            Ok(Err(error)) if !error.is(ErrorKind::SignIn) => Err(Error::failed(error)),
            Ok(result) => result,
            Err(_) => Err(Error::failed(format!(
                "the host took no connection in {CONNECT_TIMEOUT}"
            ))),
        }
    }
}
