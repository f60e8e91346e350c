//! The secrets that the host holds for other services: a bucket's, a plugin's and a person's own.
//!
//! No error or log line of this module quotes one.

pub(crate) mod access_token;
mod aws_keys;
mod http;
mod oauth;
mod personal;
mod refresh_token_file;
mod secret_file;
pub(crate) mod token_endpoint;

pub use self::access_token::finish_refreshes;
pub use self::aws_keys::AwsKeys;
#[cfg(feature = "files-bridge")]
pub(crate) use self::http::{CONNECT_TIMEOUT, http_client};
pub use self::http::{is_header_safe, read_certificates};
pub use self::oauth::{OAuth, OAuthConfig};
pub use self::personal::{PersonalSecret, PersonalSecrets};
pub use self::secret_file::SecretFile;
#[cfg(feature = "files-bridge")]
pub(crate) use self::secret_file::parse_secrets;
