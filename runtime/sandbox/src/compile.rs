//! Compiling, which a hostile file can make hang or swell, and the cache that spares it.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::{ProviderLimits, engine};
use alcove_core::fs::replace_file;
use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;

/// Every rebuild under `--reload` leaves an entry; only the most recently used stay.
const MAX_CACHED: usize = 64;
/// How stale an entry's time may get before a use renews it.
const RENEW_AFTER: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Compiler {
    cache: Option<PathBuf>,
    /// Runs this program's hidden `compile` command. Without it, compiling has no limits.
    in_child: bool,
    /// One compilation uses every core, and may use all the memory that it is allowed.
    turn: Mutex<()>,
}

impl Compiler {
    pub fn new(cache: Option<PathBuf>, in_child: bool) -> Self {
        Self {
            cache,
            in_child,
            turn: Mutex::default(),
        }
    }

    /// `digest` must be the SHA-256 of `wasm`.
    pub(super) async fn compile(
        &self,
        wasm: Bytes,
        digest: &str,
        limits: &ProviderLimits,
    ) -> Result<Component> {
        let engine = &engine::shared()?.engine;
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let entry = self
            .cache
            .as_ref()
            .map(|cache| cache.join(format!("{digest}-{:x}.cwasm", settings.finish())));
        if let Some(entry) = entry.clone()
            && let Ok(component) = blocking(move || load_cached(engine, &entry)).await
        {
            return Ok(component);
        }
        let _turn = self.turn.lock().await;
        let code = if self.in_child {
            in_child(wasm, limits).await?
        } else {
            blocking(move || precompile(engine, &wasm)).await?
        };
        blocking(move || {
            match entry.map(|entry| save(&entry, &code).and_then(|()| load_cached(engine, &entry)))
            {
                Some(Ok(component)) => Ok(component),
                uncached => {
                    uncached
                        .into_iter()
                        .filter_map(Result::err)
                        .for_each(|error| tracing::warn!("cannot cache compiled code: {error}"));
                    load_fresh(engine, &code)
                }
            }
        })
        .await
    }
}

fn precompile(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>> {
    engine
        .precompile_component(wasm)
        .map_err(|error| Error::invalid(format!("it does not compile: {error:#}")))
}

#[expect(
    unsafe_code,
    reason = "only this program writes the cache, whole files at a time, and no guest can be granted it"
)]
fn load_cached(engine: &Engine, entry: &Path) -> Result<Component> {
    let file = File::open(entry).map_err(Error::at(entry))?;
    let age = file
        .metadata()
        .and_then(|found| found.modified())
        .ok()
        .and_then(|time| time.elapsed().ok());
    if age.is_some_and(|age| age > RENEW_AFTER) {
        let _ = file.set_modified(SystemTime::now());
    }
    unsafe { Component::deserialize_file(engine, entry) }.map_err(Error::failed)
}

#[expect(
    unsafe_code,
    reason = "the code has just come from this program's own compiler"
)]
fn load_fresh(engine: &Engine, code: &[u8]) -> Result<Component> {
    unsafe { Component::deserialize(engine, code) }.map_err(Error::failed)
}

fn save(entry: &Path, code: &[u8]) -> Result<()> {
    let cache = entry.parent().unwrap_or(entry);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(cache)
        .map_err(Error::at(cache))?;
    replace_file(
        entry,
        &cache.join(format!("{}.draft", uuid::Uuid::new_v4())),
        code,
    )?;
    let entries = fs::read_dir(cache).map_err(Error::at(cache))?.flatten();
    let mut dated: Vec<_> = entries
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
        .collect();
    dated.sort();
    dated
        .iter()
        .rev()
        .skip(MAX_CACHED)
        .for_each(|(_, old)| _ = fs::remove_file(old));
    Ok(())
}

async fn in_child(wasm: Bytes, limits: &ProviderLimits) -> Result<Vec<u8>> {
    let (time, memory) = (limits.compile_time, limits.compile_memory);
    let mut command = tokio::process::Command::new("/proc/self/exe");
    command
        .args([
            "compile",
            &memory.0.to_string(),
            &(time.0.as_secs() + 1).to_string(),
        ])
        .env_clear()
        .kill_on_drop(true);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let run = async {
        let mut child = command.spawn()?;
        if let Some(mut input) = child.stdin.take() {
            // A child that died says why in its status.
            let _ = input.write_all(&wasm).await;
        }
        child.wait_with_output().await
    };
    let output = tokio::time::timeout(time.0, run)
        .await
        .map_err(|_| {
            Error::failed(format!(
                "compiling it took longer than {time} (limits.compile_time)"
            ))
        })?
        .map_err(|error| Error::io("cannot run the compiler", error))?;
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(1) => Err(Error::invalid(String::from_utf8_lossy(&output.stdout))),
        _ => Err(Error::failed(format!(
            "the compiler stopped ({}); it may use {memory} (limits.compile_memory): {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}

/// The child's side: a component in, and out its code or the reason why there is none.
pub fn compile_for_parent(memory: u64, seconds: u64) -> std::process::ExitCode {
    let compile = || {
        // The parent keeps the time. This ends a child whose parent was killed.
        let processor_time =
            seconds * std::thread::available_parallelism().map_or(1, usize::from) as u64;
        for (resource, most) in [
            (Resource::Data, memory),
            (Resource::Cpu, processor_time),
            (Resource::Core, 0),
        ] {
            let most = Some(most.min(rustix::process::getrlimit(resource).maximum.unwrap_or(most)));
            setrlimit(
                resource,
                Rlimit {
                    current: most,
                    maximum: most,
                },
            )
            .map_err(Error::failed)?;
        }
        let mut wasm = Vec::new();
        let read = io::stdin().read_to_end(&mut wasm);
        read.map_err(|error| {
            Error::io("the compiler cannot hold it (limits.compile_memory)", error)
        })?;
        precompile(&engine::new_engine().map_err(Error::failed)?, &wasm)
    };
    let (output, status) = compile().map_or_else(
        |error| (error.to_string().into_bytes(), 1),
        |code| (code, 0),
    );
    io::stdout()
        .write_all(&output)
        .and_then(|()| io::stdout().flush())
        .map_or(2, |()| status)
        .into()
}
