//! The benchmark. Each group starts its own daemons and prints one table.
//!
//! A wrong response fails the run, but a missed target is only reported.

mod bucket;
mod console;
mod crypt;
mod gate;
mod git;
mod history;
mod home;
mod idle;
mod mcp;
mod metrics;
mod mount;
mod paths;
mod peer;
pub mod programs;
mod s3;
mod sandbox;
mod scale;
mod search;
mod small_reads;
mod timing;
mod transfers;
mod usage;
mod watch;

use clap::{Args, ValueEnum};

use self::peer::Peer;
use crate::fairness::{self, Mode};
use crate::process::Process;
use crate::report::run_sections;
use crate::socket::Endpoint;
use crate::test_dir::Build;
use crate::{Result, ensure};

// The arguments of `bench`.
#[derive(Args)]
pub struct Options {
    /// [default: all of them]
    groups: Vec<Group>,
    /// Another AHP host on this machine to compare with, as a ws:// URL with its token
    #[arg(long, env = "PEER_URL", hide_env_values = true, requires = "peer_pid")]
    peer_url: Option<String>,
    /// Its process, for its memory
    #[arg(long, env = "PEER_PID", requires = "peer_url")]
    peer_pid: Option<u32>,
    #[command(flatten)]
    transfers: transfers::Options,
    #[command(flatten)]
    fairness: fairness::Options,
}

impl Options {
    /// Returns the host to compare with, if one was given.
    fn peer(&self) -> Result<Option<Peer>> {
        // clap accepts either both options or neither.
        let (Some(url), Some(pid)) = (&self.peer_url, self.peer_pid) else {
            return Ok(None);
        };
        Ok(Some(Peer {
            endpoint: Endpoint::parse(url)?,
            process: Process::from_id(pid),
        }))
    }
}

/// A section of the benchmark. A variant's doc comment is printed as its help and its heading.
#[derive(Clone, Copy, ValueEnum)]
enum Group {
    /// Reads, a listing and memory, against the peer
    Peer,
    /// Small writes, against the peer
    Writes,
    /// A component's read against a file's
    Component,
    /// A read through two stacked components against a read through one
    Stack,
    /// From starting with cached plugins to the first answer
    Start,
    /// Memory while the demo's providers idle
    Idle,
    /// Reads while guests spin
    Spin,
    /// Memory while guests trap
    Traps,
    /// A watch's delay, its cost on a large tree, and what it leaves behind
    Watch,
    /// The cost of grants among 10,000 people
    Gate,
    /// The cost of 1,000 grants by path and 100 policies
    Paths,
    /// A month's total of a million records
    Usage,
    /// A Home on the directory store, against file:
    Home,
    /// An encrypted Home against rclone
    Crypt,
    /// What the history adds to a small overwrite
    History,
    /// The requests that a new file and an idle watch make of a bucket
    Bucket,
    /// WebDAV and sync, against nginx and rclone
    Transfers,
    /// A search of our dependencies' sources, against ripgrep
    Search,
    /// A mounted folder, against rclone's
    Mount,
    /// A whole revision through git:, against git archive
    Git,
    /// A large download through s3:, against rclone
    S3,
    /// The MCP tools, against the reference filesystem server
    Mcp,
    /// A folder of 100,000 entries, in the console
    Console,
    /// The cost of metrics and the audit log
    Metrics,
    /// Time and memory at ten times the usual sizes
    Scale,
    /// What one person's load costs another
    Fairness,
}

/// Runs the chosen groups, and fails if any of them failed.
pub fn run(build: &Build, options: Options) -> Result {
    let peer = options.peer()?;
    let summary = run_sections(&options.groups, |group, table| match group {
        Group::Peer => peer::reads(build, peer.as_ref(), table),
        Group::Writes => peer::writes(build, peer.as_ref(), table),
        Group::Component => sandbox::component(build, table),
        Group::Stack => sandbox::stack(build, table),
        Group::Start => sandbox::start(build, table),
        Group::Idle => idle::run(build, table),
        Group::Spin => sandbox::spin(build, table),
        Group::Traps => sandbox::traps(build, table),
        Group::Watch => watch::run(build, table),
        Group::Gate => gate::run(build, table),
        Group::Paths => paths::run(build, table),
        Group::Usage => usage::run(build, table),
        Group::Home => home::run(build, table),
        Group::Crypt => crypt::run(build, table),
        Group::History => history::run(build, table),
        Group::Bucket => bucket::run(build, table),
        Group::Transfers => transfers::run(build, &options.transfers, table),
        Group::Search => search::run(build, table),
        Group::Mount => mount::run(build, table),
        Group::Git => git::run(build, table),
        Group::S3 => s3::run(build, table),
        Group::Mcp => mcp::run(build, table),
        Group::Console => console::run(build, table),
        Group::Metrics => metrics::run(build, table),
        Group::Scale => scale::run(build, table),
        Group::Fairness => fairness::run(build, Mode::Bench, &options.fairness, table),
    });

    println!(
        "Times are medians, for one call, unless a row says otherwise. Targets missed: {}.",
        summary.missed_targets
    );
    ensure!(
        summary.failed_sections == 0,
        "{} of the groups failed",
        summary.failed_sections
    );
    Ok(())
}
