//! Files on the local disk: which are the daemon's own, and how they are read and replaced.

mod close;
mod file_ends;
mod file_stream;
mod own_files;
mod small_file;
mod view;

pub use self::close::close_by_size;
pub use self::file_ends::FileEnds;
pub use self::file_stream::FileStream;
pub use self::own_files::{OwnFiles, real_path};
pub use self::small_file::{keep_owner, read_secret, read_text, replace_file};
pub use self::view::filesystem_view;
