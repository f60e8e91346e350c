//! A request that was refused or failed, with the status that WebDAV has for it.

use std::time::Duration;

use alcove_core::resource::{Error, ErrorKind};
use alcove_core::text::printable;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::{METHODS, xml};
use crate::rpc::transfer::{SAME_ORIGIN_ONLY, status};

pub(super) type DavResult<T> = Result<T, Refusal>;

#[derive(Debug)]
pub(super) struct Refusal {
    pub status: StatusCode,
    message: String,
    /// The element by which RFC 4918, section 16, names the precondition that does not hold.
    precondition: Option<&'static str>,
    retry_after: Option<Duration>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self {
            status,
            message: message.to_string(),
            precondition: None,
            retry_after: None,
        }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn malformed_header(name: &str) -> Self {
        Self::bad_request(format!("the header {name} is malformed"))
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    /// Returns the refusal of a call that makes a name. If that finds nothing, the folder is
    /// missing, for which WebDAV has 409.
    pub fn of_creation(error: Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::new(StatusCode::CONFLICT, error),
            _ => error.into(),
        }
    }

    pub fn with_precondition(self, precondition: &'static str) -> Self {
        Self {
            precondition: Some(precondition),
            ..self
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = status::true_status(&error);
        match error.kind() {
            // A stranger is not told why the token does not work.
            ErrorKind::SignIn => Self::new(status, Error::wrong_token()),
            _ => Self {
                retry_after: error.retry_after(),
                ..Self::new(status, error)
            },
        }
    }
}

impl From<status::Refusal> for Refusal {
    fn from(refusal: status::Refusal) -> Self {
        Self {
            status: refusal.status,
            ..refusal.error.into()
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let message = printable(&self.message);
        let mut response = match self.precondition {
            None => (self.status, format!("{message}\n")).into_response(),
            Some(precondition) => {
                let body = format!(
                    "{}<D:error xmlns:D=\"DAV:\"><D:{precondition}/>\
                     <message xmlns=\"urn:alcove\">{}</message></D:error>\n",
                    xml::DECLARATION,
                    xml::escaped(&message),
                );
                (self.status, xml::HEADERS, body).into_response()
            }
        };

        let mut set = |name, value| {
            let headers = response.headers_mut();
            headers.insert(name, HeaderValue::from_static(value));
        };
        set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        match self.status {
            StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Basic realm=\"Alcove\""),
            StatusCode::METHOD_NOT_ALLOWED => set(header::ALLOW, METHODS),
            _ => {}
        }
        let retry_after = status::retry_after(self.retry_after);
        ([SAME_ORIGIN_ONLY], retry_after, response).into_response()
    }
}
