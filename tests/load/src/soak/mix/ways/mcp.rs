//! The tools for a model, at the daemon's `/mcp` and through `alcovectl mcp`.

use std::fs::{self, File};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::http::{HttpClient, Request};
use super::{Session, judge_start, name_of, not_offered};
use crate::bench::programs::alcovectl;
use crate::daemon::Daemon;
use crate::mcp::Server;
use crate::soak::mix::context::Context;
use crate::soak::mix::token::{DENIED_CODE, Interruption, Refusal, SIGN_IN_CODE, Token};
use crate::soak::mix::watchdog::Watchdog;
use crate::{Failure, Result, ensure};

const HEADERS: [&str; 3] = [
    "Content-Type: application/json",
    "Accept: application/json, text/event-stream",
    "MCP-Protocol-Version: 2025-06-18",
];

const READ_TOOL: &str = "ahp_resource";

/// The protocol's code for a call that failed for no fault of its sender's.
const FAILED_CODE: i64 = -32603;

/// The longest that an abandoned search runs before its client hangs up.
const MAX_ABANDON_MICROS: u64 = 5000;

pub struct Mcp<'a> {
    token: &'a Token,
    transport: Transport<'a>,
}

enum Transport<'a> {
    Http { http: HttpClient<'a>, last_id: u64 },
    // The server is dropped first, so that the watchdog covers its exit.
    Stdio { server: Server, watchdog: Watchdog },
}

impl<'a> Mcp<'a> {
    pub fn over_http(daemon: &Daemon, token: &'a Token) -> Self {
        let http = HttpClient::new(daemon, token);
        let transport = Transport::Http { http, last_id: 0 };
        Self { token, transport }
    }

    /// Starts `alcovectl mcp`, with its log in `folder`.
    pub fn on_stdio(context: &Context, folder: &str, token: &'a Token) -> Result<Self> {
        let folder = context.dir.path(folder);
        fs::create_dir_all(&folder)?;
        let log_path = folder.join("log");
        let log = File::create(&log_path)?;

        let mut command = alcovectl(context.build, context.daemon, &token.secret)?;
        command.args(["mcp", "--write"]);
        let mut server = Server::spawn(&mut command, log)?;
        let watchdog = Watchdog::start(server.process());
        judge_start(token, &log_path, || server.initialize())?;

        let transport = Transport::Stdio { server, watchdog };
        Ok(Self { token, transport })
    }

    /// Calls a tool, and returns the text of its answer without the notes.
    fn call(&mut self, tool: &str, arguments: Value) -> Result<String> {
        let params = json!({ "name": tool, "arguments": arguments });
        self.token.judge(|| {
            let response = self.transport.call_tool(&params)?;
            let result = &response["result"];
            if result["isError"] == true || result.is_null() {
                return Err(classify(tool, &response));
            }

            let blocks = result["content"].as_array().ok_or("there is no content")?;
            let texts = blocks.iter().filter_map(|block| block["text"].as_str());
            // A search goes on past a file that it cannot read, and names it in a note.
            if texts.clone().any(|text| text.contains("Not read:")) {
                return Err(Interruption(format!("{tool}: {response}")).into());
            }
            Ok(texts.filter(|text| !text.starts_with('[')).collect())
        })
    }
}

impl Transport<'_> {
    /// Sends one request, and fails unless the next response is to that one.
    fn call_tool(&mut self, params: &Value) -> Result<Value> {
        let (response, id) = match self {
            Self::Http { http, last_id } => {
                *last_id += 1;
                let response = http.exchange(&Request {
                    method: "POST",
                    path: "mcp",
                    headers: &HEADERS,
                    body: &tool_request(*last_id, params),
                    statuses: &[200],
                })?;
                (response, *last_id)
            }
            Self::Stdio { server, watchdog } => {
                watchdog.reset();
                let response = server.request("tools/call", params)?;
                (response.into_bytes(), server.last_id())
            }
        };
        let response: Value = serde_json::from_slice(&response)?;
        ensure!(response["id"] == id, "the call {id} got {response}");
        Ok(response)
    }
}

impl Session for Mcp<'_> {
    fn read(&mut self, uri: &str) -> Result<Vec<u8>> {
        Ok(self.call(READ_TOOL, json!({ "uri": uri }))?.into())
    }

    fn list(&mut self, uri: &str) -> Result<Vec<String>> {
        let text = self.call("ahp_list", json!({ "uri": uri }))?;
        Ok(text.lines().map(str::to_owned).collect())
    }

    fn write(&mut self, uri: &str, content: &[u8]) -> Result {
        let text = str::from_utf8(content)?;
        self.call("ahp_write", json!({ "uri": uri, "text": text }))?;
        Ok(())
    }

    fn append(&mut self, uri: &str, content: &[u8]) -> Result {
        let text = str::from_utf8(content)?;
        let arguments = json!({ "uri": uri, "text": text, "append": true });
        self.call("ahp_write", arguments)?;
        Ok(())
    }

    fn rename(&mut self, source: &str, destination: &str) -> Result {
        let arguments = json!({ "source": source, "destination": destination });
        self.call("ahp_move", arguments)?;
        Ok(())
    }

    fn delete(&mut self, uri: &str) -> Result {
        self.call("ahp_delete", json!({ "uri": uri }))?;
        Ok(())
    }

    fn search(&mut self, uri: &str, word: &str) -> Result<Vec<String>> {
        let arguments = json!({ "uri": uri, "pattern": word, "files_only": true });
        let text = self.call("ahp_search", arguments)?;
        let uris = text.lines().filter(|line| *line != "No matches.");
        Ok(uris.map(name_of).collect())
    }

    fn abandon_search(&mut self, uri: &str, word: &str, rng: &mut Rng) -> Result {
        let Transport::Http { http, .. } = &self.transport else {
            return not_offered();
        };
        let arguments = json!({ "uri": uri, "pattern": word });
        let body = tool_request(0, &json!({ "name": "ahp_search", "arguments": arguments }));
        let mut connection = http.begin(&Request {
            method: "POST",
            path: "mcp",
            headers: &[HEADERS.as_slice(), &["Expect: 100-continue"]].concat(),
            body: &body,
            statuses: &[100],
        })?;
        http.send_unanswered(&mut connection, &body)?;
        thread::sleep(Duration::from_micros(rng.u64(..MAX_ABANDON_MICROS)));
        Ok(())
    }
}

/// Returns the error that tells [`Token::judge`] what the failure of a tool means.
fn classify(tool: &str, response: &Value) -> Failure {
    let message = format!("{tool}: {response}");
    let has_code = |code: i64| message.contains(&format!("({code})"));
    // `alcovectl` reads by a download, which fails without a cause when it is cut.
    let is_cut = tool == READ_TOOL && has_code(FAILED_CODE);

    if has_code(SIGN_IN_CODE) {
        Refusal(message).into()
    } else if is_cut || has_code(DENIED_CODE) {
        Interruption(message).into()
    } else {
        message.into()
    }
}

fn tool_request(id: u64, params: &Value) -> Vec<u8> {
    let request = json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
    request.to_string().into_bytes()
}
