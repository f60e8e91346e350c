//! What happens when the history is full.

use super::*;

/// Overwrites `uri` until that is refused, and returns how often it was not.
async fn flood(client: &Client, uri: &str) -> usize {
    for count in 0..100 {
        let outcome = client.write(uri, "x".repeat(1000)).await;
        if outcome.is_err() {
            outcome.fails(FAILED, "limits.history");
            return count;
        }
    }
    panic!("the history has no cap");
}

#[tokio::test]
async fn a_flood_stops_its_author_and_neither_the_others_nor_the_restore() {
    let daemon = serve("limits.history = 20000");
    let ana = daemon.person("ana").await;
    let agent = daemon.narrowed(&ana, json!({ "name": "agent" })).await;
    ana.populate(&["home://web/plan", "home://web/tree/a"])
        .await;
    let time = now();

    assert_eq!(flood(&agent, "home://web/plan").await, 15);
    agent
        .write("home://web/tree/b", "x".repeat(1000))
        .await
        .unwrap();
    let refused = agent.delete("home://web/tree", true).await;
    refused.fails(FAILED, "limits.history");
    assert_eq!(ana.list("home://web/tree").await.unwrap(), ["a", "b"]);

    // The cap is each folder's own.
    for text in ["old", "new"] {
        agent.write("home:///own", text).await.unwrap();
    }
    ana.write("home://web/tree/a", "hers").await.unwrap();
    ana.restore_at("home://web/", &time).await.unwrap();
    assert_eq!(
        ana.read("home://web/plan").await.unwrap(),
        "home://web/plan"
    );

    daemon.run(&format!(
        "alcovectl history --purge --after {time} home://web/"
    ));
    assert!(flood(&agent, "home://web/plan").await > 10);
}

#[tokio::test]
async fn the_tokens_of_one_person_count_as_one_writer() {
    let mut daemon = serve("limits.history = 20000");
    let ana = daemon.person("ana").await;
    ana.write("home://web/plan", "precious").await.unwrap();
    let time = now();

    let mut kept = 0;
    for number in 0..10 {
        let terms = json!({ "name": format!("agent{number}") });
        kept += flood(&daemon.narrowed(&ana, terms).await, "home://web/plan").await;
    }
    assert_eq!(kept, 15);

    // A restart forgets nothing of how full it is.
    daemon.stop().await;
    let daemon = daemon.serve(&[]);
    let di = daemon.person("di").await;
    assert_eq!(flood(&di, "home://web/plan").await, 2);
    daemon.run(&format!("alcovectl restore home://web/ --at {time}"));
    assert_eq!(daemon.run("alcovectl cat home://web/plan"), "precious");
}

#[tokio::test]
async fn a_flood_of_restores_leaves_room_for_the_others() {
    let daemon = serve("limits.history = 20000");
    let ana = daemon.person("ana").await;
    let agent = daemon.narrowed(&ana, json!({ "name": "agent" })).await;
    for letter in ["a", "b"] {
        ana.write("home://web/plan", letter.repeat(1000))
            .await
            .unwrap();
    }

    let mut count = 0;
    while agent.on("alcove/restore", "home://web/plan").await.is_ok() {
        count += 1;
    }
    assert_eq!(count, 14);
    let di = daemon.person("di").await;
    di.write("home://web/plan", "hers").await.unwrap();
}

#[tokio::test]
async fn the_operator_can_restore_when_it_is_full() {
    let daemon = serve("limits.history = 500");
    let operator = daemon.operator().await;
    let content = "x".repeat(1000);
    operator.write("home:///a", &content).await.unwrap();
    operator.delete("home:///a", false).await.unwrap();
    operator.write("home:///a", "new").await.unwrap();

    let refused = operator.write("home:///a", "newer").await;
    refused.fails(FAILED, "limits.history");
    daemon.run("alcovectl restore home:///a");
    assert_eq!(operator.read("home:///a").await.unwrap(), content);
}

#[tokio::test]
async fn a_purge_of_what_came_later_spares_an_older_file_that_was_moved() {
    let daemon = serve("");
    let ana = daemon.person("ana").await;
    ana.populate(&["home://web/d/a"]).await;
    let time = now();
    ana.populate(&["home://web/d/junk"]).await;
    ana.rename("home://web/d", "home://web/e").await.unwrap();
    ana.rename("home://web/e", "home://web/f").await.unwrap();
    ana.delete("home://web/f", true).await.unwrap();

    for uri in ["home://web/f", "home://web/"] {
        daemon.run(&format!("alcovectl history --purge --after {time} {uri}"));
    }
    assert_eq!(ana.old_contents("home://web/f").await, ["home://web/d/a"]);
    ana.restore_at("home://web/", &time).await.unwrap();
    assert_eq!(ana.read("home://web/d/a").await.unwrap(), "home://web/d/a");
}

#[tokio::test]
async fn a_new_file_that_does_not_fit_does_not_stop_a_restore() {
    let daemon = serve("limits.history = 20000");
    let ana = daemon.person("ana").await;
    ana.populate(&["home://web/d/a"]).await;
    let time = now();
    ana.delete("home://web/d/a", false).await.unwrap();
    let large = "x".repeat(30_000);
    ana.write("home://web/d/large", large).await.unwrap();

    let refused = ana.restore_at("home://web/d", &time).await;
    refused.fails(FAILED, "limits.history");
    assert_eq!(ana.read("home://web/d/a").await.unwrap(), "home://web/d/a");
}
