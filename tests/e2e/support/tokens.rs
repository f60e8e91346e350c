//! Makes narrowed tokens, and connects with them.

use super::client::RpcResult;
use super::{Client, Daemon, Value, json};

/// A token that has just been made.
#[derive(Clone, Debug)]
pub struct Token {
    /// What its holder presents.
    pub secret: String,
    pub id: String,
}

impl Client {
    /// Makes a token. `terms` may have `read`, `write`, `hide`, `ttlMs` and `name`.
    pub async fn create_token(&self, terms: Value) -> RpcResult<Token> {
        let result = self.call("alcove/createToken", terms).await?;
        Ok(Token {
            secret: result["token"].as_str().unwrap().to_owned(),
            id: result["id"].as_str().unwrap().to_owned(),
        })
    }

    /// Returns the names of the tokens that this client may see, oldest first.
    pub async fn token_names(&self) -> RpcResult<Vec<String>> {
        let result = self.call("alcove/listTokens", json!({})).await?;
        let tokens = result["tokens"].as_array().unwrap().iter();
        let names = tokens.map(|token| token["name"].as_str().unwrap().to_owned());
        Ok(names.collect())
    }

    pub async fn revoke_token(&self, token: &Token) -> RpcResult {
        self.call("alcove/revokeToken", json!({ "id": token.id }))
            .await
    }
}

impl Daemon {
    /// Has `maker` make a token, and connects with it. Panics if it is refused.
    pub async fn narrowed(&self, maker: &Client, terms: Value) -> Client {
        let token = maker.create_token(terms).await.unwrap();
        self.person(&token.secret).await
    }
}
