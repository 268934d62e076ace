//! A request's OAuth token: fetched as it leaves, and renewed when the server refuses it.

use std::sync::Arc;

use reqwest::{Response, StatusCode};

use super::Request;
use crate::oauth::{Challenge, Resource, Session, Token};
use ctxfs_config::Flow;
use ctxfs_core::action::{Exit, Failure};
use ctxfs_core::error::Error;
use ctxfs_core::wording::{brief, printable};

#[derive(Clone)]
pub struct Bearer {
    pub session: Arc<Session>,
    /// The one that the request last left with.
    pub token: Option<Token>,
}

/// Gives `request` a current token, if it needs one.
pub async fn authorize(request: &mut Request) -> Result<(), Failure> {
    let unsent = |why: Error| Failure::unsent(Exit::Unreachable, &why).caused_by(&why);
    if let Some(resource) = &request.credentials.resource {
        let session = resource.session().map_err(unsent)?;
        request.credentials.bearer = session.map(|session| Bearer { session, token: None });
    }
    let Some(bearer) = &request.credentials.bearer else { return Ok(()) };
    let token = bearer.session.token().await;
    token.and_then(|token| request.credentials.use_token(token)).map_err(unsent)
}

/// Renews a stored token that `response` refuses. Gives true if the request is to be sent again,
/// which only a read is, or a request to a [`Resource`].
pub async fn renew(request: &mut Request, response: &mut Response) -> Result<bool, Failure> {
    if let Some(resource) = request.credentials.resource.clone() {
        let status = response.status();
        let challenge = Challenge::read(response.headers());
        if status != StatusCode::UNAUTHORIZED
            && !(status == StatusCode::FORBIDDEN && challenge.lacks_scope)
        {
            return Ok(false);
        }
        let met = meet(request, &resource, challenge).await;
        return met.map(|()| true).map_err(|why| {
            let failure = Failure::new(Exit::Failed, format!("HTTP {status}: {why}"));
            failure.with_status(status.as_u16()).caused_by(&why)
        });
    }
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
        Ok(_) => {
            Error::io("the token has been renewed. Only a read is repeated for you; run it again")
        }
        Err(why) => why,
    };
    let said = response.chunk().await.ok().flatten().unwrap_or_default();
    // Masked first, since a secret that is cut short would no longer be recognised.
    let said = session.mask(&String::from_utf8_lossy(&said));
    let message =
        format!("HTTP {}: {advice}.\n{}", response.status(), brief(&printable(&said), 500));
    Err(Failure::new(Exit::Failed, message.trim_end()).caused_by(&advice))
}

/// Gets `request` a better token, if that needs no person. MCP has a server check the token
/// before it does anything, so even a call that writes may then be sent again.
async fn meet(
    request: &mut Request,
    resource: &Resource,
    challenge: Challenge,
) -> Result<(), Error> {
    let (session, token) = match request.credentials.bearer.take() {
        Some(Bearer { token: Some(token), .. }) if token.is_new => {
            return Err(resource.refused(challenge, "a new token was refused too").await?);
        }
        Some(Bearer { session, token: Some(old) }) if !challenge.lacks_scope => {
            let token = session.replace(Some(&old.value)).await;
            if token.is_err() {
                resource.note(challenge).await?;
            }
            (session, token?)
        }
        None if resource.flow() == Flow::ClientCredentials => {
            let session = resource.begin(Some(challenge), Flow::ClientCredentials, None).await?;
            let token = session.replace(None).await?;
            (session, token)
        }
        _ => return Err(resource.refused(challenge, "nobody is signed in").await?),
    };
    request.credentials.bearer = Some(Bearer { session, token: None });
    request.credentials.use_token(token)
}
