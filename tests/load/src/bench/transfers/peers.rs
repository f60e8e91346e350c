//! Runs nginx, `rclone serve webdav` and MinIO on loopback, each serving one folder.

use std::fs::File;
use std::net::TcpListener;
use std::process::{Child, Command};

use rustix::process::Signal;

use crate::Result;
use crate::bench::programs::await_start;
use crate::http::Folder;
use crate::process::Process;
use crate::test_dir::TestDir;

/// The credential of a MinIO that this has started.
pub const MINIO_KEY_ID: &str = "bench";
pub const MINIO_KEY: &str = "a-dummy-key-for-the-bench";

/// Returns a command that runs rclone in `dir`, without the user's config.
pub fn rclone_command(dir: &TestDir) -> Command {
    let mut command = Command::new("rclone");
    command.args(["--config", ""]).current_dir(dir.path(""));
    command
}

/// Another program's server, which is stopped on drop.
pub struct Peer {
    /// The folder that it serves.
    pub folder: Folder,
    child: Child,
}

impl Peer {
    /// Starts `rclone serve webdav` with its defaults.
    pub fn rclone(dir: &TestDir, folder: &str) -> Result<Self> {
        let address = free_address()?;
        let mut command = rclone_command(dir);
        command.args(["serve", "webdav", "--addr", &address, folder]);
        Self::start(command, address, dir)
    }

    /// Starts nginx with the workers, `sendfile` and `tcp_nopush` of Debian's config. It is spared
    /// its access log, and the new connection that it would ask for after 1,000 requests.
    pub fn nginx(dir: &TestDir, folder: &str) -> Result<Self> {
        let address = free_address()?;
        // `user` has an effect only under root, whose files the workers could not read otherwise.
        // The temporary folders are named because nginx creates them, by default under `/var`.
        let config = format!(
            "daemon off;
             user root;
             pid nginx.pid;
             worker_processes auto;
             events {{}}
             http {{
                 sendfile on;
                 tcp_nopush on;
                 access_log off;
                 keepalive_requests 1000000;
                 client_body_temp_path nginx-temp;
                 fastcgi_temp_path nginx-temp;
                 proxy_temp_path nginx-temp;
                 scgi_temp_path nginx-temp;
                 uwsgi_temp_path nginx-temp;
                 server {{ listen {address}; root {folder}; }}
             }}"
        );
        dir.write_file("nginx.conf", config.as_bytes())?;

        let mut command = Command::new("nginx");
        command
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(dir.path(""));
        Self::start(command, address, dir)
    }

    /// Starts MinIO with no buckets, and with nothing that calls home.
    pub fn minio(dir: &TestDir) -> Result<Self> {
        let address = free_address()?;
        let mut command = Command::new("minio");
        command
            .args(["server", "--quiet", "--certs-dir", "certs", "--address"])
            .args([&address, "buckets"])
            .current_dir(dir.path(""))
            .env("MINIO_ROOT_USER", MINIO_KEY_ID)
            .env("MINIO_ROOT_PASSWORD", MINIO_KEY);
        for feature in ["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"] {
            command.env(feature, "off");
        }
        Self::start(command, address, dir)
    }

    /// Runs `command`, and waits for it to accept connections at `address`.
    fn start(mut command: Command, address: String, dir: &TestDir) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let log_path = dir.path(&format!("{name}.log"));
        let mut peer = Self {
            child: command.stderr(File::create(&log_path)?).spawn()?,
            folder: Folder {
                address,
                path: String::new(),
                token: None,
            },
        };

        let is_ready = || Ok(peer.folder.connect().is_ok());
        await_start(&name, &mut peer.child, &log_path, is_ready)?;
        Ok(peer)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // SIGKILL would leave nginx's workers running.
        if let Ok(None) = self.child.try_wait() {
            let _ = Process::from_id(self.child.id()).send_signal(Signal::TERM);
            let _ = self.child.wait();
        }
    }
}

/// Returns a loopback address on which nothing listens.
fn free_address() -> Result<String> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string())
}
