//! What the host does for the console alone.

mod changes;
mod schemes;
mod sessions;

pub(super) use self::sessions::BrowserSessions;
pub(crate) use self::sessions::{BrowserSession, LINK_LIFETIME};
