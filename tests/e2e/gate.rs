//! Tests of authentication and authorization: how the daemon learns who is calling, and which
//! operations it then lets them perform.
//!
//! The grants here are of whole schemes. `by_path` has the rules that name paths, and the other
//! modules are its fixtures, which `access_model` shares.

pub mod action;
mod by_path;
pub mod rules;
pub mod server;
pub mod store;
mod trial;
pub mod ways;

use crate::support::*;

/// The error code for a client id that belongs to someone else.
const CLIENT_ID_TAKEN: i32 = -32003;

/// The operations in the group `read`, each as its name in a grant and its method.
const READS: [(&str, &str); 4] = [
    ("get", "resourceRead"),
    ("list", "resourceList"),
    ("resolve", "resourceResolve"),
    ("watch", "createResourceWatch"),
];

/// The operations in the group `write`, each as its name in a grant and its method.
const WRITES: [(&str, &str); 6] = [
    ("put", "resourceWrite"),
    ("delete", "resourceDelete"),
    ("mkdir", "resourceMkdir"),
    ("move", "resourceMove"),
    ("copy", "resourceCopy"),
    ("request", "resourceRequest"),
];

/// The schemes on which grants are tried. The daemon serves the first, a guest the second and
/// another client the third.
const SCHEMES: [&str; 3] = ["file", "mem", "pub"];

/// A role, and the access that it is expected to give.
struct Role {
    name: String,
    /// The role's only grant, or `None` if the role is built in.
    grant: Option<String>,
    /// The schemes on which the role must allow `operations`. It must allow nothing on the others.
    schemes: Vec<&'static str>,
    operations: Vec<&'static str>,
}

impl Role {
    fn built_in(name: &str, schemes: &[&'static str], operations: &[&'static str]) -> Self {
        Self {
            name: name.to_owned(),
            grant: None,
            schemes: schemes.to_vec(),
            operations: operations.to_vec(),
        }
    }

    fn allows(&self, scheme: &str, operation: &str) -> bool {
        self.schemes.contains(&scheme) && self.operations.contains(&operation)
    }
}

/// Returns the built-in roles, and one role for each form of the grant `<scheme>:<operation>`.
fn roles() -> Vec<Role> {
    let reads = READS.map(|(operation, _method)| operation).to_vec();
    let writes = WRITES.map(|(operation, _method)| operation).to_vec();
    let all = [reads.clone(), writes.clone()].concat();

    // These are the patterns for each half of a grant, with what each pattern stands for.
    let mut scheme_patterns = Vec::new();
    for scheme in SCHEMES {
        scheme_patterns.push((scheme, vec![scheme]));
    }
    scheme_patterns.push(("*", SCHEMES.to_vec()));

    let mut operation_patterns = Vec::new();
    for &operation in &all {
        operation_patterns.push((operation, vec![operation]));
    }
    operation_patterns.push(("*", all.clone()));
    operation_patterns.push(("read", reads));
    operation_patterns.push(("write", writes));

    let mut roles = vec![
        Role::built_in("admin", &SCHEMES, &all),
        Role::built_in("member", &["file"], &all),
        Role::built_in("guest", &[], &[]),
    ];
    for (scheme_pattern, schemes) in &scheme_patterns {
        for (operation_pattern, operations) in &operation_patterns {
            roles.push(Role {
                name: format!("r{}", roles.len()),
                grant: Some(format!("{scheme_pattern}:{operation_pattern}")),
                schemes: schemes.clone(),
                operations: operations.clone(),
            });
        }
    }
    roles
}

/// Returns a users file that defines `roles`, and has one person for each, with the role's name.
fn users_file(roles: &[Role]) -> Value {
    let mut definitions = json!({});
    let mut users = Vec::new();
    for role in roles {
        if let Some(grant) = &role.grant {
            definitions[&role.name] = json!([grant]);
        }
        users.push(json!({ "id": role.name, "roles": [role.name] }));
    }
    json!({ "roles": definitions, "users": users })
}

#[tokio::test]
async fn each_form_of_grant_opens_just_its_operations_on_just_its_schemes() {
    let roles = roles();
    let daemon = Daemon::with_users(users_file(&roles), "plugins = ['builtin:mem']");

    // This client serves `pub://ed/`, and gives every request the response that a watch needs.
    let publisher = Client::named(&daemon.url(&daemon.token()), "ed").await;
    publisher
        .ahp
        .set_server_request_handler(async |_, _| Ok(json!({ "channel": "ahp-resource-watch:/1" })));

    for role in &roles {
        let Role { name, grant, .. } = role;
        let person = daemon.person(name).await;

        for (scheme, uri) in [
            ("file", daemon.uri("no/f")),
            ("mem", "mem:///no/f".into()),
            ("pub", "pub://ed/f".into()),
        ] {
            // One object has the parameters of every method.
            let params = json!({
                "uri": uri,
                "source": uri,
                "destination": format!("{uri}2"),
                "data": "",
                "encoding": "utf-8",
            });

            for (operation, method) in READS.into_iter().chain(WRITES) {
                let result = person.call(method, params.clone()).await;

                // A call that is allowed may fail for another reason, so the message decides.
                let denial = format!("{name} may not {scheme}:{operation} here");
                let is_refused = result.as_ref().is_err_and(|error| error.message == denial);
                let is_granted = role.allows(scheme, operation);
                assert_ne!(
                    is_refused, is_granted,
                    "{name} {grant:?}, {scheme}:{operation}: {result:?}"
                );
                if !is_granted {
                    assert_eq!(result.code(), DENIED);
                }
            }
        }
    }
}

#[tokio::test]
async fn what_nothing_serves_is_no_permission_answer() {
    let users = json!({ "users": [{ "id": "ana" }] });
    let daemon = Daemon::with_users(users, "plugins = ['$ROGUE']");
    let ana = daemon.person("ana").await;

    // Ana has no grant, but these requests would fail for anyone, and the errors say so.
    ana.read("nobody://x").await.fails(UNSUPPORTED, "");
    ana.delete("rogue://x", false).await.fails(UNSUPPORTED, "");
    let result = ana.call("resourceRead", json!({ "uri": 7 })).await;
    result.fails(INVALID, "");

    let params = json!({ "kind": "userMessage", "text": "@", "offset": 1 });
    let result = ana.call("completions", params).await;
    result.fails(DENIED, "file:list");
}

#[tokio::test]
async fn authorize_opens_reads_alone_and_a_trap_in_it_opens_nothing() {
    let users = json!({ "users": [{ "id": "ana" }, { "id": "bo" }] });
    let daemon = Daemon::with_users(users, "plugins = ['$ROGUE']");
    let ana = daemon.person("ana").await;

    // Ana has no grant, and the guest's `authorize` accepts only `rogue://open`.
    assert_eq!(ana.read("rogue://open").await.unwrap(), "ok");
    ana.watch("rogue://open").await;
    let result = ana.write("rogue://open", "").await;
    result.fails(DENIED, "rogue:put");
    ana.read("rogue://ok").await.fails(DENIED, "rogue:get");
    let result = ana.read("rogue://trap-in-authorize").await;
    result.fails(DENIED, "rogue:get");

    // On `user:` she may read her own record, however it is spelt, and do no more.
    for own_record in ["user://ana", "USER:/ana/", "user://%61na"] {
        assert_eq!(ana.record(own_record).await.unwrap()["id"], "ana");
    }
    ana.read("user://bo").await.fails(DENIED, "user:get");
    ana.read("user:/ana/../bo").await.fails(DENIED, "user:get");
    let result = ana.write("user://ana", "{}").await;
    result.fails(DENIED, "user:put");
}

/// "Nobody" is a connection that was opened without a token.
#[tokio::test]
async fn nobody_signs_in_through_authenticate() {
    let site = Site::new();
    site.set_users(json!({ "users": [{ "id": "ana", "roles": ["admin"] }] }));
    site.configure("users = 'users.json'\nplugins = ['$ROGUE']");
    let daemon = site.serve(&["--without-connection-token"]);
    let client = daemon.person("").await;
    assert_eq!(client.hello["_meta"].get("ahpd.principal"), None);

    // The error names the protected resource that `authenticate` must be called with.
    let error = client.read("nobody://x").await.unwrap_err();
    let resource = error.data.unwrap()["resources"][0]["resource"].take();
    let sign_in = async |fields: Value| {
        let params = merged(json!({ "resource": resource }), fields);
        client.call("authenticate", params).await
    };

    let result = sign_in(json!({ "token": "wrong" })).await;
    result.fails(SIGN_IN, "");
    let result = sign_in(json!({ "token": "ana", "resource": "https://other/" })).await;
    result.fails(INVALID, "");
    let result = sign_in(json!({ "token": "ana", "expiresIn": 0 })).await;
    result.fails(INVALID, "");

    sign_in(json!({ "token": "ana" })).await.unwrap();
    assert_eq!(client.read("rogue://who").await.unwrap(), "ana");
    let snapshot = client.subscribe("ahp-root://").await.unwrap().snapshot;
    assert_eq!(snapshot["state"]["_meta"]["ahpd.principal"], "user:ana");

    // An empty token signs out.
    sign_in(json!({ "token": "" })).await.unwrap();
    client.read("rogue://who").await.fails(SIGN_IN, "");

    let for_one_second = json!({ "token": "ana", "expiresIn": 1 });
    sign_in(for_one_second).await.unwrap();
    let is_signed_out = async || client.read("rogue://who").await.code() == SIGN_IN;
    eventually("the sign-in expires", is_signed_out).await;
}

#[tokio::test]
async fn a_client_id_belongs_to_whoever_first_signs_in_under_it() {
    let daemon = Daemon::with_users(json!({ "users": [{ "id": "ana" }, { "id": "bo" }] }), "");
    let first_connection = RawClient::named(&daemon.url("ana"), "laptop").await;
    drop(first_connection);
    let initialize = json!({ "protocolVersions": ["1.0.0"], "clientId": "laptop" });
    let reconnect = json!({ "clientId": "laptop", "lastSeenServerSeq": 0, "subscriptions": [] });

    let bo = Client::open(&daemon.url("bo")).await;
    let result = bo.call("initialize", initialize).await;
    result.fails(CLIENT_ID_TAKEN, "");
    let result = bo.call("reconnect", reconnect.clone()).await;
    result.fails(NOT_FOUND, "");

    let ana = Client::open(&daemon.url("ana")).await;
    ana.call("reconnect", reconnect).await.unwrap();
}

#[tokio::test]
async fn a_change_binds_at_the_next_call_and_the_next_batch() {
    let users = json!({ "users": [{ "id": "ana", "roles": ["member"] }, { "id": "bo" }] });
    let daemon = Daemon::with_users(users.clone(), "");
    let ana = daemon.person("ana").await;
    let operator = daemon.operator().await;
    let file = daemon.put("f", "");

    // Each subscriber to Ana's channel needs a grant of their own.
    let mut anas_watch = ana.watch(&daemon.uri("")).await;
    let channel = anas_watch.channel();
    let result = daemon.person("bo").await.subscribe(&channel).await;
    result.fails(DENIED, "file:watch");
    let mut operators_watch = operator.subscribe(&channel).await.unwrap();

    // Once Ana loses her role, she can neither read nor receive changes.
    let demoted = json!({ "roles": ["guest"] });
    operator.write("user://ana", demoted).await.unwrap();
    ana.read(&file).await.fails(DENIED, "file:get");
    daemon.put("secret", "");
    operators_watch.until(&["added secret"]).await;
    daemon.wait_for_log("changes are withheld").await;

    // When she gets it back, one update of the root stands for the changes that she missed.
    daemon.set_users(users);
    ana.read(&file).await.unwrap();
    assert_eq!(anas_watch.batch().await, ["updated ."]);

    // A new token signs out the connection that used the old one.
    daemon.run("alcove user token ana");
    ana.read(&file).await.fails(SIGN_IN, "");
}
