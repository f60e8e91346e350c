//! Client ids: who owns each, and which connection answers for it.
//!
//! The authority of a published URI is a client id. So an id belongs to whoever first signed in
//! under it, or anybody could answer for another person's resources. A narrowed token
//! is an owner of its own, and cannot use an id of its maker's.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use alcove_core::resource::Uri;
use alcove_storage::access::Who;
use alcove_storage::tokens::Token;
use parking_lot::Mutex;

use super::connection::Connection;

/// An id with no connection is remembered, for `reconnect` and to keep it for its owner. Such ids
/// are counted for each owner, so that nobody can push out another's.
const MAX_ABSENT_PER_PERSON: usize = 1024;

/// The same limit for the operator, and for the ids that have no owner.
const MAX_ABSENT_OTHERWISE: usize = 16_384;

#[derive(Default)]
pub(super) struct Clients {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    by_id: HashMap<String, Client>,
    /// Each owner's departures, oldest first.
    departures: HashMap<String, VecDeque<Departure>>,
    departure_count: u64,
}

struct Departure {
    client_id: String,
    /// It tells this departure from a later one of the same id.
    number: u64,
}

#[derive(Default)]
struct Client {
    /// Whoever first signed in under the id.
    owner: Option<Owner>,
    /// They are in the order in which they are asked to answer for the id.
    connections: Vec<Weak<Connection>>,
    last_departure: u64,
}

struct Owner {
    /// The person, or `None` for the operator. For a token it is the maker.
    person: Option<Arc<str>>,
    /// It is weak, so that a remembered id does not keep a revoked token in memory.
    token: Option<Weak<Token>>,
}

impl Owner {
    fn of(who: &Who) -> Self {
        let person = match who.principal() {
            Who::Person { id, .. } => Some(id.clone()),
            _ => None,
        };
        let token = who.token().map(Arc::downgrade);
        Self { person, token }
    }

    fn is_open_to(&self, who: &Who) -> bool {
        let is_of_same_person = Self::of(who).person == self.person;
        match who {
            Who::Operator => true,
            Who::Nobody => false,
            Who::Person { .. } => is_of_same_person,
            Who::Token(token) => is_of_same_person && self.is_open_to_token(token),
        }
    }

    /// The id of a token that has ended is open to the next, which its holder may be given.
    fn is_open_to_token(&self, token: &Arc<Token>) -> bool {
        let Some(owner) = &self.token else {
            return false;
        };
        let owner = owner.upgrade();
        owner.is_none_or(|owner| owner == *token || owner.check().is_err())
    }

    /// Returns the name under which its absent ids are counted. All the tokens of one maker count
    /// together, and apart from the maker, whose ids they could otherwise push out and then take.
    fn pool(&self) -> String {
        let kind = self.token.as_ref().map_or("own", |_| "tokens");
        format!("{kind}:{}", self.person.as_deref().unwrap_or_default())
    }
}

impl Client {
    fn is_open_to(&self, who: &Who) -> bool {
        self.owner
            .as_ref()
            .is_none_or(|owner| owner.is_open_to(who))
    }
}

/// How a connection comes by its id.
#[derive(Clone, Copy)]
pub(super) enum Arrival {
    /// It answers for the id only once the older connections have gone.
    Initialize,
    /// It answers for the id at once, since the old connection may be dead and not know it yet.
    Reconnect,
}

/// These ids have no owner, and publish nothing.
fn is_anonymous(id: &str) -> bool {
    matches!(id, "" | "anonymous")
}

impl Clients {
    pub fn knows(&self, id: &str) -> bool {
        self.state.lock().by_id.contains_key(id)
    }

    /// Makes `who` the owner of an id that has none. Returns false if it is another person's.
    ///
    /// A connection that has not signed in may use any id, since it answers for none until it has.
    pub fn claim(&self, id: &str, who: &Who) -> bool {
        let mut state = self.state.lock();
        let client = state.by_id.entry(id.to_owned()).or_default();
        if *who == Who::Nobody || is_anonymous(id) {
            return true;
        }
        let is_open = client.is_open_to(who);
        // A token loses its id to whoever may take it, and so never answers in their place.
        if is_open && client.owner.as_ref().is_none_or(|it| it.token.is_some()) {
            client.owner = Some(Owner::of(who));
        }
        is_open
    }

    pub fn join(&self, id: &str, connection: &Arc<Connection>, arrival: Arrival) {
        let mut state = self.state.lock();
        let client = state.by_id.entry(id.to_owned()).or_default();
        let connection = Arc::downgrade(connection);
        match arrival {
            Arrival::Initialize => client.connections.push(connection),
            Arrival::Reconnect => client.connections.insert(0, connection),
        }
    }

    pub fn leave(&self, id: &str, connection: &Connection) {
        let state = &mut *self.state.lock();
        let Some(client) = state.by_id.get_mut(id) else {
            return;
        };
        state.departure_count += 1;
        client.last_departure = state.departure_count;
        client
            .connections
            .retain(|other| !std::ptr::eq(other.as_ptr(), connection));

        let owner = client.owner.as_ref();
        let limit = match owner.and_then(|owner| owner.person.as_ref()) {
            Some(_) => MAX_ABSENT_PER_PERSON,
            None => MAX_ABSENT_OTHERWISE,
        };
        let pool = owner.map(Owner::pool).unwrap_or_default();
        let departures = state.departures.entry(pool).or_default();
        departures.push_back(Departure {
            client_id: id.to_owned(),
            number: state.departure_count,
        });
        if departures.len() > limit
            && let Some(oldest) = departures.pop_front()
        {
            state.forget_unless_returned(&oldest);
        }
    }

    /// Returns the connection that answers for `<scheme>://<clientId>/...`.
    pub async fn publisher(&self, uri: &Uri) -> Option<Arc<Connection>> {
        for connection in self.candidates(uri) {
            if connection.is_signed_in().await {
                return Some(connection);
            }
        }
        None
    }

    fn candidates(&self, uri: &Uri) -> Vec<Arc<Connection>> {
        if Uri::is_reserved_scheme(uri.scheme()) || is_anonymous(uri.authority()) {
            return Vec::new();
        }
        let state = self.state.lock();
        let Some(client) = state.by_id.get(uri.authority()) else {
            return Vec::new();
        };
        client
            .connections
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|connection| client.is_open_to(&connection.who()))
            .collect()
    }
}

impl State {
    fn forget_unless_returned(&mut self, departure: &Departure) {
        let Some(client) = self.by_id.get(&departure.client_id) else {
            return;
        };
        if client.connections.is_empty() && client.last_departure == departure.number {
            self.by_id.remove(&departure.client_id);
        }
    }
}
