//! The bounds on a guest's requests, and the form in which they go out.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn each_request_gets_the_credential_of_the_first_entry_that_grants_it() {
    let service = Service::start().await;
    let site = Site::new();
    save(&site, "reader", "dummy-reader");
    save(&site, "writer", "dummy-writer");
    let reading = "methods = ['GET']\npaths = ['/repos/acme/**']\nbearer_file = 'reader'";
    let writing = "paths = ['/repos/acme/*/issues']\nbearer_file = 'writer'";
    site.configure(&(granted(&service, reading) + &origin_entry(&service, writing)));
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;
    let post = [("method", "POST")];

    let issues = "/repos/acme/site/issues";
    send(&client, &service, issues, &[]).await.unwrap();
    send(&client, &service, issues, &post).await.unwrap();

    let refused = send(&client, &service, "/repos/acme/site", &post).await;
    refused.fails(DENIED, "outside the `methods` and `paths`");
    for path in ["/user", "/repos/acme/../other", "/repos/acme/..%2Fother"] {
        assert_eq!(status(&client, &service, path).await.code(), DENIED);
        let url = format!("{}{path}", service.origin);
        let streamed = snoop("snoop://stream", &[("url", &url)]);
        let response = daemon.content("GET", &daemon.token(), &streamed).send();
        assert_eq!(response.await.unwrap().status(), 403);
    }

    let expected = ["Bearer dummy-reader", "Bearer dummy-writer"];
    assert_eq!(service.seen("authorization"), expected);
    daemon.wait_for_log("/repos/other is outside").await;
}

#[tokio::test]
async fn the_advice_for_another_origin_keeps_the_credentials_that_are_there() {
    let service = Service::start().await;
    let other = Service::start().await;
    let site = Site::new();
    save(&site, "password", "dummy-password");
    let keys = "methods = ['GET']\nauth.basic = { user = 'ci', password_file = 'password' }";
    let daemon = site.configure(&granted(&service, keys)).serve(&[]);
    let refused = status(&daemon.operator().await, &other, "/").await;
    refused.fails(DENIED, "the daemon's log says how");
    let line = daemon.wait_for_log("[plugins.allow]").await;
    drop(daemon);

    let advice = line.split('`').nth(1).unwrap();
    site.configure(&format!(
        "{}[plugins.allow]\n{advice}",
        snoop_entry("snoop")
    ));
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;

    status(&client, &other, "/").await.unwrap();
    status(&client, &service, "/").await.unwrap();
    assert_has(&service.seen("authorization")[0], "Basic ");
    let posting = send(&client, &service, "/", &[("method", "POST")]).await;
    assert_eq!(posting.code(), DENIED);
}

#[tokio::test]
async fn a_known_length_is_sent_as_one() {
    let service = Service::start().await;
    let config = format!(
        "plugins = [{{ source = '$ROGUE', allow.http = [{{ origin = '{}' }}] }}]",
        service.origin
    );
    let daemon = Daemon::start(&config);
    let client = daemon.operator().await;

    // This guest uses `wasi:http` directly, and announces no length.
    for size in [0, 5000] {
        let address = service.origin.replace("http://", "");
        let uri = format!("rogue://delete-unannounced?{address}/{size}");
        assert_eq!(client.read(&uri).await.unwrap(), "200");
    }

    assert_eq!(service.seen("content-length"), ["0", "5000"]);
    assert_eq!(service.seen("transfer-encoding"), ["", ""]);
    assert_has(&service.seen("user-agent")[0], "alcove/");
}

#[tokio::test]
async fn the_requests_of_sixteen_instances_queue() {
    let service = Service::start().await;
    let entry = snoop_entry("snoop") + "instances = 16\nlimits.timeout = '1m'\n";
    let daemon = Daemon::start(&(entry + &origin_entry(&service, "")));
    let client = daemon.operator().await;

    let statuses = join_all((0..16).map(|_| status(&client, &service, "/slow"))).await;

    assert!(statuses.into_iter().all(|status| status.unwrap() == "200"));
    assert!(service.books().most_open_requests <= 8);
}
