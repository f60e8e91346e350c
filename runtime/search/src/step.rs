//! One bounded piece of a search's work, and what comes of it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alcove_core::resource::{Error, Filter, Result, Shape, Uri};
use alcove_core::sync::{Reservation, blocking};
use tokio_util::sync::CancellationToken;

use crate::batch::{Found, Problem, Totals};
use crate::files::{LargeFile, SmallFiles};
use crate::folder::Folder;
use crate::pattern::Pattern;
use crate::query::{Query, Target};
use crate::root::Candidates;
use crate::scan::{ListedFiles, ListedFolders};
use crate::tree::{Bounds, Tree};

/// A step that has found this many bytes of results leaves the rest of its work to another.
const MAX_OUTPUT_BYTES: usize = 256 * 1024;

/// A step that has matched for this long leaves the rest too, so that others get the thread.
const TURN: Duration = Duration::from_millis(5);

/// What all steps of one search share.
pub(crate) struct Shared {
    pub tree: Arc<dyn Tree>,
    pub bounds: Bounds,
    pub query: Query,
    pub pattern: Pattern,
    /// It is cancelled when the search ends, so that a thread stops at its next piece.
    pub ended: CancellationToken,
}

impl Shared {
    pub fn is_cancelled(&self) -> bool {
        self.ended.is_cancelled()
    }
}

/// Waits for this person's turn, and then runs `work` on a thread.
pub(crate) async fn on_thread<T: Send + 'static>(
    bounds: &Bounds,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let permit = bounds.take_thread().await;
    blocking(move || {
        // The thread holds the permit, since it runs on even if this future is dropped.
        let _permit = permit;
        work()
    })
    .await
}

/// What all steps below one root share.
pub(crate) struct Plan {
    pub shared: Arc<Shared>,
    pub target: Arc<Target>,
    pub filter: Arc<Filter>,
    pub root: Uri,
    pub shape: Shape,
    /// Whether its folders are offered to a [scan](crate::scan) first.
    pub scans: bool,
}

pub(crate) struct Step {
    pub plan: Arc<Plan>,
    pub work: Work,
    /// It pays for the names in this step, and in the others that came of the same listing.
    pub reservation: Arc<Reservation>,
}

pub(crate) enum Work {
    Folder(Folder),
    Candidates(Box<Candidates>),
    ListedFiles(ListedFiles),
    ListedFolders(ListedFolders),
    SmallFiles(SmallFiles),
    LargeFile(Box<LargeFile>),
}

/// What a step has found, and the work that comes after it.
#[derive(Default)]
pub(crate) struct Output {
    pub results: VecDeque<Found>,
    pub problems: Vec<Problem>,
    pub totals: Totals,
    /// The bytes that the results and the problems take.
    pub weight: usize,
    pub reservation: Reservation,
    /// The errors that have yet to be made into problems.
    errors: Vec<(Uri, Error)>,
    next: Vec<Work>,
    /// The bytes that the work in `next` takes.
    next_weight: usize,
    /// When the step must give its thread back.
    turn_end: Option<Instant>,
}

impl Output {
    pub fn add(&mut self, found: Found) {
        self.weight += found.weight();
        // The lines of one file share its URI.
        let last = self.results.back();
        if last.is_some_and(|last| Arc::ptr_eq(&last.resource, &found.resource)) {
            self.weight -= found.resource.len();
        }
        self.results.push_back(found);
    }

    pub fn add_error(&mut self, uri: Uri, error: Error) {
        self.errors.push((uri, error));
    }

    /// Takes over the errors of an output that has nothing else.
    pub fn take_errors_of(&mut self, earlier: Self) {
        self.errors.splice(..0, earlier.errors);
    }

    /// Adds work whose names take `weight` bytes.
    pub fn follow_with(&mut self, work: Work, weight: usize) {
        self.next.push(work);
        self.next_weight += size_of::<Step>() + weight;
    }

    pub fn has_work_left(&self) -> bool {
        !self.next.is_empty()
    }

    /// Notes that the step has just got a thread.
    pub fn begin_turn(&mut self) {
        self.turn_end = Some(Instant::now() + TURN);
    }

    pub fn must_pause(&self, plan: &Plan) -> bool {
        self.weight >= MAX_OUTPUT_BYTES
            || self.turn_end.is_some_and(|end| Instant::now() >= end)
            || plan.shared.is_cancelled()
    }

    pub fn is_empty(&self) -> bool {
        self.results.is_empty() && self.problems.is_empty()
    }

    /// Reports the errors, and pays for what is held. Returns the steps that come next, in order.
    pub async fn complete(&mut self, plan: &Arc<Plan>) -> Result<Vec<Step>> {
        for (uri, error) in std::mem::take(&mut self.errors) {
            plan.shared.tree.check_usable(&error).await?;
            let problem = Problem::new(&uri, &error);
            self.totals.problems += 1;
            self.weight += problem.weight();
            self.problems.push(problem);
        }

        let budget = &plan.shared.bounds.budget;
        self.reservation = budget.reserve(self.weight).await?;
        let reservation = Arc::new(budget.reserve(self.next_weight).await?);
        let steps = self.next.drain(..).map(|work| Step {
            plan: plan.clone(),
            work,
            reservation: reservation.clone(),
        });
        Ok(steps.collect())
    }
}

impl Step {
    /// Does the work. An error ends the whole search, whereas a problem is in the output.
    pub async fn run(self) -> Result<(Output, Vec<Step>)> {
        let plan = &self.plan;
        let mut output = match self.work {
            Work::Folder(folder) => folder.search(plan).await?,
            Work::Candidates(candidates) => candidates.search(plan).await?,
            Work::ListedFiles(files) => files.search(plan).await?,
            Work::ListedFolders(folders) => folders.search(plan).await?,
            Work::SmallFiles(files) => files.search(plan).await?,
            Work::LargeFile(file) => file.search(plan).await?,
        };
        drop(self.reservation);
        let next = output.complete(plan).await?;
        Ok((output, next))
    }
}
