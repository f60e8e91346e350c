// @generated from wit/provider.wit by `make bindings`. Do not edit.
pub mod imports;
pub mod reader;
pub mod lister;
pub mod resolver;
pub mod writer;
pub mod deleter;
pub mod directory_maker;
pub mod mover;
pub mod copier;
pub mod describer;
pub mod authorizer;
pub mod watcher;
pub mod range_reader;
pub mod stream_writer;
pub mod page_lister;
pub mod attribute_keeper;
pub mod space_reporter;
