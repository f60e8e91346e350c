//! The interfaces that a provider can export, and the check of their version.

use alcove_core::resource::{Error, Operation, Operations, Result};
use semver::Version;
use wasmtime::Store;
use wasmtime::component::{Instance, InstancePre};

use super::bindings::exports::alcove::provider as generated;

/// The WIT package that all the exports are from.
const PACKAGE: &str = "alcove:provider";

/// An interface that a provider can export.
struct Interface {
    /// Its name in the WIT.
    name: &'static str,
    /// The operation that a provider has if it exports this.
    operation: Option<Operation>,
}

/// Makes the types below from the list of exports. Each entry has the name of the generated module,
/// the name in the WIT, and the operation that the interface serves.
macro_rules! exports {
    ($($module:ident: $name:literal => $operation:expr,)*) => {
        const INTERFACES: &[Interface] = &[$(Interface { name: $name, operation: $operation }),*];

        /// Where a component's exports are. They are looked up once for all its instances.
        pub(crate) struct ExportIndices {
            $(pub $module: Option<generated::$module::GuestIndices>,)*
        }

        /// The exports of one instance.
        pub(crate) struct Exports {
            $(pub $module: Option<generated::$module::Guest>,)*
        }

        impl ExportIndices {
            pub fn find<T>(linked: &InstancePre<T>) -> wasmtime::Result<Self> {
                Ok(Self {$(
                    // The name is looked for first, so that a malformed export does not pass for
                    // a missing one.
                    $module: if has_export(linked, $name) {
                        Some(generated::$module::GuestIndices::new(linked)?)
                    } else {
                        None
                    },
                )*})
            }

            /// Returns the operations that the component has an export for.
            pub fn operations(&self) -> Operations {
                let served = [$(self.$module.as_ref().and($operation)),*];
                served.into_iter().flatten().collect()
            }

            /// Returns the exports of `instance`, and checks their signatures.
            pub fn load<T>(
                &self,
                store: &mut Store<T>,
                instance: &Instance,
            ) -> wasmtime::Result<Exports> {
                Ok(Exports {$(
                    $module: match &self.$module {
                        Some(indices) => {
                            let loaded = indices.load(&mut *store, instance);
                            Some(loaded.map_err(wrong_signature(stringify!($module)))?)
                        }
                        None => None,
                    },
                )*})
            }
        }
    };
}

exports! {
    reader: "reader" => Some(Operation::Get),
    lister: "lister" => Some(Operation::List),
    resolver: "resolver" => Some(Operation::Resolve),
    writer: "writer" => Some(Operation::Put),
    deleter: "deleter" => Some(Operation::Delete),
    directory_maker: "directory-maker" => Some(Operation::Mkdir),
    mover: "mover" => Some(Operation::Move),
    copier: "copier" => Some(Operation::Copy),
    describer: "describer" => None,
    authorizer: "authorizer" => None,
    watcher: "watcher" => Some(Operation::Watch),
    range_reader: "range-reader" => None,
    stream_writer: "stream-writer" => None,
    page_lister: "page-lister" => None,
    attribute_keeper: "attribute-keeper" => None,
    space_reporter: "space-reporter" => None,
    searcher: "searcher" => None,
}

/// Whether the component exports `interface`. Wasmtime finds any 0.1.x under the name of 0.1.0.
fn has_export<T>(linked: &InstancePre<T>, interface: &str) -> bool {
    let name = format!("{PACKAGE}/{interface}@0.1.0");
    let index = linked.component().get_export_index(None, name.as_str());
    index.is_some()
}

/// Returns a function for `map_err` on loading the export `interface`.
fn wrong_signature(interface: &str) -> impl Fn(wasmtime::Error) -> wasmtime::Error {
    move |error| {
        error.context(format!(
            "its {interface} export has the wrong signature; rebuild it against Alcove's WIT"
        ))
    }
}

/// Returns the operations of a component whose exports have these names.
pub(crate) fn exported_operations(names: &[String]) -> Operations {
    let is_exported = |interface: &&Interface| {
        let prefix = format!("{PACKAGE}/{}@", interface.name);
        names.iter().any(|name| name.starts_with(&prefix))
    };
    INTERFACES
        .iter()
        .filter(is_exported)
        .filter_map(|interface| interface.operation)
        .collect()
}

/// Returns the version of the package that a component with these exports is built on. It refuses
/// one that has no reader, or any export of a version that this host does not speak.
pub(crate) fn version<'a>(names: impl Iterator<Item = &'a str>) -> Result<String> {
    let prefix = format!("{PACKAGE}/");
    let mut reader_version = None;

    for name in names.filter_map(|name| name.strip_prefix(&prefix)) {
        let (interface, version) = name.split_once('@').unwrap_or((name, "none"));
        if !is_supported(version) {
            return Err(Error::invalid(format!(
                "it is built on {PACKAGE} version {version}, and this Alcove speaks 0.1: \
                 rebuild it, or upgrade Alcove"
            )));
        }
        if interface == "reader" && reader_version.is_none() {
            reader_version = Some(version.to_owned());
        }
    }

    reader_version.ok_or_else(|| {
        Error::invalid(format!(
            "it does not export {PACKAGE}/reader: every provider must have Read"
        ))
    })
}

/// Whether `version` is a plain 0.1.x, with no mark of a pre-release or a build.
fn is_supported(version: &str) -> bool {
    Version::parse(version).is_ok_and(|version| version == Version::new(0, 1, version.patch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_plain_release_of_0_1_is_supported() {
        for version in ["0.1.0", "0.1.7", "0.1.1000"] {
            assert!(is_supported(version), "{version}");
        }
    }

    #[test]
    fn no_other_version_is_supported() {
        for version in ["0.2.0", "1.1.0", "0.1.0-rc.1", "0.1.0+a", "0.1", "none"] {
            assert!(!is_supported(version), "{version}");
        }
    }
}
