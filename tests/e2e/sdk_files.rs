//! The SDK's seekable file, cache and declaration against the real host, through the guest in
//! `tests/guests/toolkit`.

use crate::support::*;

const SIZE: usize = 3_000_000;

/// The three names under which the guest reaches a file `f`. The last two are in the Home.
const FILES: [&str; 3] = ["mount/f", "home/f", "resource/f"];

fn start() -> Daemon {
    Daemon::start(&format!(
        "[[plugins]]
         source = 'builtin:home'
         allow.caller_home = true
         [[plugins]]
         source = {:?}
         fresh_per_call = false
         config.root = 'home:///'
         allow.dirs = [{{ host = '$WORK', guest = '/data' }}]
         allow.caller_home = true
         allow.resources = [{{ uri = 'home:' }}]",
        guest("toolkit")
    ))
}

/// Stores `content` as each of [`FILES`].
async fn put_everywhere(daemon: &Daemon, content: Vec<u8>) {
    daemon.put("f", &content);
    let request = daemon.content("PUT", &daemon.token(), "home:///f");
    let response = request.body(content).send().await.unwrap();
    response.error_for_status().unwrap();
}

#[tokio::test]
async fn a_file_that_is_kept_between_calls_is_read_anywhere() {
    let daemon = start();
    let content = pattern(SIZE);
    put_everywhere(&daemon, content.clone()).await;
    let client = daemon.operator().await;
    let sum: u64 = content.iter().copied().map(u64::from).sum();

    for file in FILES {
        for offset in [SIZE - 4, 0, 8190, 1_000_000, 0] {
            let bytes = client.read(&format!("kit://seek/{file}?{offset}")).await;
            assert_eq!(bytes.unwrap(), format!("{:?}", &content[offset..][..4]));
        }
        let all = client.read(&format!("kit://sum/{file}")).await;
        assert_eq!(all.unwrap(), sum.to_string());
    }
}

#[tokio::test]
async fn a_file_that_changes_is_a_conflict_even_where_it_was_buffered() {
    let daemon = start();
    put_everywhere(&daemon, pattern(SIZE)).await;
    let client = daemon.operator().await;
    for file in FILES {
        client.read(&format!("kit://seek/{file}?0")).await.unwrap();
    }

    put_everywhere(&daemon, vec![0; SIZE]).await;

    for file in FILES {
        for uri in [
            format!("kit://seek/{file}?0"),
            format!("kit://seek/{file}?2000000"),
        ] {
            client.read(&uri).await.fails(CONFLICT, "changed");
        }
        let uri = format!("kit://part/{file}");
        let part = daemon.content("GET", &daemon.token(), &uri).send().await;
        assert_eq!(part.unwrap().status(), 409);
    }
}

#[tokio::test]
async fn a_range_of_a_file_is_handed_to_the_host() {
    let daemon = start();
    let content = pattern(SIZE);
    put_everywhere(&daemon, content.clone()).await;

    for file in FILES {
        let request = daemon.content("GET", &daemon.token(), &format!("kit://part/{file}"));
        let response = request.header("range", "bytes=7-").send().await.unwrap();
        assert!(response.bytes().await.unwrap() == content[7..], "{file}");
    }
}

#[tokio::test]
async fn the_cache_keeps_a_value_until_it_is_deleted() {
    let daemon = start();
    let client = daemon.operator().await;

    client.read("kit://remember/key?value").await.unwrap();
    assert_eq!(client.read("kit://recall/key").await.unwrap(), "value");

    client.read("kit://forget/key").await.unwrap();
    client.read("kit://recall/key").await.fails(NOT_FOUND, "");
}

#[tokio::test]
async fn a_missing_key_of_the_config_is_named() {
    let daemon = start();
    let result = daemon.operator().await.read("kit://fetch/x").await;
    result.fails(FAILED, "the plugin's config: missing field `url`");
}

#[test]
fn the_host_reads_the_schema_that_export_declares() {
    let site = Site::new();
    let source = guest("toolkit");
    site.configure(&format!("[[plugins]]\nsource = {source:?}\nconfig.url = 7"));

    assert_has(&site.run_failing("alcove serve --check"), "url");
}
