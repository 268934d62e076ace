//! A request's OAuth token: fetched as it leaves, and renewed when the server refuses it.

use std::sync::Arc;

use reqwest::{Response, StatusCode};

use super::Request;
use crate::action::{Exit, Failure};
use crate::sources::oauth::{Session, Token};
use crate::wording::{brief, printable};

#[derive(Clone)]
pub struct Bearer {
    pub session: Arc<Session>,
    /// The one that the request last left with.
    pub token: Option<Token>,
}

/// Gives `request` a current token, if it needs one.
pub async fn authorize(request: &mut Request) -> Result<(), Failure> {
    let Some(bearer) = &request.credentials.bearer else { return Ok(()) };
    let token = bearer.session.token().await;
    token
        .and_then(|token| request.credentials.use_token(token))
        .map_err(|why| Failure::new(Exit::Unreachable, format!("{why}. Nothing was sent.")))
}

/// Renews a stored token that `response` refuses. Gives true if the request is to be sent again,
/// which only a read is.
pub async fn renew(request: &mut Request, response: &mut Response) -> Result<bool, Failure> {
    let Some(Bearer { session, token: Some(token) }) = request.credentials.bearer.clone() else {
        return Ok(false);
    };
    if response.status() != StatusCode::UNAUTHORIZED || token.is_new {
        return Ok(false);
    }
    let advice = match session.replace(Some(&token.value)).await {
        Ok(renewed) if request.is_read => {
            return Ok(request.credentials.use_token(renewed).is_ok());
        }
        Ok(_) => "the token has been renewed. Only a read is repeated for you; run it again".into(),
        Err(why) => why.to_string(),
    };
    let said = response.chunk().await.ok().flatten().unwrap_or_default();
    // Masked first, since a secret that is cut short would no longer be recognised.
    let said = session.mask(&String::from_utf8_lossy(&said));
    let message =
        format!("HTTP {}: {advice}.\n{}", response.status(), brief(&printable(&said), 500));
    Err(Failure::new(Exit::Failed, message.trim_end()))
}
