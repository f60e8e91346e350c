//! The soak test, in scenarios that each start their own daemon on loopback.

mod crowd;
mod exhaustion;
mod surge;
mod trouble;
mod worker;

use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::daemon::{Build, Daemon};
use crate::fairness::{self, Mode};
use crate::fixture::MIB;
use crate::process::settle;
use crate::report::Figure::{Bytes, Count};
use crate::report::{Report, Table, Target};
use crate::{Result, ensure};

#[derive(Args)]
pub struct Options {
    /// [default: all of them]
    scenarios: Vec<Scenario>,
    /// How long the crowd stays. The rest takes about two minutes
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(15..))]
    seconds: u32,
    /// Decides what each client does, though not how their calls interleave
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    fairness: fairness::Options,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// 2,000 connections at mixed work, among rude clients, traps and reloads
    Crowd,
    /// 200 clients ask for 64 MiB at once
    Surge,
    /// The daemon runs out of descriptors
    Descriptors,
    /// Its disk fills up
    Disk,
    /// One person's load does not hold up another
    Fairness,
}

pub fn run(build: &Build, options: Options) -> Result {
    let report = Report::of(&options.scenarios, |scenario, table| match scenario {
        Scenario::Crowd => crowd::run(
            build,
            Duration::from_secs(options.seconds.into()),
            options.seed,
            table,
        ),
        Scenario::Surge => surge::run(build, table),
        Scenario::Descriptors => exhaustion::descriptors(build, table),
        Scenario::Disk => exhaustion::disk(build, table),
        Scenario::Fairness => fairness::run(build, Mode::Soak, &options.fairness, table),
    });
    let violations = report.failed + report.missed;
    ensure!(
        violations == 0,
        "violations with the seed {}: {violations}",
        options.seed
    );
    println!("No violation with the seed {}.", options.seed);
    Ok(())
}

/// What a daemon holds with no client, and must come back to.
struct Rest {
    memory: f64,
    descriptors: f64,
}

impl Rest {
    /// For what the allocator keeps. Instances that stay warm are counted apart.
    const KEPT: f64 = (64 * MIB) as f64;

    fn of(daemon: &Daemon) -> Result<Self> {
        Ok(Self {
            memory: daemon.process.memory()?,
            descriptors: daemon.process.descriptors()?,
        })
    }

    fn await_return(&self, daemon: &Daemon, table: &mut Table) -> Result {
        let (process, none) = (daemon.process, Target::AtMost(Count(0.0)));
        for gauge in ["connections", "watches"] {
            let left = settle(0.0, || {
                Ok(daemon
                    .metric(&format!("alcove_{gauge} "))?
                    .ok_or("a gauge is missing")?)
            })?;
            table.add(&format!("{gauge} afterwards"), Count(left), none);
        }
        table.add(
            "kernel watches afterwards",
            Count(settle(0.0, || process.kernel_watches())?),
            none,
        );
        let left = settle(self.descriptors, || process.descriptors())?;
        table.add(
            "descriptors afterwards",
            Count(left),
            Target::AtMost(Count(self.descriptors)),
        );
        let most = self.memory
            + Self::KEPT
            + daemon
                .metric("alcove_guest_memory_bytes")?
                .unwrap_or_default();
        let (left, before) = (
            settle(most, || process.memory())?,
            Some((Bytes(self.memory), "before")),
        );
        table.compare(
            "memory afterwards",
            Bytes(left),
            before,
            Target::AtMost(Bytes(most)),
        );
        table.add("panics in the daemon's log", Count(daemon.panics()?), none);
        Ok(())
    }
}
