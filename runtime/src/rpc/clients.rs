//! Client ids: whose each is, and which connection answers for it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::connection::Connection;
use crate::access::Who;
use crate::resource::Uri;

/// Ids with no connection that are remembered, for `reconnect` and for their owners.
const MAX_ABSENT: usize = 16_384;

#[derive(Default)]
pub(super) struct Clients(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_id: HashMap<String, Client>,
    /// The longest gone first, each with the number of that departure.
    absent: VecDeque<(String, u64)>,
    departures: u64,
}

#[derive(Default)]
struct Client {
    /// Who first signed in under it.
    owner: Option<Who>,
    /// The oldest first.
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

    pub fn join(&self, id: &str, connection: &Arc<Connection>) {
        self.0.lock().by_id.entry(id.to_owned()).or_default().connections.push(Arc::downgrade(connection));
    }

    pub fn leave(&self, id: &str, connection: &Connection) {
        let known = &mut *self.0.lock();
        known.departures += 1;
        if let Some(client) = known.by_id.get_mut(id) {
            client.connections.retain(|other| !std::ptr::eq(other.as_ptr(), connection));
            client.last_departure = known.departures;
            known.absent.push_back((id.to_owned(), known.departures));
        }
        if known.absent.len() > MAX_ABSENT
            && let Some((id, departure)) = known.absent.pop_front()
            && known
                .by_id
                .get(&id)
                .is_some_and(|client| client.connections.is_empty() && client.last_departure == departure)
        {
            known.by_id.remove(&id);
        }
    }

    /// The connection that answers for `<scheme>://<clientId>/...`.
    pub fn publisher(&self, uri: &Uri) -> Option<Arc<Connection>> {
        if Uri::is_hosts_own(uri.scheme()) || is_anonymous(uri.authority()) {
            return None;
        }
        let known = self.0.lock();
        let client = known.by_id.get(uri.authority())?;
        let answers = |connection: &Arc<Connection>| {
            Some(connection.who()).is_some_and(|who| who != Who::Nobody && client.is_open_to(&who))
        };
        client.connections.iter().filter_map(Weak::upgrade).find(answers)
    }
}
