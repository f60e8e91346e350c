//! The two ways in that have every operation: the WebSocket, and a `Session`.

use std::fmt::Debug;
use std::time::{Duration, UNIX_EPOCH};

use alcove::{Attributes, Session, Write};

use crate::gate::action::{Action, Answer, Outcome, SET_TIME_MS, Verb};
use crate::gate::store::StoreKind;
use crate::support::*;

pub async fn over_websocket(client: &Client, store: StoreKind, action: &Action) -> Answer {
    let uri = &store.uri(&action.path);
    let result = match &action.verb {
        Verb::Read => client.on("resourceRead", uri).await,
        Verb::List => client.on("resourceList", uri).await,
        Verb::Pages(limit) => return list_pages(client, uri, *limit).await,
        Verb::Resolve => client.resolve(uri).await,
        Verb::ResolveLink => {
            let params = json!({ "uri": uri, "followSymlinks": false });
            client.call("resourceResolve", params).await
        }
        Verb::Watch => client.create_watch(uri, json!({})).await.map(Value::from),
        Verb::Write(text) => client.write(uri, text).await,
        Verb::Append(text) => {
            let options = json!({ "mode": "append" });
            client.write_with(uri, text, options).await
        }
        Verb::SetTime => {
            let params = json!({ "uri": uri, "modifiedMs": SET_TIME_MS });
            client.call("alcove/setAttributes", params).await
        }
        Verb::Mkdir => client.mkdir(uri).await,
        Verb::Delete => client.delete(uri, false).await,
        Verb::DeleteTree => client.delete(uri, true).await,
        Verb::Move(to) => client.rename(uri, &store.uri(to)).await,
        Verb::Copy(to) => client.copy(uri, &store.uri(to)).await,
        Verb::Request => {
            let params = json!({ "uri": uri, "write": true });
            client.call("resourceRequest", params).await
        }
    };

    match result {
        Ok(result) => Answer::new(Outcome::Done, result),
        Err(error) => Answer::new(Outcome::of_error_code(error.code), error.message),
    }
}

/// Follows a listing to its last page, and answers as if all entries had come in one.
async fn list_pages(client: &Client, uri: &str, limit: usize) -> Answer {
    let mut entries = Vec::new();
    let mut cursors = Vec::new();
    let mut wanted = json!({ "limit": limit });
    loop {
        let params = json!({ "uri": uri, "_meta": { "alcove.page": wanted } });
        let page = match client.call("resourceList", params).await {
            Ok(page) => page,
            Err(error) => return Answer::new(Outcome::of_error_code(error.code), error.message),
        };
        entries.extend(page["entries"].as_array().unwrap().clone());

        let Some(cursor) = page["_meta"]["alcove.next"].as_str() else {
            let answer = Answer::new(Outcome::Done, json!({ "entries": entries }));
            return Answer { cursors, ..answer };
        };
        wanted["cursor"] = cursor.into();
        cursors.push(cursor.to_owned());
    }
}

pub async fn in_session(session: &Session, store: StoreKind, action: &Action) -> Option<Answer> {
    let uri = &store.uri(&action.path);
    Some(match &action.verb {
        Verb::Read => answer(session.read(uri).await),
        Verb::List => answer(session.list(uri).await),
        Verb::Pages(_) => answer(session.list_page(uri, None).await),
        Verb::Resolve => answer(session.resolve(uri, true).await),
        Verb::ResolveLink => answer(session.resolve(uri, false).await),
        Verb::Watch => answer(session.watch(uri, true).await.map(drop)),
        Verb::Write(text) => answer(session.write(uri, Write::new(text.clone())).await),
        Verb::SetTime => {
            let time = UNIX_EPOCH + Duration::from_millis(SET_TIME_MS);
            let attributes = Attributes::new().modified(time);
            answer(session.set_attributes(uri, attributes).await)
        }
        Verb::Mkdir => answer(session.mkdir(uri).await),
        Verb::Delete => answer(session.delete(uri, false).await),
        Verb::DeleteTree => answer(session.delete(uri, true).await),
        Verb::Move(to) => answer(session.rename(uri, &store.uri(to), false).await),
        Verb::Copy(to) => answer(session.copy(uri, &store.uri(to), false).await),
        Verb::Append(_) | Verb::Request => return None,
    })
}

fn answer(result: alcove::Result<impl Debug>) -> Answer {
    match result {
        Ok(value) => Answer::new(Outcome::Done, format!("{value:?}")),
        Err(error) => Answer::new(Outcome::of_error_code(error.kind().code()), error),
    }
}
