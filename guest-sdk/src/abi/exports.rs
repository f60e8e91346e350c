//! The exported interfaces, each of which forwards to one of the SDK's traits.
//!
//! Every interface has a world of its own, so that a component exports only those that it lists in
//! `export!`.

use super::{Export, types};
use crate::{
    Authorize, Caller, Change, Content, CopyTo, Delete, Describe, List, Mkdir, MoveTo, Operation,
    Read, Resolve, Scope, Uri, Watch, Write,
};

/// Generates a module of bindings for each world. An entry gives the module's name, the name of the
/// macro that exports it, the world's WIT, and any import besides `types` whose types it shares.
macro_rules! worlds {
    ($($module:ident $macro:tt $world:tt $({ $interface:tt: $bindings:path })?)*) => {$(
        pub mod $module {
            wit_bindgen::generate!({
                path: "wit",
                inline: $world,
                pub_export_macro: true,
                export_macro_name: $macro,
                with: {
                    "alcove:provider/types@0.1.0": crate::abi::types,
                    $($interface: $bindings,)?
                },
                generate_all,
            });

            pub(in crate::abi) use self::exports::alcove::provider::$module::*;
        }
    )*};
}

worlds! {
    reader "export_reader"
        "package alcove:sdk; world get { export alcove:provider/reader@0.1.0; }"
    lister "export_lister"
        "package alcove:sdk; world ls { export alcove:provider/lister@0.1.0; }"
    resolver "export_resolver"
        "package alcove:sdk; world stat { export alcove:provider/resolver@0.1.0; }"
    writer "export_writer"
        "package alcove:sdk; world put { export alcove:provider/writer@0.1.0; }"
    deleter "export_deleter"
        "package alcove:sdk; world rm { export alcove:provider/deleter@0.1.0; }"
    directory_maker "export_maker"
        "package alcove:sdk; world mkdir { export alcove:provider/directory-maker@0.1.0; }"
    mover "export_mover"
        "package alcove:sdk; world mv { export alcove:provider/mover@0.1.0; }"
    copier "export_copier"
        "package alcove:sdk; world cp { export alcove:provider/copier@0.1.0; }"
    describer "export_describer"
        "package alcove:sdk; world about {
            import alcove:provider/types@0.1.0;
            export alcove:provider/describer@0.1.0;
        }"
    authorizer "export_authorizer"
        "package alcove:sdk; world open { export alcove:provider/authorizer@0.1.0; }"
    watcher "export_watcher"
        "package alcove:sdk; world watch { export alcove:provider/watcher@0.1.0; }"
    range_reader "export_range_reader"
        "package alcove:sdk; world download { export alcove:provider/range-reader@0.1.0; }"
        { "alcove:provider/streams@0.1.0": crate::abi::streams }
    stream_writer "export_stream_writer"
        "package alcove:sdk; world upload { export alcove:provider/stream-writer@0.1.0; }"
        { "alcove:provider/streams@0.1.0": crate::abi::streams }
    page_lister "export_page_lister"
        "package alcove:sdk; world pages { export alcove:provider/page-lister@0.1.0; }"
        { "alcove:provider/streams@0.1.0": crate::abi::streams }
    attribute_keeper "export_attribute_keeper"
        "package alcove:sdk; world touch { export alcove:provider/attribute-keeper@0.1.0; }"
        { "alcove:provider/streams@0.1.0": crate::abi::streams }
    space_reporter "export_space_reporter"
        "package alcove:sdk; world df { export alcove:provider/space-reporter@0.1.0; }"
        { "alcove:provider/streams@0.1.0": crate::abi::streams }
}

impl<E: Export<Provider: Read>> reader::Guest for E {
    fn read(caller: &types::Caller, uri: types::Uri) -> Result<reader::Content, types::Error> {
        let caller = Caller::from_host(caller);
        let content = E::with(|provider| provider.read(&caller, &uri.into()))?;

        Ok(reader::Content {
            data: content.data,
            content_type: content.content_type,
        })
    }
}

impl<E: Export<Provider: List>> lister::Guest for E {
    fn list(caller: &types::Caller, uri: types::Uri) -> Result<Vec<lister::Entry>, types::Error> {
        let caller = Caller::from_host(caller);
        let entries = E::with(|provider| provider.list(&caller, &uri.into()))?;

        let entries = entries.into_iter().map(|entry| lister::Entry {
            name: entry.name,
            kind: entry.kind.into(),
        });
        Ok(entries.collect())
    }
}

impl<E: Export<Provider: Resolve>> resolver::Guest for E {
    fn resolve(
        caller: &types::Caller,
        uri: types::Uri,
        follow_links: bool,
    ) -> Result<resolver::Metadata, types::Error> {
        let caller = Caller::from_host(caller);
        let metadata = E::with(|provider| provider.resolve(&caller, &uri.into(), follow_links))?;
        Ok(metadata.into())
    }
}

impl<E: Export<Provider: Write>> writer::Guest for E {
    fn write(
        caller: &types::Caller,
        uri: types::Uri,
        data: Vec<u8>,
        content_type: Option<String>,
        condition: types::Condition,
    ) -> Result<(), types::Error> {
        let caller = Caller::from_host(caller);
        let content = Content { data, content_type };
        E::with(|provider| provider.write(&caller, &uri.into(), content, condition.into()))?;
        Ok(())
    }
}

impl<E: Export<Provider: Delete>> deleter::Guest for E {
    fn delete(
        caller: &types::Caller,
        uri: types::Uri,
        recursive: bool,
    ) -> Result<(), types::Error> {
        let caller = Caller::from_host(caller);
        E::with(|provider| provider.delete(&caller, &uri.into(), recursive))?;
        Ok(())
    }
}

impl<E: Export<Provider: Mkdir>> directory_maker::Guest for E {
    fn mkdir(caller: &types::Caller, uri: types::Uri) -> Result<(), types::Error> {
        let caller = Caller::from_host(caller);
        E::with(|provider| provider.mkdir(&caller, &uri.into()))?;
        Ok(())
    }
}

impl<E: Export<Provider: MoveTo>> mover::Guest for E {
    fn rename(
        caller: &types::Caller,
        source: types::Uri,
        destination: types::Uri,
        fail_if_exists: bool,
    ) -> Result<(), types::Error> {
        let caller = Caller::from_host(caller);
        let source = Uri::from(source);
        let destination = Uri::from(destination);
        E::with(|provider| provider.move_to(&caller, &source, &destination, fail_if_exists))?;
        Ok(())
    }
}

impl<E: Export<Provider: CopyTo>> copier::Guest for E {
    fn copy(
        caller: &types::Caller,
        source: types::Uri,
        destination: types::Uri,
        fail_if_exists: bool,
    ) -> Result<(), types::Error> {
        let caller = Caller::from_host(caller);
        let source = Uri::from(source);
        let destination = Uri::from(destination);
        E::with(|provider| provider.copy_to(&caller, &source, &destination, fail_if_exists))?;
        Ok(())
    }
}

impl<E: Export<Provider: Describe>> describer::Guest for E {
    fn describe(scheme: String) -> describer::Description {
        let description = E::with(|provider| provider.describe(&scheme));

        let shape = if description.is_records {
            describer::Shape::Records
        } else {
            describer::Shape::Tree
        };
        let omits = description
            .omits
            .iter()
            .map(|operation| operation.word().to_owned())
            .collect();
        describer::Description {
            title: description.title,
            summary: description.summary,
            shape,
            omits,
            manifest: description.manifest,
        }
    }
}

impl<E: Export<Provider: Authorize>> authorizer::Guest for E {
    fn authorize(
        reader: &types::Caller,
        uri: types::Uri,
        operation: authorizer::ReadOperation,
    ) -> bool {
        let reader = Caller::from_host(reader);
        let operation = match operation {
            authorizer::ReadOperation::Get => Operation::Get,
            authorizer::ReadOperation::List => Operation::List,
            authorizer::ReadOperation::Resolve => Operation::Resolve,
            authorizer::ReadOperation::Watch => Operation::Watch,
        };
        E::with(|provider| provider.authorize(&reader, &uri.into(), operation))
    }
}

impl<E: Export<Provider: Watch>> watcher::Guest for E {
    fn poll(
        reader: &types::Caller,
        scope: watcher::Scope,
        cursor: Option<Vec<u8>>,
    ) -> Result<watcher::Progress, types::Error> {
        let reader = Caller::from_host(reader);
        let scope = Scope::new(scope.root.into(), scope.recursive);
        let progress = E::with(|provider| provider.poll(&reader, &scope, cursor.as_deref()))?;

        let poll_again_ms = progress
            .poll_again
            .map(|delay| u32::try_from(delay.as_millis()).unwrap_or(u32::MAX));
        Ok(watcher::Progress {
            changes: progress.changes.into_iter().map(Into::into).collect(),
            cursor: progress.cursor,
            poll_again_ms,
        })
    }

    fn narrow(
        reader: &types::Caller,
        scope: watcher::Scope,
        changes: Vec<types::Change>,
    ) -> Result<Vec<types::Change>, types::Error> {
        let reader = Caller::from_host(reader);
        let scope = Scope::new(scope.root.into(), scope.recursive);
        let changes = changes.into_iter().map(Change::from).collect();
        let visible = E::with(|provider| provider.narrow(&reader, &scope, changes))?;

        Ok(visible.into_iter().map(Into::into).collect())
    }
}
