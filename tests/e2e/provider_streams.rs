//! Streams, pages and attributes through components, and the fallbacks for those without them.
