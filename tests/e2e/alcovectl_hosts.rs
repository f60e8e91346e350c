//! Tests of `alcovectl` against a host that speaks only the plain protocol, and not always well.

use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;

use crate::support::*;

/// Starts a host, and returns the start of a command line that goes to it.
///
/// `answer` is given a request's method and params. It returns the result, or `None` to hang up.
fn host(answer: impl Fn(&str, &Value) -> Option<Value> + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let answer = Arc::new(answer);
    thread::spawn(move || {
        for stream in listener.incoming() {
            let answer = answer.clone();
            thread::spawn(move || {
                let mut socket = tungstenite::accept(stream.ok()?).ok()?;
                while let Ok(message) = socket.read() {
                    let Ok(request) = serde_json::from_slice::<Value>(&message.into_data()) else {
                        continue;
                    };
                    let result = answer(request["method"].as_str()?, &request["params"])?;
                    let response = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
                    socket.send(response.to_string().into()).ok()?;
                }
                Some(())
            });
        }
    });
    format!("alcovectl --url ws://{address}")
}

/// Answers as a host would whose folder `x:///d` has files of these names, each holding `abc`.
fn folder_of(names: &[&str], method: &str, params: &Value) -> Value {
    match method {
        "resourceResolve" if params["uri"] == "x:///d" => json!({ "type": "directory" }),
        "resourceResolve" => json!({ "type": "file", "size": 3 }),
        "resourceRead" => json!({ "encoding": "base64", "data": STANDARD.encode("abc") }),
        "resourceList" => {
            let entry = |name| json!({ "name": name, "type": "file" });
            json!({ "entries": names.iter().map(entry).collect::<Value>() })
        }
        _ => json!({}),
    }
}

#[test]
fn a_handshake_that_is_no_object_is_an_error() {
    let alcovectl = host(|_, _| Some(json!("hello")));

    let error = Site::new().run_failing(&format!("{alcovectl} schemes"));

    assert_has(&error, "initialize is not an object");
}

#[test]
fn a_resolve_that_is_no_object_tells_nothing() {
    let alcovectl = host(|method, params| match method {
        "resourceResolve" => Some(json!([1])),
        _ => Some(folder_of(&["f"], method, params)),
    });
    let site = Site::new();

    assert_has(&site.run(&format!("{alcovectl} ls -l x:///d")), " -  -");
    let error = site.run_failing(&format!("{alcovectl} stat x:///d"));
    assert_has(&error, "not an object");
}

#[test]
fn a_hosts_names_neither_escape_nor_reach_the_terminal() {
    let names = ["..", "../out", "\u{1b}[2J/", "", "good"];
    let alcovectl = host(move |method, params| Some(folder_of(&names, method, params)));
    let site = Site::new();

    let stderr = site.run_failing(&format!("{alcovectl} sync x:///d to"));

    assert_has(&stderr, "the 4 named above");
    assert!(!stderr.contains('\u{1b}'));
    assert_eq!(site.run("find . -type f"), "./to/good\n");
}

#[test]
fn an_answer_without_entries_is_not_an_empty_folder() {
    let alcovectl = host(|_, _| Some(json!({ "type": "directory" })));
    let site = Site::new();
    site.put("to/f", "x");

    site.run_failing(&format!("{alcovectl} sync --delete x:///d to"));

    assert!(site.has("to/f"));
}

#[test]
fn where_times_cannot_be_kept_the_content_decides() {
    let writes = Arc::new(Mutex::new(Vec::new()));
    let alcovectl = host({
        let writes = writes.clone();
        move |method, params| {
            if method == "resourceWrite" {
                writes.lock().push(json!([params["uri"], params["_meta"]]));
            }
            Some(folder_of(&["same", "other"], method, params))
        }
    });
    let site = Site::new();
    site.put("src/same", "abc");
    site.put("src/other", "abd");

    let output = site.pipe(&format!("{alcovectl} sync src x:///d"), b"");

    assert!(output.status.success());
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(stderr.matches("cannot keep times").count(), 1);
    assert_eq!(*writes.lock(), [json!(["x:///d/other", null])]);
}

#[test]
fn a_lost_connection_is_one_error() {
    let alcovectl =
        host(|method, params| (method != "resourceWrite").then(|| folder_of(&[], method, params)));
    let site = Site::new();
    for number in 0..300 {
        site.put(&format!("src/{number}"), "x");
    }

    let stderr = site.run_failing(&format!("{alcovectl} cp -r src x:///d"));

    assert_eq!(stderr, "alcovectl: the connection to the host was lost\n");
}

#[test]
fn a_host_that_hangs_up_on_a_large_file_still_gets_the_rest() {
    let alcovectl = host(|method, params| {
        let is_large = params["data"]
            .as_str()
            .is_some_and(|data| data.len() > 1 << 20);
        (!is_large).then(|| folder_of(&[], method, params))
    });
    let site = Site::new();
    site.put("src/large", pattern(1 << 20));
    site.put("src/small", "x");

    let stderr = site.run_failing(&format!("{alcovectl} cp -r src x:///d"));

    assert_has(&stderr, "src/large");
    assert_has(&stderr, "the 1 named above");
}

#[test]
fn a_host_with_no_tokens_is_said_to_have_none() {
    let alcovectl = host(|_, _| Some(json!({})));

    let error = Site::new().run_failing(&format!("{alcovectl} token create"));

    assert_has(&error, "has no narrowed tokens");
}

#[test]
fn a_relative_root_of_a_token_names_no_other_machines_folder() {
    let alcovectl = host(|_, _| Some(json!({ "_meta": { "alcove.tokens": {} }, "token": "t" })));

    let error = Site::new().run_failing(&format!("{alcovectl} token create --read ."));

    assert_has(&error, "a relative path names a file of this machine");
}

#[test]
fn grep_find_and_du_walk_the_tree_of_a_host_that_has_no_search() {
    let alcovectl = host(|method, params| Some(folder_of(&["g", "f"], method, params)));
    let site = Site::new();

    let lines = site.run(&format!("{alcovectl} grep b x:///d"));
    assert_eq!(lines, "x:///d/f:1:abc\nx:///d/g:1:abc\n");
    assert_eq!(
        site.run(&format!("{alcovectl} find x:///d --name g")),
        "x:///d/g\n"
    );
    assert_has(&site.run(&format!("{alcovectl} du x:///d")), " 6 B ");
}

#[test]
fn a_walk_ends_at_once_when_its_host_hangs_up() {
    let alcovectl = host(|method, params| {
        let is_file = method == "resourceRead" && params["uri"] == "x:///d/f";
        (!is_file).then(|| folder_of(&["f", "g"], method, params))
    });

    let error = Site::new().run_failing(&format!("{alcovectl} grep b x:///d"));

    assert_eq!(error, "alcovectl: the connection to the host was lost\n");
}
