//! `alcove/listRoots`, which tells a caller where they can start to browse.

use std::sync::Arc;

use alcove_core::resource::{Call, Operation, Result, Uri};
use serde_json::{Value, json};

use super::connection::{Connection, Responder};
use super::extensions::LIST_ROOTS;

impl Connection {
    pub async fn list_roots(self: Arc<Self>, responder: Responder) {
        responder.respond(self.roots_result().await);
    }

    async fn roots_result(&self) -> Result<Value> {
        let host = self.host();
        let operation = Operation::List.as_str();
        let caller = host.caller_for(&self.who(), operation, &LIST_ROOTS).await?;
        let roots = host.roots(&Call::new(caller, self.budget.clone())).await?;

        let describe = |root: &Uri| json!({ "uri": root.to_string() });
        Ok(json!({ "roots": roots.iter().map(describe).collect::<Value>() }))
    }
}
