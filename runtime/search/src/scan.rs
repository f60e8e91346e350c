//! The steps that search the text of a tree on the daemon's own disk, with no call for each file.
//!
//! One step goes down through as many folders as fit in its turn. At the first thing that it cannot
//! do on the spot it stops, and leaves that and all that comes after it to other steps. So the
//! results keep their order, and other threads find work to take.

use std::io::Read;
use std::sync::Arc;

use alcove_core::resource::{DiskFile, DiskFolder, Result, Uri};
use alcove_core::sync::{ConnectionBudget, Reserved};
use grep_searcher::Searcher;
use rustix::buffer::spare_capacity;
use tokio::sync::oneshot;

use crate::entries::{Entry, Selection};
use crate::files::{LargeFile, MAX_GROUP, Origin, SmallFiles, weight_of_group};
use crate::folder::Folder;
use crate::lines::{HEAD_BYTES, LineSearch, Progress, begins_as_binary, searcher_for};
use crate::step::{Output, Plan, Work};

/// The largest file that is read whole.
const MAX_WHOLE_BYTES: u64 = 4 << 20;

/// The most levels that one step goes down. Each holds a descriptor.
const MAX_LEVELS: usize = 8;

/// The most subfolders that are left in one group. With a step for each, a tree of small folders
/// would spend a tenth of its time passing from thread to thread.
const MAX_FOLDER_GROUP: usize = 16;

/// Searches below `folder`, and returns `None` if it must be listed in the ordinary way.
pub(crate) async fn scan_folder(folder: &Folder, plan: &Arc<Plan>) -> Option<Output> {
    let top = folder.clone();
    scan(plan, folder.uri(), move |scanner, disk| {
        let entries = scanner.list(disk)?;
        scanner.search_folder(top, disk, entries, MAX_LEVELS);
        Some(())
    })
    .await
}

/// Some files of one folder, which a scan has listed and left unread.
pub(crate) struct ListedFiles {
    folder: Uri,
    names: Arc<[String]>,
}

impl ListedFiles {
    pub async fn search(self, plan: &Arc<Plan>) -> Result<Output> {
        let folder = self.folder.clone();
        let names = self.names.clone();
        let scanning = scan(plan, &self.folder, move |scanner, disk| {
            scanner.search_files(&folder, disk, &names);
            Some(())
        });
        if let Some(output) = scanning.await {
            return Ok(output);
        }

        let mut output = Output::default();
        for name in self.names.iter() {
            let uri = self.folder.child(name, plan.shape);
            LargeFile::new(uri, Origin::Listing).leave_to(&mut output);
        }
        Ok(output)
    }
}

/// Some subfolders of one folder, which a scan has listed and not entered.
pub(crate) struct ListedFolders {
    parent: Folder,
    names: Arc<[String]>,
}

impl ListedFolders {
    pub async fn search(self, plan: &Arc<Plan>) -> Result<Output> {
        let parent = self.parent.clone();
        let names = self.names.clone();
        let scanning = scan(plan, self.parent.uri(), move |scanner, disk| {
            // The first is always entered, so that every step gets somewhere.
            let (first, rest) = names.split_first()?;
            scanner.search_subfolder(&parent, disk, first, MAX_LEVELS);
            scanner.search_subfolders(&parent, disk, rest, MAX_LEVELS);
            Some(())
        });
        if let Some(output) = scanning.await {
            return Ok(output);
        }

        let mut output = Output::default();
        for name in self.names.iter() {
            self.parent.subfolder(name, plan).leave_to(&mut output);
        }
        Ok(output)
    }
}

/// Waits for this person's turn, and then runs `work` with `folder` open. Returns `None` if the
/// tree does not lend that folder, or if `work` gives up.
async fn scan(
    plan: &Arc<Plan>,
    folder: &Uri,
    work: impl FnOnce(&mut Scanner, &dyn DiskFolder) -> Option<()> + Send + 'static,
) -> Option<Output> {
    let permit = plan.shared.bounds.take_thread().await;
    let (sender, receiver) = oneshot::channel();
    let for_thread = plan.clone();

    let on_thread = move |disk: Box<dyn DiskFolder>| {
        let _permit = permit;
        let mut scanner = Scanner::new(&for_thread);
        if work(&mut scanner, &*disk).is_some() {
            let _unless_cancelled = sender.send(scanner.output);
        }
        scanner.bytes_read
    };
    plan.shared.tree.scan(folder, Box::new(on_thread)).await;
    receiver.await.ok()
}

/// One step, on its thread.
struct Scanner<'a> {
    plan: &'a Plan,
    searcher: Searcher,
    /// Each file is read into this in turn.
    buffer: Reserved<Vec<u8>>,
    bytes_read: usize,
    output: Output,
}

/// What reading a file has come to.
enum Reading {
    /// All of it is in the buffer.
    Whole,
    Binary,
}

impl<'a> Scanner<'a> {
    fn new(plan: &'a Plan) -> Self {
        let mut output = Output::default();
        output.begin_turn();
        Self {
            plan,
            searcher: searcher_for(&plan.shared.query),
            buffer: Reserved::default(),
            bytes_read: 0,
            output,
        }
    }

    fn budget(&self) -> &'a ConnectionBudget {
        &self.plan.shared.bounds.budget
    }

    fn must_stop(&self) -> bool {
        self.output.has_work_left() || self.output.must_pause(self.plan)
    }

    fn list(&self, disk: &dyn DiskFolder) -> Option<Reserved<Vec<Entry>>> {
        let max_entries = self.plan.shared.bounds.max_entries;
        let mut entries = Vec::new();
        let mut reservation = self.budget().batch();
        disk.list(&mut |name, kind| {
            let entry = Entry::plain(name.to_owned(), kind);
            reservation.add(entry.weight()).ok()?;
            entries.push(entry);
            (entries.len() <= max_entries).then_some(())
        })?;
        Some(Reserved {
            value: entries,
            reservation: reservation.finish().ok()?,
        })
    }

    fn search_folder(
        &mut self,
        mut folder: Folder,
        disk: &dyn DiskFolder,
        entries: Reserved<Vec<Entry>>,
        levels: usize,
    ) {
        if folder.finds_rules_to_read(self.plan, &entries.value) {
            return folder.leave_to(&mut self.output);
        }

        let selection = Selection::of(&folder, entries.value, self.plan, &mut self.output);
        let names: Vec<_> = selection.files.into_iter().map(|it| it.name).collect();
        self.search_files(folder.uri(), disk, &names);
        self.search_subfolders(&folder, disk, &selection.subfolders, levels);
    }

    fn search_subfolders(
        &mut self,
        parent: &Folder,
        disk: &dyn DiskFolder,
        names: &[String],
        levels: usize,
    ) {
        let mut names = names.iter();
        while !self.must_stop()
            && let Some(name) = names.next()
        {
            self.search_subfolder(parent, disk, name, levels);
        }

        for names in names.as_slice().chunks(MAX_FOLDER_GROUP) {
            let weight = weight_of_group(parent.uri(), names);
            let folders = ListedFolders {
                parent: parent.clone(),
                names: names.into(),
            };
            self.output
                .follow_with(Work::ListedFolders(folders), weight);
        }
    }

    fn search_subfolder(
        &mut self,
        parent: &Folder,
        disk: &dyn DiskFolder,
        name: &str,
        levels: usize,
    ) {
        let subfolder = parent.subfolder(name, self.plan);
        if levels > 0
            && !subfolder.is_too_deep()
            && let Some(disk) = disk.enter(name)
            && let Some(entries) = self.list(&*disk)
        {
            self.search_folder(subfolder, &*disk, entries, levels - 1);
        } else {
            subfolder.leave_to(&mut self.output);
        }
    }

    fn search_files(&mut self, folder: &Uri, disk: &dyn DiskFolder, names: &[String]) {
        let mut names = names.iter();
        // The first file is always read, so that every step gets somewhere.
        for name in names.by_ref() {
            let uri = folder.child(name, self.plan.shape);
            match disk.open(name).and_then(|file| self.read(file)) {
                Some(Reading::Whole) => self.search_buffer(uri),
                Some(Reading::Binary) => self.output.totals.binary += 1,
                None => LargeFile::new(uri, Origin::Listing).leave_to(&mut self.output),
            }
            if self.must_stop() {
                break;
            }
        }

        for names in names.as_slice().chunks(MAX_GROUP) {
            let weight = weight_of_group(folder, names);
            let files = ListedFiles {
                folder: folder.clone(),
                names: names.into(),
            };
            self.output.follow_with(Work::ListedFiles(files), weight);
        }
    }

    /// Returns `None` for a file that is large, or whose size is not what it was said to be.
    fn read(&mut self, opened: DiskFile) -> Option<Reading> {
        self.buffer.value.clear();
        if opened.size >= HEAD_BYTES as u64 && !self.plan.target.include_binary {
            self.read_head(&opened)?;
            if begins_as_binary(&self.buffer.value) {
                return Some(Reading::Binary);
            }
        }
        if opened.size > MAX_WHOLE_BYTES {
            return None;
        }

        // The extra byte shows whether the file has grown. A read that stops short of it, at just
        // the size, has found the end, which saves a system call.
        let size = opened.size as usize;
        self.make_room(size + 1)?;
        let buffer = &mut self.buffer.value;
        loop {
            let count = rustix::io::read(&opened.file, spare_capacity(buffer)).ok()?;
            self.bytes_read += count;
            if count == 0 || buffer.len() >= size {
                return (buffer.len() == size).then_some(Reading::Whole);
            }
        }
    }

    /// Reads as much of the file as tells whether it is binary.
    fn read_head(&mut self, opened: &DiskFile) -> Option<()> {
        self.make_room(HEAD_BYTES)?;
        let mut head = (&opened.file).take(HEAD_BYTES as u64);
        self.bytes_read += head.read_to_end(&mut self.buffer.value).ok()?;
        Some(())
    }

    /// Makes the buffer able to hold `length` bytes, if the budget allows.
    fn make_room(&mut self, length: usize) -> Option<()> {
        let budget = self.budget();
        let Reserved {
            value: buffer,
            reservation,
        } = &mut self.buffer;
        if length > buffer.capacity() {
            let capacity = length.max(HEAD_BYTES);
            reservation.merge(budget.try_reserve(capacity - buffer.capacity()).ok()?);
            buffer.reserve_exact(capacity - buffer.len());
        }
        Some(())
    }

    fn search_buffer(&mut self, uri: Uri) {
        let content = std::mem::take(&mut self.buffer.value);
        let mut lines = LineSearch::of_whole(uri, content);
        match lines.run(self.plan, &mut self.searcher, &mut self.output) {
            Ok(Progress::Paused) => {
                let paused = Reserved {
                    value: lines,
                    reservation: std::mem::take(&mut self.buffer.reservation),
                };
                return SmallFiles::of_one(paused).leave_to(&mut self.output);
            }
            Ok(_) => {}
            Err(error) => self.output.add_error(lines.uri().clone(), error),
        }
        self.buffer.value = lines.into_buffer();
    }
}
