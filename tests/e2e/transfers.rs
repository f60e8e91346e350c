//! The route `/v1/content`, and the streams of a `Session`.
