//! What a search finds, and what it passes over.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;

use super::*;

#[tokio::test]
async fn every_store_gives_the_same_lines_and_names_in_the_same_order() {
    let daemon = Daemon::start(STORES);
    let client = daemon.operator().await;
    let files = [
        ("src/deep/b.rs", "one\nlet Needle = 2;\n"),
        ("z.txt", "needle\nnone\nneedles"),
        ("a b.txt", "a needle"),
        (".gitignore", "*.log\n"),
        ("src/x.log", "needle"),
        ("binary", "needle\0"),
    ];

    for root in [&daemon.uri("top"), "mem:///top", "home:///top"] {
        plant(&client, root, &files).await;

        let expected = [
            "a%20b.txt:1:a needle",
            "z.txt:1:needle",
            "z.txt:3:needles",
            "src/deep/b.rs:2:let Needle = 2;",
        ];
        assert_eq!(client.grep("needle", root).await, expected, "{root}");

        let names = client.search(name_query(root)).await.unwrap().lines(root);
        let expected = ".gitignore a%20b.txt binary z.txt src src/deep src/deep/b.rs";
        assert_eq!(names.join(" "), expected, "{root}");
    }
}

#[tokio::test]
async fn a_result_has_its_resource_its_line_and_the_range_of_the_match() {
    let daemon = Daemon::start("");
    let uri = daemon.put("a", "first\r\n😀 needle\r\n");

    let client = daemon.operator().await;
    let searched = client.search(text_query("needle", &uri)).await.unwrap();

    let at = |character| json!({ "line": 1, "character": character });
    let range = json!({ "start": at(3), "end": at(9) });
    let expected = json!({ "kind": "match", "resource": uri, "text": "😀 needle", "range": range });
    assert_eq!(searched.results, [expected]);
    assert_eq!(searched.end["status"], "exhausted");
}

#[tokio::test]
async fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let daemon = Daemon::start("");
    let utf16: Vec<u8> = "\u{feff}café\r\nx"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    daemon.put("bom", "\u{feff}café\n");
    daemon.put("crlf", "café\r\nx\r\n");
    daemon.put("unended", "café");
    daemon.put("utf16", utf16);
    daemon.put("skipped", "café");
    daemon.put(".gitignore", "\u{feff}skipped\r\n");

    let query = merged(
        text_query("^café$", &daemon.uri("")),
        json!({ "isRegex": true }),
    );
    let searched = daemon.operator().await.search(query).await.unwrap();

    let expected = [
        "bom:1:café",
        "crlf:1:café",
        "unended:1:café",
        "utf16:1:café",
    ];
    assert_eq!(searched.lines(&daemon.uri("")), expected);
}

#[tokio::test]
async fn binary_and_ignored_files_are_counted_and_are_searched_when_asked_for() {
    let daemon = Daemon::start("");
    daemon.put(".gitignore", "ignored");
    daemon.put(".git/config", "needle");
    daemon.put("ignored", "needle");
    daemon.put("binary", "\0needle");
    let client = daemon.operator().await;
    let root = daemon.uri("");

    let plain = client.search(text_query("needle", &root)).await.unwrap();
    assert!(plain.results.is_empty());
    assert_eq!(plain.end["totals"]["ignored"], 1);
    assert_eq!(plain.end["totals"]["binary"], 1);

    let options = json!({ "includeIgnored": true, "includeBinary": true });
    let all = client.search(with_target(text_query("needle", &root), options));
    let expected = [
        "binary:1:\0needle",
        "ignored:1:needle",
        ".git/config:1:needle",
    ];
    assert_eq!(all.await.unwrap().lines(&root), expected);
}

#[tokio::test]
async fn the_rules_above_a_root_hold_as_far_up_as_its_repository() {
    let daemon = Daemon::start("");
    daemon.put(".gitignore", "outer");
    daemon.put("repo/.git/info/exclude", "excluded");
    daemon.put("repo/.gitignore", "/src/anchored\n*.o\n{a,b}");
    daemon.put("repo/src/.gitignore", "!kept.o");
    for name in [
        "outer", "excluded", "anchored", "x.o", "kept.o", "a", "{a,b}",
    ] {
        daemon.put(&format!("repo/src/{name}"), "needle");
    }
    let client = daemon.operator().await;

    let expected = ["a:1:needle", "kept.o:1:needle", "outer:1:needle"];
    assert_eq!(
        client.grep("needle", &daemon.uri("repo/src")).await,
        expected
    );
    assert_eq!(client.grep("needle", &daemon.uri("")).await.len(), 3);
}

#[tokio::test]
async fn links_are_named_but_not_followed_and_a_socket_is_passed_over() {
    let daemon = Daemon::start("");
    daemon.put("top/a", "needle");
    daemon.link("top/again", "a");
    daemon.link("top/circle", ".");
    daemon.link("top/dangling", "nothing");
    let _socket = UnixListener::bind(daemon.path("top/socket")).unwrap();
    let by_link = daemon.link("by-link", "top");
    let client = daemon.operator().await;

    assert_eq!(client.grep("needle", &by_link).await, ["a:1:needle"]);
    let names = client.search(name_query(&by_link)).await.unwrap();
    assert_eq!(
        names.lines(&by_link),
        ["a", "again", "circle", "dangling", "socket"]
    );
}

#[tokio::test]
async fn a_file_larger_than_a_resource_may_be_is_searched_as_a_stream() {
    let daemon = Daemon::start("limits.resource = '64KiB'");
    let text = |lines| "some other words\n".repeat(lines) + "needle\n";
    daemon.put("large", text(200_000));
    daemon.put("medium", text(10_000));

    let mut found = daemon
        .operator()
        .await
        .grep("needle", &daemon.uri(""))
        .await;

    found.sort();
    assert_eq!(found, ["large:200001:needle", "medium:10001:needle"]);
}

#[tokio::test]
async fn what_cannot_be_read_is_named_and_the_rest_is_searched() {
    let site = Site::new();
    site.put("closed/a", "needle");
    site.put("locked", "needle");
    site.put("open", "needle");
    let latin = std::ffi::OsStr::from_bytes(b"caf\xe9");
    std::fs::write(site.path("").join(latin), "needle").unwrap();
    let daemon = site.serve_unshared(UNSHARE_UNPRIVILEGED, "chmod 0 closed locked");

    let root = daemon.uri("");
    let client = daemon.operator().await;
    let searched = client.search(text_query("needle", &root)).await.unwrap();
    daemon.run("chmod 700 closed");

    assert_eq!(searched.lines(&root), ["open:1:needle"]);
    let named = searched.problems.iter().map(|it| it["resource"].clone());
    let expected = ["caf\u{fffd}", "locked", "closed"].map(|name| json!(daemon.uri(name)));
    assert_eq!(named.collect::<Vec<_>>(), expected);
    assert_eq!(searched.problems[1]["code"], DENIED);
}

#[tokio::test]
async fn a_search_sees_the_write_that_was_sent_just_before_it() {
    let daemon = Daemon::start(STORES);
    let client = daemon.operator().await;

    let writing = client.write("home:///a", "needle");
    let (_, found) = tokio::join!(biased; writing, client.grep("needle", "home:///"));

    assert_eq!(found, ["a:1:needle"]);
}

#[tokio::test]
async fn a_file_that_turns_binary_is_searched_that_far_whatever_its_size() {
    let daemon = Daemon::start("");
    for (name, lines) in [("large", 600_000), ("small", 10_000)] {
        let filler = "some text\n".repeat(lines);
        daemon.put(name, format!("{filler}needle\n\0needle\n"));
    }
    let client = daemon.operator().await;
    let root = daemon.uri("");

    let searched = client.search(text_query("needle", &root)).await.unwrap();
    let expected = ["large:600001:needle", "small:10001:needle"];
    assert_eq!(searched.lines(&root), expected);
    assert_eq!(searched.problems.len(), 2);
    assert_has(&searched.problems[1].to_string(), "turns binary");
}

#[tokio::test]
async fn every_anchor_is_a_lines() {
    let daemon = Daemon::start("");
    daemon.put("a", "ab\nb\r\n\nbc\n");
    let client = daemon.operator().await;
    let root = daemon.uri("");

    for (text, expected) in [
        (r"\Ab\z", &["a:2:b"][..]),
        (r"(?-m)(?<name>b)$", &["a:1:ab", "a:2:b"]),
        (r"^\z", &["a:3:"]),
    ] {
        let query = merged(text_query(text, &root), json!({ "isRegex": true }));
        let searched = client.search(query).await.unwrap();
        assert_eq!(searched.lines(&root), expected, "{text}");
    }
}

#[tokio::test]
async fn a_tree_that_takes_many_turns_gives_each_line_once_and_in_order() {
    let daemon = Daemon::start("");
    let mut expected = Vec::new();
    let mut folder = String::new();
    for depth in 0..20 {
        if depth % 7 == 3 {
            daemon.put(&format!("{folder}.gitignore"), "*.log");
        }
        for number in 0..if depth == 5 { 400 } else { 3 } {
            // Now and then a file is too large to be read whole.
            let filler = if number == 1 && depth % 9 == 0 {
                5 << 20
            } else {
                0
            };
            let path = format!("{folder}{number:03}");
            daemon.put(&path, "needle\n".to_owned() + &"-".repeat(filler));
            expected.push(format!("{path}:1:needle"));
        }
        folder.push_str("a/");
    }
    daemon.put(&format!("{folder}ignored.log"), "needle");
    daemon.put("z/last", "needle");
    expected.push("z/last:1:needle".to_owned());

    let client = daemon.operator().await;
    assert_eq!(client.grep("needle", &daemon.uri("")).await, expected);
}
