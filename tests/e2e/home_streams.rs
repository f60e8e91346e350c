//! Streams, pages and attributes in Homes.
