//! `alcove/listRoots` and `alcove/listPlaces`, which tell a caller where they can start.

use std::sync::Arc;

use alcove_core::resource::{Call, Operation, Result, Uri};
use serde_json::{Value, json};

use super::connection::{Connection, Responder};
use super::extensions::{LIST_PLACES, LIST_ROOTS};

impl Connection {
    pub async fn list_roots(self: Arc<Self>, responder: Responder) {
        responder.respond(self.roots_result().await);
    }

    pub async fn list_places(self: Arc<Self>, responder: Responder) {
        responder.respond(self.places_result().await);
    }

    async fn roots_result(&self) -> Result<Value> {
        let roots = self.host().roots(&self.call_of(LIST_ROOTS).await?).await?;
        let describe = |root: &Uri| json!({ "uri": root.to_string() });
        Ok(json!({ "roots": roots.iter().map(describe).collect::<Value>() }))
    }

    async fn places_result(&self) -> Result<Value> {
        let call = self.call_of(LIST_PLACES).await?;
        Ok(json!({ "places": self.host().places(&call).await? }))
    }

    async fn call_of(&self, method: &str) -> Result<Call> {
        let operation = Operation::List.as_str();
        let caller = self
            .host()
            .caller_for(&self.who(), operation, &method)
            .await?;
        Ok(Call::new(caller, self.budget.clone()))
    }
}
