//! What Wasmtime allocates for an instance without asking the limiter: globals, and references to functions.

use wasmparser::{ElementItems, Instance, Parser, Payload};

use super::declaration::damaged;
use alcove_core::resource::Result;

const MAX_CORE_INSTANCES: usize = 128;
/// For the adapters that Wasmtime puts between nested components.
const SPARE_CORE_INSTANCES: usize = 8;
/// The most that one global, import, export or element takes.
const ITEM_BYTES: usize = 48;

#[derive(Clone, Copy)]
pub(super) struct Footprint {
    /// How many it may make.
    pub core_instances: usize,
    /// If each were of its heaviest module.
    pub bytes: usize,
}

impl Footprint {
    pub fn of(component: &[u8]) -> Result<Self> {
        Self::measure(component).map_err(damaged)
    }

    fn measure(component: &[u8]) -> wasmparser::Result<Self> {
        let (mut written, mut items, mut heaviest) = (0, 0, 0);
        for payload in Parser::new(0).parse_all(component) {
            match payload? {
                Payload::Version { .. } => items = 0,
                Payload::ImportSection(section) => {
                    items += section.into_imports().take_while(Result::is_ok).count()
                }
                Payload::ExportSection(section) => items += section.count() as usize,
                Payload::GlobalSection(section) => items += section.count() as usize,
                Payload::DataSection(section) => items += section.count() as usize / 4,
                Payload::ElementSection(section) => {
                    for segment in section {
                        items += 1 + match segment?.items {
                            ElementItems::Functions(elements) => elements.count(),
                            ElementItems::Expressions(_, elements) => elements.count(),
                        } as usize;
                    }
                }
                Payload::InstanceSection(section) => {
                    for instance in section {
                        written += usize::from(matches!(instance?, Instance::Instantiate { .. }));
                    }
                }
                _ => {}
            }
            heaviest = items.max(heaviest);
        }
        // A nested component may be instantiated more than once.
        let core_instances = (2 * written + SPARE_CORE_INSTANCES).min(MAX_CORE_INSTANCES);
        Ok(Self {
            core_instances,
            bytes: heaviest.saturating_mul(core_instances * ITEM_BYTES),
        })
    }
}
