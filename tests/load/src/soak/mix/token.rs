//! A narrowed token, and the rule by which each request that presents it is judged.
//!
//! A request that is answered before the token begins to end must be served. One that is sent after
//! the token has ended must be refused. One that overlaps the end may go either way.

use std::error::Error;
use std::fmt::{self, Display};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::call::Call;
use crate::client::Client;
use crate::socket::TIMEOUT;
use crate::{Failure, Result, ensure};

/// The protocol's code for a call whose sender is not signed in.
pub const SIGN_IN_CODE: i64 = -32007;

/// The protocol's code for a call that lacks a grant.
pub const DENIED_CODE: i64 = -32009;

/// The error of a request that was refused because of its token. It holds the refusal's words.
#[derive(Debug)]
pub struct Refusal(pub String);

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Refusal {}

/// The error of a request that was admitted and then stopped, which only one that overlaps its
/// token's end may be. A stream is cut then. A stacked provider is refused what is below it, and
/// passes that on as a denial, because the ABI has no error for a sign-in.
#[derive(Debug)]
pub struct Interruption(pub String);

impl Display for Interruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Interruption {}

/// Returns whether `error` is a [`Refusal`]. Any other error is a violation.
pub fn is_refusal(error: &Failure) -> bool {
    error.is::<Refusal>()
}

/// How a token ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Expiry,
    Revocation,
}

/// A token that one thread uses while another ends it.
pub struct Token {
    pub secret: String,
    pub ending: Ending,
    id: String,
    lifetime: Duration,
    /// The Unix time at which it expires. The daemon reads the same clock as this program.
    expires_millis: Option<i64>,
    is_revocation_sent: AtomicBool,
    is_revocation_answered: AtomicBool,
}

impl Token {
    /// Has `maker` create a token with the roots in `params`, which is to end after `lifetime`.
    pub fn create(
        maker: &mut Client,
        mut params: Value,
        ending: Ending,
        lifetime: Duration,
    ) -> Result<Self> {
        let lifetime_millis = i64::try_from(lifetime.as_millis())?;
        if ending == Ending::Expiry {
            params["ttlMs"] = lifetime_millis.into();
        }

        let earliest = now_millis() + lifetime_millis;
        let description = maker.call(&Call::new("alcove/createToken", params))?;
        let latest = now_millis() + lifetime_millis;

        let expires_millis = description["expiresMs"].as_i64();
        let is_as_asked = match expires_millis {
            Some(time) => ending == Ending::Expiry && (earliest..=latest).contains(&time),
            None => ending == Ending::Revocation,
        };
        ensure!(is_as_asked, "a token has the wrong expiry: {description}");

        let field = |name: &str| description[name].as_str().ok_or("a token lacks a field");
        Ok(Self {
            secret: field("token")?.to_owned(),
            ending,
            id: field("id")?.to_owned(),
            lifetime,
            expires_millis,
            is_revocation_sent: AtomicBool::new(false),
            is_revocation_answered: AtomicBool::new(false),
        })
    }

    /// Waits out the token's lifetime, and has `maker` revoke it unless it expires by itself.
    pub fn end_in_time(&self, mut maker: Client) -> Result {
        thread::sleep(self.lifetime);
        if self.ending == Ending::Revocation {
            self.is_revocation_sent.store(true, SeqCst);
            maker.call(&Call::new("alcove/revokeToken", json!({ "id": self.id })))?;
            self.is_revocation_answered.store(true, SeqCst);
        }
        // The wall clock may lag behind the one that a sleep goes by.
        while !self.has_ended() {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Returns whether the daemon must refuse the token from now on.
    pub fn has_ended(&self) -> bool {
        self.has_expired() || self.is_revocation_answered.load(SeqCst)
    }

    /// Returns whether the daemon has had no reason to refuse the token until now.
    fn is_live(&self) -> bool {
        !self.has_expired() && !self.is_revocation_sent.load(SeqCst)
    }

    fn has_expired(&self) -> bool {
        self.expires_millis.is_some_and(|time| now_millis() >= time)
    }

    /// Runs one request, and fails if it is served too late or refused too early. A refusal or an
    /// interruption that is in order is passed on as a [`Refusal`].
    pub fn judge<T>(&self, request: impl FnOnce() -> Result<T>) -> Result<T> {
        let had_ended = self.has_ended();
        let value = self.judge_refusal(request)?;
        ensure!(!had_ended, "the token {} worked after its end", self.id);
        Ok(value)
    }

    /// Like [`Self::judge`], for a request that a cache may still answer after the token's end.
    pub fn judge_refusal<T>(&self, request: impl FnOnce() -> Result<T>) -> Result<T> {
        let id = &self.id;
        let had_ended = self.has_ended();
        let start = Instant::now();
        let result = request();
        // A stream that hangs until a read times out must not pass for one that was cut.
        ensure!(start.elapsed() < TIMEOUT, "no answer came in {TIMEOUT:?}");

        let error = match result {
            Err(error) if is_refusal(&error) || error.is::<Interruption>() => error,
            result => return result,
        };
        ensure!(
            !self.is_live(),
            "a request failed while the token {id} was live: {error}"
        );
        ensure!(
            is_refusal(&error) || !had_ended,
            "the token {id} was admitted after its end: {error}"
        );
        Err(Refusal(error.to_string()).into())
    }
}

fn now_millis() -> i64 {
    Timestamp::now().as_millisecond()
}
