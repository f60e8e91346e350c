//! WebDAV and `/v1/content` for a caller who has one folder, or from whom something is hidden.

use super::{Dav, LOCK_INFO};
use crate::confined_ways::{agent_token, serve_granting};
use crate::support::*;

const TIME_PATCH: &str = "<propertyupdate xmlns='DAV:'><set><prop>\
    <lastmodified>1</lastmodified></prop></set></propertyupdate>";

const QUOTA: &str = "<propfind xmlns='DAV:'><prop><quota-used-bytes/></prop></propfind>";

/// Returns a client whose paths start at the test's files.
fn in_site_as(daemon: &Daemon, token: &str) -> Dav {
    Dav::at(Dav::in_site(daemon).root, token)
}

/// Returns the client of an agent that may write `srv/site`, less all that `glob` matches.
async fn agent(daemon: &Daemon, glob: &str) -> Dav {
    in_site_as(
        daemon,
        &agent_token(daemon, &daemon.uri("srv/site"), glob).await,
    )
}

/// Sends each kind of request that involves `path`, and returns the statuses and the bodies.
async fn try_everything(dav: &Dav, path: &str) -> Vec<(u16, String)> {
    let own = "/srv/site/index";
    let on_etag = format!("<{}{path}> (Not [\"1\"])", dav.root);
    let answers = [
        dav.call("GET", path).await,
        dav.call("GET", &format!("{path}/")).await,
        dav.call("HEAD", path).await,
        dav.put(path, "new").await,
        dav.send("PUT", path, &[("If-None-Match", "*")], "").await,
        dav.send("PUT", path, &[("If-Match", "*")], "").await,
        dav.send("PUT", own, &[("If", &on_etag)], "").await,
        dav.call("MKCOL", path).await,
        dav.call("DELETE", path).await,
        dav.propfind(path, "0", "").await,
        dav.propfind(path, "infinity", QUOTA).await,
        dav.send("PROPPATCH", path, &[], TIME_PATCH).await,
        dav.send("LOCK", path, &[], LOCK_INFO).await,
        dav.send("UNLOCK", path, &[("Lock-Token", "<a:b>")], "")
            .await,
        dav.transfer("COPY", path, own, &[]).await,
        dav.transfer("MOVE", path, own, &[]).await,
        dav.transfer("COPY", own, path, &[("Overwrite", "F")]).await,
        dav.transfer("MOVE", "/srv/site/sub", path, &[]).await,
    ];
    answers.map(|answer| (answer.status, answer.text)).into()
}

#[tokio::test]
async fn all_that_is_out_of_reach_is_refused_in_the_same_words() {
    let daemon = serve_granting(&[]);
    daemon.put("srv/locked", "");
    Dav::in_site(&daemon).lock("/srv/locked").await;
    let before = daemon.run("alcovectl ls -lR");
    let agent = agent(&daemon, "**/.env").await;

    let of_absent = try_everything(&agent, "/srv/absent/absent").await;
    assert!(of_absent.iter().all(|it| it.0 == 403), "{of_absent:#?}");
    for path in [
        "/srv/private",
        "/srv/private/key",
        "/srv/locked",
        "/srv/site/.env",
    ] {
        assert_eq!(try_everything(&agent, path).await, of_absent, "{path}");
    }
    assert_eq!(daemon.run("alcovectl ls -lR"), before);
}

#[tokio::test]
async fn each_method_works_in_one_folder_whose_parents_are_missing() {
    let daemon = serve_granting(&["file:*:$WORK/x/y", "mem:*:/x/y", "home:*://web/x/y"]);
    let top = Dav::person(&daemon, "ana").root;

    for root in [
        Dav::in_site(&daemon).root,
        format!("{top}/mem"),
        format!("{top}/home@web"),
    ] {
        let dav = Dav::at(format!("{root}/x/y"), "ana");
        dav.call("MKCOL", "").await.is(201);
        dav.call("MKCOL", "/d").await.is(201);
        dav.call("MKCOL", "/none/d").await.is(409);
        dav.put("/d/a", "text").await.is(201);
        dav.send("PROPPATCH", "/d/a", &[], TIME_PATCH).await.is(207);
        dav.transfer("COPY", "/d", "/e", &[]).await.is(201);
        dav.transfer("COPY", "/d", "/e", &[("Depth", "0")])
            .await
            .is(204);
        dav.transfer("MOVE", "/d", "/e", &[]).await.is(204);
        dav.call("GET", "/e/a").await.is(200).says("text");
        assert_eq!(dav.list("").await.len(), 2);

        let token = dav.lock("").await;
        dav.send("UNLOCK", "", &[("Lock-Token", &token)], "")
            .await
            .is(204);
        dav.call("DELETE", "").await.is(204);
    }
}

#[tokio::test]
async fn the_way_down_can_be_browsed_and_nothing_more() {
    let daemon = serve_granting(&["file:*:$WORK/srv/site"]);
    let ana = in_site_as(&daemon, "ana");

    for path in ["/srv", "/srv/"] {
        let page = ana.call("GET", path).await.is(200).says("site/");
        assert!(!page.text.contains("private"));
    }
    let folder = ana.propfind("/srv", "0", "").await.is(207);
    assert_eq!(folder.texts("getlastmodified"), [""; 0]);
    let quota = ana.propfind("/srv", "0", QUOTA).await.is(207);
    assert_eq!(quota.texts("quota-used-bytes"), [""]);

    ana.call("MKCOL", "/srv").await.is(405);
    ana.put("/srv", "").await.is(403);
    ana.call("DELETE", "/srv").await.is(403);
    ana.send("LOCK", "/srv", &[], LOCK_INFO).await.is(403);
}

#[tokio::test]
async fn a_folder_with_a_hidden_member_is_neither_replaced_nor_moved_locked_or_not() {
    let daemon = serve_granting(&[]);
    daemon.put("srv/site/app/.env", "secret");
    let agent = agent(&daemon, "**/.env").await;
    let before = daemon.run("alcovectl ls -R");
    let app = "/srv/site/app";
    let other = "/srv/site/sub";
    let refusals = async || {
        let answers = [
            agent.call("DELETE", app).await,
            agent.transfer("COPY", other, app, &[]).await,
            agent.transfer("MOVE", app, other, &[]).await,
        ];
        answers.map(|answer| answer.is(403).text)
    };

    let while_unlocked = refusals().await;
    Dav::in_site(&daemon).lock("/srv/site/app/.env").await;
    assert_eq!(refusals().await, while_unlocked);
    assert_eq!(daemon.run("alcovectl ls -R"), before);
}

#[tokio::test]
async fn a_folder_is_replaced_for_a_caller_who_sees_no_dotfiles() {
    let daemon = serve_granting(&[]);
    daemon.put("srv/site/app/old", "");
    let agent = agent(&daemon, "**/.*").await;

    let moving = agent.transfer("MOVE", "/srv/site/sub", "/srv/site/app", &[]);
    moving.await.is(204);
    let left = daemon.run("alcovectl ls -R srv/site");
    assert_eq!(left, "app/\napp/page\n.env\nindex\n");
}

#[tokio::test]
async fn a_lock_above_the_folder_binds_and_shows_no_root_owner_or_token() {
    let daemon = serve_granting(&[]);
    let token = Dav::in_site(&daemon).lock("/srv").await;
    let agent = agent(&daemon, "**/.env").await;

    let found = agent.propfind("/srv/site/index", "0", "").await.is(207);
    assert_eq!(found.texts("activelock").len(), 1);
    assert_eq!(found.texts("owner"), [""; 0]);
    assert!(found.texts("href").iter().all(|it| it.ends_with("/index")));
    let way_down = agent.propfind("/srv", "0", "").await.is(207);
    assert_eq!(way_down.texts("activelock"), [""; 0]);

    agent.put("/srv/site/index", "").await.is(423);
    let unlocking = [("Lock-Token", token.as_str())];
    agent
        .send("UNLOCK", "/srv/site", &unlocking, "")
        .await
        .is(409);
}

#[tokio::test]
async fn a_lock_never_covers_what_is_hidden_from_its_holder() {
    let daemon = serve_granting(&[]);
    let agent = agent(&daemon, "**/.env").await;

    for depth in ["0", "infinity"] {
        let answer = agent
            .send("LOCK", "/srv/site", &[("Depth", depth)], LOCK_INFO)
            .await;
        answer.is(403).says("may write all");
    }
    let of_file = agent.send("LOCK", "/srv/site/index", &[], LOCK_INFO).await;
    assert_eq!(of_file.is(200).texts("depth"), ["0"]);
    Dav::in_site(&daemon)
        .put("/srv/site/index", "")
        .await
        .is(423);
}

#[tokio::test]
async fn a_lock_ends_with_the_token_that_took_it() {
    let daemon = serve_granting(&[]);
    let operator = daemon.operator().await;
    let token = operator.create_token(json!({})).await.unwrap();
    let agent = in_site_as(&daemon, &token.secret);
    agent.lock("/srv/site/index").await;
    let other = Dav::in_site(&daemon);
    other.put("/srv/site/index", "").await.is(423);

    operator.revoke_token(&token).await.unwrap();

    let found = other.propfind("/srv/site/index", "0", "").await.is(207);
    assert_eq!(found.texts("activelock"), [""; 0]);
    other.put("/srv/site/index", "").await.is(204);
    other.lock("/srv/site/index").await;
}

#[tokio::test]
async fn content_passes_in_the_folder_and_is_refused_alike_outside() {
    let daemon = serve_granting(&[]);
    daemon.link("srv/site/out", "../private");
    let token = agent_token(&daemon, &daemon.uri("srv/site"), "**/.env").await;
    let send = async |method, path, (name, value): (&str, &str)| {
        let request = daemon.content(method, &token, &daemon.uri(path));
        let response = request.header(name, value).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    };

    assert_eq!(
        send("PUT", "srv/site/new", ("If-None-Match", "*")).await.0,
        204
    );
    assert_eq!(
        send("GET", "srv/site/index", ("Range", "bytes=-2")).await.1,
        "45"
    );

    for method in ["GET", "HEAD", "PUT"] {
        for header in [
            ("If-Match", "*"),
            ("If-Match", "\"1\""),
            ("If-None-Match", "*"),
        ] {
            let of_absent = send(method, "srv/absent", header).await;
            assert_eq!(of_absent.0, 403);
            for path in ["srv/private/key", "srv/site/.env", "srv/site/out/key"] {
                assert_eq!(
                    send(method, path, header).await,
                    of_absent,
                    "{method} {path}"
                );
            }
        }
    }
}
