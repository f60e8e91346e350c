//! Running out gives errors and harms nothing, and service returns with no restart.

use std::thread;
use std::time::{Duration, Instant};

use super::Rest;
use crate::call::{Call, refusal};
use crate::client::Client;
use crate::daemon::Build;
use crate::fixture::{self, KIB, MIB};
use crate::process::settle;
use crate::report::Figure::Count;
use crate::report::{Table, Target};
use crate::socket::PATIENCE;
use crate::{Result, ensure};

const CONFIG: &str = "
plugins = [{ source = 'builtin:home', allow = { caller_home = true } }]
homes.path = 'disk/homes'";

fn require_refusal(client: &mut Client, call: &Call, cause: &str) -> Result {
    let answer = client.attempt(call)?;
    let names_cause =
        refusal(&answer).is_some_and(|message| message.to_lowercase().contains(cause));
    ensure!(
        names_cause,
        "a call was not refused with {cause:?}: {answer}"
    );
    Ok(())
}

pub fn descriptors(build: &Build, table: &mut Table) -> Result {
    const LIMIT: u64 = 128;
    let (site, content) = (build.site(CONFIG)?, fixture::text(KIB));
    let names = site.fill("folder", 3)?;
    let daemon = site.start()?;
    let (process, rest) = (daemon.process, Rest::of(&daemon)?);
    process.limit_descriptors(LIMIT)?;
    let (mut client, uris) = (
        daemon.client()?,
        [site.uri("kept"), "home:///kept".to_owned()],
    );
    let reads = uris.each_ref().map(|uri| Call::read(uri, content.clone()));
    let overwrites = uris.each_ref().map(|uri| Call::write(uri, b"new"));
    let others = [
        Call::list(&site.uri("folder"), &names),
        Call::on("createResourceWatch", &site.uri("folder")),
    ];
    client.call_all(&uris.each_ref().map(|uri| Call::write(uri, &content)))?;

    let hogs = (0..2 * LIMIT)
        .map(|_| Ok(daemon.endpoint.dial()?))
        .collect::<Result<Vec<_>>>()?;
    let began = Instant::now();
    while process.descriptors()? < LIMIT as f64 {
        ensure!(
            began.elapsed() < PATIENCE,
            "the daemon never ran out of descriptors"
        );
        thread::sleep(Duration::from_millis(10));
    }
    let needy: Vec<_> = reads.iter().chain(&overwrites).chain(&others).collect();
    needy
        .iter()
        .try_for_each(|call| require_refusal(&mut client, call, "too many open files"))?;
    table.add(
        "kinds of call refused with the cause",
        Count(needy.len() as f64),
        Target::None,
    );
    client.call(&Call::ping())?;

    drop(hogs);
    // This one is accepted after all of them.
    let mut newcomer = daemon.client()?;
    settle(rest.descriptors + 2.0, || process.descriptors())?;
    for client in [&mut client, &mut newcomer] {
        client.call_all(&reads)?;
        client.call_all(&others)?;
    }
    client.call_all(&overwrites)?;
    client.watch(&site.uri("folder"))?;
    client.await_change(&[&site.put("folder/new", b"new")?])?;
    drop((client, newcomer));
    rest.await_return(&daemon, table)
}

pub fn disk(build: &Build, table: &mut Table) -> Result {
    const FULL: &str = "no space left";
    let (site, small, large) = (
        build.site(CONFIG)?,
        fixture::text(64 * KIB),
        fixture::binary(MIB),
    );
    let daemon = site.start_with_disk("disk", "8m")?;
    let (rest, mut client) = (Rest::of(&daemon)?, daemon.client()?);
    let roots = [site.uri("disk/"), "home:///".to_owned()];
    for root in &roots {
        let (name, mut written) = (|index: usize| format!("{root}{index}"), 0);
        while refusal(&client.attempt(&Call::write(&name(written), &small))?).is_none() {
            written += 1;
            ensure!(written < 1000, "the disk never filled up");
        }
        let scheme = root.split('/').next().unwrap_or_default();
        table.add(
            &format!("{scheme} writes until it was full"),
            Count(written as f64),
            Target::AtLeast(Count(100.0)),
        );

        let growing = [
            Call::write(&name(written), &large),
            Call::write(&name(0), &large),
            Call::append(&name(1), &large),
        ];
        growing
            .iter()
            .try_for_each(|call| require_refusal(&mut client, call, FULL))?;
        client
            .call(&Call::failing_read(&name(written), ""))
            .map_err(|error| format!("half a file is left: {error}"))?;
        for index in 0..written {
            client.call(&Call::read(&name(index), small.clone()))?;
        }

        (2..written).try_for_each(|index| {
            client
                .call(&Call::on("resourceDelete", &name(index)))
                .map(drop)
        })?;
        client.call_all(&growing)?;
        for (index, content) in [
            (written, large.to_vec()),
            (0, large.to_vec()),
            (1, [&*small, &*large].concat()),
        ] {
            client.call(&Call::read(&name(index), content))?;
            client.call(&Call::on("resourceDelete", &name(index)))?;
        }
    }
    drop(client);
    rest.await_return(&daemon, table)
}
