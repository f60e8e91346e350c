//! The step that lists one folder, reads its rules, and plans the work on its entries.

use std::sync::Arc;

use alcove_core::resource::{Error, Reason, Result, Uri};
use alcove_core::sync::Reserved;

use crate::entries::{Entry, Selection};
use crate::files::{LargeFile, MAX_SMALL_BYTES, Origin, SmallFiles};
use crate::gitignore::{GIT_FOLDER, IGNORE_FILE, IgnoreRules};
use crate::query::TargetKind;
use crate::scan::scan_folder;
use crate::step::{Output, Plan, Work, on_thread};

/// The most levels below a root. A provider's tree may have no end.
const MAX_DEPTH: usize = 512;

/// So many entries are judged without a thread, if that takes no pattern.
const MAX_INLINE_ENTRIES: usize = 256;

/// A folder that is yet to be listed.
#[derive(Clone)]
pub(crate) struct Folder {
    uri: Uri,
    depth: usize,
    /// The rules of the folders above it, and its own once those have been read.
    rules: IgnoreRules,
    /// It is `None` until a listing has shown them.
    rule_files: Option<RuleFiles>,
}

/// The files of rules that a folder has, and that are yet to be read.
#[derive(Clone, Copy, Default)]
struct RuleFiles {
    is_repository: bool,
    has_gitignore: bool,
}

impl Folder {
    pub fn root(uri: Uri, rules: IgnoreRules) -> Self {
        Self {
            uri,
            depth: 0,
            rules,
            rule_files: None,
        }
    }

    pub fn subfolder(&self, name: &str, plan: &Plan) -> Self {
        Self {
            uri: self.uri.child(name, plan.shape),
            depth: self.depth + 1,
            rules: self.rules.clone(),
            rule_files: None,
        }
    }

    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    pub fn rules(&self) -> &IgnoreRules {
        &self.rules
    }

    pub fn is_too_deep(&self) -> bool {
        self.depth > MAX_DEPTH
    }

    pub fn leave_to(self, output: &mut Output) {
        let weight = self.uri.length_of_names();
        output.follow_with(Work::Folder(self), weight);
    }

    /// A root that cannot be listed fails the search, as it would a listing.
    pub async fn search(mut self, plan: &Arc<Plan>) -> Result<Output> {
        let mut output = Output::default();
        self.read_rules(plan, &mut output).await;
        if plan.scans
            && !self.is_too_deep()
            && let Some(mut scanned) = scan_folder(&self, plan).await
        {
            scanned.take_errors_of(output);
            return Ok(scanned);
        }

        let entries = match self.list(plan).await {
            Ok(entries) => entries,
            Err(error) if self.depth == 0 => return Err(error),
            Err(error) => {
                output.add_error(self.uri, error);
                return Ok(output);
            }
        };
        if self.finds_rules_to_read(plan, &entries.value) {
            self.read_rules(plan, &mut output).await;
        }

        if self.is_quick_to_judge(plan, entries.value.len()) {
            return Ok(self.judge(plan, entries, output));
        }
        let for_thread = plan.clone();
        let judging = move || Ok(self.judge(&for_thread, entries, output));
        on_thread(&plan.shared.bounds, judging).await
    }

    async fn list(&self, plan: &Plan) -> Result<Reserved<Vec<Entry>>> {
        if self.is_too_deep() {
            let message = format!("it is more than {MAX_DEPTH} directories deep");
            return Err(Error::invalid(message));
        }

        let bounds = &plan.shared.bounds;
        let mut entries = Reserved::<Vec<Entry>>::default();
        let mut cursor = None;
        loop {
            let page = plan.shared.tree.list_page(&self.uri, cursor).await?;
            let listed: Vec<_> = page.value.entries.into_iter().map(Entry::from).collect();
            let weight = listed.iter().map(Entry::weight).sum();
            let reservation = bounds.budget.reserve(weight).await?;
            entries.reservation.merge(reservation);
            entries.value.extend(listed);

            if entries.value.len() > bounds.max_entries {
                let limit = bounds.max_entries;
                let message = format!("it has more than {limit} entries (limits.file_entries)");
                return Err(Error::failed(message).with_reason(Reason::TooLarge));
            }
            cursor = page.value.next;
            if cursor.is_none() {
                return Ok(entries);
            }
        }
    }

    /// Notes which files of rules are among its entries, and returns whether there are any to read.
    pub fn finds_rules_to_read(&mut self, plan: &Plan, entries: &[Entry]) -> bool {
        if plan.target.include_ignored || self.rule_files.is_some() {
            return false;
        }
        let named = |name| entries.iter().find(|entry| entry.name == name);
        let found = self.rule_files.insert(RuleFiles {
            is_repository: named(GIT_FOLDER).is_some(),
            // Git does not follow a link of this name either.
            has_gitignore: named(IGNORE_FILE).is_some_and(Entry::is_file),
        });
        found.is_repository || found.has_gitignore
    }

    /// Adds the rules that have been found in the folder to those from above.
    async fn read_rules(&mut self, plan: &Plan, output: &mut Output) {
        let Some(files) = self.rule_files.as_mut().map(std::mem::take) else {
            return;
        };
        if files.is_repository {
            self.rules.enter_repository(plan, &self.uri, output).await;
        }
        if files.has_gitignore {
            self.rules.add_gitignore(plan, &self.uri, output).await;
        }
    }

    fn is_quick_to_judge(&self, plan: &Plan, count: usize) -> bool {
        let target = &plan.target;
        count <= MAX_INLINE_ENTRIES
            && target.kind == TargetKind::FileText
            && target.includes.is_empty()
            && target.excludes.is_empty()
            && self.rules.is_empty()
    }

    fn judge(self, plan: &Plan, entries: Reserved<Vec<Entry>>, mut output: Output) -> Output {
        let selection = Selection::of(&self, entries.value, plan, &mut output);

        let mut group = SmallFiles::new(&self.uri);
        for file in selection.files {
            self.plan_reading(plan, file, &mut group, &mut output);
        }
        group.leave_to(&mut output);

        for name in selection.subfolders {
            self.subfolder(&name, plan).leave_to(&mut output);
        }
        output
    }

    /// Adds a small file to `group`, and makes any other file a step of its own.
    fn plan_reading(&self, plan: &Plan, entry: Entry, group: &mut SmallFiles, output: &mut Output) {
        let small_size = entry.size.filter(|&size| size <= MAX_SMALL_BYTES);
        if small_size.is_none() || group.is_full() {
            std::mem::replace(group, SmallFiles::new(&self.uri)).leave_to(output);
        }

        if let Some(size) = small_size {
            return group.add(entry.name, size);
        }
        let uri = self.uri.child(&entry.name, plan.shape);
        LargeFile::new(uri, Origin::Listing).leave_to(output);
    }
}
