//! Restores that a kill, another daemon or a writer's choice of names gets in the way of.

use std::collections::HashSet;
use std::fs;

use jiff::Timestamp;

use super::*;

#[tokio::test]
async fn a_file_named_like_an_old_version_is_kept_like_any_other() {
    let daemon = serve("homes.path = 'homes'");
    let operator = daemon.operator().await;
    let time = now();
    operator.write("home:///f", "").await.unwrap();
    operator.delete("home:///f", false).await.unwrap();

    let mut entries = fs::read_dir(daemon.daemon_path("homes/alcove-history/operator/f")).unwrap();
    let name = entries.next().unwrap().unwrap().file_name();
    let uris = ["", ","].map(|start| format!("home:///f/{start}{}", name.display()));
    operator.populate(&[&uris[0], &uris[1]]).await;
    let with_both = now();

    operator.restore_at("home:///", &time).await.unwrap();
    assert!(operator.list("home:///").await.unwrap().is_empty());
    operator.restore_at("home:///", &with_both).await.unwrap();
    for uri in uris {
        assert_eq!(operator.read(&uri).await.unwrap(), uri);
        assert_eq!(operator.versions(&uri).await.unwrap().len(), 2);
    }
}

#[tokio::test]
async fn a_path_that_cannot_be_changed_does_not_stop_the_rest() {
    let daemon = serve("");
    let ana = daemon.person("ana").await;
    ana.populate(&["home:///d/a"]).await;
    let time = now();
    ana.write("home:///d/a", "ruined").await.unwrap();
    let long = format!("home:///d/{}/f", vec!["n".repeat(245); 4].join("/"));
    ana.populate(&[&long]).await;

    let refused = ana.restore_at("home:///d", &time).await;
    refused.fails(FAILED, "the rest was restored");
    assert_eq!(ana.read("home:///d/a").await.unwrap(), "home:///d/a");
}

#[tokio::test]
async fn a_file_in_the_way_is_named_as_the_cause() {
    let daemon = serve("");
    let operator = daemon.operator().await;
    operator.populate(&["home:///d/a"]).await;
    operator.delete("home:///d", true).await.unwrap();
    operator.write("home:///d", "").await.unwrap();

    let error = daemon.run_failing("alcovectl restore home:///d/a");
    assert_has(&error, "/d is a file");
}

#[tokio::test]
async fn a_restore_that_is_sent_again_writes_and_keeps_nothing_more() {
    let daemon = serve("");
    let ana = daemon.person("ana").await;
    ana.populate(&["home:///d/a", "home:///d/b"]).await;
    let time = now();
    ana.delete("home:///d", true).await.unwrap();

    for expected in [2, 0] {
        let outcome = ana.restore_at("home:///d", &time).await.unwrap();
        assert_eq!(outcome["restored"], expected);
    }
    assert_eq!(ana.old_contents("home:///d/a").await.len(), 1);
}

#[tokio::test]
async fn a_move_that_a_kill_cut_off_hides_no_version() {
    for was_renamed in [false, true] {
        let daemon = serve("homes.path = 'homes'");
        let operator = daemon.operator().await;
        operator.populate(&["home:///d/a"]).await;
        let time = now();

        // A move makes its entry, renames the file, and then gives that a new origin.
        let current = &operator.versions("home:///d/a").await.unwrap()[0];
        let written: Timestamp = current["written"]["time"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        let [moved_at, written_at] = [Timestamp::now(), written].map(Timestamp::as_microsecond);
        let folder = daemon.daemon_path("homes/alcove-history/operator/d/a");
        let entry = folder.join(format!("{moved_at},moved,operator,operator,c{written_at}"));
        fs::create_dir_all(folder).unwrap();
        fs::write(
            entry,
            json!({ "path": "d/b", "time": moved_at }).to_string(),
        )
        .unwrap();
        if was_renamed {
            let folder = daemon.daemon_path("homes/operator/home/d");
            fs::rename(folder.join("a"), folder.join("b")).unwrap();
        }

        operator.delete("home:///d", true).await.unwrap();
        operator.restore_at("home:///d", &time).await.unwrap();
        assert_eq!(operator.read("home:///d/a").await.unwrap(), "home:///d/a");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_move_over_a_file_that_another_daemon_writes_loses_no_version() {
    const ROUNDS: usize = 100;
    let daemon = serve("");
    let other_daemon = daemon.serve(&[]);
    let saver = daemon.person("ana").await;
    let writer = other_daemon.person("ana").await;

    let saving = async {
        for round in 0..ROUNDS {
            saver.write("home:///draft", round).await.unwrap();
            saver.rename("home:///draft", "home:///a").await.unwrap();
        }
    };
    let writing = async {
        for round in ROUNDS..3 * ROUNDS {
            writer.write("home:///a", round).await.unwrap();
        }
    };
    tokio::join!(saving, writing);

    let mut kept: HashSet<String> = saver.old_contents("home:///a").await.into_iter().collect();
    kept.insert(saver.read("home:///a").await.unwrap());
    assert_eq!(kept.len(), 3 * ROUNDS);
}

#[tokio::test]
async fn nothing_is_moved_to_where_it_could_not_be_kept() {
    let daemon = serve("");
    let ana = daemon.person("ana").await;
    ana.populate(&["home:///d/a"]).await;

    let deep = format!("home:///{}", vec!["n".repeat(240); 4].join("/"));
    ana.mkdir(deep.rsplit_once('/').unwrap().0).await.unwrap();
    let escaped = format!("home:///1,moved,{}", "n".repeat(247));
    for uri in [deep, escaped] {
        let refused = ana.rename("home:///d", &uri).await;
        refused.fails(INVALID, "too long for the history");
    }
    assert_eq!(ana.list("home:///d").await.unwrap(), ["a"]);
}
