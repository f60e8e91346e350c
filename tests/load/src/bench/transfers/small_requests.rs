//! The `small-gets`, `propfind` and `crypt-range` parts, whose responses are checked whole after
//! the clock has stopped.

use super::in_parallel;
use super::large_files::{LARGE_NAME, LARGE_SIZE};
use super::servers::{SERVED, Servers, Times, flush_dirty_pages};
use crate::bench::crypt::encrypted_dir;
use crate::bench::home::PLAIN_CONFIG;
use crate::bench::timing::{Sampler, interleaved_medians, timed};
use crate::fixture::{KIB, LargeContent};
use crate::http::Folder;
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Reference, Table, Target};
use crate::test_dir::{Build, Sizes};
use crate::{Result, ensure};

/// There are many short rounds, so that a burst of noise falls on every server alike.
const GET_ROUNDS: Sizes = Sizes {
    release: 21,
    debug: 3,
};

/// The GETs that one connection makes in a round. Each is of another file, or another range.
const GETS_PER_ROUND: usize = 200;

/// The body of a PROPFIND for what a file manager shows. Every server must then do the same work,
/// whereas each has its own idea of all properties.
const FOUR_PROPERTIES: &str = "<?xml version=\"1.0\"?><propfind xmlns=\"DAV:\"><prop>\
    <resourcetype/><getcontentlength/><getlastmodified/><getetag/></prop></propfind>";

/// A GET, with the response that it must get.
struct Get<'a> {
    request: String,
    status: u16,
    body: &'a [u8],
}

/// Returns a sampler that makes all of `gets` in order, on each of `connection_count` connections
/// at once. It yields the time of the round over the number of requests.
fn get_sampler<'a>(folder: &'a Folder, gets: Vec<Get<'a>>, connection_count: usize) -> Sampler<'a> {
    let expected: Vec<u8> = gets.iter().flat_map(|get| get.body).copied().collect();
    // The buffers are kept, so that their pages are not faulted in while the clock runs.
    let mut buffers = vec![Vec::new(); connection_count];

    Box::new(move || {
        let mut clients = Vec::new();
        for bodies in &mut buffers {
            clients.push((folder.connect()?, bodies));
        }
        let round = timed(|| {
            in_parallel(&mut clients, |(connection, bodies)| {
                bodies.clear();
                for get in &gets {
                    connection.send(get.request.as_bytes())?;
                    connection.receive_into(get.status, bodies)?;
                }
                Ok(())
            })
        })?;
        for (_, bodies) in &clients {
            ensure!(**bodies == expected, "a GET gave the wrong content");
        }
        Ok(round.seconds / (gets.len() * connection_count) as f64)
    })
}

/// Adds the rows of a workload that should be twice as fast as on rclone.
fn compare_with_rclone(workload: &str, times: &Times, table: &mut Table) {
    for (scheme, time) in [("file:", times.file), ("home:", times.home)] {
        let name = format!("{workload}, on {scheme}");
        table.compare(&name, time, times.rclone, Target::TimesLess(2.0));
    }
}

/// Runs the `small-gets` part.
pub fn gets(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir(PLAIN_CONFIG)?;
    let content = LargeContent::new(GETS_PER_ROUND * KIB);
    let mut files = Vec::new();
    for index in 0..GETS_PER_ROUND {
        let name = format!("small-{index}.txt");
        let body = content.piece(index * KIB, KIB);
        dir.write_file(&format!("{SERVED}/{name}"), body)?;
        files.push((name, body));
    }
    let servers = Servers::start_with_nginx(&dir, table)?;

    for (connection_count, manner) in [(1, "one at a time"), (8, "8 connections")] {
        let times = servers.time(build.pick(GET_ROUNDS), |folder| {
            let gets = files.iter().map(|(name, body)| Get {
                request: folder.request("GET", name, &[]),
                status: 200,
                body,
            });
            Ok(get_sampler(folder, gets.collect(), connection_count))
        })?;

        let workload = format!("1 KiB GET, {manner}");
        compare_with_rclone(&workload, &times, table);
        let name = format!("{workload}, on file:");
        table.compare(&name, times.file, times.nginx, Target::TimesLess(0.7));
    }
    Ok(())
}

/// Runs the `propfind` part. nginx takes no part, since it has no PROPFIND of its own.
pub fn propfind(build: &Build, table: &mut Table) -> Result {
    const ROUNDS: usize = 5;
    const ENTRIES: Sizes = Sizes {
        release: 10_000,
        debug: 2_500,
    };

    let dir = build.test_dir(PLAIN_CONFIG)?;
    let names = dir.create_files(&format!("{SERVED}/many"), build.pick(ENTRIES))?;
    let servers = Servers::start(&dir, table)?;

    for (body, properties) in [(FOUR_PROPERTIES, "four"), ("", "all")] {
        let times = servers.time(ROUNDS, |folder| Ok(propfind_sampler(folder, body, &names)))?;
        let workload = format!("{} entries, {properties} properties", names.len());
        compare_with_rclone(&workload, &times, table);
    }
    Ok(())
}

/// Returns a sampler that times one PROPFIND of the folder `many`, which must hold `names`.
fn propfind_sampler<'a>(folder: &'a Folder, body: &str, names: &'a [String]) -> Sampler<'a> {
    let length = format!("Content-Length: {}", body.len());
    let headers = ["Depth: 1", "Content-Type: application/xml", &length];
    let request = folder.request("PROPFIND", "many/", &headers) + body;
    let mut response = Vec::new();

    Box::new(move || {
        let mut connection = folder.connect()?;
        response.clear();
        let listing = timed(|| {
            connection.send(request.as_bytes())?;
            connection.receive_into(207, &mut response)
        })?;
        check_listing(str::from_utf8(&response)?, names)?;
        Ok(listing.seconds)
    })
}

/// Fails unless a multistatus lists exactly the empty files `sorted_names`, each with its size.
fn check_listing(xml: &str, sorted_names: &[String]) -> Result {
    // Each server has its own prefix for the namespace, so a tag is found by its end.
    let mut names: Vec<_> = xml
        .split("href>")
        .filter_map(|after_tag| after_tag.split('<').next()?.rsplit_once("/many/"))
        .map(|(_, name)| name)
        .filter(|name| !name.is_empty())
        .collect();
    names.sort_unstable();
    ensure!(
        names == sorted_names,
        "wrong entries, {} files for {}",
        names.len(),
        sorted_names.len()
    );

    let sizes = xml.matches("getcontentlength>0<").count();
    ensure!(sizes >= names.len(), "only {sizes} entries have a size");
    Ok(())
}

/// Runs the `crypt-range` part.
pub fn crypt_range(build: &Build, table: &mut Table) -> Result {
    const READ_SIZE: usize = 4 * KIB;
    /// The distance between two ranges. It is more than a block of the encryption and no multiple
    /// of one, so that no range finds its block decrypted already, and some span two blocks.
    const STRIDE: usize = 100_000;

    let large = LargeContent::new(build.pick(LARGE_SIZE));
    let small = LargeContent::new(READ_SIZE);
    let dir = encrypted_dir(build)?;
    let daemon = dir.start_daemon()?;
    let home = daemon.webdav("home:///");
    home.upload(LARGE_NAME, &large)?;
    home.upload("small.bin", &small)?;
    flush_dirty_pages()?;

    let mut range_gets = Vec::new();
    let mut small_gets = Vec::new();
    for index in 0..GETS_PER_ROUND {
        let offset = large.size / 2 + index * STRIDE;
        let range = format!("Range: bytes={offset}-{}", offset + READ_SIZE - 1);
        range_gets.push(Get {
            request: home.request("GET", LARGE_NAME, &[&range]),
            status: 206,
            body: large.piece(offset, READ_SIZE),
        });
        small_gets.push(Get {
            request: home.request("GET", "small.bin", &[]),
            status: 200,
            body: small.piece(0, READ_SIZE),
        });
    }
    let samplers = vec![
        get_sampler(&home, range_gets, 1),
        get_sampler(&home, small_gets, 1),
    ];
    let medians = interleaved_medians(build.pick(GET_ROUNDS), samplers)?;

    table.compare(
        &format!("4 KiB from the middle of {}", Bytes(large.size as f64)),
        Seconds(medians[0]),
        Some(Reference::new(Seconds(medians[1]), "a file of 4 KiB")),
        Target::AtMostTimes(3.0),
    );
    Ok(())
}
