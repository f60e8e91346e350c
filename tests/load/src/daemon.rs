//! A scratch directory with a config in it, and the daemon that runs there.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::client::Client;
use crate::process::Process;
use crate::socket::Endpoint;
use crate::{Result, ensure};

const TOKEN: &str = "load";
const LOG_LINES_SHOWN: usize = 20;

pub struct Build {
    /// Cargo's target directory.
    pub directory: PathBuf,
    pub profile: String,
}

impl Build {
    /// The misbehaving guest. Each edition has its own digest, and so is compiled apart.
    pub fn rogue(&self, edition: u8) -> Result<Vec<u8>> {
        let path = self.directory.join("guests/wasm32-wasip2/guest/rogue.wasm");
        let component = fs::read(&path)
            .map_err(|error| format!("{}: {error}; run `make guests`", path.display()))?;
        let custom_section = [0, 3, 1, b'e', edition];
        Ok([&component[..], &custom_section].concat())
    }

    pub fn site(&self, config: &str) -> Result<Site> {
        let program = self.directory.join(&self.profile).join("alcove");
        ensure!(
            program.exists(),
            "there is no {}: build it first",
            program.display()
        );
        let site = Site {
            program: program.canonicalize()?,
            root: TempDir::with_prefix("alcove-load-")?,
        };
        site.put("alcove.toml", config.as_bytes())?;
        Ok(site)
    }

    /// A site with that many different plugins, for the schemes `rogue0`, `rogue1` and so on.
    pub fn site_of_rogues(&self, count: u8, settings: &str) -> Result<Site> {
        let entry = |index| {
            format!(
                "[[plugins]]\nsource = 'rogue{index}.wasm'\nscheme = 'rogue{index}'\n{settings}\n"
            )
        };
        let site = self.site(&(0..count).map(entry).collect::<String>())?;
        for index in 0..count {
            site.put(&format!("rogue{index}.wasm"), &self.rogue(index)?)?;
        }
        Ok(site)
    }
}

pub struct Site {
    program: PathBuf,
    root: TempDir,
}

impl Site {
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn uri(&self, name: &str) -> String {
        format!("file://{}", self.path(name).display())
    }

    /// Writes a file, with the folders above it, and gives its URI.
    pub fn put(&self, name: &str, content: &[u8]) -> Result<String> {
        let path = self.path(name);
        path.parent().into_iter().try_for_each(fs::create_dir_all)?;
        fs::write(path, content)?;
        Ok(self.uri(name))
    }

    /// Fills a folder with empty files, and gives their sorted names.
    pub fn fill(&self, folder: &str, count: usize) -> Result<Vec<String>> {
        let (folder, names) = (
            self.path(folder),
            (0..count).map(|index| format!("entry-{index:06}.txt")),
        );
        fs::create_dir_all(&folder)?;
        names
            .map(|name| Ok(File::create(folder.join(&name)).map(|_| name)?))
            .collect()
    }

    pub fn start(&self) -> Result<Daemon> {
        self.launch(Command::new(&self.program))
    }

    /// Starts a daemon that alone sees a disk of `size`, such as `4m`, at `folder`.
    pub fn start_with_disk(&self, folder: &str, size: &str) -> Result<Daemon> {
        fs::create_dir_all(self.path(folder))?;
        let script = format!(r#"mount -t tmpfs -o size={size} tmpfs {folder} && exec "$0" "$@""#);
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-c", &script])
            .arg(&self.program);
        self.launch(command)
    }

    fn launch(&self, mut command: Command) -> Result<Daemon> {
        let log = self.path("log");
        command.args([
            "serve",
            "--config",
            "alcove.toml",
            "--data-dir",
            "data",
            "--port",
            "0",
        ]);
        command
            .args(["--connection-token", TOKEN])
            .current_dir(&self.root)
            .env_remove("ALCOVE_LOG");
        let mut child = Owned(
            command
                .stdout(Stdio::piped())
                .stderr(File::create(&log)?)
                .spawn()?,
        );
        let mut line = String::new();
        BufReader::new(child.0.stdout.take().ok_or("there is no stdout")?).read_line(&mut line)?;
        let url = line.split_whitespace().last();
        let url = url.ok_or_else(|| format!("the daemon did not start:\n{}", end_of(&log)))?;
        Ok(Daemon {
            endpoint: Endpoint::parse(url)?.with_token(TOKEN),
            process: Process(child.0.id()),
            child,
            log,
        })
    }
}

/// Killed when it is dropped, with no chance to tidy up.
struct Owned(Child);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Daemon {
    pub endpoint: Endpoint,
    pub process: Process,
    child: Owned,
    log: PathBuf,
}

impl Daemon {
    pub fn client(&self) -> Result<Client> {
        Client::connect(&self.endpoint)
    }

    /// The sum of the samples in `/metrics` whose lines start so, if there are any.
    pub fn metric(&self, prefix: &str) -> Result<Option<f64>> {
        let (mut stream, mut page) = (self.endpoint.dial()?, String::new());
        stream.write_all(format!("GET /metrics?tkn={TOKEN} HTTP/1.0\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut page)?;
        let samples = page.lines().filter(|line| line.starts_with(prefix));
        Ok(samples
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .reduce(|sum, value| sum + value))
    }

    pub fn panics(&self) -> Result<f64> {
        // A guest's panic is logged too, but not at the start of a line.
        let lines = BufReader::new(File::open(&self.log)?)
            .lines()
            .map_while(std::result::Result::ok);
        Ok(lines
            .filter(|line| line.starts_with("thread '") && line.contains("panicked at"))
            .count() as f64)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(Some(status)) = self.child.0.try_wait() {
            eprintln!(
                "the daemon ended by itself ({status}):\n{}",
                end_of(&self.log)
            );
        }
    }
}

fn end_of(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
}
