//! Client ids: who owns each, and which connection answers for it.
//!
//! The authority of a published URI is a client id. So an id belongs to whoever first signed in
//! under it, or anybody could answer for another person's resources.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use alcove_core::resource::Uri;
use alcove_storage::access::Who;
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
    owner: Option<Who>,
    /// They are in the order in which they are asked to answer for the id.
    connections: Vec<Weak<Connection>>,
    last_departure: u64,
}

impl Client {
    fn is_open_to(&self, who: &Who) -> bool {
        match (&self.owner, who) {
            (None, _) | (_, Who::Operator) => true,
            (Some(Who::Person { id: owner, .. }), Who::Person { id, .. }) => owner == id,
            _ => false,
        }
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
        client.owner.get_or_insert_with(|| who.clone());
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

        let owner = client.owner.as_ref().unwrap_or(&Who::Nobody);
        let limit = match owner {
            Who::Person { .. } => MAX_ABSENT_PER_PERSON,
            Who::Operator | Who::Nobody => MAX_ABSENT_OTHERWISE,
        };
        let departures = state.departures.entry(owner.to_string()).or_default();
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
