//! The `transfers` group, which measures WebDAV and `alcovectl sync` beside nginx and rclone.

pub mod large_files;
pub mod peers;
pub mod servers;
mod small_requests;
pub mod source_tree;
mod sync;

use std::thread;

use clap::{Args, ValueEnum};

use crate::Result;
use crate::report::Table;
use crate::test_dir::Build;

/// Where the directory store keeps the operator's Home, relative to the daemon's directory.
pub const HOME: &str = "homes/operator/home";

// The arguments for the `transfers` group.
#[derive(Args)]
#[group(id = "transfers")]
pub struct Options {
    /// The parts of `transfers` to run [default: all of them]
    #[arg(long = "part", value_name = "PART", value_delimiter = ',')]
    parts: Vec<Part>,
}

/// A subsection of `transfers`. A variant's doc comment is printed as its help and its heading.
#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// A GET of a large file, on file: and on home:
    LargeGet,
    /// GETs of small files
    SmallGets,
    /// A PROPFIND of a large folder
    Propfind,
    /// Memory during eight large transfers at once
    Memory,
    /// A sync of source files into a Home, against a local copy
    Sync,
    /// A range of a large encrypted file
    CryptRange,
}

/// Runs the chosen parts, each as a subsection of `table`.
pub fn run(build: &Build, options: &Options, table: &mut Table) -> Result {
    table.run_subsections(&options.parts, |part, table| match part {
        Part::LargeGet => large_files::get(build, table),
        Part::SmallGets => small_requests::gets(build, table),
        Part::Propfind => small_requests::propfind(build, table),
        Part::Memory => large_files::memory(build, table),
        Part::Sync => sync::run(build, table),
        Part::CryptRange => small_requests::crypt_range(build, table),
    });
    Ok(())
}

/// Runs `work` on all of `items` at once, each in a thread of its own.
fn in_parallel<T: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result + Sync,
) -> Result {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = items
            .into_iter()
            .map(|item| scope.spawn(move || work(item)))
            .collect();
        for thread in threads {
            thread.join().map_err(|_| "a client panicked")??;
        }
        Ok(())
    })
}
