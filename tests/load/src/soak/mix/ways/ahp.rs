//! The Agent Host Protocol, on a WebSocket. [`Client`] checks that each call is answered once.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Session, classify_by_words, name_of};
use crate::call::{Call, decode_content};
use crate::client::Client;
use crate::daemon::Daemon;
use crate::soak::mix::token::{DENIED_CODE, Interruption, Refusal, SIGN_IN_CODE, Token};
use crate::{Failure, Result, ensure};

/// How many copies of a read are in flight together, so that others' calls meet a queue.
const READ_BURST: usize = 8;

pub struct Ahp<'a> {
    daemon: &'a Daemon,
    token: &'a Token,
    client: Client,
    /// Whether a search has been left for the end of the token or of the connection to clear up.
    /// A person may have only a few open, so a session leaves one at most.
    has_open_search: bool,
}

impl<'a> Ahp<'a> {
    pub fn open(daemon: &'a Daemon, token: &'a Token) -> Result<Self> {
        Ok(Self {
            daemon,
            token,
            client: connect(daemon, token)?,
            has_open_search: false,
        })
    }

    /// Makes a call, and returns its result.
    fn call(&mut self, call: &Call) -> Result<Value> {
        let client = &mut self.client;
        self.token
            .judge(|| take_result(call, client.call_unchecked(call)?))
    }
}

impl Session for Ahp<'_> {
    fn read(&mut self, uri: &str) -> Result<Vec<u8>> {
        let call = Call::with_uri("resourceRead", uri);
        let had_ended = self.token.has_ended();
        self.token.judge(|| {
            self.client.send(&vec![call.clone(); READ_BURST])?;
            let responses = self.client.pending_responses()?;
            // One refusal ends the loop below, and must not hide that another read was served.
            let is_any_served = responses.iter().any(|it| it.get("result").is_some());
            ensure!(
                !(had_ended && is_any_served),
                "{uri} was read after the token's end"
            );

            let mut contents = Vec::new();
            for response in responses {
                contents.push(decode_content(&take_result(&call, response)?)?);
            }
            contents.dedup();
            ensure!(contents.len() == 1, "the reads of {uri} disagree");
            Ok(contents.remove(0))
        })
    }

    fn list(&mut self, uri: &str) -> Result<Vec<String>> {
        entry_names(&self.call(&Call::with_uri("resourceList", uri))?)
    }

    fn write(&mut self, uri: &str, content: &[u8]) -> Result {
        self.call(&Call::write(uri, content))?;
        Ok(())
    }

    fn append(&mut self, uri: &str, content: &[u8]) -> Result {
        self.call(&Call::append(uri, content))?;
        Ok(())
    }

    fn rename(&mut self, source: &str, destination: &str) -> Result {
        self.call(&Call::rename(source, destination))?;
        Ok(())
    }

    fn delete(&mut self, uri: &str) -> Result {
        self.call(&Call::with_uri("resourceDelete", uri))?;
        Ok(())
    }

    fn search(&mut self, uri: &str, word: &str) -> Result<Vec<String>> {
        let mut query = query(uri, word);
        query["firstMatchOnly"] = true.into();
        let mut batch = self.call(&Call::new("alcove/createSearch", query))?;
        let read = Call::new("alcove/readSearch", json!({ "search": batch["search"] }));

        let mut names = Vec::new();
        loop {
            for result in batch["results"].as_array().ok_or("there are no results")? {
                names.push(name_of(result["resource"].as_str().unwrap_or_default()));
            }
            if !batch["end"].is_null() {
                return Ok(names);
            }
            batch = self.call(&read)?;
        }
    }

    /// Takes the first batch, and then hangs up, leaves the search open, or cancels it.
    fn abandon_search(&mut self, uri: &str, word: &str, rng: &mut Rng) -> Result {
        let batch = self.call(&Call::new("alcove/createSearch", query(uri, word)))?;
        let end = &batch["end"];
        ensure!(end.is_null(), "it ended too soon to be abandoned: {end}");

        match rng.u8(..3) {
            0 => *self = Self::open(self.daemon, self.token)?,
            1 if !self.has_open_search => self.has_open_search = true,
            _ => {
                let params = json!({ "search": batch["search"] });
                let cancel = Call::new("alcove/cancelSearch", params);
                // Giving something up needs no access, so it may succeed after the token's end.
                self.token
                    .judge_refusal(|| take_result(&cancel, self.client.call_unchecked(&cancel)?))?;
            }
        }
        Ok(())
    }

    fn close(mut self: Box<Self>) -> Result {
        // If the last call were answered twice, the second response would come before this one.
        self.client.call_unchecked(&Call::ping())?;
        Ok(())
    }
}

/// Opens a connection with `token`.
pub fn connect(daemon: &Daemon, token: &Token) -> Result<Client> {
    let endpoint = daemon.endpoint.with_token(&token.secret);
    token.judge(|| Client::connect(&endpoint).map_err(|error| classify_by_words(error.to_string())))
}

/// Returns the names in the result of a listing.
pub fn entry_names(result: &Value) -> Result<Vec<String>> {
    let entries = result["entries"].as_array().ok_or("there are no entries")?;
    let names = entries.iter().filter_map(|entry| entry["name"].as_str());
    Ok(names.map(str::to_owned).collect())
}

fn take_result(call: &Call, mut response: Value) -> Result<Value> {
    if let Err(error) = call.check(&response) {
        return Err(classify(&response["error"]["code"], error.to_string()));
    }
    // A search goes on past a file that it cannot read, and reports that as a problem.
    if let Some(problem) = response["result"]["problems"].get(0) {
        return Err(classify(&problem["code"], problem.to_string()));
    }
    Ok(response["result"].take())
}

/// Returns the error that tells [`Token::judge`] what a failure with `code` means.
fn classify(code: &Value, message: String) -> Failure {
    let message = format!("{message} ({code})");
    match code.as_i64() {
        Some(SIGN_IN_CODE) => Refusal(message).into(),
        Some(DENIED_CODE) => Interruption(message).into(),
        _ => message.into(),
    }
}

fn query(uri: &str, word: &str) -> Value {
    json!({ "text": word, "targets": [{ "kind": "fileText", "roots": [uri] }] })
}
