//! Where a caller may work: the tops of what they reach, rather than the folders above those.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use alcove_core::access::{Access, Reach};
use alcove_core::resource::{Call, Description, Place, Result, Shape, Uri};
use alcove_core::sync::blocking;

use super::Host;

/// The most names that are judged in one scheme. A person may have thousands of grants.
const MAX_JUDGED: usize = 4096;

impl Host {
    /// Returns the places of each scheme that the caller may use. They need not exist.
    pub(crate) async fn places(&self, call: &Call) -> Result<Vec<Place>> {
        let mut schemes = Vec::new();
        for scheme in self.usable_schemes(call).await {
            let root = Uri::parse(&format!("{}://", scheme.name()))?;
            let teams = self.team_folders_in(&call.caller, &root).await?;
            schemes.push((scheme.store.description(), root, teams));
        }

        let caller = call.caller.clone();
        blocking(move || {
            let mut places = Vec::new();
            for (description, root, teams) in schemes {
                let access = caller.access().with_shape(description.shape);
                let tops = std::iter::once(root.clone()).chain(teams).collect();
                let mut found = places_below(access, &description, tops);
                if found.is_empty() {
                    // Its provider opens something that no rule names.
                    found.push(Place::new(&root, true));
                }
                places.append(&mut found);
            }
            Ok(places)
        })
        .await
    }

    /// Whether the caller's rules leave them any change, in any scheme.
    #[cfg(feature = "cli")]
    pub(crate) fn may_change_anything(&self, caller: &alcove_core::resource::Caller) -> bool {
        self.inner.router.schemes().iter().any(|scheme| {
            let name = scheme.name().to_ascii_lowercase();
            let mut operations = scheme.store.description().operations.iter();
            operations.any(|it| it.changes() && caller.access().allows_somewhere(it, &name))
        })
    }
}

/// Returns each resource at or below `tops` where the caller may do more than in its folder.
fn places_below(access: Access, description: &Description, tops: Vec<Uri>) -> Vec<Place> {
    let mut places = Vec::new();
    let mut pending: VecDeque<_> = tops.into_iter().map(|top| (top, None)).collect();

    for _ in 0..MAX_JUDGED {
        let Some((uri, above)) = pending.pop_front() else {
            break;
        };
        let operations = description.operations.iter();
        let reaches: Vec<_> = operations.map(|it| (it, access.reach(it, &uri))).collect();
        if reaches.iter().all(|(_, reach)| *reach == Reach::None) {
            continue;
        }

        let allowed = reaches.iter().filter(|(_, reach)| *reach == Reach::Allowed);
        let changes = allowed.map(|(operation, _)| operation.changes()).max();
        if changes > above {
            places.push(Place::new(&uri, changes == Some(false)));
        }
        if changes != Some(true) {
            for name in access.names_in_rules(&uri) {
                pending.push_back((child_of(&uri, name, description.shape), changes));
            }
        }
    }
    places
}

fn child_of(folder: &Uri, name: &[u8], shape: Shape) -> Uri {
    let mut child = folder.join(Path::new(OsStr::from_bytes(name)));
    if shape == Shape::Records {
        child.promote_first_segment();
    }
    child
}
