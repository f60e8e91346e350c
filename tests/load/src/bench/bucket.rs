//! The `bucket` group, which counts the requests that Homes make of MinIO. A cloud bills each.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::programs::is_installed;
use super::s3::{BUCKET, start_minio_with_bucket};
use super::transfers::peers::{MINIO_KEY, MINIO_KEY_ID};
use crate::Result;
use crate::call::Call;
use crate::fixture::{self, KIB};
use crate::report::Figure::{Count, Dollars};
use crate::report::{Table, Target};
use crate::test_dir::{Build, TestDir};

/// The header that each signed request has once.
const ONCE_PER_REQUEST: &[u8] = b"\r\nx-amz-date:";

const NEW_FILES: usize = 200;

/// What S3 charges for a listing, which is its dearest request.
const DOLLARS_PER_REQUEST: f64 = 0.005 / 1000.0;

const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);

/// How long a watch takes to reach its longest pause, and how long it is then listened to.
const SETTLING_TIME: Duration = Duration::from_secs(35);
const LISTENING_TIME: Duration = Duration::from_secs(180);

/// Runs the `bucket` group.
pub fn run(build: &Build, table: &mut Table) -> Result {
    if !is_installed("minio", table) || !is_installed("rclone", table) {
        return Ok(());
    }
    let dir = build.test_dir("")?;
    let (minio, _) = start_minio_with_bucket(&dir)?;
    let counter = Counter::start(minio.folder.address.clone())?;
    write_config(&dir, &counter.address)?;
    let daemon = dir.start_daemon()?;
    let mut client = daemon.connect()?;

    // The first change counts the quota, and the first old version tests the bucket's copies.
    let content = fixture::text(KIB);
    let write = |name| Call::write(&format!("home://web/a/b/{name}"), &content);
    client.call(&Call::with_uri("resourceMkdir", "home://web/a/b"))?;
    client.call_all(&[write(0), write(0)])?;

    let mut counts = Vec::new();
    for name in 1..=NEW_FILES {
        counts.push(counter.during(|| client.call(&write(name)).map(drop))?);
    }
    // The daemon's own look for unfinished jobs, once a minute, may fall among them.
    counts.sort_by(f64::total_cmp);
    let row = "requests for a new file, with history";
    table.add(
        row,
        Count(counts[NEW_FILES - 2]),
        Target::AtMost(Count(3.0)),
    );

    let overwrite = counter.during(|| client.call(&write(1)).map(drop))?;
    let row = "requests to overwrite one, with history";
    table.add(row, Count(overwrite), Target::None);

    client.watch("home://web/a/b")?;
    thread::sleep(SETTLING_TIME);
    let idle = counter.during(|| {
        thread::sleep(LISTENING_TIME);
        Ok(())
    })?;
    let monthly = idle * MONTH.div_duration_f64(LISTENING_TIME) * DOLLARS_PER_REQUEST;
    let row = "a month of an idle daemon with a watch";
    table.add(row, Dollars(monthly), Target::AtMost(Dollars(1.0)));
    Ok(())
}

fn write_config(dir: &TestDir, address: &str) -> Result {
    let keys = json!({ "access_key_id": MINIO_KEY_ID, "secret_access_key": MINIO_KEY });
    dir.write_file("keys.json", keys.to_string().as_bytes())?;
    let config = format!(
        "plugins = [{{ source = 'builtin:home', allow = {{ caller_home = true }} }}]
         [homes]
         store = 's3'
         url = 'http://{address}/{BUCKET}'
         credential = 'keys.json'
         history = '30d'"
    );
    dir.write_file("alcove.toml", config.as_bytes()).map(drop)
}

/// Relays connections to a server, and counts the requests on them.
struct Counter {
    address: String,
    count: Arc<AtomicUsize>,
}

impl Counter {
    fn start(server: String) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let counter = Self {
            address: listener.local_addr()?.to_string(),
            count: Arc::default(),
        };

        let count = counter.count.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = server.clone();
                let count = count.clone();
                thread::spawn(move || relay(client, &server, &count));
            }
        });
        Ok(counter)
    }

    /// Returns the number of requests that arrive while `work` runs.
    fn during(&self, work: impl FnOnce() -> Result) -> Result<f64> {
        let before = self.count.load(Relaxed);
        work()?;
        Ok((self.count.load(Relaxed) - before) as f64)
    }
}

fn relay(mut client: TcpStream, server: &str, count: &AtomicUsize) -> io::Result<()> {
    let mut server = TcpStream::connect(server)?;
    let mut from_server = server.try_clone()?;
    let mut to_client = client.try_clone()?;
    to_client.set_nodelay(true)?;
    thread::spawn(move || {
        let _ = io::copy(&mut from_server, &mut to_client);
        to_client.shutdown(Shutdown::Write)
    });

    let mut buffer = vec![0; 64 * KIB];
    let mut unsearched = Vec::new();
    while let length @ 1.. = client.read(&mut buffer)? {
        unsearched.extend_from_slice(&buffer[..length]);
        let windows = unsearched.windows(ONCE_PER_REQUEST.len());
        let searched = windows.len();
        count.fetch_add(
            windows.filter(|&it| it == ONCE_PER_REQUEST).count(),
            Relaxed,
        );
        unsearched.drain(..searched);
        server.write_all(&buffer[..length])?;
    }
    server.shutdown(Shutdown::Write)
}
