//! What components cost, at their best and at their worst.

use std::time::{Duration, Instant};

use super::timing::{Pace, Reader, Side, calling, compare_small_reads, in_turns, timed};
use crate::Result;
use crate::call::Call;
use crate::daemon::{Build, Daemon, Site};
use crate::fixture::{self, KIB, MIB};
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Table, Target, quantile};

/// The 1 KiB read of a file that others are measured against.
pub fn small_file_read(site: &Site) -> Result<Call> {
    let content = fixture::text(KIB);
    site.put("small.txt", &content)
        .map(|uri| Call::read(&uri, content))
}

/// Compares the same 1 KiB in a scheme and in a file, on one daemon.
pub fn against_file(
    table: &mut Table,
    site: &Site,
    daemon: &Daemon,
    scheme: &str,
    most: f64,
) -> Result {
    let (uri, content, mut client) = (
        format!("{scheme}:///small.txt"),
        fixture::text(KIB),
        daemon.client()?,
    );
    client.call(&Call::write(&uri, &content))?;
    let component = Reader {
        name: &format!("of {scheme}:"),
        client,
        read: &Call::read(&uri, content),
    };
    let file = Reader {
        name: "file:",
        client: daemon.client()?,
        read: &small_file_read(site)?,
    };
    compare_small_reads(table, component, file, most)
}

pub fn component(build: &Build, table: &mut Table) -> Result {
    let site = build.site("plugins = ['builtin:mem']")?;
    against_file(table, &site, &site.start()?, "mem", 1.25)
}

/// Gives the seconds from spawning a daemon to the answer to `call`.
pub fn first_answer(site: &Site, call: &Call) -> Result<(f64, Daemon)> {
    timed(|| {
        let daemon = site.start()?;
        daemon.client()?.call(call).map(|_| daemon)
    })
}

pub fn start(build: &Build, table: &mut Table) -> Result {
    let bundled = build.site(
        "plugins = ['builtin:mem', 'builtin:zip', { source = 'builtin:home', allow = { caller_home = true } }]",
    )?;
    for (name, site, call, most) in [
        (
            "start with mem:, zip: and home:",
            bundled,
            Call::list("mem:///", &[]),
            0.05,
        ),
        (
            "start with ten plugins",
            build.site_of_rogues(10, "")?,
            Call::read("rogue9://ok", *b"ok"),
            0.1,
        ),
    ] {
        // The rounds that warm up fill the cache.
        let side: Side = Box::new(|| Ok(first_answer(&site, &call)?.0));
        table.add(
            name,
            Seconds(in_turns(15, [side])?[0]),
            Target::AtMost(Seconds(most)),
        );
    }
    Ok(())
}

pub fn spin(build: &Build, table: &mut Table) -> Result {
    let site = build.site_of_rogues(8, "limits.timeout = '5s'")?;
    let (daemon, read) = (site.start()?, small_file_read(&site)?);
    let (mut spinner, mut client) = (daemon.client()?, daemon.client()?);
    let spins: Vec<_> = (0..8)
        .map(|index| Call::failing_read(&format!("rogue{index}://spin"), "limits.timeout"))
        .collect();
    let (mut sample, mut samples) = (calling(&mut client, &read, Pace::singly(1)), Vec::new());

    let began = Instant::now();
    spinner.send(&spins)?;
    while began.elapsed() < Duration::from_millis(4500) {
        samples.push(sample()?);
        // Back to back, the quick reads between two stalls would outnumber the stalled ones.
        std::thread::sleep(Duration::from_millis(2));
    }
    // Each ran into its timeout, so each was spinning all along.
    spins
        .iter()
        .zip(spinner.answers()?)
        .try_for_each(|(call, answer)| call.check(&answer))?;

    for (name, share, target) in [
        ("median", 0.5, Target::None),
        ("p99", 0.99, Target::AtMost(Seconds(0.025))),
        ("slowest", 1.0, Target::None),
    ] {
        let name = format!("1 KiB read while eight guests spin, {name}");
        table.add(
            &name,
            Seconds(quantile(samples.iter().copied(), share)),
            target,
        );
    }
    Ok(())
}

pub fn traps(build: &Build, table: &mut Table) -> Result {
    let site = build.site_of_rogues(1, "")?;
    let daemon = site.start()?;
    let (mut client, trap) = (
        daemon.client()?,
        Call::failing_read("rogue0://boom", "the rogue0: provider"),
    );
    let mut trap = |calls| {
        calling(
            &mut client,
            &trap,
            Pace {
                rounds: 1,
                calls,
                in_flight: 1,
            },
        )()
    };
    // The allocator and the log's buffer find their size in these.
    trap(1000)?;
    let before = daemon.process.memory()?;
    let each = trap(10_000)?;
    let growth = (daemon.process.memory()? - before).max(0.0);
    client.call(&Call::read("rogue0://ok", *b"ok"))?;
    table.add(
        "a trap and a new instance, mean",
        Seconds(each),
        Target::None,
    );
    table.add(
        "memory added by 10,000 traps",
        Bytes(growth),
        Target::AtMost(Bytes((2 * MIB) as f64)),
    );
    Ok(())
}
