//! Subscriptions to the resources that an agent has read.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    ProtocolVersion, ServerNotification, SubscribeRequestParams, SubscriptionFilter,
};
use rmcp::service::{Peer, RoleClient, ServiceError};
use tokio::sync::Notify;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{sleep, timeout};

use super::reader::Reader;
use crate::mcp::session::Session;

/// Over HTTP, each may hold a request open.
const MAX_WATCHES: usize = 32;
/// Between two refreshes of one resource.
const REFRESH_INTERVAL: Duration = Duration::from_millis(250);

/// They last as long as the session.
#[derive(Default)]
pub struct Watches(Mutex<(Weak<Session>, HashSet<String>)>);

impl Watches {
    pub fn start(&self, reader: &Arc<Reader>, session: &Arc<Session>, uri: &str, limit: Duration) {
        let peer = session.peer().clone();
        let Some(info) = peer.peer_info() else { return };
        let offered = info.capabilities.resources.as_ref().and_then(|offer| offer.subscribe);
        if offered != Some(true) || !self.claim(session, uri) {
            return;
        }
        let is_legacy = info.protocol_version <= ProtocolVersion::LATEST_WITH_INITIALIZE;
        let notifications = session.notifications();
        let reader = reader.clone();
        let session = Arc::downgrade(session);
        let uri = uri.to_owned();
        tokio::spawn(async move {
            let changed = Notify::new();
            let subscription = async {
                if is_legacy {
                    subscribe(&peer, notifications, &uri, &changed).await
                } else {
                    listen(&peer, &uri, &changed).await
                }
            };
            let refresh = async {
                loop {
                    changed.notified().await;
                    let Some(session) = session.upgrade() else { return };
                    timeout(limit, reader.refresh(&session, &uri)).await.ok();
                    drop(session);
                    sleep(REFRESH_INTERVAL).await;
                }
            };
            tokio::select! {
                ended = subscription => if ended.is_err() {
                    tracing::debug!("a subscription to a resource broke off");
                },
                () = refresh => {}
            }
        });
    }

    fn claim(&self, session: &Arc<Session>, uri: &str) -> bool {
        let (watched, uris) = &mut *self.0.lock();
        if !watched.ptr_eq(&Arc::downgrade(session)) {
            *watched = Arc::downgrade(session);
            uris.clear();
        }
        uris.len() < MAX_WATCHES && uris.insert(uri.to_owned())
    }
}

#[expect(deprecated, reason = "servers before 2026-07-28 know no other way")]
async fn subscribe(
    peer: &Peer<RoleClient>,
    mut notifications: Receiver<ServerNotification>,
    uri: &str,
    changed: &Notify,
) -> Result<(), ServiceError> {
    peer.subscribe(SubscribeRequestParams::new(uri)).await?;
    loop {
        match notifications.recv().await {
            // An update may name a part of the resource.
            Ok(ServerNotification::ResourceUpdatedNotification(update))
                if update.params.uri.starts_with(uri) =>
            {
                changed.notify_one();
            }
            Ok(_) => {}
            Err(RecvError::Lagged(_)) => changed.notify_one(),
            Err(RecvError::Closed) => return Ok(()),
        }
    }
}

async fn listen(peer: &Peer<RoleClient>, uri: &str, changed: &Notify) -> Result<(), ServiceError> {
    let mut filter = SubscriptionFilter::default();
    filter.resource_subscriptions = Some(vec![uri.to_owned()]);
    let mut subscription = peer.listen(filter).await?;
    while subscription.next().await?.is_some() {
        changed.notify_one();
    }
    Ok(())
}
