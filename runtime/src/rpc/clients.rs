//! Client ids: whose each is, and which connection answers for it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::connection::Connection;
use alcove_core::resource::Uri;
use alcove_storage::access::Who;

/// Ids with no connection that are remembered, for `reconnect` and for their owners. They are
/// counted for each owner, so that nobody can push out another's.
const MAX_ABSENT: usize = 16_384;
const MAX_ABSENT_OF_A_PERSON: usize = 1024;

#[derive(Default)]
pub(super) struct Clients(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_id: HashMap<String, Client>,
    /// By owner: the longest gone first, each with the number of that departure.
    absent: HashMap<String, VecDeque<(String, u64)>>,
    departures: u64,
}

#[derive(Default)]
struct Client {
    /// Who first signed in under it.
    owner: Option<Who>,
    /// The one that answers first.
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

/// These belong to nobody, and answer for nothing.
fn is_anonymous(id: &str) -> bool {
    matches!(id, "" | "anonymous")
}

impl Clients {
    pub fn knows(&self, id: &str) -> bool {
        self.0.lock().by_id.contains_key(id)
    }

    /// False if the id is another's. Nobody may use any id, and answers for none.
    pub fn claim(&self, id: &str, who: &Who) -> bool {
        let mut known = self.0.lock();
        let client = known.by_id.entry(id.to_owned()).or_default();
        if *who == Who::Nobody || is_anonymous(id) {
            return true;
        }
        let is_open = client.is_open_to(who);
        client.owner.get_or_insert_with(|| who.clone());
        is_open
    }

    /// The oldest connection answers for an id, unless another resumes it: the old one may be dead
    /// and not know it yet.
    pub fn join(&self, id: &str, connection: &Arc<Connection>, resumes: bool) {
        let mut known = self.0.lock();
        let connections = &mut known.by_id.entry(id.to_owned()).or_default().connections;
        connections.insert(
            if resumes { 0 } else { connections.len() },
            Arc::downgrade(connection),
        );
    }

    pub fn leave(&self, id: &str, connection: &Connection) {
        let known = &mut *self.0.lock();
        let Some(client) = known.by_id.get_mut(id) else {
            return;
        };
        known.departures += 1;
        client
            .connections
            .retain(|other| !std::ptr::eq(other.as_ptr(), connection));
        client.last_departure = known.departures;
        let owner = client.owner.as_ref().unwrap_or(&Who::Nobody);
        let most = if matches!(owner, Who::Person { .. }) {
            MAX_ABSENT_OF_A_PERSON
        } else {
            MAX_ABSENT
        };
        let absent = known.absent.entry(owner.to_string()).or_default();
        absent.push_back((id.to_owned(), known.departures));
        if absent.len() > most
            && let Some((id, departure)) = absent.pop_front()
            && known.by_id.get(&id).is_some_and(|client| {
                client.connections.is_empty() && client.last_departure == departure
            })
        {
            known.by_id.remove(&id);
        }
    }

    /// The connection that answers for `<scheme>://<clientId>/...`. It must be signed in still.
    pub async fn publisher(&self, uri: &Uri) -> Option<Arc<Connection>> {
        for connection in self.candidates(uri) {
            if connection.is_signed_in().await {
                return Some(connection);
            }
        }
        None
    }

    fn candidates(&self, uri: &Uri) -> Vec<Arc<Connection>> {
        let known = self.0.lock();
        let may_publish = !Uri::is_reserved_scheme(uri.scheme()) && !is_anonymous(uri.authority());
        let Some(client) = known.by_id.get(uri.authority()).filter(|_| may_publish) else {
            return Vec::new();
        };
        let connections = client.connections.iter().filter_map(Weak::upgrade);
        connections
            .filter(|connection| client.is_open_to(&connection.who()))
            .collect()
    }
}
