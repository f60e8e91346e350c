//! Who is calling, and whether they may.

use crate::support::*;

const READS: [(&str, &str); 4] = [
    ("get", "resourceRead"),
    ("list", "resourceList"),
    ("resolve", "resourceResolve"),
    ("watch", "createResourceWatch"),
];
const WRITES: [(&str, &str); 6] = [
    ("put", "resourceWrite"),
    ("delete", "resourceDelete"),
    ("mkdir", "resourceMkdir"),
    ("move", "resourceMove"),
    ("copy", "resourceCopy"),
    ("request", "resourceRequest"),
];

/// A role, its grant unless it is built in, and the schemes and operations that it must open.
type Role = (String, Option<String>, Vec<&'static str>, Vec<&'static str>);

fn roles() -> Vec<Role> {
    let (reads, writes) = (
        READS.map(|(word, _)| word).to_vec(),
        WRITES.map(|(word, _)| word).to_vec(),
    );
    let (all, schemes) = (
        [reads.clone(), writes.clone()].concat(),
        vec!["file", "mem", "pub"],
    );
    let mut roles = vec![
        ("admin".to_owned(), None, schemes.clone(), all.clone()),
        ("member".to_owned(), None, vec!["file"], all.clone()),
        ("guest".to_owned(), None, vec![], vec![]),
    ];
    let subjects = schemes
        .iter()
        .map(|&scheme| (scheme, vec![scheme]))
        .chain([("*", schemes.clone())]);
    for (subject, opened) in subjects {
        let groups = [
            ("*", all.clone()),
            ("read", reads.clone()),
            ("write", writes.clone()),
        ];
        for (word, operations) in all.iter().map(|&word| (word, vec![word])).chain(groups) {
            roles.push((
                format!("r{}", roles.len()),
                Some(format!("{subject}:{word}")),
                opened.clone(),
                operations,
            ));
        }
    }
    roles
}

#[tokio::test]
async fn each_form_of_grant_opens_just_its_operations_on_just_its_schemes() {
    let roles = roles();
    let defined: Value = roles
        .iter()
        .filter_map(|(name, grant, ..)| Some((name, json!([grant.as_ref()?]))))
        .collect();
    let users: Value = roles
        .iter()
        .map(|(name, ..)| json!({ "id": name, "roles": [name] }))
        .collect();
    let daemon = Daemon::with_users(
        json!({ "roles": defined, "users": users }),
        "plugins = ['builtin:mem']",
    );
    let publisher = Client::named(&daemon.url(&daemon.token()), "ed").await;
    publisher
        .ahp
        .set_server_request_handler(async |_, _| Ok(json!({ "channel": "ahp-resource-watch:/1" })));
    for (name, grant, schemes, operations) in &roles {
        let person = daemon.person(name).await;
        for (scheme, uri) in [
            ("file", daemon.uri("no/f")),
            ("mem", "mem:///no/f".into()),
            ("pub", "pub://ed/f".into()),
        ] {
            let params = json!({ "uri": uri, "source": uri, "destination": format!("{uri}2"), "data": "", "encoding": "utf-8" });
            for (operation, method) in READS.into_iter().chain(WRITES) {
                let answer = person.call(method, params.clone()).await;
                let is_refused = answer.as_ref().is_err_and(|error| {
                    error.message == format!("{name} may not {scheme}:{operation} here")
                });
                let is_granted = schemes.contains(&scheme) && operations.contains(&operation);
                assert_ne!(
                    is_refused, is_granted,
                    "{name} {grant:?}, {scheme}:{operation}: {answer:?}"
                );
                assert!(is_granted || answer.code() == DENIED);
            }
        }
    }
}

#[tokio::test]
async fn what_nothing_serves_is_no_permission_answer() {
    let daemon = Daemon::with_users(
        json!({ "users": [{ "id": "ana" }] }),
        "plugins = ['$ROGUE']",
    );
    let ana = daemon.person("ana").await;
    ana.read("nobody://x").await.fails(UNSUPPORTED, "");
    ana.delete("rogue://x", false).await.fails(UNSUPPORTED, "");
    ana.call("resourceRead", json!({ "uri": 7 }))
        .await
        .fails(INVALID, "");
    ana.call(
        "completions",
        json!({ "kind": "userMessage", "text": "@", "offset": 1 }),
    )
    .await
    .fails(DENIED, "file:list");
}

#[tokio::test]
async fn authorize_opens_reads_alone_and_a_trap_in_it_opens_nothing() {
    let daemon = Daemon::with_users(
        json!({ "users": [{ "id": "ana" }, { "id": "bo" }] }),
        "plugins = ['$ROGUE']",
    );
    let ana = daemon.person("ana").await;
    assert_eq!(ana.read("rogue://open").await.unwrap(), "ok");
    ana.watch("rogue://open").await;
    ana.write("rogue://open", "")
        .await
        .fails(DENIED, "rogue:put");
    ana.read("rogue://ok").await.fails(DENIED, "rogue:get");
    ana.read("rogue://trap-in-authorize")
        .await
        .fails(DENIED, "rogue:get");
    for own in ["user://ana", "USER:/ana/", "user://%61na"] {
        assert_eq!(ana.record(own).await.unwrap()["id"], "ana");
    }
    ana.read("user://bo").await.fails(DENIED, "user:get");
    ana.read("user:/ana/../bo").await.fails(DENIED, "user:get");
    ana.write("user://ana", "{}")
        .await
        .fails(DENIED, "user:put");
}

#[tokio::test]
async fn nobody_signs_in_through_authenticate() {
    let site = Site::new();
    site.set_users(json!({ "users": [{ "id": "ana", "roles": ["admin"] }] }));
    let daemon = site
        .configure("users = 'users.json'\nplugins = ['$ROGUE']")
        .serve(&["--without-connection-token"]);
    let client = daemon.person("").await;
    assert_eq!(client.hello["_meta"].get("ahpd.principal"), None);
    let refusal = client.read("nobody://x").await.unwrap_err();
    let resource = refusal.data.unwrap()["resources"][0]["resource"].take();
    let sign_in = async |more: Value| {
        client
            .call(
                "authenticate",
                merged(json!({ "resource": resource }), more),
            )
            .await
    };
    sign_in(json!({ "token": "wrong" }))
        .await
        .fails(SIGN_IN, "");
    sign_in(json!({ "token": "ana", "resource": "https://other/" }))
        .await
        .fails(INVALID, "");
    sign_in(json!({ "token": "ana", "expiresIn": 0 }))
        .await
        .fails(INVALID, "");
    sign_in(json!({ "token": "ana" })).await.unwrap();
    assert_eq!(client.read("rogue://who").await.unwrap(), "ana");
    assert_eq!(
        client.subscribe("ahp-root://").await.unwrap().snapshot["state"]["_meta"]["ahpd.principal"],
        "user:ana"
    );
    sign_in(json!({ "token": "" })).await.unwrap();
    client.read("rogue://who").await.fails(SIGN_IN, "");
    sign_in(json!({ "token": "ana", "expiresIn": 1 }))
        .await
        .unwrap();
    eventually("the sign-in expires", async || {
        client.read("rogue://who").await.code() == SIGN_IN
    })
    .await;
}

#[tokio::test]
async fn a_client_id_belongs_to_whoever_first_signs_in_under_it() {
    let daemon = Daemon::with_users(json!({ "users": [{ "id": "ana" }, { "id": "bo" }] }), "");
    drop(Raw::named(&daemon.url("ana"), "laptop").await);
    let bo = Client::open(&daemon.url("bo")).await;
    bo.call(
        "initialize",
        json!({ "protocolVersions": ["1.0.0"], "clientId": "laptop" }),
    )
    .await
    .fails(-32003, "");
    let resume = json!({ "clientId": "laptop", "lastSeenServerSeq": 0, "subscriptions": [] });
    bo.call("reconnect", resume.clone())
        .await
        .fails(NOT_FOUND, "");
    Client::open(&daemon.url("ana"))
        .await
        .call("reconnect", resume)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_change_binds_at_the_next_call_and_the_next_batch() {
    let users = |role: &str| json!({ "users": [{ "id": "ana", "roles": [role] }, { "id": "bo" }] });
    let daemon = Daemon::with_users(users("member"), "");
    let (ana, operator, file) = (
        daemon.person("ana").await,
        daemon.operator().await,
        daemon.put("f", ""),
    );
    let mut hers = ana.watch(&daemon.uri("")).await;
    daemon
        .person("bo")
        .await
        .subscribe(&hers.channel())
        .await
        .fails(DENIED, "file:watch");
    let mut all = operator.subscribe(&hers.channel()).await.unwrap();

    operator
        .write("user://ana", json!({ "roles": ["guest"] }))
        .await
        .unwrap();
    ana.read(&file).await.fails(DENIED, "file:get");
    daemon.put("secret", "");
    all.until(&["added secret"]).await;
    daemon.logged("changes are withheld").await;

    daemon.set_users(users("member"));
    ana.read(&file).await.unwrap();
    assert_eq!(hers.batch().await, ["updated ."]);
    daemon.run("alcove user token ana");
    ana.read(&file).await.fails(SIGN_IN, "");
}
