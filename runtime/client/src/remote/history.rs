//! An Alcove's methods for the old versions in a Home.

use alcove_core::resource::{Error, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Remote;

impl Remote {
    pub async fn list_history(&self, uri: &str, limit: usize) -> Result<Value> {
        let params = json!({ "uri": uri, "limit": limit });
        self.history_request("alcove/listHistory", params).await
    }

    pub async fn restore(
        &self,
        uri: &str,
        version: Option<&str>,
        at: Option<Timestamp>,
    ) -> Result<Value> {
        let at = at.map(|time| time.to_string());
        let params = json!({ "uri": uri, "version": version, "at": at });
        self.history_request("alcove/restore", params).await
    }

    pub async fn purge_history(
        &self,
        uri: &str,
        version: Option<&str>,
        after: Option<Timestamp>,
    ) -> Result<Value> {
        let after = after.map(|time| time.to_string());
        let params = json!({ "uri": uri, "version": version, "after": after });
        self.history_request("alcove/purgeHistory", params).await
    }

    async fn history_request(&self, method: &str, params: Value) -> Result<Value> {
        if self.advertised["alcove.history"].is_null() {
            return Err(Error::unsupported(
                "this host keeps no history: it has no Homes, or is not an Alcove that can",
            ));
        }
        self.root_request(method, params).await
    }
}
