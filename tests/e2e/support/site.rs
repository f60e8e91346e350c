use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::TempDir;

use super::guest;

/// A scratch directory: `work` for a test's files, and `own` for the daemon's.
#[derive(Clone)]
pub struct Site(Arc<TempDir>);

impl Site {
    pub fn new() -> Self {
        let site = Self(Arc::new(tempfile::tempdir().unwrap()));
        // Shared, so that each component is compiled once.
        let compiled = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
        for directory in [&site.path(""), &site.own("data"), &compiled] {
            fs::create_dir_all(directory).unwrap();
        }
        symlink(compiled, site.own("data/compiled")).unwrap();
        site.configure("");
        site
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root()
            .join("work")
            .join(relative)
            .components()
            .collect()
    }

    pub fn own(&self, relative: &str) -> PathBuf {
        self.root().join("own").join(relative)
    }

    pub fn uri(&self, relative: &str) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
            .remove(b'/')
            .remove(b'.')
            .remove(b'-')
            .remove(b'_');
        format!(
            "file://{}",
            utf8_percent_encode(self.path(relative).to_str().unwrap(), ESCAPED)
        )
    }

    /// Makes its parents too, and gives its URI.
    pub fn put(&self, relative: &str, content: impl AsRef<[u8]>) -> String {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
        self.uri(relative)
    }

    pub fn link(&self, relative: &str, target: impl AsRef<Path>) -> String {
        symlink(target, self.path(relative)).unwrap();
        self.uri(relative)
    }

    pub fn text(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn has(&self, relative: &str) -> bool {
        self.path(relative).symlink_metadata().is_ok()
    }

    /// `$WORK` and `$ROGUE` in the config stand for those paths.
    pub fn configure(&self, config: &str) -> &Self {
        let mut config = config.replace("$WORK", self.path("").to_str().unwrap());
        if config.contains("$ROGUE") {
            config = config.replace("$ROGUE", guest("rogue").to_str().unwrap());
        }
        fs::write(self.own("alcove.toml"), config).unwrap();
        self
    }

    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(match program {
            "alcove" => env!("CARGO_BIN_EXE_alcove"),
            "alcovectl" => env!("CARGO_BIN_EXE_alcovectl"),
            other => other,
        });
        command
            .args(arguments)
            .current_dir(self.path(""))
            .env_clear()
            .env("PATH", env!("PATH"));
        command
            .env("ALCOVE_CONFIG", self.own("alcove.toml"))
            .env("ALCOVE_DATA_DIR", self.own("data"));
        command
    }

    /// Runs a command line, which is split at its spaces.
    pub fn pipe(&self, line: &str, input: &[u8]) -> Output {
        let words: Vec<_> = line.split(' ').collect();
        let mut command = self.command(words[0], &words[1..]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap()
    }

    /// The stdout of a command that must succeed.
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

    /// The stderr of a command that must fail.
    #[track_caller]
    pub fn refusal(&self, line: &str) -> String {
        let output = self.pipe(line, b"");
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "`{line}` ended with {}",
            output.status
        );
        String::from_utf8(output.stderr).unwrap()
    }
}
