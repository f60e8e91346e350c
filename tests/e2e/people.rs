//! Tests of the schemes that manage people: `user:`, `team:`, `project:` and `role:`.

use std::collections::BTreeSet;

use crate::support::*;

/// The grants of the role `clerk`, which manages people but is not an admin.
const CLERK_GRANTS: [&str; 5] = ["user:*", "role:*", "team:*", "project:*", "file:get"];

/// Starts a daemon on which Ana is a clerk, Bo is an admin and Cy has no role.
fn serve_with_clerk() -> Daemon {
    let users_file = json!({
        "roles": { "clerk": CLERK_GRANTS },
        "teams": [{ "id": "web" }],
        "users": [
            { "id": "ana", "roles": ["clerk"] },
            { "id": "bo", "roles": ["admin"] },
            { "id": "cy", "roles": [] },
        ],
    });
    Daemon::with_users(
        users_file,
        "plugins = [{ source = 'builtin:home', allow.caller_home = true }]",
    )
}

/// A write that the daemon must refuse.
struct RefusedWrite {
    uri: &'static str,
    fields: Value,
    /// A phrase that the error message must contain.
    cause: &'static str,
}

/// Returns writes that are invalid even when the operator makes them.
fn invalid_writes() -> Vec<RefusedWrite> {
    vec![
        RefusedWrite {
            uri: "user://di",
            fields: json!({ "roles": ["none"] }),
            cause: "no role",
        },
        RefusedWrite {
            uri: "user://di",
            fields: json!({ "memberships": ["web:none"] }),
            cause: "no project",
        },
        RefusedWrite {
            uri: "user://di",
            fields: json!({ "primary": "web:*" }),
            cause: "primary",
        },
        RefusedWrite {
            uri: "user://di",
            fields: json!({ "colour": "red" }),
            cause: "colour",
        },
        RefusedWrite {
            uri: "user://a%20b",
            fields: json!({}),
            cause: "id",
        },
        RefusedWrite {
            uri: "role://r",
            fields: json!({ "grants": ["file:fetch"] }),
            cause: "not a grant",
        },
        RefusedWrite {
            uri: "team://t",
            fields: json!({ "name": "a@b" }),
            cause: "name",
        },
    ]
}

#[tokio::test]
async fn a_write_merges_and_what_it_names_must_exist() {
    let daemon = serve_with_clerk();
    let client = daemon.operator().await;

    // A write to the root creates a record, so it needs an id that is not taken.
    let di = json!({ "id": "di", "memberships": ["web"], "primary": "web" });
    client.write("user://", di).await.unwrap();
    client
        .write("user://", json!({ "id": "di" }))
        .await
        .fails(EXISTS, "");
    client
        .write("user://", json!({ "roles": [] }))
        .await
        .fails(INVALID, "id");

    // A write to a record keeps the fields that it leaves out.
    client
        .write("user://di", json!({ "roles": ["clerk"] }))
        .await
        .unwrap();
    let record = client.record("user://di").await.unwrap();
    assert_eq!(record["roles"], json!(["clerk"]));
    assert_eq!(record["primary"], json!("web"));

    // A record can be written back just as it was read.
    client.write("user://di", record).await.unwrap();

    for RefusedWrite { uri, fields, cause } in invalid_writes() {
        client.write(uri, fields).await.fails(INVALID, cause);
    }

    // A team or a role cannot be deleted while a person has it.
    client
        .delete("team://web", false)
        .await
        .fails(INVALID, "di has it");
    client
        .delete("role://clerk", false)
        .await
        .fails(INVALID, "has it");

    // A record does not show the hash of the person's token.
    assert!(!client.read("user://ana").await.unwrap().contains("sha256"));
}

/// Returns writes by which Ana, a clerk, would give or take access that she does not hold.
fn writes_denied_to_a_clerk() -> Vec<RefusedWrite> {
    vec![
        RefusedWrite {
            uri: "user://ana",
            fields: json!({ "roles": ["admin"] }),
            cause: "do not hold",
        },
        RefusedWrite {
            uri: "user://bo",
            fields: json!({ "roles": [] }),
            cause: "do not hold",
        },
        RefusedWrite {
            uri: "role://clerk",
            fields: json!({ "grants": ["*:*"] }),
            cause: "do not hold",
        },
        RefusedWrite {
            uri: "role://admin",
            fields: json!({ "grants": [] }),
            cause: "do not hold",
        },
        RefusedWrite {
            uri: "role://new",
            fields: json!({ "grants": ["file:read"] }),
            cause: "do not hold",
        },
        RefusedWrite {
            uri: "user://cy",
            fields: json!({ "token": "sha256:00" }),
            cause: "token",
        },
        RefusedWrite {
            uri: "user://ana",
            fields: json!({ "memberships": ["web"] }),
            cause: "*:*",
        },
        RefusedWrite {
            uri: "user://ana",
            fields: json!({ "account": "other" }),
            cause: "*:*",
        },
        RefusedWrite {
            uri: "team://web",
            fields: json!({ "folders": { "ana": { "reads": ["."] } } }),
            cause: "*:*",
        },
        RefusedWrite {
            uri: "team://web",
            fields: json!({ "name": "other" }),
            cause: "*:*",
        },
    ]
}

#[tokio::test]
async fn nobody_gives_or_takes_what_they_do_not_hold() {
    let daemon = serve_with_clerk();
    let ana = daemon.person("ana").await;

    for RefusedWrite { uri, fields, cause } in writes_denied_to_a_clerk() {
        ana.write(uri, fields).await.fails(DENIED, cause);
    }
    ana.delete("user://bo", false)
        .await
        .fails(DENIED, "do not hold");

    // She may give her own role, and a membership, to someone else.
    let fields = json!({ "roles": ["clerk"], "memberships": ["web"] });
    ana.write("user://cy", fields).await.unwrap();

    // Not even the operator may write a token.
    let operator = daemon.operator().await;
    operator
        .write("user://cy", json!({ "token": "x" }))
        .await
        .fails(DENIED, "token");
}

#[tokio::test]
async fn only_the_operator_makes_a_person_whose_home_is_still_there() {
    let daemon = serve_with_clerk();
    let bo = daemon.person("bo").await;
    let operator = daemon.operator().await;

    // Cy is deleted and leaves a file in his Home.
    operator
        .write("user://cy", json!({ "roles": ["admin"] }))
        .await
        .unwrap();
    let cy = daemon.person("cy").await;
    cy.write("home:///diary", "x").await.unwrap();
    drop(cy);
    bo.delete("user://cy", false).await.unwrap();

    bo.write("user://cy", "{}")
        .await
        .fails(DENIED, "still there");
    operator.write("user://cy", "{}").await.unwrap();
}

/// Returns whether `grant` allows nothing beyond [`CLERK_GRANTS`].
fn is_within_clerk_grants(grant: &str) -> bool {
    CLERK_GRANTS.iter().any(|held| {
        let is_under_wildcard = held
            .strip_suffix('*')
            .is_some_and(|prefix| grant.starts_with(prefix));
        grant.eq_ignore_ascii_case(held) || is_under_wildcard
    })
}

/// Has Ana try a random change to a person or a role, and returns whether it was accepted.
async fn try_random_change(ana: &Client, random: &mut fastrand::Rng) -> bool {
    const USERS: [&str; 4] = ["ana", "ana", "cy", "di"];
    const ROLES: [&str; 6] = ["clerk", "admin", "member", "guest", "r1", "r2"];
    const OTHER_GRANTS: [&str; 7] = [
        "*:*",
        "*:get",
        "file:read",
        "file:*",
        "FILE:get",
        "user:put",
        "mem:get",
    ];

    let user = USERS[random.usize(..USERS.len())];
    let role = ROLES[random.usize(..ROLES.len())];
    let extra_count = random.usize(..3);

    // Each write keeps what Ana needs to go on: the role `clerk`, or `user:*` and `role:*`.
    let result = match random.u8(..8) {
        0..3 => {
            let mut roles = vec!["clerk"];
            roles.extend(random.choose_multiple(ROLES, extra_count));
            ana.write(&format!("user://{user}"), json!({ "roles": roles }))
                .await
        }
        3..7 => {
            let candidates = [&CLERK_GRANTS[..], &OTHER_GRANTS].concat();
            let mut grants = CLERK_GRANTS[..2].to_vec();
            grants.extend(random.choose_multiple(candidates, extra_count));
            ana.write(&format!("role://{role}"), json!({ "grants": grants }))
                .await
        }
        _ => ana.delete(&format!("role://{role}"), false).await,
    };
    result.is_ok()
}

#[tokio::test]
async fn no_sequence_of_writes_enlarges_the_writers_own_grants() {
    let daemon = serve_with_clerk();
    let ana = daemon.person("ana").await;
    let operator = daemon.operator().await;
    let mut random = fastrand::Rng::with_seed(5);

    let mut accepted = 0;
    for step in 0..400 {
        if try_random_change(&ana, &mut random).await {
            accepted += 1;
        }

        let mut record = operator.record("user://ana").await.unwrap();
        let held: BTreeSet<String> = serde_json::from_value(record["grants"].take()).unwrap();
        assert!(
            held.iter().all(|grant| is_within_clerk_grants(grant)),
            "step {step}: {held:?}"
        );
    }

    // A run in which nearly every change was refused would prove nothing.
    assert!(
        accepted > 40,
        "only {accepted} writes were tried in earnest"
    );
}

#[tokio::test]
async fn a_watch_sees_what_a_command_wrote() {
    let daemon = serve_with_clerk();
    let client = daemon.operator().await;
    let mut watch = client.watch("team://").await;

    daemon.run("alcove team add ops");

    watch.until(&["added ops"]).await;
}

#[test]
fn an_empty_value_clears_a_field() {
    let site = Site::new();
    site.configure("users = 'users.json'");
    site.run("alcove team add web --title Web");
    site.run("alcove user add ed --role member --member web --primary web");
    let first_record = |table: &str| {
        let output = site.run(&format!("alcove {table} list --json"));
        let records: Value = serde_json::from_str(&output).unwrap();
        records[0].clone()
    };

    site.run("alcove user add ed --update --primary=");
    assert_eq!(first_record("user")["memberships"], json!(["web"]));

    site.run("alcove user add ed --update --member=");
    assert!(!site.run("alcove user list").contains("web"));
    assert_eq!(first_record("user")["roles"], json!(["member"]));

    site.run("alcove team add web --update --title=");
    assert_eq!(first_record("team")["title"], Value::Null);
}

/// Writes `grant` to a new role as `client`.
async fn give(client: &Client, grant: &str) -> RpcResult {
    let role = format!("role://{}", uuid::Uuid::new_v4());
    client.write(&role, json!({ "grants": [grant] })).await
}

#[tokio::test]
async fn nobody_gives_out_more_of_a_path_than_they_hold() {
    let held = [
        "role:*",
        "file:read:/srv/site",
        "home:*://web/notes",
        "mem:get",
    ];
    let users_file = json!({
        "roles": { "lead": held, "other": ["file:read:/srv/other"] },
        "users": [{ "id": "ana", "roles": ["lead"] }],
    });
    let daemon = Daemon::with_users(users_file, "");
    let ana = daemon.person("ana").await;

    for grant in [
        "file:read:/srv/site",
        "file:get:/srv/site/docs",
        "home:write://web/notes/2026",
        "mem:get:/a",
    ] {
        give(&ana, grant).await.unwrap();
    }
    for grant in [
        "file:read",
        "file:read:/srv",
        "file:read:/srv/site2",
        "file:read:/srv/site/../other",
        "file:*:/srv/site",
        "home:write:/web/notes",
        "home:write://web",
        "mem:read:/a",
    ] {
        give(&ana, grant).await.fails(DENIED, "do not hold");
    }
    let taking_away = ana.delete("role://other", false).await;
    taking_away.fails(DENIED, "do not hold");
}
