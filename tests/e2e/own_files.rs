//! The daemon's own files are closed to people, by any route.

use std::fs;

use crate::support::*;

#[tokio::test]
async fn no_route_leads_a_person_to_the_daemons_own_files() {
    let daemon = Daemon::with_users(json!({ "users": [{ "id": "ana", "roles": ["admin"] }] }), "plugins = ['$ROGUE']");
    let (ana, operator, mine) = (daemon.person("ana").await, daemon.operator().await, daemon.put("mine", ""));
    let uri = |path: std::path::PathBuf| format!("file://{}", path.display());
    fs::hard_link(daemon.own("data/token"), daemon.path("twin")).unwrap();
    let own = ["data/token", "users.json", "alcove.toml"].map(|name| uri(daemon.own(name)));
    let routes = [daemon.uri("twin"), daemon.link("folder", daemon.own("data")) + "/token"];
    let of_process = ["self", &daemon.pid().to_string()].map(|id| format!("file:///proc/{id}/environ"));
    for target in own.iter().chain(&routes).chain(&of_process) {
        // The operator's read comes first, since it leaves the file cached for the quick way.
        operator.read(target).await.unwrap();
        ana.read(target).await.fails(DENIED, "own files");
        ana.resolve(target).await.fails(DENIED, "own files");
        ana.write(target, "").await.fails(DENIED, "own files");
        ana.copy(target, &daemon.uri("copy")).await.fails(DENIED, "own files");
        ana.copy(&mine, target).await.fails(DENIED, "own files");
    }
    ana.read(&uri(guest("rogue"))).await.fails(DENIED, "own files");
    ana.read(&daemon.link("link", daemon.own("users.json"))).await.fails(DENIED, "own files");
    ana.read(&format!("file:///proc/self/root{}", daemon.own("users.json").display())).await.fails(DENIED, "own files");
    ana.list(&uri(daemon.own("data"))).await.fails(DENIED, "own files");
    ana.mkdir(&uri(daemon.own("data/new"))).await.fails(DENIED, "own files");
    ana.create_watch(&uri(daemon.own("data")), json!({})).await.fails(DENIED, "own files");
    ana.rename(&mine, &own[1]).await.fails(DENIED, "own files");

    let parent = uri(daemon.own(""));
    ana.copy(&parent, &daemon.uri("copy")).await.fails(DENIED, "own files");
    ana.rename(&parent, &daemon.uri("moved")).await.fails(DENIED, "own files");
    ana.delete(&parent, true).await.fails(DENIED, "own files");
    let mut watch = ana.watch(&uri(daemon.root())).await;
    fs::write(daemon.own("data/secret"), "").unwrap();
    daemon.put("public", "");
    assert!(watch.until(&["added work/public"]).await.iter().all(|change| !change.contains("own/data")));
}
