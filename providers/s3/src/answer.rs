//! Reading the store's answers, and the causes of its refusals.

use alcove_guest::http::{Request, Response};
use alcove_guest::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The body of a refusal.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Refusal {
    code: String,
    #[serde(default)]
    message: String,
}

pub trait Ask {
    /// Sends the request once, and fails unless the store answers with a success.
    ///
    /// A redirect would need another signature, and an object that is stored in gzip must be read
    /// as it is. So this is not a `fetch`.
    fn ask(self) -> Result<Response>;
}

impl Ask for Request {
    fn ask(self) -> Result<Response> {
        check(self.send()?)
    }
}

/// Returns `response` if it is a success.
pub fn check(response: Response) -> Result<Response> {
    let refusal = (response.status >= 300).then(|| parse::<Refusal>(&response).ok());
    let refusal = refusal.flatten();
    let cause = |_: &Response| Some(refusal.as_ref()?.describe());

    response.error_for_status_with(cause).map_err(|error| {
        match refusal.as_ref().map(|refusal| refusal.code.as_str()) {
            Some("SlowDown" | "SlowDownRead" | "SlowDownWrite") => {
                let wait = error.retry_after();
                Error::try_later(error, wait)
            }
            Some("InvalidBucketName") => Error::not_found(error),
            Some("BucketNotEmpty") => Error::denied(error),
            _ => error,
        }
    })
}

/// Does what [`check`] does for a copy or the end of an upload. The store sends the status of those
/// before it has done the work, and puts a failure in the body.
pub fn check_late(response: Response) -> Result<Response> {
    let response = check(response)?;
    match parse::<Refusal>(&response) {
        Ok(refusal) => Err(Error::other(format!(
            "the store failed: {}",
            refusal.describe()
        ))),
        Err(_) => Ok(response),
    }
}

pub fn parse<T: DeserializeOwned>(response: &Response) -> Result<T> {
    quick_xml::de::from_reader(response.body.as_slice())
        .map_err(|cause| Error::other(format!("the store's answer is not that of S3: {cause}")))
}

impl Refusal {
    fn describe(&self) -> String {
        format!("{}: {}", self.code, self.message)
    }
}
