//! Runs a search to its end, as a client that has only the protocol would.

use super::client::RpcResult;
use super::{Client, Value, json, merged};

/// All the batches of one search together.
#[derive(Debug, Default)]
pub struct Searched {
    pub results: Vec<Value>,
    pub problems: Vec<Value>,
    pub end: Value,
}

impl Searched {
    /// Adds a batch, and returns whether it was the last.
    pub fn add(&mut self, batch: &Value) -> bool {
        let items = |field: &str| batch[field].as_array().unwrap().clone();
        self.results.extend(items("results"));
        self.problems.extend(items("problems"));
        self.end = batch["end"].clone();
        !self.end.is_null()
    }

    /// Returns `PATH` for each name and `PATH:LINE:TEXT` for each line, with paths from `root`.
    pub fn lines(&self, root: &str) -> Vec<String> {
        let line = |result: &Value| {
            let uri = result["resource"].as_str().unwrap();
            let path = uri.strip_prefix(root).unwrap().trim_start_matches('/');
            match result["range"]["start"]["line"].as_u64() {
                Some(line) => format!("{path}:{}:{}", line + 1, result["text"].as_str().unwrap()),
                None => path.to_owned(),
            }
        };
        self.results.iter().map(line).collect()
    }
}

/// Returns the query for `text` in the files below `root`.
pub fn text_query(text: &str, root: &str) -> Value {
    json!({ "text": text, "targets": [{ "kind": "fileText", "roots": [root] }] })
}

/// Returns the query for every name below `root`.
pub fn name_query(root: &str) -> Value {
    json!({ "targets": [{ "kind": "fileNames", "roots": [root] }] })
}

/// Returns `query` with these fields added to its target.
pub fn with_target(mut query: Value, fields: Value) -> Value {
    query["targets"][0] = merged(query["targets"][0].take(), fields);
    query
}

impl Client {
    pub async fn search(&self, query: Value) -> RpcResult<Searched> {
        let first = self.call("alcove/createSearch", query).await?;
        self.read_search_from(first).await
    }

    /// Returns `batch` and all that follow it.
    pub async fn read_search_from(&self, mut batch: Value) -> RpcResult<Searched> {
        let mut searched = Searched::default();
        while !searched.add(&batch) {
            let params = json!({ "search": batch["search"] });
            batch = self.call("alcove/readSearch", params).await?;
        }
        Ok(searched)
    }

    /// Returns the [lines](Searched::lines) that hold `text`. The search must have no problem.
    pub async fn grep(&self, text: &str, root: &str) -> Vec<String> {
        let searched = self.search(text_query(text, root)).await.unwrap();
        assert!(searched.problems.is_empty(), "{:?}", searched.problems);
        searched.lines(root)
    }
}
