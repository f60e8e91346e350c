//! The daemon's own files on the local disk: which they are, and how they are read and replaced.

mod own_files;
mod small_file;
mod view;

pub use self::own_files::{OwnFiles, real_path};
pub use self::small_file::{keep_owner, read_secret, read_text, replace_file};
pub use self::view::filesystem_view;
