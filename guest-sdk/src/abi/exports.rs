//! A world for each exported interface, so that a component exports only those that it lists.

use std::time::{SystemTime, UNIX_EPOCH};

use super::Export;
use super::convert::{all, caller};
use super::types::{Caller, Change, Condition, Error, Uri};
use crate::{
    Authorize, Content, CopyTo, Delete, Describe, List, Mkdir, MoveTo, Operation, Read, Resolve,
    Scope, Watch, Write,
};

macro_rules! worlds {
    ($($module:ident $macro:tt $world:tt)*) => {$(
        pub mod $module {
            wit_bindgen::generate!({
                path: "wit",
                inline: $world,
                pub_export_macro: true,
                export_macro_name: $macro,
                with: { "alcove:provider/types@0.1.0": crate::abi::types },
                generate_all,
            });

            pub(super) use self::exports::alcove::provider::$module::*;
        }
    )*};
}

worlds! {
    reader "export_reader" "package alcove:sdk; world get { export alcove:provider/reader@0.1.0; }"
    lister "export_lister" "package alcove:sdk; world ls { export alcove:provider/lister@0.1.0; }"
    resolver "export_resolver" "package alcove:sdk; world stat { export alcove:provider/resolver@0.1.0; }"
    writer "export_writer" "package alcove:sdk; world put { export alcove:provider/writer@0.1.0; }"
    deleter "export_deleter" "package alcove:sdk; world rm { export alcove:provider/deleter@0.1.0; }"
    directory_maker "export_maker" "package alcove:sdk; world mkdir { export alcove:provider/directory-maker@0.1.0; }"
    mover "export_mover" "package alcove:sdk; world mv { export alcove:provider/mover@0.1.0; }"
    copier "export_copier" "package alcove:sdk; world cp { export alcove:provider/copier@0.1.0; }"
    describer "export_describer"
        "package alcove:sdk; world about { import alcove:provider/types@0.1.0; export alcove:provider/describer@0.1.0; }"
    authorizer "export_authorizer" "package alcove:sdk; world open { export alcove:provider/authorizer@0.1.0; }"
    watcher "export_watcher" "package alcove:sdk; world watch { export alcove:provider/watcher@0.1.0; }"
}

impl<E: Export<Provider: Read>> reader::Guest for E {
    fn read(who: &Caller, uri: Uri) -> Result<reader::Content, Error> {
        let content = E::with(|provider| provider.read(&caller(who), &uri.into()))?;
        Ok(reader::Content {
            data: content.data,
            content_type: content.content_type,
        })
    }
}

impl<E: Export<Provider: List>> lister::Guest for E {
    fn list(who: &Caller, uri: Uri) -> Result<Vec<lister::Entry>, Error> {
        let entries = E::with(|provider| provider.list(&caller(who), &uri.into()))?;
        Ok(entries
            .into_iter()
            .map(|entry| lister::Entry {
                name: entry.name,
                kind: entry.kind.into(),
            })
            .collect())
    }
}

impl<E: Export<Provider: Resolve>> resolver::Guest for E {
    fn resolve(who: &Caller, uri: Uri, follow_links: bool) -> Result<resolver::Metadata, Error> {
        let found = E::with(|provider| provider.resolve(&caller(who), &uri.into(), follow_links))?;
        let millis = |time: SystemTime| match time.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_millis() as i64,
            Err(before) => -(before.duration().as_millis() as i64),
        };
        Ok(resolver::Metadata {
            uri: found.uri.map(Into::into),
            kind: found.kind.into(),
            size: found.size,
            modified_ms: found.modified.map(millis),
            created_ms: found.created.map(millis),
            content_type: found.content_type,
            etag: found.etag,
        })
    }
}

impl<E: Export<Provider: Write>> writer::Guest for E {
    fn write(
        who: &Caller,
        uri: Uri,
        data: Vec<u8>,
        content_type: Option<String>,
        when: Condition,
    ) -> Result<(), Error> {
        let content = Content { data, content_type };
        Ok(E::with(|provider| {
            provider.write(&caller(who), &uri.into(), content, when.into())
        })?)
    }
}

impl<E: Export<Provider: Delete>> deleter::Guest for E {
    fn delete(who: &Caller, uri: Uri, recursive: bool) -> Result<(), Error> {
        Ok(E::with(|provider| {
            provider.delete(&caller(who), &uri.into(), recursive)
        })?)
    }
}

impl<E: Export<Provider: Mkdir>> directory_maker::Guest for E {
    fn mkdir(who: &Caller, uri: Uri) -> Result<(), Error> {
        Ok(E::with(|provider| {
            provider.mkdir(&caller(who), &uri.into())
        })?)
    }
}

impl<E: Export<Provider: MoveTo>> mover::Guest for E {
    fn rename(who: &Caller, from: Uri, to: Uri, fail_if_exists: bool) -> Result<(), Error> {
        Ok(E::with(|provider| {
            provider.move_to(&caller(who), &from.into(), &to.into(), fail_if_exists)
        })?)
    }
}

impl<E: Export<Provider: CopyTo>> copier::Guest for E {
    fn copy(who: &Caller, from: Uri, to: Uri, fail_if_exists: bool) -> Result<(), Error> {
        Ok(E::with(|provider| {
            provider.copy_to(&caller(who), &from.into(), &to.into(), fail_if_exists)
        })?)
    }
}

impl<E: Export<Provider: Describe>> describer::Guest for E {
    fn describe(scheme: String) -> describer::Description {
        let given = E::with(|provider| provider.describe(&scheme));
        describer::Description {
            title: given.title,
            summary: given.summary,
            shape: if given.is_records {
                describer::Shape::Records
            } else {
                describer::Shape::Tree
            },
            omits: given
                .omits
                .iter()
                .map(|operation| operation.word().to_owned())
                .collect(),
            manifest: given.manifest,
        }
    }
}

impl<E: Export<Provider: Authorize>> authorizer::Guest for E {
    fn authorize(who: &Caller, uri: Uri, operation: authorizer::ReadOperation) -> bool {
        let operation = match operation {
            authorizer::ReadOperation::Get => Operation::Get,
            authorizer::ReadOperation::List => Operation::List,
            authorizer::ReadOperation::Resolve => Operation::Resolve,
            authorizer::ReadOperation::Watch => Operation::Watch,
        };
        E::with(|provider| provider.authorize(&caller(who), &uri.into(), operation))
    }
}

impl<E: Export<Provider: Watch>> watcher::Guest for E {
    fn poll(
        who: &Caller,
        scope: watcher::Scope,
        cursor: Option<Vec<u8>>,
    ) -> Result<watcher::Progress, Error> {
        let scope = Scope::new(scope.root.into(), scope.recursive);
        let progress = E::with(|provider| provider.poll(&caller(who), &scope, cursor.as_deref()))?;
        let poll_again_ms = progress
            .poll_again
            .map(|wait| wait.as_millis().try_into().unwrap_or(u32::MAX));
        Ok(watcher::Progress {
            changes: all(progress.changes),
            cursor: progress.cursor,
            poll_again_ms,
        })
    }

    fn narrow(
        who: &Caller,
        scope: watcher::Scope,
        changes: Vec<Change>,
    ) -> Result<Vec<Change>, Error> {
        let scope = Scope::new(scope.root.into(), scope.recursive);
        Ok(all(E::with(|provider| {
            provider.narrow(&caller(who), &scope, all(changes))
        })?))
    }
}
