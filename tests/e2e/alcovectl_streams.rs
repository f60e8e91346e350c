//! Tests of how `alcovectl` streams: past the limit for a resource, through proxies, and when
//! either end breaks off.

use std::fs;
use std::io::{Read, Write};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

const CONFIG: &str = "limits.resource = '1MiB'
    plugins = [{ source = 'builtin:home', allow.caller_home = true }]";

/// A size that can only pass as a stream.
const LARGE: usize = 3 << 20;

/// What a proxy does with a request that is not for the WebSocket.
#[derive(Clone, Copy)]
enum Http {
    Pass,
    /// It answers with this status line and these headers.
    Answer(&'static str),
    /// It hangs up after this many bytes of each response.
    CutAfter(u64),
    /// It passes this many bytes of each response, and then stays silent.
    HoldAfter(u64),
}

/// Serves the daemon below `/prefix`, and returns the start of a command line that goes there.
async fn proxy(daemon: &Daemon, http: Http) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let upstream = daemon.address.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(forward(client, upstream.clone(), http));
        }
    });
    format!(
        "alcovectl --url ws://{address}/prefix/?tkn={}",
        daemon.token()
    )
}

async fn forward(mut client: TcpStream, upstream: String, http: Http) -> std::io::Result<()> {
    let (from_client, mut to_client) = client.split();
    let mut from_client = BufReader::new(from_client);
    let mut head = String::new();
    while from_client.read_line(&mut head).await? > "\r\n".len() {}
    assert_has(&head, " /prefix/");
    let mut head = head.replacen(" /prefix/", " /", 1);

    let is_websocket = head.contains("websocket");
    if !is_websocket {
        // Only the first request of a connection has its path rewritten.
        head = head.replacen("\r\n", "\r\nconnection: close\r\n", 1);
    }
    let http = if is_websocket { Http::Pass } else { http };
    let limit = match http {
        Http::Pass => u64::MAX,
        Http::CutAfter(limit) | Http::HoldAfter(limit) => limit,
        Http::Answer(answer) => {
            let response = format!("HTTP/1.1 {answer}\r\ncontent-length: 0\r\n\r\n");
            return to_client.write_all(response.as_bytes()).await;
        }
    };

    let (from_host, mut to_host) = TcpStream::connect(upstream).await?.into_split();
    to_host.write_all(head.as_bytes()).await?;
    let responding = async {
        let passed = tokio::io::copy(&mut from_host.take(limit), &mut to_client).await?;
        if passed == limit && matches!(http, Http::HoldAfter(_)) {
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    tokio::select! {
        result = responding => result,
        result = tokio::io::copy(&mut from_client, &mut to_host) => result.map(drop),
    }
}

fn spawn(site: &Site, line: &str) -> Child {
    let words: Vec<_> = line.split(' ').collect();
    let mut command = site.command(words[0], &words[1..]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command.stderr(Stdio::piped()).spawn().unwrap()
}

/// Starts a copy of `large` over `to/f`, and returns once it has stalled with its draft made.
async fn stalled_download(daemon: &Daemon) -> Child {
    daemon.put("large", pattern(LARGE));
    daemon.run("alcovectl put home:///large large");
    daemon.put("to/f", "old");
    let alcovectl = proxy(daemon, Http::HoldAfter(100_000)).await;

    let child = spawn(daemon, &format!("{alcovectl} cp home:///large to/f"));
    // The draft may have no name, so it is looked for among the open files.
    let is_draft = |path: std::path::PathBuf| {
        path.parent() == Some(&daemon.path("to")) && !path.ends_with("f")
    };
    let has_draft = async || {
        let open = fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap();
        let mut targets = open.flatten().flat_map(|fd| fs::read_link(fd.path()));
        targets.any(is_draft)
    };
    eventually("there is a draft", has_draft).await;
    child
}

#[test]
fn cat_put_and_cp_pass_the_limit_for_a_resource() {
    let daemon = Daemon::start(CONFIG);
    daemon.put("large", pattern(LARGE));

    let piped = daemon.pipe("alcovectl put home:///piped", &pattern(LARGE));
    assert!(piped.status.success(), "{piped:?}");
    daemon.run("alcovectl put home:///put large");
    daemon.run("alcovectl cp large home:///copied");

    for name in ["piped", "put", "copied"] {
        let cat = daemon.pipe(&format!("alcovectl cat home:///{name}"), b"");
        assert!(cat.stdout == pattern(LARGE), "{name}");
    }
    daemon.run("alcovectl cp home:///put back");
    daemon.run("cmp large back");
}

#[test]
fn an_early_refusal_of_an_upload_is_shown_as_it_is() {
    let daemon = Daemon::start(&format!("limits.person_home = '64MiB'\n{CONFIG}"));
    daemon.run("truncate -s 32M large");
    daemon.run("truncate -s 1G huge");
    daemon.run("alcovectl put home:///f");

    for (arguments, part) in [
        ("--create-only home:///f large", "-32010"),
        ("--if-match stale home:///f large", "-32011"),
        ("home:///f huge", "quota"),
        ("home:///f /dev/zero", "quota"),
    ] {
        assert_has(
            &daemon.run_failing(&format!("alcovectl put {arguments}")),
            part,
        );
    }
    assert_eq!(daemon.run("alcovectl cat home:///f"), "");
}

#[tokio::test]
async fn a_pipe_may_pause_for_longer_than_the_host_waits() {
    let daemon = Daemon::start(&format!("limits.stall = '3s'\n{CONFIG}"));
    daemon.put("large", pattern(16 << 20));
    let mut put = spawn(&daemon, "alcovectl put home:///f");
    let mut cat = spawn(&daemon, "alcovectl cat large");
    put.stdin
        .as_ref()
        .unwrap()
        .write_all(&pattern(LARGE))
        .unwrap();
    cat.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

    tokio::time::sleep(std::time::Duration::from_secs(6)).await;

    drop(put.stdin.take());
    assert_eq!(put.wait_with_output().unwrap().stderr, b"");
    assert!(daemon.pipe("alcovectl cat home:///f", b"").stdout == pattern(LARGE));
    assert!(cat.wait_with_output().unwrap().stdout == pattern(16 << 20)[1..]);
}

#[tokio::test(flavor = "multi_thread")]
async fn streams_go_below_the_prefix_and_past_the_environments_proxy() {
    let daemon = Daemon::start(CONFIG);
    daemon.put("large", pattern(LARGE));
    let alcovectl = proxy(&daemon, Http::Pass).await;
    let trap = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let environment = format!(
        "env ALL_PROXY=http://{} SSL_CERT_FILE=missing SSL_CERT_DIR=missing",
        trap.local_addr().unwrap()
    );
    let alcovectl = alcovectl.replacen("alcovectl", env!("CARGO_BIN_EXE_alcovectl"), 1);

    daemon.run(&format!("{environment} {alcovectl} cp large home:///f"));

    assert!(daemon.pipe("alcovectl cat home:///f", b"").stdout == pattern(LARGE));
}

#[test]
fn streams_trust_the_same_roots_as_the_websocket() {
    let site = Site::new();
    site.put("large", pattern(LARGE));
    site.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
         -keyout key.pem -out cert.pem -subj /CN=test \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    site.configure(CONFIG);
    let daemon = site.serve(&["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);

    let mut cat = daemon.command("alcovectl", &["cat", "large"]);
    let output = cat.env("SSL_CERT_FILE", "cert.pem").output().unwrap();

    assert!(output.stdout == pattern(LARGE));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_that_passes_only_the_websocket_gets_plain_calls() {
    let daemon = Daemon::start(CONFIG);
    daemon.put("medium", pattern(600_000));
    daemon.put("large", pattern(LARGE));

    for answer in [
        "404 Not Found",
        "200 OK",
        "307 Moved\r\nlocation: /elsewhere",
    ] {
        let alcovectl = proxy(&daemon, Http::Answer(answer)).await;
        daemon.run(&format!("{alcovectl} put home:///f medium"));
        daemon.run(&format!("{alcovectl} cp home:///f back"));
        daemon.run("cmp medium back");
        daemon.run("alcovectl rm home:///f back");

        let refusal = daemon.run_failing(&format!("{alcovectl} cp large home:///"));
        assert_has(&refusal, "limits.resource");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_download_that_is_cut_goes_on_where_it_was() {
    let daemon = Daemon::start(CONFIG);
    daemon.put("large", pattern(LARGE));
    let alcovectl = proxy(&daemon, Http::CutAfter(1_000_000)).await;

    let cat = daemon.pipe(&format!("{alcovectl} cat large"), b"");

    assert!(cat.stdout == pattern(LARGE));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_host_that_dies_leaves_the_old_file_and_no_draft() {
    let daemon = Daemon::start(CONFIG);
    let child = stalled_download(&daemon).await;

    daemon.signal(Signal::KILL);

    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_has(&stderr, "broke off");
    assert!(!stderr.contains(&daemon.token()));
    assert_eq!(daemon.run("ls -A to"), "f\n");
    assert_eq!(daemon.text("to/f"), "old");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupt_leaves_the_old_file_and_no_draft() {
    let daemon = Daemon::start(CONFIG);
    let mut child = stalled_download(&daemon).await;

    kill_process(Pid::from_child(&child), Signal::INT).unwrap();

    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(daemon.run("ls -A to"), "f\n");
    assert_eq!(daemon.text("to/f"), "old");
}

#[tokio::test]
async fn an_interrupted_put_leaves_nothing() {
    let daemon = Daemon::start(CONFIG);
    daemon.run("mkdir to");
    let mut put = spawn(&daemon, "alcovectl put to/f");
    let mut stdin = put.stdin.take().unwrap();
    stdin.write_all(&pattern(16 << 20)).unwrap();

    // SIGINT would not do, since whatever a shell starts in the background ignores it.
    kill_process(Pid::from_child(&put), Signal::TERM).unwrap();
    put.wait().unwrap();

    eventually("the draft is gone", async || {
        daemon.run("ls -A to").is_empty()
    })
    .await;
}
