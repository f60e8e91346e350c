//! The fairness cases. In each, one user (the hog) loads the daemon while another (the bystander)
//! makes small calls, which must not be held up.
//!
//! The soak test and the benchmark run the same cases, and differ in which targets they set.

mod backlog;
mod bystander;
mod frames;
mod home_jobs;
mod idle_watches;
mod large_reads;
mod ledger;
mod refusals;
mod slow_reads;
mod stalled_transfers;
mod threads;
pub mod users;
mod withheld_watches;

use clap::{Args, ValueEnum};

use crate::Result;
use crate::report::Figure::Seconds;
use crate::report::{Table, Target};
use crate::test_dir::Build;

// The arguments for the fairness cases, which `bench` and `soak` both take.
#[derive(Args)]
#[group(id = "fairness")]
pub struct Options {
    /// The cases of `fairness` to run [default: all of them]
    #[arg(long = "case", value_name = "CASE", value_delimiter = ',')]
    cases: Vec<Case>,
}

/// A subsection of `fairness`. A variant's doc comment is printed as its help and its heading.
#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// Six sockets each announce a large frame, and go quiet
    QuietFrames,
    /// A steady upload at 125 kB/s
    SlowUpload,
    /// 600 resolves wait on a long copy's destination
    WaitingResolves,
    /// Thousands of watches are released at once
    ReleasedWatches,
    /// One person idles with 100 watches on a large Home
    IdleWatches,
    /// One person starts 40 copies in a Home
    HomeCopies,
    /// One person moves 30,000 files in a Home
    HomeMove,
    /// One person queues 250 slow reads on a single instance
    SlowReads,
    /// One person queues 250 slow reads on a pool of instances
    SlowReadsPool,
    /// One person queues 250 slow reads, and hangs up
    AbandonedReads,
    /// Six people each read their own 50 MiB file in a Home
    LargeReads,
    /// A person loses their grant while they hold 64 watches on a busy tree
    WithheldWatches,
    /// One person holds 200 stalled downloads and uploads
    StalledTransfers,
}

/// The command that runs the cases, which decides their targets.
#[derive(Clone, Copy)]
pub enum Mode {
    /// Times have targets, as well as order, counts and memory.
    Bench,
    /// Only order, counts and memory have targets, because the machine may be slow and busy.
    Soak,
}

/// What every case is given.
struct Context<'a> {
    build: &'a Build,
    mode: Mode,
}

impl Context<'_> {
    /// Returns a target of at most `seconds` in the benchmark, and no target in the soak test.
    fn time_target(&self, seconds: f64) -> Target {
        match self.mode {
            Mode::Bench => Target::AtMost(Seconds(seconds)),
            Mode::Soak => Target::None,
        }
    }
}

/// Runs the chosen cases, each as a subsection of `table`.
pub fn run(build: &Build, mode: Mode, options: &Options, table: &mut Table) -> Result {
    let context = &Context { build, mode };
    table.run_subsections(&options.cases, |case, table| match case {
        Case::QuietFrames => frames::quiet(context, table),
        Case::SlowUpload => frames::slow_upload(context, table),
        Case::WaitingResolves => threads::waiting_resolves(context, table),
        Case::ReleasedWatches => threads::released_watches(context, table),
        Case::IdleWatches => idle_watches::run(context, table),
        Case::HomeCopies => home_jobs::copies(context, table),
        Case::HomeMove => home_jobs::large_move(context, table),
        Case::SlowReads => slow_reads::single_instance(context, table),
        Case::SlowReadsPool => slow_reads::pool(context, table),
        Case::AbandonedReads => slow_reads::abandoned(context, table),
        Case::LargeReads => large_reads::run(context, table),
        Case::WithheldWatches => withheld_watches::run(context, table),
        Case::StalledTransfers => stalled_transfers::run(context, table),
    });
    Ok(())
}
