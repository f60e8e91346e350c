//! `user:`, `team:`, `project:` and `role:`.

use std::collections::BTreeSet;

use crate::support::*;

const CLERK: [&str; 5] = ["user:*", "role:*", "team:*", "project:*", "file:get"];

fn office() -> Daemon {
    let users = json!([{ "id": "ana", "roles": ["clerk"] }, { "id": "bo", "roles": ["admin"] }, { "id": "cy", "roles": [] }]);
    let file = json!({ "roles": { "clerk": CLERK }, "teams": [{ "id": "web" }], "users": users });
    Daemon::with_users(
        file,
        "plugins = [{ source = 'builtin:home', allow.caller_home = true }]",
    )
}

#[tokio::test]
async fn a_write_merges_and_what_it_names_must_exist() {
    let daemon = office();
    let client = daemon.operator().await;
    client
        .write(
            "user://",
            json!({ "id": "di", "memberships": ["web"], "primary": "web" }),
        )
        .await
        .unwrap();
    client
        .write("user://", json!({ "id": "di" }))
        .await
        .fails(EXISTS, "");
    client
        .write("user://", json!({ "roles": [] }))
        .await
        .fails(INVALID, "id");
    client
        .write("user://di", json!({ "roles": ["clerk"] }))
        .await
        .unwrap();
    let record = client.record("user://di").await.unwrap();
    assert_eq!(
        (&record["roles"], &record["primary"]),
        (&json!(["clerk"]), &json!("web"))
    );
    client.write("user://di", record).await.unwrap();
    for (uri, fields, cause) in [
        ("user://di", json!({ "roles": ["none"] }), "no role"),
        (
            "user://di",
            json!({ "memberships": ["web:none"] }),
            "no project",
        ),
        ("user://di", json!({ "primary": "web:*" }), "primary"),
        ("user://di", json!({ "colour": "red" }), "colour"),
        ("user://a%20b", json!({}), "id"),
        (
            "role://r",
            json!({ "grants": ["file:fetch"] }),
            "not a grant",
        ),
        ("team://t", json!({ "name": "a@b" }), "name"),
    ] {
        client.write(uri, fields).await.fails(INVALID, cause);
    }
    client
        .delete("team://web", false)
        .await
        .fails(INVALID, "di has it");
    client
        .delete("role://clerk", false)
        .await
        .fails(INVALID, "has it");
    assert!(!client.read("user://ana").await.unwrap().contains("sha256"));
}

#[tokio::test]
async fn nobody_gives_or_takes_what_they_do_not_hold() {
    let daemon = office();
    let ana = daemon.person("ana").await;
    for (uri, fields, cause) in [
        ("user://ana", json!({ "roles": ["admin"] }), "do not hold"),
        ("user://bo", json!({ "roles": [] }), "do not hold"),
        ("role://clerk", json!({ "grants": ["*:*"] }), "do not hold"),
        ("role://admin", json!({ "grants": [] }), "do not hold"),
        (
            "role://new",
            json!({ "grants": ["file:read"] }),
            "do not hold",
        ),
        ("user://cy", json!({ "token": "sha256:00" }), "token"),
        ("user://ana", json!({ "memberships": ["web"] }), "*:*"),
        ("user://ana", json!({ "account": "other" }), "*:*"),
        (
            "team://web",
            json!({ "folders": { "ana": { "reads": ["."] } } }),
            "*:*",
        ),
        ("team://web", json!({ "name": "other" }), "*:*"),
    ] {
        ana.write(uri, fields).await.fails(DENIED, cause);
    }
    ana.delete("user://bo", false)
        .await
        .fails(DENIED, "do not hold");
    ana.write(
        "user://cy",
        json!({ "roles": ["clerk"], "memberships": ["web"] }),
    )
    .await
    .unwrap();
    daemon
        .operator()
        .await
        .write("user://cy", json!({ "token": "x" }))
        .await
        .fails(DENIED, "token");
}

#[tokio::test]
async fn only_the_operator_makes_a_person_whose_home_is_still_there() {
    let daemon = office();
    let (bo, operator) = (daemon.person("bo").await, daemon.operator().await);
    operator
        .write("user://cy", json!({ "roles": ["admin"] }))
        .await
        .unwrap();
    daemon
        .person("cy")
        .await
        .write("home:///diary", "x")
        .await
        .unwrap();
    bo.delete("user://cy", false).await.unwrap();
    bo.write("user://cy", "{}")
        .await
        .fails(DENIED, "still there");
    operator.write("user://cy", "{}").await.unwrap();
}

#[tokio::test]
async fn no_sequence_of_writes_enlarges_the_writers_own_grants() {
    let daemon = office();
    let (ana, operator, mut random) = (
        daemon.person("ana").await,
        daemon.operator().await,
        fastrand::Rng::with_seed(5),
    );
    let roles = ["clerk", "admin", "member", "guest", "r1", "r2"];
    let grants = [
        &CLERK[..],
        &[
            "*:*",
            "*:get",
            "file:read",
            "file:*",
            "FILE:get",
            "user:put",
            "mem:get",
        ],
    ]
    .concat();
    let within_clerk = |grant: &String| {
        CLERK.iter().any(|held| {
            grant.eq_ignore_ascii_case(held)
                || held
                    .strip_suffix('*')
                    .is_some_and(|subject| grant.starts_with(subject))
        })
    };
    let mut accepted = 0;
    for step in 0..400 {
        let (user, role) = (
            ["ana", "ana", "cy", "di"][random.usize(..4)],
            roles[random.usize(..roles.len())],
        );
        let count = random.usize(..3);
        let answer = match random.u8(..8) {
            0..3 => {
                let given = [vec!["clerk"], random.choose_multiple(roles, count)].concat();
                ana.write(&format!("user://{user}"), json!({ "roles": given }))
                    .await
            }
            3..7 => {
                let given = [
                    CLERK[..2].to_vec(),
                    random.choose_multiple(grants.clone(), count),
                ]
                .concat();
                ana.write(&format!("role://{role}"), json!({ "grants": given }))
                    .await
            }
            _ => ana.delete(&format!("role://{role}"), false).await,
        };
        accepted += usize::from(answer.is_ok());
        let held: BTreeSet<String> =
            serde_json::from_value(operator.record("user://ana").await.unwrap()["grants"].take())
                .unwrap();
        assert!(held.iter().all(within_clerk), "step {step}: {held:?}");
    }
    assert!(
        accepted > 40,
        "only {accepted} writes were tried in earnest"
    );
}

#[tokio::test]
async fn a_watch_sees_what_a_command_wrote() {
    let daemon = office();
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
    let record = |table: &str| {
        let listed: Value =
            serde_json::from_str(&site.run(&format!("alcove {table} list --json"))).unwrap();
        listed[0].clone()
    };
    site.run("alcove user add ed --update --primary=");
    assert_eq!(record("user")["memberships"], json!(["web"]));
    site.run("alcove user add ed --update --member=");
    assert!(!site.run("alcove user list").contains("web"));
    assert_eq!(record("user")["roles"], json!(["member"]));
    site.run("alcove team add web --update --title=");
    assert_eq!(record("team")["title"], Value::Null);
}
