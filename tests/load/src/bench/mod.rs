//! The benchmark, in groups that each start their own daemons.

mod home;
mod observing;
mod peer;
mod people;
mod sandbox;
mod scale;
mod timing;
mod watch;

use clap::{Args, ValueEnum};

use self::peer::Peer;
use crate::daemon::Build;
use crate::fairness::{self, Mode};
use crate::process::Process;
use crate::report::Report;
use crate::socket::Endpoint;
use crate::{Result, ensure};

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
    fairness: fairness::Options,
}

#[derive(Clone, Copy, ValueEnum)]
enum Group {
    /// Reads, a listing and memory, against the peer
    Peer,
    /// Small writes, against the peer
    Writes,
    /// A component's read against a file's
    Component,
    /// From starting with cached plugins to the first answer
    Start,
    /// Reads while guests spin
    Spin,
    /// Memory while guests trap
    Traps,
    /// A watch's delay, its cost on a large tree, and what it leaves behind
    Watch,
    /// The cost of grants among 10,000 people
    Gate,
    /// A month's total of a million records
    Usage,
    /// Reading and listing a Home on the directory store
    Home,
    /// An encrypted Home against rclone
    Crypt,
    /// The cost of metrics and the audit log
    Metrics,
    /// Time and memory at ten times the usual sizes
    Scale,
    /// What one person's load costs another
    Fairness,
}

pub fn run(build: &Build, options: Options) -> Result {
    let endpoint = options
        .peer_url
        .as_deref()
        .map(Endpoint::parse)
        .transpose()?;
    let peer = endpoint.zip(options.peer_pid).map(|(endpoint, pid)| Peer {
        endpoint,
        process: Process(pid),
    });
    let report = Report::of(&options.groups, |group, table| match group {
        Group::Peer => peer::reads(build, peer.as_ref(), table),
        Group::Writes => peer::writes(build, peer.as_ref(), table),
        Group::Component => sandbox::component(build, table),
        Group::Start => sandbox::start(build, table),
        Group::Spin => sandbox::spin(build, table),
        Group::Traps => sandbox::traps(build, table),
        Group::Watch => watch::all(build, table),
        Group::Gate => people::gate(build, table),
        Group::Usage => people::usage(build, table),
        Group::Home => home::plain(build, table),
        Group::Crypt => home::crypt(build, table),
        Group::Metrics => observing::overhead(build, table),
        Group::Scale => scale::all(build, table),
        Group::Fairness => fairness::run(build, Mode::Bench, &options.fairness, table),
    });
    println!(
        "Times are medians, for one call, unless a row says otherwise. Targets missed: {}.",
        report.missed
    );
    ensure!(report.failed == 0, "{} of the groups failed", report.failed);
    Ok(())
}
