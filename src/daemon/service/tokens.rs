//! The bearer tokens of `ctxfs serve`.

use std::sync::Arc;

use super::Service;
use ctxfs_core::error::Result;
use ctxfs_core::token::Token;
use ctxfs_protocol::{CheckToken, CreateToken, ListTokens, RevokeToken};
use ctxfs_store::Store;

impl Service {
    pub async fn create_token(self: &Arc<Self>, request: CreateToken) -> Result<()> {
        let CreateToken { name, agent, hash, by } = request;
        self.with_store(move |store| store.add_token(&name, &agent, &hash, &by)).await
    }

    pub async fn list_tokens(self: &Arc<Self>, _: ListTokens) -> Result<Vec<Token>> {
        self.with_store(Store::tokens).await
    }

    pub async fn revoke_token(
        self: &Arc<Self>,
        RevokeToken { name, by }: RevokeToken,
    ) -> Result<()> {
        self.with_store(move |store| store.revoke_token(&name, &by)).await
    }

    pub async fn check_token(self: &Arc<Self>, request: CheckToken) -> Result<Option<Token>> {
        self.with_store(move |store| store.token(&request.hash)).await
    }
}
