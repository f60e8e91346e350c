//! Starts `alcove serve` as a child process, and gives a test its clients, its log and its metrics.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use sha2::{Digest, Sha256};

use super::{Client, Site, Value, eventually};

/// The flags for [`Site::serve_unshared`] that let the prelude mount filesystems, which only the
/// daemon then sees.
pub const UNSHARE_MOUNTS: &[&str] = &["--map-root-user", "--mount"];

/// The flags for [`Site::serve_unshared`] that run the daemon as an ordinary user, so that file
/// permissions bind it even when the tests run as root.
pub const UNSHARE_UNPRIVILEGED: &[&str] = &["--map-user=1000", "--map-group=1000"];

/// The number of bytes from the end of the daemon's log that a failing test prints.
const LOG_TAIL_BYTES: usize = 2000;

/// A running daemon, which dereferences to its [`Site`].
///
/// Dropping it kills the process, and fails the test if the log shows that the daemon panicked.
pub struct Daemon {
    site: Site,
    child: Child,
    /// The address on which it listens, as `HOST:PORT`.
    pub address: String,
}

impl Site {
    /// Runs `alcove serve` with `flags` on a free port.
    pub fn serve(&self, flags: &[&str]) -> Daemon {
        let mut command = self.command("alcove", &["serve", "--port", "0"]);
        command.args(flags);
        self.launch(command)
    }

    /// Runs `alcove serve` in new namespaces, which `flags` for `unshare` select. The shell command
    /// `prelude` runs in those namespaces first, and may add flags for the daemon with `set --`.
    pub fn serve_unshared(&self, flags: &[&str], prelude: &str) -> Daemon {
        let script = format!("{prelude} && exec \"$0\" serve --port 0 \"$@\"");
        let mut command = self.command("unshare", flags);
        command.args(["sh", "-c", &script, env!("CARGO_BIN_EXE_alcove")]);
        self.launch(command)
    }

    /// Spawns the daemon and waits for its first line of output, which has its URL.
    fn launch(&self, mut command: Command) -> Daemon {
        let log = File::create(self.daemon_path("log")).unwrap();
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .unwrap();

        let mut line = String::new();
        let stdout = child.stdout.take().unwrap();
        BufReader::new(stdout).read_line(&mut line).unwrap();
        let (_scheme, address) = line.trim().split_once("://").unwrap_or_default();

        // The check comes after the `Daemon` exists, so that a failure prints the log.
        let daemon = Daemon {
            site: self.clone(),
            child,
            address: address.to_owned(),
        };
        assert!(!daemon.address.is_empty(), "the daemon did not start");
        daemon
    }

    /// Replaces the users file atomically. Each person's token is set to their id.
    pub fn set_users(&self, mut file: Value) {
        for user in file["users"].as_array_mut().unwrap() {
            let digest = Sha256::digest(user["id"].as_str().unwrap());
            user["token"] = format!("sha256:{}", hex::encode(digest)).into();
        }

        let temporary = self.daemon_path("users.new");
        fs::write(&temporary, file.to_string()).unwrap();
        fs::rename(&temporary, self.daemon_path("users.json")).unwrap();
    }
}

impl Daemon {
    /// Starts a daemon on a new site, with `config` as its config file.
    pub fn start(config: &str) -> Self {
        Site::new().configure(config).serve(&[])
    }

    /// Starts a daemon on a new site, with `users` as its users file and `config` as the rest of
    /// its config file.
    pub fn with_users(users: Value, config: &str) -> Self {
        let site = Site::new();
        site.set_users(users);
        site.configure(&format!("users = 'users.json'\n{config}"));
        site.serve(&[])
    }

    /// Returns the operator's connection token.
    pub fn token(&self) -> String {
        let text = fs::read_to_string(self.daemon_path("data/token")).unwrap();
        text.trim().to_owned()
    }

    /// Returns the WebSocket URL that signs in with `token`.
    pub fn url(&self, token: &str) -> String {
        format!("ws://{}/?tkn={token}", self.address)
    }

    /// Connects as the operator.
    pub async fn operator(&self) -> Client {
        self.person(&self.token()).await
    }

    /// Connects with `token`, under a new client id.
    pub async fn person(&self, token: &str) -> Client {
        let client_id = uuid::Uuid::new_v4().to_string();
        Client::named(&self.url(token), &client_id).await
    }

    /// Sends an HTTP request, and returns the status and the body of the response. The request is a
    /// POST if it has a `body`, and a GET otherwise.
    pub async fn http(&self, path: &str, token: &str, body: Option<Value>) -> (u16, String) {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();

        let url = format!("http://{}{path}", self.address);
        let request = match body {
            Some(body) => client.post(&url).json(&body),
            None => client.get(&url),
        };

        let response = request.bearer_auth(token).send().await.unwrap();
        let status = response.status().as_u16();
        (status, response.text().await.unwrap())
    }

    /// Returns the value of a metric. `series` is its name and labels, spelt exactly as `/metrics`
    /// prints them.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let (_status, text) = self.http("/metrics", &self.token(), None).await;
        let prefix = format!("{series} ");
        text.lines()
            .filter_map(|line| line.strip_prefix(&prefix))
            .find_map(|value| value.parse().ok())
    }

    /// Returns all that the daemon has written to stderr.
    pub fn log(&self) -> String {
        fs::read_to_string(self.daemon_path("log")).unwrap()
    }

    /// Waits until the log contains `part`, and returns the first line that does.
    pub async fn wait_for_log(&self, part: &str) -> String {
        let description = format!("the log holds {part:?}");
        eventually(&description, async || self.log().contains(part)).await;

        let log = self.log();
        let line = log.lines().find(|line| line.contains(part));
        line.unwrap().to_owned()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Returns the number of inotify watches that the daemon holds.
    pub fn kernel_watches(&self) -> usize {
        let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", self.pid())).unwrap();

        let mut watches = 0;
        for descriptor in descriptors.flatten() {
            // The daemon may have closed a descriptor since it was listed.
            if let Ok(info) = fs::read_to_string(descriptor.path()) {
                watches += info.matches("inotify wd:").count();
            }
        }
        watches
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends `SIGTERM` and waits for the daemon to exit.
    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);

        let has_exited = async || self.child.try_wait().unwrap().is_some();
        eventually("the daemon has ended", has_exited).await;
        self.child.wait().unwrap()
    }
}

impl Deref for Daemon {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();

        let log = self.log();
        if std::thread::panicking() {
            let start = log.floor_char_boundary(log.len().saturating_sub(LOG_TAIL_BYTES));
            eprintln!("the end of the daemon's log:\n{}", &log[start..]);
        } else {
            let has_panicked = log.lines().any(|line| line.starts_with("thread '"));
            assert!(!has_panicked, "the daemon panicked:\n{log}");
        }
    }
}
