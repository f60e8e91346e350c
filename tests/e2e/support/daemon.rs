use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use sha2::{Digest, Sha256};

use super::{Client, Site, Value, eventually};

pub struct Daemon {
    site: Site,
    child: Child,
    /// `HOST:PORT`
    pub address: String,
}

impl Site {
    pub fn serve(&self, flags: &[&str]) -> Daemon {
        self.launch(self.command("alcove", &[&["serve", "--port", "0"], flags].concat()))
    }

    /// Serves in namespaces of its own, as the `unshare` flags say, once the shell has run `prelude`.
    pub fn serve_unshared(&self, flags: &[&str], prelude: &str) -> Daemon {
        let script = format!("{prelude} && exec \"$0\" serve --port 0 \"$@\"");
        self.launch(self.command(
            "unshare",
            &[flags, &["sh", "-c", &script, env!("CARGO_BIN_EXE_alcove")]].concat(),
        ))
    }

    fn launch(&self, mut command: Command) -> Daemon {
        let log = File::create(self.own("log")).unwrap();
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut line)
            .unwrap();
        let address = line
            .trim()
            .split_once("://")
            .map(|(_, address)| address.to_owned());
        let daemon = Daemon {
            site: self.clone(),
            child,
            address: address.unwrap_or_default(),
        };
        assert!(!daemon.address.is_empty(), "the daemon did not start");
        daemon
    }

    /// Replaces the users file. Each person's token is their id.
    pub fn set_users(&self, mut file: Value) {
        for user in file["users"].as_array_mut().unwrap() {
            user["token"] = format!(
                "sha256:{}",
                hex::encode(Sha256::digest(user["id"].as_str().unwrap()))
            )
            .into();
        }
        fs::write(self.own("users.new"), file.to_string()).unwrap();
        fs::rename(self.own("users.new"), self.own("users.json")).unwrap();
    }
}

impl Daemon {
    pub fn start(config: &str) -> Self {
        Site::new().configure(config).serve(&[])
    }

    pub fn with_users(users: Value, config: &str) -> Self {
        let site = Site::new();
        site.set_users(users);
        site.configure(&format!("users = 'users.json'\n{config}"))
            .serve(&[])
    }

    pub fn token(&self) -> String {
        fs::read_to_string(self.own("data/token"))
            .unwrap()
            .trim()
            .to_owned()
    }

    pub fn url(&self, token: &str) -> String {
        format!("ws://{}/?tkn={token}", self.address)
    }

    pub async fn operator(&self) -> Client {
        self.person(&self.token()).await
    }

    pub async fn person(&self, token: &str) -> Client {
        Client::named(&self.url(token), &uuid::Uuid::new_v4().to_string()).await
    }

    /// The status and the body. With a body of its own, it is a POST.
    pub async fn http(&self, path: &str, token: &str, body: Option<Value>) -> (u16, String) {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        let url = format!("http://{}{path}", self.address);
        let request = body.map_or_else(|| client.get(&url), |body| client.post(&url).json(&body));
        let response = request.bearer_auth(token).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// The value of the series that is written just so.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let (_, text) = self.http("/metrics", &self.token(), None).await;
        text.lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.own("log")).unwrap()
    }

    /// Waits for the line of the log that holds `part`.
    pub async fn logged(&self, part: &str) -> String {
        eventually(&format!("the log holds {part:?}"), async || {
            self.log().contains(part)
        })
        .await;
        self.log()
            .lines()
            .find(|line| line.contains(part))
            .unwrap()
            .to_owned()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn kernel_watches(&self) -> usize {
        let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", self.pid()))
            .unwrap()
            .flatten();
        let texts = descriptors.filter_map(|descriptor| fs::read_to_string(descriptor.path()).ok());
        texts.map(|text| text.matches("inotify wd:").count()).sum()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        eventually("the daemon has ended", async || {
            self.child.try_wait().unwrap().is_some()
        })
        .await;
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
            eprintln!(
                "the end of the daemon's log:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(2000))..]
            );
        } else {
            assert!(
                !log.lines().any(|line| line.starts_with("thread '")),
                "the daemon panicked:\n{log}"
            );
        }
    }
}
