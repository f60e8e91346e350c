//! Signing in, the top, how paths name resources, and the index page.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use alcove::{Files, Host};
use axum::Router;
use tokio::net::TcpListener;

use super::*;

#[tokio::test]
async fn a_stranger_is_asked_for_basic_credentials() {
    let daemon = Daemon::start("");
    let stranger = Dav::person(&daemon, "wrong");

    for method in ["OPTIONS", "GET", "PROPFIND", "PUT", "LOCK"] {
        let answer = stranger.call(method, "/file/a").await.is(401);
        assert_has(answer.header("www-authenticate"), "Basic realm=");
    }
}

#[tokio::test]
async fn options_announces_locks_with_or_without_the_slash() {
    let daemon = Daemon::start("");
    for path in ["", "/", "/file/missing"] {
        let answer = Dav::operator(&daemon).call("OPTIONS", path).await.is(200);
        assert_eq!(answer.header("dav"), "1, 2");
        assert_has(answer.header("allow"), "LOCK");
    }
}

#[tokio::test]
async fn the_top_lists_only_what_the_caller_may_reach() {
    let daemon = serve_team("");
    let top = async |token: &str| Dav::person(&daemon, token).list("").await;

    // No grant covers `usage:`, whose provider opens to each person what is theirs.
    let expected = ["/dav/", "/dav/home/", "/dav/home@web/", "/dav/usage/"];
    assert_eq!(top("cy").await, expected);
    assert_eq!(top("di").await, ["/dav/", "/dav/home/", "/dav/usage/"]);
    let operators = top(&daemon.token()).await.join(" ");
    assert_has(&operators, "/dav/file/ /dav/home/ /dav/home@web/");
}

#[tokio::test]
async fn the_top_cannot_be_changed() {
    let daemon = Daemon::start(MEM);
    let dav = Dav::operator(&daemon);
    dav.put("/mem/a", "kept").await.is(201);

    dav.call("DELETE", "/mem/").await.is(403);
    dav.call("DELETE", "/").await.is(403);
    dav.call("MKCOL", "/new").await.is(403);
    dav.call("MKCOL", "/mem").await.is(405);
    dav.put("/.DS_Store", "").await.is(403);
    dav.call("GET", "/mem/a").await.says("kept");
}

#[tokio::test]
async fn a_root_that_nothing_serves_is_not_found() {
    let daemon = Daemon::start("");
    for path in ["/.DS_Store", "/desktop.ini", "/mem/a"] {
        let answer = Dav::operator(&daemon).propfind(path, "0", "").await;
        answer.is(404).says("no scheme");
    }
}

#[tokio::test]
async fn a_teams_folder_is_shared_and_a_home_is_not() {
    let daemon = serve_team("");
    let ana = Dav::person(&daemon, "ana");
    let cy = Dav::person(&daemon, "cy");
    ana.put("/home/plan.md", "mine").await.is(201);
    ana.put("/home@web/plan.md", "ours").await.is(201);

    cy.call("GET", "/home/plan.md").await.is(404);
    cy.call("GET", "/home%40web/plan.md").await.says("ours");
    cy.call("GET", "/home@web@local/plan.md").await.says("ours");
    let refused = cy.put("/home@web/plan.md", "").await;
    refused.is(403).says("for writing");
}

#[tokio::test]
async fn a_record_is_a_file_in_its_scheme() {
    let daemon = Daemon::start("plugins = [{ source = 'builtin:bot', allow.home = true }]");
    let dav = Dav::operator(&daemon);
    dav.put("/bot/ada", r#"{"name": "Ada"}"#).await.is(201);

    assert_eq!(dav.list("/bot").await, ["/dav/bot/", "/dav/bot/ada"]);
    let operator = daemon.operator().await;
    assert_has(&operator.read("bot://ada").await.unwrap(), "Ada");
}

#[tokio::test]
async fn a_name_that_is_not_utf8_is_reached_by_its_bytes() {
    let daemon = Daemon::start("");
    let dav = Dav::in_site(&daemon);
    dav.put("/caf%E9", "latin").await.is(201);

    let path = daemon.path("").join(OsStr::from_bytes(b"caf\xe9"));
    assert_eq!(std::fs::read(path).unwrap(), b"latin");
    let described = dav.propfind("/caf%E9", "0", "").await.is(207);
    assert!(described.texts("href")[0].ends_with("/caf%E9"));
}

#[tokio::test]
async fn an_escaped_slash_is_refused() {
    let daemon = Daemon::start("");
    daemon.put("a/b", "");
    let answer = Dav::in_site(&daemon).call("GET", "/a%2Fb").await;
    answer.is(400).says("slash");
}

#[tokio::test]
async fn urls_have_the_prefix_that_an_embedder_nests_the_router_under() {
    let site = Site::new();
    site.put("a", "");
    let host = Host::builder().files(Files::new()).build().await.unwrap();
    let app = Router::new().nest("/apps/{tenant}", host.router("secret"));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());

    let folder = site.uri("").replace("file://", "/apps/a%20b/dav/file");
    let dav = Dav::at(format!("http://{address}{folder}"), "secret");
    let condition = format!("<{folder}/a> ({})", dav.lock("/a").await);
    let moved = dav
        .transfer("MOVE", "/a", "/b", &[("If", &condition)])
        .await;

    moved.is(201);
    let expected = [format!("{folder}/"), format!("{folder}/b")];
    assert_eq!(dav.list("").await, expected);
}

#[tokio::test]
async fn urls_have_the_prefix_that_a_proxy_has_taken_off() {
    let daemon = serve_team("");
    let ana = Dav::person(&daemon, "ana");
    ana.put("/home/a", "").await.is(201);
    let token = ana.lock("/home/a").await;

    let condition = format!("<https://files.example/alcove/dav/home/a> ({token})");
    let proxied = [
        ("Host", "files.example"),
        ("X-Forwarded-Prefix", "/alcove/"),
    ];
    let of_move = [
        ("Destination", "https://files.example/alcove/dav/home/b"),
        ("If", &condition),
    ];
    let headers = [proxied, of_move].concat();
    ana.send("MOVE", "/home/a", &headers, "").await.is(201);

    let found = ana.send("PROPFIND", "/home/b", &proxied, "").await;
    assert_eq!(found.is(207).texts("href"), ["/alcove/dav/home/b"]);
}

#[tokio::test]
async fn the_index_page_shows_names_as_text_and_runs_nothing() {
    let daemon = Daemon::start("");
    daemon.put("<script>\".txt", "");

    for path in ["", "/"] {
        let page = Dav::in_site(&daemon).call("GET", path).await.is(200);
        assert_has(page.header("content-security-policy"), "default-src 'none'");
        assert_eq!(page.header("x-content-type-options"), "nosniff");
        page.says("<a href=\"%3Cscript%3E%22.txt\">&lt;script&gt;&quot;.txt</a>");
    }
}

#[tokio::test]
async fn the_index_page_links_to_the_rest_of_a_long_folder() {
    let daemon = Daemon::start("");
    for number in 0..1500 {
        daemon.put(&format!("{number}.txt"), "");
    }
    let dav = Dav::in_site(&daemon);

    let first = dav.call("GET", "/").await.is(200).text;
    let (_, link) = first.split_once("<p><a href=\"").unwrap();
    let (query, _) = link.split_once('"').unwrap();
    let second = dav.call("GET", &format!("/{query}")).await.is(200).text;

    assert_eq!((first + &second).matches(".txt</a>").count(), 1500);
}

#[tokio::test]
async fn a_file_is_sent_sandboxed_and_in_ranges() {
    let daemon = Daemon::start("");
    daemon.put("page.html", "0123456789");

    let dav = Dav::in_site(&daemon);
    let range = [("Range", "bytes=2-4")];
    let answer = dav.send("GET", "/page.html", &range, "").await.is(206);
    assert_eq!(answer.text, "234");
    assert_has(answer.header("content-security-policy"), "sandbox");
}
