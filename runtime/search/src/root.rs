//! The first work on a root: finding out what it is, and whether its provider can search it.

use std::collections::HashSet;
use std::sync::Arc;

use alcove_core::resource::{
    Error, ErrorKind, Kind, Metadata, Page, PageRequest, Reason, Result, SearchRequest,
};
use alcove_core::sync::{Reservation, Reserved};

use crate::entries::Entry;
use crate::files::{LargeFile, Origin};
use crate::folder::Folder;
use crate::gitignore::IgnoreRules;
use crate::query::TargetKind;
use crate::step::{Output, Plan, Work, on_thread};

/// The number of candidates that a provider is asked for at a time.
const CANDIDATES_PER_PAGE: usize = 256;

/// What a path costs in the set of those that have been seen, besides its bytes.
const SEEN_OVERHEAD: usize = 64;

/// Returns the first work below `plan.root`. It fails if the caller cannot reach the root.
pub(crate) async fn open(plan: &Arc<Plan>) -> Result<Output> {
    let mut output = Output::default();
    let root = plan.root.clone();
    let metadata = describe(plan).await?;
    let is_text = plan.target.kind == TargetKind::FileText;

    match (metadata.kind, is_text) {
        (Kind::Directory, true) if !plan.target.include_ignored => {
            output.follow_with(Work::Candidates(Box::default()), 0);
        }
        (Kind::Directory, _) => walk(plan, &mut output).await,
        (_, true) => LargeFile::new(root, Origin::Caller).leave_to(&mut output),
        (_, false) => {
            let name = root.names().last().unwrap_or_default();
            let entry = Entry {
                size: metadata.size,
                ..Entry::plain(String::from_utf8_lossy(name).into_owned(), Kind::File)
            };
            if plan.shared.pattern.matches_name(&entry.name, name) {
                entry.report(plan, root, &mut output);
            }
        }
    }
    Ok(output)
}

/// A scheme may lack resolve, and a grant may leave it out. What can be listed is then a folder.
async fn describe(plan: &Plan) -> Result<Metadata> {
    let tree = &plan.shared.tree;
    let root = &plan.root;
    let refusal = match tree.resolve(root).await {
        Err(error) if error.is(ErrorKind::Unsupported) || error.is(ErrorKind::Denied) => error,
        outcome => return outcome,
    };

    if tree.list_page(root, None).await.is_ok() {
        return Ok(Metadata::new(root.to_string(), Kind::Directory));
    }
    match tree.open(root).await {
        Ok(_) => Ok(Metadata::new(root.to_string(), Kind::File)),
        Err(error) if refusal.is(ErrorKind::Unsupported) => Err(error),
        Err(_) => Err(refusal),
    }
}

async fn walk(plan: &Plan, output: &mut Output) {
    let mut rules = IgnoreRules::default();
    if !plan.target.include_ignored {
        rules = IgnoreRules::above_root(plan, output).await;
    }
    Folder::root(plan.root.clone(), rules).leave_to(output);
}

/// The next page of the files that a provider's own search names.
///
/// Each is read and matched as any other file is. So a provider can make a search miss something,
/// but it cannot make one show anything that a read would not.
#[derive(Default)]
pub(crate) struct Candidates {
    cursor: Option<String>,
    seen: HashSet<String>,
    reservation: Reservation,
}

impl Candidates {
    pub async fn search(mut self: Box<Self>, plan: &Arc<Plan>) -> Result<Output> {
        let mut output = Output::default();
        let is_first = self.cursor.is_none();
        let page = match self.next_page(plan).await {
            Ok(page) => page,
            Err(error) => {
                if is_first && error.is(ErrorKind::Unsupported) {
                    walk(plan, &mut output).await;
                } else if is_first {
                    return Err(error);
                } else {
                    output.add_error(plan.root.clone(), error);
                }
                return Ok(output);
            }
        };

        let for_thread = plan.clone();
        on_thread(&plan.shared.bounds, move || {
            self.plan_reading(&for_thread, page.value, &mut output);
            Ok(output)
        })
        .await
    }

    async fn next_page(&mut self, plan: &Plan) -> Result<Reserved<Page>> {
        let shared = &plan.shared;
        if self.seen.len() > shared.bounds.max_entries {
            let limit = shared.bounds.max_entries;
            let message = format!("its search names more than {limit} files (limits.file_entries)");
            return Err(Error::failed(message).with_reason(Reason::TooLarge));
        }

        let request = SearchRequest {
            query: shared.pattern.for_provider.clone(),
            page: PageRequest {
                cursor: self.cursor.take(),
                limit: CANDIDATES_PER_PAGE,
            },
        };
        let page = shared.tree.candidates(&plan.root, request).await?;
        let paths = page.value.entries.iter();
        let weight = paths.map(|entry| entry.name.len() + SEEN_OVERHEAD).sum();
        let reservation = shared.bounds.budget.reserve(weight).await?;
        self.reservation.merge(reservation);
        Ok(page)
    }

    fn plan_reading(mut self: Box<Self>, plan: &Plan, page: Page, output: &mut Output) {
        for entry in page.entries {
            let path = entry.name.as_bytes();
            let is_wanted = plan.filter.includes(path) && !plan.filter.excludes(path);
            let uri = plan.root.child(&entry.name, plan.shape);
            if is_wanted && self.seen.insert(entry.name) {
                LargeFile::new(uri, Origin::Provider).leave_to(output);
            }
        }

        if let Some(cursor) = page.next {
            let weight = cursor.len();
            self.cursor = Some(cursor);
            output.follow_with(Work::Candidates(self), weight);
        }
    }
}
