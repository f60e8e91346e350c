//! A blocking client of the Model Context Protocol, for a server that it runs on stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::process::Process;
use crate::{Result, ensure};

/// An MCP server on stdio. It ends when its stdin is closed, which dropping it does.
pub struct Server {
    child: Child,
    output: BufReader<ChildStdout>,
    last_id: u64,
}

impl Server {
    /// Runs `command` with its stderr discarded, and performs the handshake.
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut server = Self::spawn(command, Stdio::null())?;
        server.initialize()?;
        Ok(server)
    }

    /// Runs `command` with its stderr sent to `log`. The handshake is left to the caller.
    pub fn spawn(command: &mut Command, log: impl Into<Stdio>) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(log).spawn()?;
        let output = BufReader::new(child.stdout.take().ok_or("there is no stdout")?);
        Ok(Self {
            child,
            output,
            last_id: 0,
        })
    }

    pub fn initialize(&mut self) -> Result {
        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": { "name": "load", "version": "1" },
        });
        self.request("initialize", &hello)?;
        self.send(json!({ "method": "notifications/initialized" }))
    }

    pub fn process(&self) -> Process {
        Process::from_id(self.child.id())
    }

    /// Returns the id of the latest request.
    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    /// Returns the response unparsed, so that parsing it is not timed.
    pub fn request(&mut self, method: &str, params: &Value) -> Result<String> {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }))?;
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        ensure!(!line.is_empty(), "the MCP server ended before it answered");
        Ok(line)
    }

    fn send(&mut self, mut message: Value) -> Result {
        message["jsonrpc"] = "2.0".into();
        let input = self.child.stdin.as_mut().ok_or("there is no stdin")?;
        Ok(input.write_all(format!("{message}\n").as_bytes())?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.child.wait();
    }
}
