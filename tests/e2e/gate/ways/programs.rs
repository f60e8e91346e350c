//! The ways in that are programs: `alcovectl`, and its MCP server.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::gate::action::{Action, Answer, Outcome, Verb};
use crate::gate::server::Server;
use crate::gate::store::StoreKind;
use crate::support::*;

/// Runs `alcovectl` with one caller's token.
pub struct Ctl {
    site: Site,
    url: String,
    token: String,
}

impl Ctl {
    pub fn new(server: &Server, token: &str) -> Self {
        Self {
            site: server.site.clone(),
            url: format!("ws://{}", server.address),
            token: token.to_owned(),
        }
    }

    pub fn perform(&self, store: StoreKind, action: &Action) -> Option<Answer> {
        let uri = &store.uri(&action.path);
        let mut command = match &action.verb {
            Verb::Read => self.command(&["cat", uri]),
            Verb::List => self.command(&["ls", uri]),
            Verb::Pages(_) => self.command(&["ls", "-l", "-R", uri]),
            Verb::Resolve => self.command(&["stat", uri]),
            Verb::Write(text) => {
                self.site.put("upload", text);
                self.command(&["put", uri, "upload"])
            }
            Verb::Mkdir => self.command(&["mkdir", uri]),
            Verb::Delete => self.command(&["rm", uri]),
            Verb::DeleteTree => self.command(&["rm", "-r", uri]),
            Verb::Move(to) => self.command(&["mv", uri, &store.uri(to)]),
            Verb::Copy(to) => self.command(&["cp", "-r", uri, &store.uri(to)]),
            _ => return None,
        };

        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Some(answer(output.status.success(), text))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.site.command("alcovectl", arguments);
        command.env("ALCOVE_URL", &self.url);
        command.env("ALCOVE_TOKEN", &self.token);
        command
    }
}

/// A running `alcovectl mcp --write`. Dropping it ends it.
pub struct Mcp {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Mcp {
    pub fn start(ctl: &Ctl) -> Self {
        let mut command = ctl.command(&["mcp", "--write"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut mcp = Self { child, output };

        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": { "name": "test", "version": "0" },
        });
        mcp.request("initialize", hello);
        mcp.send(json!({ "method": "notifications/initialized" }));
        mcp
    }

    pub fn perform(&mut self, store: StoreKind, action: &Action) -> Option<Answer> {
        let (tool, arguments) = match &action.verb {
            Verb::Read => ("ahp_resource", json!({})),
            Verb::List => ("ahp_list", json!({})),
            Verb::Write(text) => ("ahp_write", json!({ "text": text })),
            Verb::Append(text) => ("ahp_write", json!({ "text": text, "append": true })),
            Verb::Delete => ("ahp_delete", json!({})),
            Verb::DeleteTree => ("ahp_delete", json!({ "recursive": true })),
            _ => return None,
        };
        let arguments = merged(arguments, json!({ "uri": store.uri(&action.path) }));

        let params = json!({ "name": tool, "arguments": arguments });
        let result = self.request("tools/call", params);
        Some(answer(result["isError"] != true, result.to_string()))
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let id = uuid::Uuid::new_v4().to_string();
        self.send(json!({ "id": id, "method": method, "params": params }));

        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        let mut response: Value = serde_json::from_str(&line).unwrap();
        assert!(response["result"].is_object(), "{method} gave {response}");
        response["result"].take()
    }

    fn send(&mut self, message: Value) {
        let message = merged(message, json!({ "jsonrpc": "2.0" }));
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Both programs give the error's code in their text.
fn answer(is_success: bool, text: String) -> Answer {
    let outcome = if is_success {
        Outcome::Done
    } else if text.contains(&DENIED.to_string()) {
        Outcome::Denied
    } else {
        Outcome::Failed
    };
    Answer::new(outcome, text)
}
