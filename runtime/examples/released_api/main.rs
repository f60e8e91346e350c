//! A program that uses all of the released API of `alcove`, so that a break of it fails CI.
//!
//! It is written against release 6a92a2c, and lines are only ever added to it. Users have programs
//! like it, so if it fails to compile or to run, fix the library. `tests/guests/released` does the
//! same for the SDK.
//!
//! It works in a temporary directory and needs no network. Each result is given its type, so that
//! a changed signature fails to compile even where the values would still compare equal.

#[cfg(feature = "files-bridge")]
mod bridge;
mod host;
mod plugin;
mod session;
mod traits;

use std::fs;
use std::path::{Path, PathBuf};

/// The result of one part of the program.
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() -> Outcome {
    let temp = TempDir::new()?;

    session::run(&temp.subdirectory("session")?).await?;
    host::run(&temp.subdirectory("host")?).await?;
    plugin::run(&temp.subdirectory("plugin")?).await?;
    #[cfg(feature = "files-bridge")]
    bridge::run(&temp.subdirectory("bridge")?).await?;

    println!("the API of release 6a92a2c holds");
    Ok(())
}

/// Returns `future`, and compiles only if it can be sent to another thread.
fn send<F: Future + Send>(future: F) -> F {
    future
}

/// Returns the kind of the error in `result`, and panics if there is none.
#[track_caller]
fn error_kind<T>(result: alcove::Result<T>) -> alcove::ErrorKind {
    match result {
        Ok(_) => panic!("the call should have failed"),
        Err(error) => error.kind(),
    }
}

/// Returns the `file:` URI of a path.
fn file_uri(path: &Path) -> String {
    let mut uri = String::from("file://");
    for name in path.iter().skip(1) {
        uri.push('/');
        uri.extend(percent_encoding::percent_encode(
            name.as_encoded_bytes(),
            percent_encoding::NON_ALPHANUMERIC,
        ));
    }
    uri
}

/// Returns the path of a file that the release wrote or took.
fn sample(name: &str) -> PathBuf {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.join("../tests/samples/6a92a2c").join(name)
}

/// A directory that is removed when this is dropped. The package has the crate `tempfile` only
/// with the feature `cli`, which an embedder may leave out.
struct TempDir(PathBuf);

impl TempDir {
    fn new() -> Outcome<Self> {
        let name = format!("alcove-released-api-{}", uuid::Uuid::new_v4());
        let path = std::env::temp_dir().canonicalize()?.join(name);
        fs::create_dir(&path)?;
        Ok(Self(path))
    }

    fn subdirectory(&self, name: &str) -> Outcome<PathBuf> {
        let path = self.0.join(name);
        fs::create_dir(&path)?;
        Ok(path)
    }
}

impl Drop for TempDir {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
