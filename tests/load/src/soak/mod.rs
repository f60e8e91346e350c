//! The soak test. Each scenario starts its own daemon on loopback and keeps it under load.
//!
//! Unlike the benchmark, the soak test fails on a missed target as well as on a wrong response.

mod crowd;
mod exhaustion;
mod faults;
mod journal;
mod mix;
mod shared;
mod surge;
mod worker;

use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::fairness::{self, Mode};
use crate::report::run_sections;
use crate::test_dir::Build;
use crate::{Result, ensure};

// The arguments of `soak`.
#[derive(Args)]
pub struct Options {
    /// [default: all of them]
    scenarios: Vec<Scenario>,
    /// How long each of `crowd` and `mix` lasts. The rest takes about two minutes
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(15..))]
    seconds: u32,
    /// Decides what each client does, though not how their calls interleave
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    fairness: fairness::Options,
}

/// A section of the soak test. A variant's doc comment is printed as its help and its heading.
#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// 2,000 connections at mixed work, among rude clients, traps and reloads
    Crowd,
    /// Every way in at once, under tokens that expire and are revoked
    Mix,
    /// 200 clients ask for 64 MiB at once
    Surge,
    /// The daemon runs out of descriptors
    Descriptors,
    /// Its disk fills up
    Disk,
    /// One person's load does not hold up another
    Fairness,
}

/// Runs the chosen scenarios, and fails if any of them failed or missed a target.
pub fn run(build: &Build, options: Options) -> Result {
    let seed = options.seed;
    let duration = Duration::from_secs(options.seconds.into());
    let summary = run_sections(&options.scenarios, |scenario, table| match scenario {
        Scenario::Crowd => crowd::run(build, duration, seed, table),
        Scenario::Mix => mix::run(build, duration, seed, table),
        Scenario::Surge => surge::run(build, table),
        Scenario::Descriptors => exhaustion::descriptors(build, table),
        Scenario::Disk => exhaustion::disk(build, table),
        Scenario::Fairness => fairness::run(build, Mode::Soak, &options.fairness, table),
    });

    let violations = summary.failed_sections + summary.missed_targets;
    ensure!(
        violations == 0,
        "violations with the seed {seed}: {violations}"
    );
    println!("No violation with the seed {seed}.");
    Ok(())
}
