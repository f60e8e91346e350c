//! Compiling a component, and the cache of compiled code.
//!
//! A hostile file can make the compiler hang or swell. The daemon therefore compiles in a child
//! process, whose time and memory are limited.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Output, Stdio};
use std::thread;
use std::time::{Duration, SystemTime};

use alcove_core::fs::{create_private_directory, replace_file};
use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use bytes::Bytes;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::timeout;
use uuid::Uuid;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::shared::{new_engine, shared};
use crate::limits::ProviderLimits;

/// The number of entries in the cache. Every rebuild under `--reload` leaves one, so only the most
/// recently used stay.
const MAX_CACHED: usize = 64;

/// How old an entry's modification time may get before a use renews it.
const RENEW_AFTER: Duration = Duration::from_secs(3600);

/// The status of a child that has written compiled code to its stdout.
const EXIT_COMPILED: i32 = 0;

/// The status of a child that has written to its stdout why there is no code.
const EXIT_REFUSED: i32 = 1;

/// The status of a child that could not write to its stdout.
const EXIT_CANNOT_WRITE: i32 = 2;

/// Compiles the components of one host.
#[derive(Default)]
pub struct Compiler {
    /// The directory of the cache, if there is one.
    cache: Option<PathBuf>,
    /// Whether the cache is left as it is, down to the times of its entries.
    only_reads_cache: bool,
    /// Whether to run this program's hidden `compile` command. Otherwise compiling has no limits.
    in_child: bool,
    /// It is held during a compilation, since one uses every core and may use all the memory that
    /// it is allowed.
    compiling: Mutex<()>,
}

impl Compiler {
    pub fn new(cache: Option<PathBuf>, in_child: bool) -> Self {
        Self {
            cache,
            only_reads_cache: false,
            in_child,
            compiling: Mutex::default(),
        }
    }

    /// Returns a compiler that uses what the cache has, and changes nothing in it.
    pub fn only_reading_cache(mut self) -> Self {
        self.only_reads_cache = true;
        self
    }

    /// Returns the compiled component, from the cache if it is there. `digest` must be the SHA-256
    /// of `wasm`.
    pub(crate) async fn compile(
        &self,
        wasm: Bytes,
        digest: &str,
        limits: &ProviderLimits,
    ) -> Result<Component> {
        let engine = &shared()?.engine;
        let entry = self.cache_entry(engine, digest);
        let may_write = !self.only_reads_cache;
        if let Some(entry) = entry.clone() {
            let load = move || {
                if may_write {
                    renew(&entry);
                }
                load_cached(engine, &entry)
            };
            if let Ok(component) = blocking(load).await {
                return Ok(component);
            }
        }

        let _guard = self.compiling.lock().await;
        let code = if self.in_child {
            compile_in_child(wasm, limits).await?
        } else {
            blocking(move || precompile(engine, &wasm)).await?
        };
        let entry = entry.filter(|_| may_write);
        blocking(move || cache_and_load(engine, entry.as_deref(), &code)).await
    }

    /// Returns the path of a component's entry, which depends on the engine's settings too.
    fn cache_entry(&self, engine: &Engine, digest: &str) -> Option<PathBuf> {
        let cache = self.cache.as_ref()?;
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        Some(cache.join(format!("{digest}-{:x}.cwasm", settings.finish())))
    }
}

fn precompile(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>> {
    engine.precompile_component(wasm).map_err(|error| {
        let cause = format!("{error:#}");
        // The compiler's errors have no types, so this one is known by its text.
        let advice = if cause.contains("async feature") {
            ". That is part of WASI 0.3. Build for wasm32-wasip2"
        } else {
            ""
        };
        Error::invalid(format!("it does not compile: {cause}{advice}"))
    })
}

/// Loads code that has just been compiled, by way of the cache if that can be written.
fn cache_and_load(engine: &Engine, entry: Option<&Path>, code: &[u8]) -> Result<Component> {
    if let Some(entry) = entry {
        match save(entry, code).and_then(|()| load_cached(engine, entry)) {
            Ok(component) => return Ok(component),
            Err(error) => tracing::warn!("cannot cache compiled code: {error}"),
        }
    }
    load_fresh(engine, code)
}

#[expect(
    unsafe_code,
    reason = "only this program writes the cache, whole files at a time, and no guest can be \
              granted it"
)]
fn load_cached(engine: &Engine, entry: &Path) -> Result<Component> {
    unsafe { Component::deserialize_file(engine, entry) }.map_err(Error::failed)
}

#[expect(
    unsafe_code,
    reason = "the code has just come from this program's own compiler"
)]
fn load_fresh(engine: &Engine, code: &[u8]) -> Result<Component> {
    unsafe { Component::deserialize(engine, code) }.map_err(Error::failed)
}

/// Marks an entry as recently used, so that it is not pruned.
fn renew(entry: &Path) {
    if let Ok(file) = File::open(entry)
        && age_of(&file).is_some_and(|age| age > RENEW_AFTER)
    {
        let _ = file.set_modified(SystemTime::now());
    }
}

fn age_of(file: &File) -> Option<Duration> {
    let modified = file.metadata().ok()?.modified().ok()?;
    modified.elapsed().ok()
}

fn save(entry: &Path, code: &[u8]) -> Result<()> {
    let cache = entry.parent().unwrap_or(entry);
    create_private_directory(cache)?;

    let draft = cache.join(format!("{}.draft", Uuid::new_v4()));
    replace_file(entry, &draft, code)?;
    prune(cache)
}

/// Removes all but the [`MAX_CACHED`] most recently used entries.
fn prune(cache: &Path) -> Result<()> {
    let mut by_time = Vec::new();
    for entry in fs::read_dir(cache).map_err(Error::at(cache))?.flatten() {
        if let Ok(modified) = entry.metadata().and_then(|metadata| metadata.modified()) {
            by_time.push((modified, entry.path()));
        }
    }
    by_time.sort();

    for (_, path) in by_time.iter().rev().skip(MAX_CACHED) {
        let _ = fs::remove_file(path);
    }
    Ok(())
}

async fn compile_in_child(wasm: Bytes, limits: &ProviderLimits) -> Result<Vec<u8>> {
    let time = limits.compile_time;
    let memory = limits.compile_memory;

    let Ok(finished) = timeout(time.0, run_child(&wasm, limits)).await else {
        return Err(Error::timed_out(format!(
            "compiling it took longer than {time} (limits.compile_time)"
        )));
    };
    let output = finished.map_err(|error| Error::io("cannot run the compiler", error))?;

    match output.status.code() {
        Some(EXIT_COMPILED) => Ok(output.stdout),
        Some(EXIT_REFUSED) => Err(Error::invalid(String::from_utf8_lossy(&output.stdout))),
        _ => Err(Error::failed(format!(
            "the compiler stopped ({}); it may use {memory} (limits.compile_memory): {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}

/// Runs this program's `compile` command on `wasm`. Dropping the future kills the child.
async fn run_child(wasm: &[u8], limits: &ProviderLimits) -> io::Result<Output> {
    let seconds = limits.compile_time.0.as_secs() + 1;
    let mut child = Command::new("/proc/self/exe")
        .arg("compile")
        .arg(limits.compile_memory.0.to_string())
        .arg(seconds.to_string())
        .env_clear()
        .kill_on_drop(true)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;

    if let Some(mut stdin) = child.stdin.take() {
        // If the child has died, its status says why.
        let _ = stdin.write_all(wasm).await;
    }
    child.wait_with_output().await
}

/// Runs the child's side of a compilation. It reads a component from stdin, and writes to stdout
/// either the compiled code or the reason why there is none.
pub fn compile_for_parent(memory: u64, seconds: u64) -> ExitCode {
    let (output, mut status) = match compile_stdin(memory, seconds) {
        Ok(code) => (code, EXIT_COMPILED),
        Err(error) => (error.to_string().into_bytes(), EXIT_REFUSED),
    };

    let mut stdout = io::stdout();
    if stdout.write_all(&output).is_err() || stdout.flush().is_err() {
        status = EXIT_CANNOT_WRITE;
    }
    ExitCode::from(status as u8)
}

fn compile_stdin(memory: u64, seconds: u64) -> Result<Vec<u8>> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    lower_limit(Resource::Data, memory)?;
    // The parent keeps the time. This limit ends a child whose parent was killed.
    lower_limit(Resource::Cpu, seconds * cores as u64)?;
    lower_limit(Resource::Core, 0)?;

    let mut wasm = Vec::new();
    io::stdin()
        .read_to_end(&mut wasm)
        .map_err(|error| Error::io("the compiler cannot hold it (limits.compile_memory)", error))?;

    let engine = new_engine().map_err(Error::failed)?;
    precompile(&engine, &wasm)
}

/// Limits this process to `wanted` of a resource, or to its hard limit if that is lower.
fn lower_limit(resource: Resource, wanted: u64) -> Result<()> {
    let hard_limit = getrlimit(resource).maximum.unwrap_or(wanted);
    let limit = Some(wanted.min(hard_limit));
    let limits = Rlimit {
        current: limit,
        maximum: limit,
    };
    setrlimit(resource, limits).map_err(Error::failed)
}
