//! Files on the local disk: which are the daemon's own, and how they are read and replaced.

mod close;
mod directory;
mod file_ends;
mod file_stream;
mod limit;
pub mod mode;
mod own_files;
mod small_file;
mod view;

pub use self::close::close_by_size;
pub use self::directory::{create_private_directory, sync_directory};
pub use self::file_ends::FileEnds;
pub use self::file_stream::FileStream;
pub use self::limit::raise_open_file_limit;
pub use self::own_files::{OwnFiles, real_path};
pub use self::small_file::{keep_owner, read_secret, read_text, replace_file};
pub use self::view::filesystem_view;
