//! WebDAV at `/dav/`.
