//! Compares a 1 KiB read under two conditions. Several groups measure a feature's overhead so.

use super::timing::{Sampling, call_sampler, interleaved_medians};
use crate::Result;
use crate::call::Call;
use crate::client::Client;
use crate::daemon::Daemon;
use crate::fixture::{self, KIB};
use crate::report::Figure::Seconds;
use crate::report::{Reference, Table, Target};
use crate::test_dir::TestDir;

/// How many times the usual number of rounds is run, because the differences sought are of a few
/// percent.
const ROUNDS_FACTOR: usize = 3;

/// One side of a comparison.
pub struct Reader<'a> {
    /// The words for this side in the table.
    pub name: &'a str,
    pub client: Client,
    pub read: &'a Call,
}

/// Writes a 1 KiB file, and returns the `file:` read of it that other reads are measured against.
pub fn small_file_read(dir: &TestDir) -> Result<Call> {
    let content = fixture::text(KIB);
    let uri = dir.write_file("small.txt", &content)?;
    Ok(Call::read(&uri, content))
}

/// Adds a row for sequential reads and one for pipelined reads. In each, `subject` may take
/// `max_ratio` times as long as `baseline`.
pub fn compare_small_reads(
    table: &mut Table,
    mut subject: Reader,
    mut baseline: Reader,
    max_ratio: f64,
) -> Result {
    for (sampling_name, sampling) in [
        ("one at a time", Sampling::ONE_AT_A_TIME),
        ("64 in flight", Sampling::PIPELINED),
    ] {
        let samplers = vec![
            call_sampler(&mut subject.client, subject.read, sampling),
            call_sampler(&mut baseline.client, baseline.read, sampling),
        ];
        let medians = interleaved_medians(ROUNDS_FACTOR * sampling.rounds, samplers)?;
        table.compare(
            &format!("1 KiB read {}, {sampling_name}", subject.name),
            Seconds(medians[0]),
            Some(Reference::new(Seconds(medians[1]), baseline.name)),
            Target::AtMostTimes(max_ratio),
        );
    }
    Ok(())
}

/// Compares a read from `scheme` with a read of the same bytes from `file:`, on one daemon.
pub fn compare_scheme_with_file(
    table: &mut Table,
    dir: &TestDir,
    daemon: &Daemon,
    scheme: &str,
    max_ratio: f64,
) -> Result {
    let uri = format!("{scheme}:///small.txt");
    let content = fixture::text(KIB);
    let mut client = daemon.connect()?;
    client.call(&Call::write(&uri, &content))?;

    let component = Reader {
        name: &format!("of {scheme}:"),
        client,
        read: &Call::read(&uri, content),
    };
    let file = Reader {
        name: "file:",
        client: daemon.connect()?,
        read: &small_file_read(dir)?,
    };
    compare_small_reads(table, component, file, max_ratio)
}
