//! The limit on the files that this process may have open.

use rustix::process::{Resource, getrlimit, setrlimit};

/// Raises the soft limit on open files to the hard limit, if the system lets it.
pub fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // At the old limit, an `open` fails and says why.
    let _ = setrlimit(Resource::Nofile, limit);
}
