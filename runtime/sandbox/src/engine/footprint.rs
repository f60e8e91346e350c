//! An estimate of what Wasmtime allocates for an instance without asking the limiter, such as its
//! globals and its references to functions.

use wasmparser::{ElementItems, ElementSectionReader, Instance, Parser, Payload};

/// The most core instances that any component may make.
const MAX_CORE_INSTANCES: usize = 128;

/// The core instances that are allowed for the adapters that Wasmtime puts between nested
/// components.
const SPARE_CORE_INSTANCES: usize = 8;

/// The most bytes that one global, import, export or element takes.
const ITEM_BYTES: usize = 48;

/// The number of data segments that count as one such item.
const DATA_SEGMENTS_PER_ITEM: usize = 4;

/// What an instance of a component is charged before it starts.
#[derive(Clone, Copy)]
pub(crate) struct Footprint {
    /// The number of core instances that it may make.
    pub core_instances: usize,
    /// The bytes that those would take if each were of its largest module.
    pub bytes: usize,
}

impl Footprint {
    pub fn of(component: &[u8]) -> wasmparser::Result<Self> {
        let mut instantiations = 0;
        let mut module_items = 0;
        let mut most_items = 0;

        for payload in Parser::new(0).parse_all(component) {
            match payload? {
                Payload::Version { .. } => module_items = 0,
                Payload::ImportSection(section) => {
                    module_items += section.into_imports().take_while(Result::is_ok).count();
                }
                Payload::ExportSection(section) => module_items += section.count() as usize,
                Payload::GlobalSection(section) => module_items += section.count() as usize,
                Payload::DataSection(section) => {
                    module_items += section.count() as usize / DATA_SEGMENTS_PER_ITEM;
                }
                Payload::ElementSection(section) => module_items += count_elements(section)?,
                Payload::InstanceSection(section) => {
                    for instance in section {
                        if matches!(instance?, Instance::Instantiate { .. }) {
                            instantiations += 1;
                        }
                    }
                }
                _ => {}
            }
            most_items = most_items.max(module_items);
        }

        // The count is doubled because a nested component may be instantiated more than once.
        let core_instances = (2 * instantiations + SPARE_CORE_INSTANCES).min(MAX_CORE_INSTANCES);
        Ok(Self {
            core_instances,
            bytes: most_items.saturating_mul(core_instances * ITEM_BYTES),
        })
    }
}

/// Counts the segments of `section` and the elements in them.
fn count_elements(section: ElementSectionReader<'_>) -> wasmparser::Result<usize> {
    let mut count = 0;
    for segment in section {
        let elements = match segment?.items {
            ElementItems::Functions(elements) => elements.count(),
            ElementItems::Expressions(_, elements) => elements.count(),
        };
        count += 1 + elements as usize;
    }
    Ok(count)
}
