//! Stands in for the signer, which comes with the clients of the buckets, in a build without them.

use std::path::Path;

use alcove_core::resource::{Error, Result};

use super::echo::Secrets;
use super::outgoing::Outgoing;

pub(super) enum Signer {}

impl Signer {
    pub fn open(_region: &str, _service: &str, _key_file: &Path) -> Result<Self> {
        Err(Error::invalid(
            "auth.sigv4 needs the files-bridge feature, which this Alcove was built without",
        ))
    }

    pub async fn sign(&self, _: &mut Outgoing, _: &mut Secrets) -> Result<()> {
        match *self {}
    }
}
