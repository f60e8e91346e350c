//! The kept HTTP connection that WebDAV and MCP both use.

use crate::daemon::Daemon;
use crate::fixture::KIB;
use crate::http::{Connection, Folder, Head};
use crate::soak::mix::token::{Interruption, Refusal, Token};
use crate::{Failure, Result};

const UNAUTHORIZED: u16 = 401;
const FIRST_SERVER_ERROR: u16 = 500;

/// The methods whose responses are streamed. Once one has begun, it can only be cut.
const STREAMED_METHODS: [&str; 2] = ["GET", "PROPFIND"];

/// A server that refuses a request need not read a body of more than this, and may reset the
/// connection before the client has seen the refusal.
const MAX_BUFFERED_BODY: usize = 64 * KIB;

/// A wrong response may be a whole file, of which this much is shown.
const MAX_SHOWN_CHARACTERS: usize = 300;

/// A request, and the status that it must get.
pub struct Request<'a> {
    pub method: &'a str,
    /// It has no slash at the start.
    pub path: &'a str,
    pub headers: &'a [&'a str],
    pub body: &'a [u8],
    pub statuses: &'a [u16],
}

/// A client that sends its requests on one connection. A response that came twice would be taken
/// for that of the next request, and fail its checks.
pub struct HttpClient<'a> {
    root: Folder,
    token: &'a Token,
    /// It is `None` until the first request, and after one that failed.
    connection: Option<Connection>,
}

impl<'a> HttpClient<'a> {
    pub fn new(daemon: &Daemon, token: &'a Token) -> Self {
        let root = Folder {
            address: daemon.endpoint.address.clone(),
            path: String::new(),
            token: Some(token.secret.clone()),
        };
        Self {
            root,
            token,
            connection: None,
        }
    }

    /// Sends `request`, and returns the body of its response.
    pub fn exchange(&mut self, request: &Request) -> Result<Vec<u8>> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.root.connect()?,
        };
        let message = [self.head(request).as_bytes(), request.body].concat();

        let body = self.token.judge(|| {
            let head = match connection
                .send(&message)
                .and_then(|()| connection.read_head())
            {
                Ok(head) => head,
                Err(error) if request.body.len() > MAX_BUFFERED_BODY => {
                    return Err(Refusal(format!("the upload was cut: {error}")).into());
                }
                Err(error) => return Err(connection_error(request, error)),
            };
            receive_body(&mut connection, request, &head)
        })?;

        // After an error, the server may close a connection whose request it has not read.
        if request.statuses.iter().all(|status| *status < 300) {
            self.connection = Some(connection);
        }
        Ok(body)
    }

    /// Opens another connection for `request`, which must have `Expect: 100-continue`. Returns it
    /// once the daemon has accepted the token and asked for the body.
    pub fn begin(&self, request: &Request) -> Result<Connection> {
        let mut connection = self.root.connect()?;
        self.token.judge(|| {
            connection.send(self.head(request).as_bytes())?;
            let head = connection.read_head()?;
            receive_body(&mut connection, request, &head)
        })?;
        Ok(connection)
    }

    /// Sends `bytes` of a body whose response nobody will wait for. The daemon may cut that only
    /// because of the token.
    pub fn send_unanswered(&self, connection: &mut Connection, bytes: &[u8]) -> Result {
        self.token.judge_refusal(|| {
            let sent = connection.send(bytes);
            sent.map_err(|error| Refusal(format!("the upload was cut: {error}")).into())
        })
    }

    fn head(&self, request: &Request) -> String {
        let length = format!("Content-Length: {}", request.body.len());
        let headers = [request.headers, &[&length]].concat();
        self.root.request(request.method, request.path, &headers)
    }
}

/// Receives the body that follows `head`, and fails unless the status is one of those expected.
fn receive_body(connection: &mut Connection, request: &Request, head: &Head) -> Result<Vec<u8>> {
    let Request { method, path, .. } = request;
    let status = head.status;
    let mut body = Vec::new();
    connection
        .receive_body(head, &mut body)
        .map_err(|error| connection_error(request, error))?;

    let text = String::from_utf8_lossy(&body);
    let message = format!("{method} /{path}: {status} {text:.MAX_SHOWN_CHARACTERS$}");
    match status {
        UNAUTHORIZED => Err(Refusal(message).into()),
        _ if request.statuses.contains(&status) => Ok(body),
        // A token's locks end with it, so a request that overlaps the end may find one gone.
        ..FIRST_SERVER_ERROR => Err(Interruption(message).into()),
        _ => Err(message.into()),
    }
}

/// Returns the error for a connection that failed before the response to `request` was whole.
fn connection_error(request: &Request, error: Failure) -> Failure {
    let Request { method, path, .. } = request;
    let message = format!("{method} /{path} was cut: {error}");
    if STREAMED_METHODS.contains(method) {
        Interruption(message).into()
    } else {
        message.into()
    }
}
