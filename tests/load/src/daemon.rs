//! A running daemon: how it is started and killed, and how its metrics and its log are read.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::Result;
use crate::client::Client;
use crate::http::Folder;
use crate::process::Process;
use crate::socket::Endpoint;

/// The operator's connection token.
pub const TOKEN: &str = "load";

/// The number of lines shown from the end of the log when a daemon fails.
const LOG_TAIL_LINES: usize = 20;

/// A daemon that this program started. Dropping it is the same as `kill -9`.
pub struct Daemon {
    /// The daemon's address, with the operator's token.
    pub endpoint: Endpoint,
    pub process: Process,
    child: KillOnDrop,
    log_path: PathBuf,
}

impl Daemon {
    /// Runs `command` in `dir` with the arguments of `alcove serve` added, and waits for the daemon
    /// to print its URL.
    pub fn spawn(mut command: Command, dir: &Path) -> Result<Self> {
        let log_path = dir.join("log");
        command
            .arg("serve")
            .args(["--config", "alcove.toml"])
            .args(["--data-dir", "data"])
            .args(["--port", "0"])
            .args(["--connection-token", TOKEN])
            .current_dir(dir)
            .env_remove("ALCOVE_LOG")
            .stdout(Stdio::piped())
            .stderr(File::create(&log_path)?);
        let mut child = KillOnDrop(command.spawn()?);

        let stdout = child.0.stdout.take().ok_or("there is no stdout")?;
        let mut first_line = String::new();
        BufReader::new(stdout).read_line(&mut first_line)?;
        let Some(url) = first_line.split_whitespace().last() else {
            return Err(format!("the daemon did not start:\n{}", log_tail(&log_path)).into());
        };

        Ok(Self {
            endpoint: Endpoint::parse(url)?.with_token(TOKEN),
            process: Process::from_id(child.0.id()),
            child,
            log_path,
        })
    }

    /// Connects a new client as the operator.
    pub fn connect(&self) -> Result<Client> {
        Client::connect(&self.endpoint)
    }

    /// Returns the folder at `uri` as the operator reaches it over WebDAV. The URI must have no
    /// authority.
    pub fn webdav(&self, uri: &str) -> Folder {
        let path = uri.replacen("://", "", 1);
        Folder {
            address: self.endpoint.address.clone(),
            path: format!("/dav/{}", path.trim_end_matches('/')),
            token: Some(TOKEN.to_owned()),
        }
    }

    /// Returns the sum of the samples in `/metrics` whose lines start with `prefix`, or `None` if
    /// there is no such sample.
    pub fn metric(&self, prefix: &str) -> Result<Option<f64>> {
        let mut stream = self.endpoint.connect_tcp()?;
        stream.write_all(format!("GET /metrics?tkn={TOKEN} HTTP/1.0\r\n\r\n").as_bytes())?;
        let mut page = String::new();
        stream.read_to_string(&mut page)?;

        let sum = page
            .lines()
            .filter(|line| line.starts_with(prefix))
            .filter_map(sample_value)
            .reduce(|sum, value| sum + value);
        Ok(sum)
    }

    /// Returns the number of the daemon's own panics in its log.
    pub fn panic_count(&self) -> Result<f64> {
        let log = BufReader::new(File::open(&self.log_path)?);
        // A guest's panic is logged too, but not at the start of a line.
        let count = log
            .lines()
            .map_while(io::Result::ok)
            .filter(|line| line.starts_with("thread '") && line.contains("panicked at"))
            .count();
        Ok(count as f64)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(Some(status)) = self.child.0.try_wait() {
            let tail = log_tail(&self.log_path);
            eprintln!("the daemon ended by itself ({status}):\n{tail}");
        }
    }
}

/// A child process that gets SIGKILL when it is dropped, and so has no chance to clean up.
struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}

/// Parses the number at the end of a line of `/metrics`.
fn sample_value(line: &str) -> Option<f64> {
    let last_word = line.rsplit(' ').next()?;
    last_word.parse().ok()
}

/// Returns the last lines of a log, or nothing if it cannot be read.
pub fn log_tail(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap_or_default();
    let lines: Vec<_> = text.lines().collect();
    let first_shown = lines.len().saturating_sub(LOG_TAIL_LINES);
    lines[first_shown..].join("\n")
}
