//! Makes and revokes tokens.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use alcove_core::resource::{Error, Result, to_unix_millis};
use alcove_core::units::TimeSpan;

use super::token::SECRET_PREFIX;
use super::{Maker, Record, Terms, Token, Tokens};
use crate::access::{TokenHash, Who, new_token};

/// The number of random bytes in an id.
const ID_BYTES: usize = 8;

/// A token that has just been made.
pub struct Issued {
    /// What its holder presents. It is kept nowhere.
    pub secret: String,
    pub token: Arc<Token>,
}

impl Tokens {
    /// Makes a token for `who`. With no `ttl`, it lasts as long as whatever `who` signed in with.
    pub async fn create(
        self: &Arc<Self>,
        who: &Who,
        name: Option<String>,
        ttl: Option<Duration>,
        terms: Terms,
    ) -> Result<Issued> {
        let secret = format!("{SECRET_PREFIX}{}", new_token()?);
        let id = new_id()?;
        let parent = who.token().cloned();
        let created_ms = to_unix_millis(SystemTime::now());
        let expires_ms = match ttl {
            Some(ttl) => Some(created_ms.saturating_add(ttl_millis(ttl)?)),
            None => parent.as_ref().and_then(|it| it.record().expires_ms),
        };
        let terms = match &parent {
            Some(parent) => terms.inheriting(&parent.record().terms),
            None => terms,
        };
        let record = Record {
            name: name.unwrap_or_else(|| id.clone()),
            id,
            hash: TokenHash::of(&secret),
            maker: maker_of(who)?,
            parent: parent.as_ref().map(|it| it.record().id.clone()),
            created_ms,
            expires_ms,
            terms,
        };

        let adding = self.change(who, move |table| {
            let token = Arc::new(Token::new(record, parent.as_deref())?);
            table.check_room(&token)?;
            table.insert(token.clone())?;
            Ok(token)
        });
        let token = adding.await?;
        Ok(Issued { secret, token })
    }

    /// Ends the token `id` and all that it made, and returns it.
    pub async fn revoke(self: &Arc<Self>, who: &Who, id: String) -> Result<Arc<Token>> {
        let manager = who.clone();
        let removing = self.change(who, move |table| {
            // Somebody else's token gets the same answer as one that does not exist.
            let found = table.by_id(&id).filter(|it| it.is_managed_by(&manager));
            let token = found.cloned().ok_or_else(|| {
                Error::not_found("you have no token with that id; `token list` shows the ids")
            })?;
            table.remove_where(|other| other.descends_from(&id));
            Ok(token)
        });
        removing.await
    }
}

fn maker_of(who: &Who) -> Result<Maker> {
    match who {
        Who::Operator => Ok(Maker::Operator),
        Who::Person {
            id,
            token: Some(token),
        } => Ok(Maker::Person {
            id: id.to_string(),
            token: *token,
        }),
        Who::Token(token) => Ok(token.record().maker.clone()),
        Who::Person { token: None, .. } | Who::Nobody => {
            Err(Error::sign_in("sign in with a token first"))
        }
    }
}

fn ttl_millis(ttl: Duration) -> Result<i64> {
    if ttl.is_zero() || ttl > TimeSpan::LONGEST {
        return Err(Error::invalid(
            "a token's ttl is above zero and within a year; leave it out for no expiry",
        ));
    }
    Ok(ttl.as_millis() as i64)
}

fn new_id() -> Result<String> {
    let mut bytes = [0; ID_BYTES];
    getrandom::fill(&mut bytes).map_err(Error::from_source)?;
    Ok(hex::encode(bytes))
}
