//! A connection's calls run side by side, but each waits for its earlier writes to the same place.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::host::Request;
use alcove_core::resource::Uri;

/// The writes under way, of which the limit on calls bounds the number.
#[derive(Default)]
pub(super) struct Order(Arc<Mutex<Vec<Arc<Pending>>>>);

struct Pending {
    written: Vec<Uri>,
    /// A copy's source, which a later write must not change under it.
    copied: Option<Uri>,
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
        let own = request.changes().then(|| {
            let copied = matches!(request, Request::Copy { .. }).then(|| request.uri().clone());
            let written = places()
                .skip(usize::from(copied.is_some()))
                .cloned()
                .collect();
            Arc::new(Pending {
                written,
                copied,
                done: CancellationToken::new(),
            })
        });
        let must_wait = |write: &&Arc<Pending>| {
            let changes = |source: &Uri| {
                own.iter()
                    .flat_map(|own| &own.written)
                    .any(|place| place.overlaps(source))
            };
            write
                .written
                .iter()
                .any(|written| places().any(|place| place.overlaps(written)))
                || write.copied.as_ref().is_some_and(changes)
        };
        let mut writes = self.0.lock();
        let earlier = writes.iter().filter(must_wait).cloned().collect();
        writes.extend(own.clone());
        Turn {
            earlier,
            own: own.map(|own| (own, Self(self.0.clone()))),
        }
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
