//! A connection's calls run side by side, but each waits for its earlier writes to the same place.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::host::Request;
use crate::resource::Uri;

/// The writes under way, of which the limit on calls bounds the number.
#[derive(Default)]
pub(super) struct Order(Arc<Mutex<Vec<Arc<Pending>>>>);

struct Pending {
    places: Vec<Uri>,
    done: CancellationToken,
}

/// A call's place in the order. Dropping it lets later calls go.
pub(super) struct Turn {
    earlier: Vec<Arc<Pending>>,
    own: Option<(Arc<Pending>, Order)>,
}

impl Order {
    /// Must be called in the order in which the requests came.
    pub fn enter(&self, request: &Request) -> Turn {
        let places = || [request.uri()].into_iter().chain(request.destination());
        let mut writes = self.0.lock();
        let meets =
            |write: &&Arc<Pending>| write.places.iter().any(|written| places().any(|place| place.overlaps(written)));
        let earlier = writes.iter().filter(meets).cloned().collect();
        let written = places().skip(usize::from(matches!(request, Request::Copy { .. })));
        let own = request
            .changes()
            .then(|| Arc::new(Pending { places: written.cloned().collect(), done: CancellationToken::new() }));
        writes.extend(own.clone());
        Turn { earlier, own: own.map(|own| (own, Self(self.0.clone()))) }
    }
}

impl Turn {
    pub async fn come(&mut self) {
        // The latest first: by then most of the others are done too.
        while let Some(write) = self.earlier.pop() {
            write.done.cancelled().await;
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some((own, order)) = &self.own {
            order.0.lock().retain(|write| !Arc::ptr_eq(write, own));
            own.done.cancel();
        }
    }
}
