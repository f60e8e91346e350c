//! Where a bucket is, and which keys it can hold.

use alcove_core::resource::{Error, Result, Uri};
use alcove_core::secure_url::secure_url;
use tokio::sync::OnceCell;
use url::Url;

use super::{Bucket, Cloud};
use crate::bridge::objects::check_key;

pub(super) struct Address {
    /// The bucket's URL, with no slash at its end.
    pub url: String,
    /// What every key starts with in the bucket. It is empty, or ends in a slash.
    pub prefix: String,
    /// The bucket's name. Where the URL has it only in its host, the first listing gives it.
    pub name: OnceCell<String>,
}

impl Address {
    /// Accepts only an origin and a path. The log quotes the URL, so it must have no part that
    /// could hold a secret.
    pub fn parse(url: &str, cloud: &Cloud) -> Result<Self> {
        let url: Url = secure_url("the bucket's url", url)?;
        if url.as_str() != url.origin().ascii_serialization() + url.path() {
            return Err(Error::invalid(
                "the bucket's url must have no user, password or query",
            ));
        }

        let name = url.path().split('/').rfind(|name| !name.is_empty());
        if name.is_none() && matches!(cloud, Cloud::Azure) {
            return Err(Error::invalid("the url must end in the container's name"));
        }
        Ok(Self {
            url: url.as_str().trim_end_matches('/').to_owned(),
            prefix: String::new(),
            name: OnceCell::new_with(name.map(str::to_owned)),
        })
    }
}

impl Bucket {
    /// Refuses a key that the bucket would not store as it is, or that no URL can name.
    pub(super) fn check_key(&self, key: &str) -> Result<()> {
        check_key(&format!("{}{key}", self.address.prefix))?;
        key.split('/').try_for_each(|name| self.check_name(name))
    }

    fn check_name(&self, name: &str) -> Result<()> {
        let is_azure = matches!(self.cloud, Cloud::Azure);
        let problem = if !Uri::is_name(name.as_bytes()) {
            "be empty, . or .."
        } else if name.contains(char::is_control) {
            "hold a control character"
        } else if is_azure && name.contains('\\') {
            "hold a backslash, which Azure takes for a slash"
        } else if is_azure && name.ends_with('.') {
            "end in a dot, which Azure drops"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("a name cannot {problem}")))
    }

    /// Returns the path of the object at `key` below the bucket's URL.
    pub(super) fn path_of(&self, key: &str) -> Result<String> {
        self.check_key(key)?;
        let stored = format!("{}{key}", self.address.prefix);
        Ok(Uri::encode_path(stored.as_bytes()).to_string())
    }
}
