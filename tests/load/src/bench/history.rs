//! The `history` group: what keeping old versions adds to a write on the directory store.

use std::fs;

use super::home::PLAIN_CONFIG;
use super::timing::{Sampler, interleaved_medians, run_calls};
use crate::call::Call;
use crate::client::Client;
use crate::fixture::{self, KIB};
use crate::report::Figure::Seconds;
use crate::report::{Reference, Table, Target};
use crate::test_dir::Build;
use crate::{Result, ensure};

const ROUNDS: usize = 31;
const CALLS_PER_ROUND: usize = 200;

/// Which files a row overwrites, and how.
struct Workload {
    name: &'static str,
    /// The files are taken in turn, so with enough of them none has an old version yet.
    files: usize,
    max_in_flight: usize,
}

const WORKLOADS: [Workload; 3] = [
    Workload {
        name: "1 KiB over one file",
        files: 1,
        max_in_flight: 1,
    },
    Workload {
        name: "1 KiB over a file with no old version",
        files: (ROUNDS + ROUNDS.div_ceil(4)) * CALLS_PER_ROUND,
        max_in_flight: 1,
    },
    Workload {
        name: "1 KiB over 200 files, 64 in flight",
        files: CALLS_PER_ROUND,
        max_in_flight: 64,
    },
];

/// Runs the `history` group.
pub fn run(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir(&format!("{PLAIN_CONFIG}\nhomes.history = '30d'"))?;
    let plain_dir = build.test_dir(PLAIN_CONFIG)?;
    let daemons = [dir.start_daemon()?, plain_dir.start_daemon()?];
    let content = fixture::text(KIB);

    for (number, workload) in WORKLOADS.iter().enumerate() {
        let write = |file| Call::write(&format!("home:///{number}-{file}"), &content);
        let calls: Vec<Call> = (0..workload.files).map(write).collect();

        let mut samplers = Vec::new();
        for daemon in &daemons {
            let mut client = daemon.connect()?;
            for batch in calls.chunks(CALLS_PER_ROUND) {
                client.call_all(batch)?;
            }
            samplers.push(sampler(client, &calls, workload.max_in_flight));
        }
        let medians = interleaved_medians(ROUNDS, samplers)?;
        table.compare(
            workload.name,
            Seconds(medians[0]),
            Some(Reference::new(Seconds(medians[1]), "no history")),
            Target::AtMostTimes(1.25),
        );
    }

    let kept = fs::read_dir(dir.path("homes/alcove-history/operator/0-0"))?.count();
    ensure!(
        kept >= ROUNDS * CALLS_PER_ROUND,
        "only {kept} versions were kept"
    );
    Ok(())
}

/// Returns a sampler that makes the next of `calls` in each round, and starts again at their end.
fn sampler(mut client: Client, calls: &[Call], max_in_flight: usize) -> Sampler<'_> {
    let mut next_calls = calls.iter().cycle();
    let mut buffer = Vec::new();
    Box::new(move || {
        let round: Vec<&Call> = next_calls.by_ref().take(CALLS_PER_ROUND).collect();
        let timed = run_calls(
            &mut client,
            round.iter().copied(),
            max_in_flight,
            &mut buffer,
        )?;
        for (call, response) in round.iter().zip(&timed.value) {
            call.check(response)?;
        }
        Ok(timed.seconds / CALLS_PER_ROUND as f64)
    })
}
