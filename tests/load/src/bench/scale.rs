//! Each workload at its usual size and at ten times that, in a new daemon every time.

use super::sandbox::{first_answer, small_file_read};
use super::timing::{Pace, alone, timed};
use crate::Result;
use crate::call::Call;
use crate::daemon::{Build, Daemon, Site};
use crate::fixture::{self, MIB};
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Table, Target, median};

const ABOUT_TENFOLD: Target = Target::Times(12.0);
const ROUNDS: usize = 5;
/// Less than this says more of the allocator than of the workload.
const LEAST_MEMORY: f64 = MIB as f64;

/// Gives its seconds, and the daemon that it ran on.
type Workload = Box<dyn Fn() -> Result<(f64, Daemon)>>;
type Prepare = fn(&Build, usize) -> Result<Workload>;

pub fn all(build: &Build, table: &mut Table) -> Result {
    let idle = build.site("")?.start()?.process.peak_memory()?;
    let dimensions: [(&str, usize, Prepare); 5] = [
        ("entries listed", 10_000, entries),
        ("MiB read", 8, mebibytes),
        ("connections that each read", 200, connections),
        ("watches", 100, watches),
        ("cached providers started", 3, providers),
    ];
    for (unit, usual, prepare) in dimensions {
        let workloads = [prepare(build, usual)?, prepare(build, 10 * usual)?];
        let (mut times, mut peaks) = ([vec![], vec![]], [vec![], vec![]]);
        for side in (0..2 * ROUNDS).map(|turn| turn % 2) {
            let (took, daemon) = workloads[side]()?;
            times[side].push(took);
            peaks[side].push((daemon.process.peak_memory()? - idle).max(LEAST_MEMORY));
        }
        for (measure, [small, large]) in [
            ("time", times.map(median).map(Seconds)),
            ("memory", peaks.map(median).map(Bytes)),
        ] {
            let name = format!("{} {unit}, {measure}", 10 * usual);
            table.compare(
                &name,
                large,
                Some((small, &usual.to_string())),
                ABOUT_TENFOLD,
            );
        }
    }
    table.note("Memory is the peak above that of an idle daemon, and counts as 1 MiB at least.");
    Ok(())
}

fn repeating(site: Site, call: Call) -> Workload {
    Box::new(move || {
        let daemon = site.start()?;
        Ok((
            alone(&mut daemon.client()?, &call, Pace::singly(3))?,
            daemon,
        ))
    })
}

fn entries(build: &Build, count: usize) -> Result<Workload> {
    let site = build.site("")?;
    let list = Call::list(&site.uri("many"), &site.fill("many", count)?);
    Ok(repeating(site, list))
}

fn mebibytes(build: &Build, count: usize) -> Result<Workload> {
    let (site, content) = (
        build.site("limits.resource = '128MiB'")?,
        fixture::text(count * MIB),
    );
    let read = Call::read(&site.put("large.txt", &content)?, content);
    Ok(repeating(site, read))
}

fn connections(build: &Build, count: usize) -> Result<Workload> {
    let site = build.site("")?;
    let read = small_file_read(&site)?;
    Ok(Box::new(move || {
        let daemon = site.start()?;
        let join = |_| {
            daemon
                .client()
                .and_then(|mut client| client.call(&read).map(|_| client))
        };
        let (took, _clients) = timed(|| (0..count).map(join).collect::<Result<Vec<_>>>())?;
        Ok((took, daemon))
    }))
}

fn watches(build: &Build, count: usize) -> Result<Workload> {
    let site = build.site(&format!("limits.watches = {count}"))?;
    (0..count).try_for_each(|index| site.fill(&format!("tree/{index}"), 1).map(drop))?;
    Ok(Box::new(move || {
        let daemon = site.start()?;
        let mut client = daemon.client()?;
        let watch = |index| client.watch(&site.uri(&format!("tree/{index}"))).map(drop);
        let (took, ()) = timed(|| (0..count).try_for_each(watch))?;
        client.await_change(&[&site.put(&format!("tree/{}/new", count - 1), b"new")?])?;
        Ok((took, daemon))
    }))
}

fn providers(build: &Build, count: usize) -> Result<Workload> {
    let site = build.site_of_rogues(count.try_into()?, "")?;
    let call = Call::read(&format!("rogue{}://ok", count - 1), *b"ok");
    // This fills the cache.
    site.start()?;
    Ok(Box::new(move || first_answer(&site, &call)))
}
