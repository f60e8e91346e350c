//! The exported interfaces, each of which forwards to one of the SDK's traits.

use super::{Export, types};
use crate::search::{Query, Search};
use crate::{
    Authorize, Caller, Change, Content, CopyTo, Delete, Describe, List, Mkdir, MoveTo, Operation,
    Read, Resolve, Scope, Uri, Watch, Write,
};

/// Gives the bindings of each exported interface a short path.
macro_rules! interfaces {
    ($($module:ident),*) => {$(
        pub(super) use super::generated::$module::exports::alcove::provider::$module;
    )*};
}

interfaces!(
    attribute_keeper,
    authorizer,
    copier,
    deleter,
    describer,
    directory_maker,
    lister,
    mover,
    page_lister,
    range_reader,
    reader,
    resolver,
    searcher,
    space_reporter,
    stream_writer,
    watcher,
    writer
);

impl<E: Export<Provider: Read>> reader::Guest for E {
    fn read(caller: &types::Caller, uri: types::Uri) -> Result<reader::Content, types::Error> {
        let caller = Caller::from_host(caller);
        let content = E::serve(|provider| provider.read(&caller, &uri.into()))?;

        Ok(reader::Content {
            data: content.data,
            content_type: content.content_type,
        })
    }
}

impl<E: Export<Provider: List>> lister::Guest for E {
    fn list(caller: &types::Caller, uri: types::Uri) -> Result<Vec<lister::Entry>, types::Error> {
        let caller = Caller::from_host(caller);
        let entries = E::serve(|provider| provider.list(&caller, &uri.into()))?;

        let entries = entries.into_iter().map(|entry| lister::Entry {
            name: entry.name,
            kind: entry.kind.into(),
        });
        Ok(entries.collect())
    }
}

impl<E: Export<Provider: Search>> searcher::Guest for E {
    fn search(
        caller: &types::Caller,
        root: types::Uri,
        query: searcher::Query,
        cursor: Option<String>,
        limit: u32,
    ) -> Result<searcher::Candidates, types::Error> {
        let caller = Caller::from_host(caller);
        let query = Query {
            text: query.text,
            match_case: query.match_case,
            whole_word: query.whole_word,
            is_regex: query.is_regex,
            cursor,
            limit: limit as usize,
        };
        let found = E::serve(|provider| provider.search(&caller, &root.into(), &query))?;

        Ok(searcher::Candidates {
            paths: found.paths,
            next: found.next,
        })
    }
}

impl<E: Export<Provider: Resolve>> resolver::Guest for E {
    fn resolve(
        caller: &types::Caller,
        uri: types::Uri,
        follow_links: bool,
    ) -> Result<resolver::Metadata, types::Error> {
        let caller = Caller::from_host(caller);
        let metadata = E::serve(|provider| provider.resolve(&caller, &uri.into(), follow_links))?;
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
        E::serve(|provider| provider.write(&caller, &uri.into(), content, condition.into()))?;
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
        E::serve(|provider| provider.delete(&caller, &uri.into(), recursive))?;
        Ok(())
    }
}

impl<E: Export<Provider: Mkdir>> directory_maker::Guest for E {
    fn mkdir(caller: &types::Caller, uri: types::Uri) -> Result<(), types::Error> {
        let caller = Caller::from_host(caller);
        E::serve(|provider| provider.mkdir(&caller, &uri.into()))?;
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
        E::serve(|provider| provider.move_to(&caller, &source, &destination, fail_if_exists))?;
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
        E::serve(|provider| provider.copy_to(&caller, &source, &destination, fail_if_exists))?;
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
        let progress = E::serve(|provider| provider.poll(&reader, &scope, cursor.as_deref()))?;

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
        let visible = E::serve(|provider| provider.narrow(&reader, &scope, changes))?;

        Ok(visible.into_iter().map(Into::into).collect())
    }
}
