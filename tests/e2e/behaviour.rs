//! The one behaviour suite on every store, and a model test of the three trees against each other.

use crate::support::*;

const STORES: &str = "plugins = [
    'builtin:mem',
    { source = 'builtin:home', allow.caller_home = true },
    { source = 'builtin:bot', allow.home = true },
]";

/// Fails unless the cases that passed include `wanted`, so that a suite of skips cannot pass.
#[track_caller]
fn assert_suite_passes(
    daemon: &Daemon,
    token: &str,
    root: &str,
    record: Option<Value>,
    wanted: usize,
) {
    let record = record
        .map(|record| format!(" --record {record}"))
        .unwrap_or_default();
    let output = daemon.pipe(
        &format!("alcove suite {} {root}{record}", daemon.url(token)),
        b"",
    );
    let verdicts: Vec<Value> =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let count = |outcome: &str| {
        verdicts
            .iter()
            .filter(|verdict| verdict["outcome"] == outcome)
            .count()
    };
    assert!(
        count("fail") == 0 && count("pass") >= wanted,
        "{root}: {verdicts:#?}"
    );
}

#[test]
fn each_tree_passes_the_suite() {
    let daemon = Daemon::start(STORES);
    for root in [&daemon.uri(""), "mem:///", "home:///"] {
        assert_suite_passes(&daemon, &daemon.token(), root, None, 17);
    }
}

#[test]
fn a_teams_folder_passes_the_suite() {
    let teams = json!([{ "id": "web", "folders": { "ana": { "writes": ["."] } } }]);
    let users = json!({ "teams": teams, "users": [{ "id": "ana", "roles": ["admin"], "memberships": ["web"] }] });
    assert_suite_passes(
        &Daemon::with_users(users, STORES),
        "ana",
        "home://web/",
        None,
        17,
    );
}

#[test]
fn each_scheme_of_records_passes_the_suite() {
    let daemon = Daemon::with_users(json!({ "users": [] }), STORES);
    for (root, record) in [
        ("user://", json!({ "roles": ["member"] })),
        ("team://", json!({ "title": "Web" })),
        ("project://", json!({ "title": "Site" })),
        ("role://", json!({ "grants": ["file:get"] })),
        (
            "policy://",
            json!({ "scope": "all", "kind": "model", "effect": "deny", "match": { "model": ["*"] } }),
        ),
        ("bot://", json!({ "name": "Ada" })),
    ] {
        assert_suite_passes(&daemon, &daemon.token(), root, Some(record), 6);
    }
}

/// A random call, whose URIs start with `$ROOT`.
fn random_call(random: &mut fastrand::Rng) -> (&'static str, Value) {
    let mut place = || {
        (0..random.usize(1..=3)).fold("$ROOT".to_owned(), |uri, _| {
            uri + ["/a", "/B", "/c"][random.usize(..3)]
        })
    };
    let (uri, destination) = (place(), place());
    let ends = json!({ "source": uri, "destination": destination, "failIfExists": random.bool() });
    match random.u8(..12) {
        0 => ("resourceRead", json!({ "uri": uri })),
        1 => ("resourceList", json!({ "uri": uri })),
        2 => ("resourceResolve", json!({ "uri": uri })),
        3 | 4 => ("resourceMkdir", json!({ "uri": uri })),
        5 => (
            "resourceDelete",
            json!({ "uri": uri, "recursive": random.bool() }),
        ),
        6 => ("resourceMove", ends),
        7 => ("resourceCopy", ends),
        _ => {
            let (data, mode) = (
                random.u16(..).to_string(),
                ["truncate", "append", "insert"][random.usize(..3)],
            );
            let write = json!({ "uri": uri, "data": data, "encoding": "utf-8", "mode": mode });
            (
                "resourceWrite",
                merged(
                    write,
                    json!({ "position": random.u8(..4), "createOnly": random.u8(..5) == 0 }),
                ),
            )
        }
    }
}

/// Every path, with its content.
async fn contents(client: &Client, root: &str) -> Vec<(String, String)> {
    let (mut waiting, mut found) = (vec!["/".to_owned()], Vec::new());
    while let Some(path) = waiting.pop() {
        let uri = format!("{root}{path}");
        if path.ends_with('/') {
            waiting.extend(
                client
                    .list(&uri)
                    .await
                    .unwrap()
                    .iter()
                    .map(|name| format!("{path}{name}")),
            );
            found.push((path, String::new()));
        } else {
            found.push((path, client.read(&uri).await.unwrap()));
        }
    }
    found
}

#[tokio::test]
async fn random_calls_give_the_same_results_on_file_mem_and_home() {
    let daemon = Daemon::start(STORES);
    let client = daemon.operator().await;
    for seed in 0..12 {
        let roots = [
            daemon.uri(&seed.to_string()),
            format!("mem:///{seed}"),
            format!("home:///{seed}"),
        ];
        let mut random = fastrand::Rng::with_seed(seed);
        for root in &roots {
            client.mkdir(root).await.unwrap();
        }
        for _ in 0..120 {
            let ((method, params), mut answers) = (random_call(&mut random), Vec::new());
            for root in &roots {
                let params =
                    serde_json::from_str(&params.to_string().replace("$ROOT", root)).unwrap();
                answers.push(client.call(method, params).await);
            }
            let shown = |result: &Value| {
                ["data", "entries", "type", "size"].map(|field| result[field].clone())
            };
            let results: Vec<_> = answers
                .iter()
                .map(|answer| (answer.code(), answer.as_ref().ok().map(shown)))
                .collect();
            assert!(
                results.iter().all(|result| *result == results[0]),
                "seed {seed}, {method} {params}: {answers:?}"
            );
        }
        for root in &roots[1..] {
            assert_eq!(
                contents(&client, root).await,
                contents(&client, &roots[0]).await,
                "seed {seed}, {root}"
            );
        }
    }
}
