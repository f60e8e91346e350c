//! The temporary directory of one test, with helpers that make files and run commands in it.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::TempDir;

use super::guest;

/// The characters of a path that [`Site::uri`] percent-encodes.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// A temporary directory, which is removed when its last clone is dropped.
///
/// Its subdirectory `work` holds the test's files, and relative paths start there unless a method
/// says otherwise. Its subdirectory `own` holds the daemon's config file, data and log.
#[derive(Clone)]
pub struct Site(Arc<TempDir>);

impl Site {
    /// Creates a site with an empty config file.
    pub fn new() -> Self {
        let site = Self(Arc::new(tempfile::tempdir().unwrap()));
        fs::create_dir_all(site.path("")).unwrap();
        fs::create_dir_all(site.daemon_path("data")).unwrap();

        // All sites share one cache, so that each component is compiled only once.
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
        fs::create_dir_all(&cache).unwrap();
        symlink(cache, site.daemon_path("data/compiled")).unwrap();

        site.configure("");
        site
    }

    /// Returns the canonical path of the directory that holds `work` and `own`.
    pub fn root(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap()
    }

    /// Returns the absolute path of one of the test's files, with no trailing slash.
    pub fn path(&self, relative: &str) -> PathBuf {
        let path = self.root().join("work").join(relative);
        path.components().collect()
    }

    /// Returns the absolute path of one of the daemon's own files.
    pub fn daemon_path(&self, relative: &str) -> PathBuf {
        self.root().join("own").join(relative)
    }

    /// Returns the `file:` URI of one of the test's files.
    pub fn uri(&self, relative: &str) -> String {
        let path = self.path(relative);
        let encoded = utf8_percent_encode(path.to_str().unwrap(), ESCAPED);
        format!("file://{encoded}")
    }

    /// Writes a file, creating its parent directories, and returns its URI.
    pub fn put(&self, relative: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self.uri(relative)
    }

    /// Creates a symbolic link to `target`, and returns the link's URI.
    pub fn link(&self, relative: &str, target: impl AsRef<Path>) -> String {
        symlink(target, self.path(relative)).unwrap();
        self.uri(relative)
    }

    /// Reads a file straight from the disk.
    pub fn text(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Returns whether the path exists. A dangling link counts.
    pub fn has(&self, relative: &str) -> bool {
        self.path(relative).symlink_metadata().is_ok()
    }

    /// Replaces the config file. In `config`, `$WORK` stands for the path of the `work` directory,
    /// and `$ROGUE` for that of the component built from `tests/guests/rogue`.
    pub fn configure(&self, config: &str) -> &Self {
        let mut config = config.replace("$WORK", self.path("").to_str().unwrap());
        // The check saves a test that needs no guest from waiting for the guests to be built.
        if config.contains("$ROGUE") {
            config = config.replace("$ROGUE", guest("rogue").to_str().unwrap());
        }

        fs::write(self.daemon_path("alcove.toml"), config).unwrap();
        self
    }

    /// Prepares a command that runs in `work`, with a clean environment that names this site's
    /// config file and data directory. `alcove` and `alcovectl` are the binaries under test.
    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let program = match program {
            "alcove" => env!("CARGO_BIN_EXE_alcove"),
            "alcovectl" => env!("CARGO_BIN_EXE_alcovectl"),
            other => other,
        };

        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(self.path(""))
            .env_clear()
            .env("PATH", env!("PATH"))
            .env("ALCOVE_CONFIG", self.daemon_path("alcove.toml"))
            .env("ALCOVE_DATA_DIR", self.daemon_path("data"));
        command
    }

    /// Runs a command line with `input` as its stdin. The line is split at each space, and no shell
    /// sees it.
    pub fn pipe(&self, line: &str, input: &[u8]) -> Output {
        let words: Vec<_> = line.split(' ').collect();
        let mut child = self
            .command(words[0], &words[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();

        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap()
    }

    /// Runs a command line that must succeed, and returns its stdout.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let output = self.pipe(line, b"");
        assert!(
            output.status.success(),
            "`{line}` failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a command line that must fail, and returns its stderr. The exit code must be 1 or 2, so
    /// that a panic or a signal does not pass for an error that was reported.
    #[track_caller]
    pub fn run_failing(&self, line: &str) -> String {
        let output = self.pipe(line, b"");
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "`{line}` ended with {}",
            output.status
        );
        String::from_utf8(output.stderr).unwrap()
    }
}
