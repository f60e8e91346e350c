//! What `zip:` makes of an archive's members: their methods, repeated names, links and code pages.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;

use crate::support::*;

/// `<method>/small` and `<method>/large` hold [`methods_content`] of 2 and of 30 blocks. 7-Zip
/// wrote them, but for those in Zstandard, which are the output of `zstd`. `ppmd/small` and
/// `encrypted` are members that cannot be read.
const METHODS: &[u8] = include_bytes!("zip_members/methods.zip");

/// `予定表` in Shift-JIS. Its first and last characters end in the byte of a backslash.
const SCHEDULE: &[u8] = b"\x97\\\x92\xe8\x95\\";

/// Starts a daemon that serves `archive` as `zip:///a.zip`, with these further lines in its plugin.
fn serve(archive: &[u8], lines: &str) -> Daemon {
    let daemon = Daemon::start(&format!(
        "[[plugins]]
         source = 'builtin:zip'
         allow.dirs = [{{ host = '$WORK', guest = '/archives' }}]
         {lines}"
    ));
    daemon.put("a.zip", archive);
    daemon
}

/// Returns an archive of members that are each `name=content` or `name->target`.
fn archive(members: &[&str]) -> Vec<u8> {
    let options = SimpleFileOptions::default();
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for member in members {
        if let Some((name, target)) = member.split_once("->") {
            zip.add_symlink(name, target, options).unwrap();
        } else {
            let (name, content) = member.split_once('=').unwrap();
            zip.start_file(name, options).unwrap();
            zip.write_all(content.as_bytes()).unwrap();
        }
    }
    zip.finish().unwrap().into_inner()
}

/// Replaces `placeholder` throughout an archive, to give a member a name that the writer refuses.
fn renamed(mut archive: Vec<u8>, placeholder: &str, name: &[u8]) -> Vec<u8> {
    let length = placeholder.len();
    for start in 0..archive.len() - length {
        if archive[start..].starts_with(placeholder.as_bytes()) {
            archive[start..start + length].copy_from_slice(name);
        }
    }
    archive
}

/// Each block repeats from further back than plain Deflate can refer to.
fn methods_content(blocks: usize) -> Vec<u8> {
    let line = b"A line that comes again only after 40,000 bytes.\n";
    [&line[..], &pattern(40_000)].concat().repeat(blocks)
}

#[tokio::test]
async fn every_common_method_is_read() {
    let daemon = serve(METHODS, "");

    for method in ["deflate64", "bzip2", "lzma", "xz", "zstd"] {
        for (name, blocks) in [("small", 2), ("large", 30)] {
            let uri = format!("zip:///a.zip/{method}/{name}");
            let response = daemon.content("GET", &daemon.token(), &uri).send().await;
            let body = response.unwrap().bytes().await.unwrap();
            assert!(body == methods_content(blocks), "{uri}: {:.200?}", body);
        }
    }
}

#[tokio::test]
async fn a_member_that_cannot_be_read_says_why() {
    let daemon = serve(METHODS, "");
    let client = daemon.operator().await;

    let unknown = client.read("zip:///a.zip/ppmd/small").await;
    unknown.fails(FAILED, "its method is none of");
    let encrypted = client.read("zip:///a.zip/encrypted").await;
    encrypted.fails(FAILED, "is encrypted");
}

#[tokio::test]
async fn the_last_of_several_members_with_one_path_wins() {
    let members = ["./app.conf=1", "app.conf=2", "same=1", "./same=2", "XXXX=3"];
    let daemon = serve(&renamed(archive(&members), "XXXX", b"same"), "");
    let client = daemon.operator().await;

    assert_eq!(client.read("zip:///a.zip/app.conf").await.unwrap(), "2");
    assert_eq!(client.read("zip:///a.zip/same").await.unwrap(), "3");
}

const LINKS: &[&str] = &[
    "docs/guide.md=the guide",
    "docs/up->../README.md",
    "README.md->docs/guide.md",
    "manual->./docs/",
];

#[tokio::test]
async fn a_link_leads_where_it_would_after_unzip() {
    let daemon = serve(&archive(LINKS), "");
    let client = daemon.operator().await;

    for path in ["README.md", "manual/guide.md", "manual/up"] {
        let uri = format!("zip:///a.zip/{path}");
        assert_eq!(client.read(&uri).await.unwrap(), "the guide");
        let resolved = client.resolve(&uri).await.unwrap();
        assert_eq!(resolved["uri"], "zip:///a.zip/docs/guide.md");
        assert_eq!(resolved["size"], 9);
    }

    let params = json!({ "uri": "zip:///a.zip/manual/up", "followSymlinks": false });
    let link = client.call("resourceResolve", params).await.unwrap();
    assert_eq!(link["type"], "symlink");
    assert_eq!(link["uri"], "zip:///a.zip/docs/up");
}

#[tokio::test]
async fn a_link_is_listed_as_what_it_leads_to() {
    let daemon = serve(&archive(LINKS), "");
    let client = daemon.operator().await;

    let top = client.list("zip:///a.zip").await.unwrap();
    assert_eq!(top, ["docs/", "manual/", "README.md"]);
    let inside = client.list("zip:///a.zip/manual").await.unwrap();
    assert_eq!(inside, ["guide.md", "up"]);

    let params = json!({ "uri": "zip:///a.zip", "_meta": { "alcove.page": {} } });
    let page = client.call("resourceList", params).await.unwrap();
    let entries = page["entries"].as_array().unwrap();
    let details = |name: &str| {
        let entry = entries.iter().find(|entry| entry["name"] == name).unwrap();
        json!([entry["type"], entry["link"], entry["size"]])
    };
    assert_eq!(details("README.md"), json!(["file", true, 9]));
    assert_eq!(details("manual"), json!(["directory", true, null]));
}

#[tokio::test]
async fn no_link_leads_out_of_its_archive() {
    let links = [
        "f=inside",
        "absolute->/f",
        "above->../f",
        "beside->../b.zip/f",
        "back->../a.zip/f",
        "through->f/../f",
        "loop->loop",
    ];
    let daemon = serve(&archive(&links), "");
    daemon.put("b.zip", archive(&["f=outside"]));
    let client = daemon.operator().await;

    for name in ["absolute", "above", "beside", "back", "through", "loop"] {
        let result = client.read(&format!("zip:///a.zip/{name}")).await;
        result.fails(NOT_FOUND, "not in the archive");
    }
    assert_eq!(client.list("zip:///a.zip").await.unwrap().len(), 7);
}

#[tokio::test]
async fn a_link_does_not_lead_a_token_to_another_member() {
    let members = ["open/a=a", "open/in->a", "open/out->../b", "b=secret"];
    let daemon = serve(&archive(&members), "");
    let terms = json!({ "read": ["zip:///a.zip/open"] });
    let agent = daemon.narrowed(&daemon.operator().await, terms).await;

    assert_eq!(agent.read("zip:///a.zip/open/in").await.unwrap(), "a");
    agent.read("zip:///a.zip/open/out").await.fails(DENIED, "");

    let params = json!({ "uri": "zip:///a.zip/open", "_meta": { "alcove.page": {} } });
    let page = agent.call("resourceList", params).await.unwrap();
    for entry in page["entries"].as_array().unwrap() {
        assert_ne!(entry["size"], "secret".len());
    }
}

/// Returns an archive of `予定表.txt`, `予定表\inner` and `定表予`, in Shift-JIS.
fn japanese_archive() -> Vec<u8> {
    let members = ["XXXXXX.txt=plans", "XXXXXX\\inner=", "YYYYYY="];
    let named = renamed(archive(&members), "XXXXXX", SCHEDULE);
    renamed(named, "YYYYYY", &SCHEDULE.repeat(2)[2..8])
}

#[tokio::test]
async fn a_name_in_an_unknown_code_page_is_not_split() {
    let daemon = serve(&japanese_archive(), "");
    let client = daemon.operator().await;

    let names = client.list("zip:///a.zip").await.unwrap();
    assert_eq!(names, ["ù\\ÆΦò\\/", "ÆΦò\\ù\\", "ù\\ÆΦò\\.txt"]);
    let plans = client.read("zip:///a.zip/ù%5CÆΦò%5C.txt").await;
    assert_eq!(plans.unwrap(), "plans");
}

#[tokio::test]
async fn the_config_names_the_code_page() {
    let daemon = serve(&japanese_archive(), "config.encoding = 'shift_jis'");
    let client = daemon.operator().await;

    let names = client.list("zip:///a.zip").await.unwrap();
    assert_eq!(names, ["予定表/", "予定表.txt", "定表予"]);
    let plans = client.read("zip:///a.zip/予定表.txt").await;
    assert_eq!(plans.unwrap(), "plans");
}

#[tokio::test]
async fn a_code_page_that_does_not_exist_is_named() {
    let daemon = serve(&japanese_archive(), "config.encoding = 'klingon'");
    let result = daemon.operator().await.list("zip:///a.zip").await;
    result.fails(FAILED, "config.encoding");
}

#[tokio::test]
async fn a_link_that_cannot_be_read_is_listed_all_the_same() {
    // The link's target no longer has the checksum that the archive gives for it.
    let damaged = renamed(archive(&["file=text", "link->TARGET"]), "TARGET", b"target");
    let daemon = serve(&damaged, "");
    let client = daemon.operator().await;

    assert_eq!(client.list("zip:///a.zip").await.unwrap(), ["file", "link"]);
    assert_eq!(client.read("zip:///a.zip/link").await.code(), FAILED);
}

#[tokio::test]
async fn a_member_below_too_long_a_path_is_left_out() {
    let deep = format!("{}/file=text", vec!["x".repeat(1000); 5].join("/"));
    let daemon = serve(&archive(&["plain=text", &deep]), "");

    let names = daemon.operator().await.list("zip:///a.zip").await;

    assert_eq!(names.unwrap(), ["plain"]);
}

#[test]
fn a_dangling_link_does_not_fail_provider_check() {
    let site = Site::new();
    site.put("a.zip", archive(&["file=text", "link->/missing"]));

    let flags = "--set root=home:/// --seed a.zip home:///a.zip --sample zip:///a.zip/file";
    let report = site.run(&format!("alcove provider check builtin:zip {flags}"));

    assert_has(&report, "what is listed can be read");
}
