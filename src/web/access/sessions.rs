//! Browsers that have signed in. They are forgotten when the server stops.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use parking_lot::Mutex;

use super::Site;
use crate::reply::Notice;
use ctxfs_core::error::Result;
use ctxfs_core::token::{hash, random_secret};

const MAX_SESSIONS: usize = 100;
const LIFETIME: Duration = Duration::from_hours(7 * 24);
/// Long enough for a server that was started in the evening.
const LINK_LIFETIME: Duration = Duration::from_hours(24);

/// Both are kept by the hash of their secret.
#[derive(Default)]
pub struct Sessions {
    open: Mutex<HashMap<String, Session>>,
    /// The sign-in links that are not used yet.
    invited: Mutex<HashMap<String, (String, Instant)>>,
}

#[derive(Clone)]
pub struct Session {
    pub name: String,
    /// The hash of the token that it began with, and ends with.
    pub token: Option<String>,
    began: Instant,
    /// For its next page.
    notices: Vec<Notice>,
}

impl Sessions {
    /// Gives the code of a sign-in link.
    pub fn invite(&self, name: &str) -> Result<String> {
        let code = random_secret()?;
        self.invited.lock().insert(hash(&code), (name.to_owned(), Instant::now()));
        Ok(code)
    }

    /// Gives whom the code stands for, once.
    pub fn redeem(&self, code: &str) -> Option<String> {
        let (name, made) = self.invited.lock().remove(&hash(code))?;
        (made.elapsed() < LINK_LIFETIME).then_some(name)
    }

    /// Gives the value for `Set-Cookie`.
    pub fn begin(&self, name: String, token: Option<String>, site: &Site) -> Result<String> {
        let secret = random_secret()?;
        let mut open = self.open.lock();
        if open.len() >= MAX_SESSIONS {
            let oldest =
                open.iter().min_by_key(|(_, session)| session.began).map(|(id, _)| id.clone());
            open.remove(&oldest.unwrap_or_default());
        }
        open.insert(
            hash(&secret),
            Session { name, token, began: Instant::now(), notices: Vec::new() },
        );
        let secure = if site.is_secure() { "; Secure" } else { "" };
        Ok(format!(
            "{}={secret}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}",
            site.cookie_name(),
            LIFETIME.as_secs()
        ))
    }

    /// Also gives its id.
    pub fn find(&self, headers: &HeaderMap, site: &Site) -> Option<(String, Session)> {
        let prefix = site.cookie_name() + "=";
        // Another site's cookie on this host need not be ASCII.
        let lines: Vec<_> = headers
            .get_all(COOKIE)
            .iter()
            .map(|line| String::from_utf8_lossy(line.as_bytes()))
            .collect();
        let cookies = lines.iter().flat_map(|line| line.split(';'));
        let mut ids = cookies.filter_map(|cookie| cookie.trim().strip_prefix(&prefix)).map(hash);
        let open = self.open.lock();
        ids.find_map(|id| {
            Some((id.clone(), open.get(&id).filter(|it| it.began.elapsed() < LIFETIME)?.clone()))
        })
    }

    pub fn end(&self, id: &str) {
        self.open.lock().remove(id);
    }

    /// Gives those that were left before.
    pub fn swap_notices(&self, id: &str, notices: Vec<Notice>) -> Vec<Notice> {
        self.open
            .lock()
            .get_mut(id)
            .map(|it| std::mem::replace(&mut it.notices, notices))
            .unwrap_or_default()
    }
}
