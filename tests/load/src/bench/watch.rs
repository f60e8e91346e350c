//! The watch on `file:`.

use super::timing::timed;
use crate::Result;
use crate::call::Call;
use crate::daemon::Build;
use crate::fixture::MIB;
use crate::process::settle;
use crate::report::Figure::{Bytes, Count, Seconds};
use crate::report::{Table, Target, median, quantile};

/// The default of `limits.watch_window`.
const WINDOW: f64 = 0.05;

pub fn all(build: &Build, table: &mut Table) -> Result {
    delay(build, table)?;
    large_tree(build, table)?;
    leftovers(build, table)
}

fn delay(build: &Build, table: &mut Table) -> Result {
    let site = build.site("")?;
    site.fill("tree", 0)?;
    let daemon = site.start()?;
    let mut client = daemon.client()?;
    client.watch(&site.uri("tree"))?;
    let change =
        |index| timed(|| client.await_change(&[&site.put(&format!("tree/{index}"), b"new")?]));
    let delays = (0..41)
        .map(change)
        .map(|sample| Ok(sample?.0))
        .collect::<Result<Vec<_>>>()?;
    table.add(
        "a change reaches a subscriber",
        Seconds(median(delays.clone())),
        Target::AtMost(Seconds(WINDOW + 0.01)),
    );
    table.add(
        "the slowest of 41",
        Seconds(quantile(delays, 1.0)),
        Target::None,
    );
    Ok(())
}

fn large_tree(build: &Build, table: &mut Table) -> Result {
    let site = build.site("")?;
    for index in 0..10_000 {
        site.fill(&format!("tree/{}/{}", index / 100, index % 100), 10)?;
    }
    let (mut times, mut growths) = (Vec::new(), Vec::new());
    for round in 0..5 {
        let daemon = site.start()?;
        let (mut client, before) = (daemon.client()?, daemon.process.memory()?);
        times.push(timed(|| client.watch(&site.uri("tree")))?.0);
        // Ready means that a change made at once is seen, wherever it is.
        for folder in ["99/99", "0/0", "50/50"] {
            client.await_change(&[&site.put(&format!("tree/{folder}/new-{round}"), b"new")?])?;
        }
        growths.push(daemon.process.memory()? - before);
    }
    let name = "a watch on 100,000 files in 10,000 directories is ready";
    table.add(name, Seconds(median(times)), Target::AtMost(Seconds(1.0)));
    table.add(
        "the memory that it adds",
        Bytes(median(growths)),
        Target::AtMost(Bytes((10 * MIB) as f64)),
    );
    Ok(())
}

fn leftovers(build: &Build, table: &mut Table) -> Result {
    const AT_ONCE: usize = 100;
    let site = build.site("")?;
    (0..AT_ONCE).try_for_each(|index| site.fill(&format!("tree/{index}/inner"), 1).map(drop))?;
    let daemon = site.start()?;
    let (process, mut staying) = (daemon.process, daemon.client()?);
    let (descriptors, watches) = (process.descriptors()?, process.kernel_watches()?);

    // Half are released by unsubscribing, and half by leaving.
    for round in 0..10_000 / AT_ONCE {
        let mut leaving = (round % 2 == 1).then(|| daemon.client()).transpose()?;
        let client = leaving.as_mut().unwrap_or(&mut staying);
        let channels = (0..AT_ONCE).map(|index| client.watch(&site.uri(&format!("tree/{index}"))));
        let channels = channels.collect::<Result<Vec<_>>>()?;
        if round == 0 {
            let held = Count(process.kernel_watches()? - watches);
            table.add(
                "kernel watches held by 100 watches",
                held,
                Target::AtLeast(Count(AT_ONCE as f64)),
            );
        }
        if leaving.is_none() {
            channels
                .iter()
                .try_for_each(|channel| staying.unsubscribe(channel))?;
            staying.call(&Call::ping())?;
        }
    }
    let left = settle(descriptors, || process.descriptors())?;
    table.add(
        "descriptors after 10,000 are released",
        Count(left),
        Target::AtMost(Count(descriptors)),
    );
    let left = settle(watches, || process.kernel_watches())?;
    table.add(
        "kernel watches after them",
        Count(left),
        Target::AtMost(Count(watches)),
    );
    Ok(())
}
