//! A server that says for itself whether it needs OAuth and where to sign in, as MCP servers do.

use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use url::Url;

use super::challenge::{Challenge, widen};
use super::discovery::quote;
use super::grant::Grant;
use super::provider::check_private;
use super::store::{Entry, TokenStore};
use super::{Session, needs_login};
use crate::pool::Pools;
use ctxfs_config::{Access, Flow, OAuthSettings, Renewable};
use ctxfs_core::blocking;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::record::hex;
use ctxfs_core::secret::Secrets;

pub struct Resource {
    source: String,
    pub(super) url: Url,
    pub(super) settings: OAuthSettings,
    pub(super) pools: Arc<Pools>,
    entry: Entry,
    secrets: Secrets,
    renewable: Renewable,
    /// For the grant that was stored when we last looked.
    session: Mutex<Option<Arc<Session>>>,
}

impl Resource {
    pub fn new(
        source: &str,
        url: &Url,
        access: &Access,
        store: impl Into<TokenStore>,
    ) -> Result<Arc<Self>> {
        let settings = access.oauth.clone().unwrap_or_default();
        let text = |url: &Option<Url>| url.as_ref().map(Url::to_string);
        let terms = serde_json::json!([
            url.as_str(),
            [text(&settings.token_url), text(&settings.client_metadata_url)],
            settings.flow == Some(Flow::ClientCredentials),
            settings.issuer,
            settings.client_id,
            settings.scopes,
            settings.params,
        ]);
        let name = format!("{source}-{}", hex(&Sha256::digest(terms.to_string())[..8]));
        let TokenStore { data_dir, secrets } = store.into();
        let resource = Self {
            source: source.to_owned(),
            url: url.clone(),
            settings,
            pools: Arc::new(Pools::new(&access.network)?),
            entry: Entry::new(&data_dir, name),
            secrets,
            renewable: access.network.renewable.clone(),
            session: Mutex::default(),
        };
        // Stored tokens are masked from the start.
        resource.session()?;
        Ok(Arc::new(resource))
    }

    pub fn flow(&self) -> Flow {
        let has_only_device =
            self.settings.device_url.is_some() && self.settings.authorization_url.is_none();
        let usual = if has_only_device { Flow::Device } else { Flow::AuthorizationCode };
        self.settings.flow.unwrap_or(usual)
    }

    /// The sign-in that is stored just now.
    pub fn session(&self) -> Result<Option<Arc<Session>>> {
        let Some(grant) = self.grant()? else { return Ok(None) };
        let mut session = self.session.lock();
        if session.as_ref().is_none_or(|session| session.grant.as_ref() != Some(&grant)) {
            *session = Some(self.session_for(grant)?);
        }
        Ok(session.clone())
    }

    /// A session to sign in with. The stored one stays until that succeeds.
    pub async fn begin(
        &self,
        challenge: Option<Challenge>,
        flow: Flow,
        redirect_url: Option<&Url>,
    ) -> Result<Arc<Session>> {
        check_private(&self.url)?;
        let challenge = challenge.map_or_else(|| self.noted(), Ok)?;
        self.session_for(self.negotiate(&challenge, flow, redirect_url).await?)
    }

    /// Leaves `challenge` for the next `login`, and gives the words that ask for one.
    pub async fn refused(&self, challenge: Challenge, why: &str) -> Result<Error> {
        let asked = self.grant()?.map(|grant| grant.scopes).unwrap_or_default();
        let scopes = quote(&challenge.scopes.join(" "));
        let is_futile = challenge.scopes.iter().all(|scope| asked.contains(scope));
        let words = match (challenge.lacks_scope, is_futile) {
            (true, true) => Error::denied(format!(
                "the sign-in was not given the scopes that this needs ({scopes}); \
                 check the account's rights"
            )),
            (true, false) => needs_login(&self.source, &format!("this needs the scopes {scopes}")),
            (false, _) => needs_login(&self.source, why),
        };
        self.note(challenge).await.map(|()| words)
    }

    pub async fn note(&self, mut challenge: Challenge) -> Result<()> {
        // The scopes of a plain 401 do not override those that the config chose.
        if !challenge.lacks_scope && !self.settings.scopes.is_empty() {
            challenge.scopes.clear();
        }
        let entry = self.entry.clone();
        blocking::run(move || {
            let lock = entry.clone().lock()?;
            widen(&mut challenge.scopes, &entry.challenge()?.unwrap_or_default().scopes);
            lock.write_challenge(&challenge)
        })
        .await
    }

    /// What calls have been refused for since the last sign-in.
    pub(super) fn noted(&self) -> Result<Challenge> {
        Ok(self.entry.challenge()?.unwrap_or_default())
    }

    pub(super) fn grant(&self) -> Result<Option<Grant>> {
        Ok(self.entry.read()?.and_then(|tokens| tokens.grant))
    }

    fn session_for(&self, grant: Grant) -> Result<Arc<Session>> {
        let mut settings = self.settings.clone();
        if settings.client_id.is_empty() {
            settings.client_id.clone_from(&grant.client.id);
            settings.client_secret.clone_from(&grant.client.secret);
        }
        settings.scopes.clone_from(&grant.scopes);
        let session = Session {
            source: self.source.clone(),
            settings,
            provider: grant.provider.clone(),
            grant: Some(grant),
            entry: self.entry.clone(),
            pools: self.pools.clone(),
            secrets: self.secrets.clone(),
            renewable: self.renewable.clone(),
            turn: Default::default(),
        };
        session.with_secrets_registered()
    }
}
