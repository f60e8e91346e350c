//! Checks that the stores behave alike. The behaviour suite (`alcove suite`) runs on each of them,
//! and a model test compares `file:`, `mem:` and `home:` on the same random calls.

use crate::support::*;

/// The config that loads the bundled providers that store data.
const STORES: &str = "plugins = [
    'builtin:mem',
    { source = 'builtin:home', allow.caller_home = true },
    { source = 'builtin:bot', allow.home = true },
]";

/// The least number of the suite's cases that a tree of files must pass.
const MIN_TREE_PASSES: usize = 26;

/// The least number of the suite's cases that a scheme of records must pass.
const MIN_RECORD_PASSES: usize = 7;

/// Runs the suite on `root`, and asserts that no case fails and that at least `min_passes` pass, so
/// that a run which skips everything is not a success. A scheme of records needs a sample `record`.
#[track_caller]
fn assert_suite_passes(
    daemon: &Daemon,
    token: &str,
    root: &str,
    record: Option<Value>,
    min_passes: usize,
) {
    let mut line = format!("alcove suite {} {root}", daemon.url(token));
    if let Some(record) = record {
        line.push_str(&format!(" --record {record}"));
    }

    let output = daemon.pipe(&line, b"");
    let Ok(verdicts) = serde_json::from_slice::<Vec<Value>>(&output.stdout) else {
        panic!("{output:?}")
    };

    let count = |outcome: &str| {
        verdicts
            .iter()
            .filter(|verdict| verdict["outcome"] == outcome)
            .count()
    };
    assert!(count("fail") == 0, "{root}: {verdicts:#?}");
    assert!(count("pass") >= min_passes, "{root}: {verdicts:#?}");
}

#[test]
fn each_tree_passes_the_suite() {
    let daemon = Daemon::start(STORES);

    for root in [&daemon.uri(""), "mem:///", "home:///"] {
        assert_suite_passes(&daemon, &daemon.token(), root, None, MIN_TREE_PASSES);
    }
}

#[test]
fn a_teams_folder_passes_the_suite() {
    let users = json!({
        "teams": [{ "id": "web", "folders": { "ana": { "writes": ["."] } } }],
        "users": [{ "id": "ana", "roles": ["admin"], "memberships": ["web"] }],
    });
    let daemon = Daemon::with_users(users, STORES);

    assert_suite_passes(&daemon, "ana", "home://web/", None, MIN_TREE_PASSES);
}

#[test]
fn each_scheme_of_records_passes_the_suite() {
    let daemon = Daemon::with_users(json!({ "users": [] }), STORES);
    let token = daemon.token();
    let policy = json!({
        "scope": "all",
        "kind": "model",
        "effect": "deny",
        "match": { "model": ["*"] },
    });

    for (root, record) in [
        ("user://", json!({ "roles": ["member"] })),
        ("team://", json!({ "title": "Web" })),
        ("project://", json!({ "title": "Site" })),
        ("role://", json!({ "grants": ["file:get"] })),
        ("policy://", policy),
        ("bot://", json!({ "name": "Ada" })),
    ] {
        assert_suite_passes(&daemon, &token, root, Some(record), MIN_RECORD_PASSES);
    }
}

/// Returns a URI one to three levels below `$ROOT`. There are few names, so that calls often meet.
fn random_uri(random: &mut fastrand::Rng) -> String {
    let mut uri = "$ROOT".to_owned();
    for _ in 0..random.usize(1..=3) {
        uri.push_str(["/a", "/B", "/c"][random.usize(..3)]);
    }
    uri
}

/// Returns the method and the parameters of a random call, whose URIs start with `$ROOT`.
fn random_call(random: &mut fastrand::Rng) -> (&'static str, Value) {
    let uri = random_uri(random);
    let destination = random_uri(random);
    let transfer = json!({
        "source": uri,
        "destination": destination,
        "failIfExists": random.bool(),
    });

    match random.u8(..12) {
        0 => ("resourceRead", json!({ "uri": uri })),
        1 => ("resourceList", json!({ "uri": uri })),
        2 => ("resourceResolve", json!({ "uri": uri })),
        3 | 4 => ("resourceMkdir", json!({ "uri": uri })),
        5 => {
            let params = json!({ "uri": uri, "recursive": random.bool() });
            ("resourceDelete", params)
        }
        6 => ("resourceMove", transfer),
        7 => ("resourceCopy", transfer),
        _ => {
            let data = random.u16(..).to_string();
            let mode = ["truncate", "append", "insert"][random.usize(..3)];
            let params = json!({
                "uri": uri,
                "data": data,
                "encoding": "utf-8",
                "mode": mode,
                "position": random.u8(..4),
                "createOnly": random.u8(..5) == 0,
            });
            ("resourceWrite", params)
        }
    }
}

/// Returns the fields of a result on which all stores must agree.
fn comparable_fields(result: &Value) -> [Value; 4] {
    ["data", "entries", "type", "size"].map(|field| result[field].clone())
}

/// Returns every path under `root` with its content, which is empty for a directory.
async fn read_tree(client: &Client, root: &str) -> Vec<(String, String)> {
    let mut pending = vec!["/".to_owned()];
    let mut tree = Vec::new();

    while let Some(path) = pending.pop() {
        let uri = format!("{root}{path}");
        if path.ends_with('/') {
            for name in client.list(&uri).await.unwrap() {
                pending.push(format!("{path}{name}"));
            }
            tree.push((path, String::new()));
        } else {
            tree.push((path, client.read(&uri).await.unwrap()));
        }
    }
    tree
}

#[tokio::test]
async fn random_calls_give_the_same_results_on_file_mem_and_home() {
    const SEEDS: u64 = 12;
    const CALLS_PER_SEED: usize = 120;

    let daemon = Daemon::start(STORES);
    let client = daemon.operator().await;

    for seed in 0..SEEDS {
        let mut random = fastrand::Rng::with_seed(seed);
        let roots = [
            daemon.uri(&seed.to_string()),
            format!("mem:///{seed}"),
            format!("home:///{seed}"),
        ];
        for root in &roots {
            client.mkdir(root).await.unwrap();
        }

        for _ in 0..CALLS_PER_SEED {
            let (method, params) = random_call(&mut random);
            let mut responses = Vec::new();
            for root in &roots {
                let text = params.to_string().replace("$ROOT", root);
                let params = serde_json::from_str(&text).unwrap();
                responses.push(client.call(method, params).await);
            }

            let mut outcomes = Vec::new();
            for response in &responses {
                let fields = response.as_ref().ok().map(comparable_fields);
                outcomes.push((response.code(), fields));
            }
            assert!(
                outcomes.iter().all(|outcome| *outcome == outcomes[0]),
                "seed {seed}, {method} {params}: {responses:?}"
            );
        }

        let [file_root, other_roots @ ..] = &roots;
        for root in other_roots {
            let actual = read_tree(&client, root).await;
            let expected = read_tree(&client, file_root).await;
            assert_eq!(actual, expected, "seed {seed}, {root}");
        }
    }
}
