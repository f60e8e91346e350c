//! Streams, pages and attributes on `file:`.
