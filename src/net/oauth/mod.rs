//! OAuth 2 for every kind of source: getting tokens, keeping them, and renewing them in one place.

mod challenge;
mod discovery;
mod endpoint;
mod grant;
mod pkce;
mod provider;
mod resource;
mod sign_in;
mod store;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

pub use self::challenge::Challenge;
use self::endpoint::Form;
use self::grant::Grant;
pub use self::provider::{Offer, Provider};
pub use self::resource::Resource;
pub use self::sign_in::Authorization;
pub use self::store::TokenStore;
use self::store::{Entry, Locked, Tokens};
use super::address::encode;
use super::pool::Pools;
use ctxfs_config::{Access, Flow, OAuthSettings, Renewable};
use ctxfs_core::blocking;
use ctxfs_core::error::{Cause, Error, Result};
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::shell_word;

/// One source's sign-in with its authorization server. It keeps no token in memory, so a
/// sign-in by another process counts at once.
pub struct Session {
    source: String,
    settings: OAuthSettings,
    provider: Provider,
    /// What a [`Resource`] has negotiated.
    grant: Option<Grant>,
    entry: Entry,
    pools: Arc<Pools>,
    secrets: Secrets,
    renewable: Renewable,
    /// Keeps all but one of this process's tasks from tying up a thread on the store's lock.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
pub struct Token {
    pub value: String,
    /// Whether it was issued just now, so that another would do no better.
    pub is_new: bool,
}

impl Session {
    /// `None` for a source without `oauth`. What the config leaves out comes from `offers`.
    pub fn new(
        source: &str,
        access: &Access,
        offers: &[Offer],
        store: impl Into<TokenStore>,
    ) -> Result<Option<Arc<Self>>> {
        let Some(settings) = access.oauth.clone() else { return Ok(None) };
        if settings.client_id.is_empty() {
            return Err(provider::missing("client_id"));
        }
        let provider = Provider::new(&settings, offers)?;
        let name = format!("{source}-{}", provider.fingerprint(&settings));
        let TokenStore { data_dir, secrets } = store.into();
        let session = Self {
            source: source.to_owned(),
            settings,
            provider,
            entry: Entry::new(&data_dir, name),
            grant: None,
            pools: Arc::new(Pools::new(&access.network)?),
            secrets,
            renewable: access.network.renewable.clone(),
            turn: Default::default(),
        };
        session.with_secrets_registered().map(Some)
    }

    /// Masks the client's secret and the stored tokens from the start.
    fn with_secrets_registered(self) -> Result<Arc<Self>> {
        if let Some(secret) = &self.settings.client_secret {
            let pair = format!("{}:{}", encode(&self.settings.client_id), encode(secret));
            self.secrets.add(secret);
            self.secrets.add(&BASE64_STANDARD.encode(pair));
        }
        self.stored()?;
        Ok(Arc::new(self))
    }

    pub fn provider(&self) -> &Provider {
        &self.provider
    }

    pub fn mask(&self, text: &str) -> String {
        self.secrets.mask(text)
    }

    /// What to tell the user, if no call can be made before they sign in.
    pub fn awaited_login(&self) -> Option<Error> {
        let is_usable = |tokens: Tokens| !tokens.is_expired() || tokens.refresh.is_some();
        let is_ready = self.provider.flow == Flow::ClientCredentials
            || self.stored().ok().flatten().is_some_and(is_usable);
        (!is_ready).then(|| self.needs_login("nobody is signed in"))
    }

    pub async fn token(self: &Arc<Self>) -> Result<Token> {
        match self.stored()? {
            Some(tokens) if !tokens.is_due() => Ok(Token { value: tokens.access, is_new: false }),
            Some(tokens) => match self.replace(Some(&tokens.access)).await {
                Err(_) if !tokens.is_expired() => Ok(Token { value: tokens.access, is_new: false }),
                outcome => outcome,
            },
            None => self.replace(None).await,
        }
    }

    /// Gives another token than `old`, which a concurrent caller may have obtained already.
    pub async fn replace(self: &Arc<Self>, old: Option<&str>) -> Result<Token> {
        let session = self.clone();
        let old = old.map(String::from);
        // A task of its own: a cancelled call must not lose a refresh token that was rotated.
        let task = tokio::spawn(async move {
            let _turn = session.turn.lock().await;
            let lock = session.lock().await?;
            let is_successor =
                |tokens: &Tokens| Some(&tokens.access) != old.as_ref() && !tokens.is_expired();
            let tokens = match session.stored()? {
                Some(tokens) if is_successor(&tokens) => tokens,
                stored => {
                    let source = &*session.source;
                    let renewed = session.renew(stored, lock).await;
                    match &renewed {
                        Ok(_) => tracing::debug!(source, "token renewed"),
                        Err(why) => {
                            tracing::debug!(source, cause = ?why.cause(), "token not renewed")
                        }
                    }
                    renewed?
                }
            };
            Ok(Token { value: tokens.access, is_new: true })
        });
        task.await.unwrap_or_else(|error| Err(Error::io(error.to_string())))
    }

    /// Gets a token with the client's own credentials, whatever is stored.
    pub async fn sign_in_as_client(&self) -> Result<()> {
        self.renew(None, self.lock().await?).await.map(drop)
    }

    async fn renew(&self, old: Option<Tokens>, lock: Locked) -> Result<Tokens> {
        if self.provider.flow == Flow::ClientCredentials {
            let scope = self.scope();
            let mut form = self.opening_form(&scope);
            form.push(("grant_type", "client_credentials"));
            return save(lock, self.request_tokens(&self.provider.token_url, &form).await?).await;
        }
        let mut old = old.ok_or_else(|| self.needs_login("nobody is signed in"))?;
        let refresh =
            old.refresh.take().ok_or_else(|| self.needs_login("the sign-in has ended"))?;
        let form = vec![("grant_type", "refresh_token"), ("refresh_token", &refresh)];
        match self.request_tokens(&self.provider.refresh_url, &form).await {
            Ok(mut tokens) => {
                tokens.refresh.get_or_insert(refresh);
                save(lock, tokens).await
            }
            Err(refusal) if refusal.code.is_empty() => Err(refusal.into()),
            Err(refusal) => {
                if refusal.code == "invalid_grant" {
                    // Without the dead refresh token, which is then never sent again.
                    save(lock, old).await?;
                }
                let why = format!("the sign-in was not renewed ({})", Error::from(refusal));
                Err(self.needs_login(&why))
            }
        }
    }

    fn scope(&self) -> String {
        self.settings.scopes.join(" ")
    }

    /// What the first request of every flow carries.
    fn opening_form<'a>(&'a self, scope: &'a str) -> Form<'a> {
        let params = self.settings.params.iter().map(|(name, value)| (&**name, &**value));
        params.chain((!scope.is_empty()).then_some(("scope", scope))).collect()
    }

    fn stored(&self) -> Result<Option<Tokens>> {
        let tokens = self.entry.read()?.inspect(|tokens| self.register_tokens(tokens));
        Ok(tokens.filter(|tokens| tokens.grant == self.grant))
    }

    /// RFC 8707's field, which ties a token to one server.
    fn resource(&self) -> Option<(&str, &str)> {
        let is_configured = self.settings.params.iter().any(|(name, _)| name == "resource");
        self.grant.as_ref().filter(|_| !is_configured).map(|grant| ("resource", &*grant.resource))
    }

    fn register_tokens(&self, tokens: &Tokens) {
        tokens.refresh.iter().chain([&tokens.access]).for_each(|token| self.secrets.add(token));
    }

    async fn lock(&self) -> Result<Locked> {
        let entry = self.entry.clone();
        blocking::run(move || entry.lock()).await
    }

    fn needs_login(&self, why: &str) -> Error {
        needs_login(&self.source, why)
    }
}

fn needs_login(source: &str, why: &str) -> Error {
    let message = format!("{why}; a person must run `ctxfs login {}`", shell_word(source));
    Error::denied(message).because(Cause::SignInRequired)
}

async fn save(lock: Locked, tokens: Tokens) -> Result<Tokens> {
    blocking::run(move || lock.write(&tokens).map(|()| tokens)).await
}
