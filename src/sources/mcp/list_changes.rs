//! From revision 2026-07-28 on, a server tells of changed lists only those who ask.

use std::convert::Infallible;
use std::time::Duration;

use rmcp::model::{ProtocolVersion, SubscriptionFilter};
use rmcp::service::ServiceError;
use tokio::time::sleep;

use super::session::Session;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Keeps a subscription open.
pub async fn listen(session: &Session) -> Infallible {
    if let Some(filter) = offered(session) {
        let mut pause = FIRST_PAUSE;
        loop {
            match session.peer().listen(filter.clone()).await {
                Ok(mut subscription) => {
                    // A change may have come while nobody listened.
                    session.note_changed_lists();
                    while let Ok(Some(_)) = subscription.next().await {
                        session.note_changed_lists();
                        pause = FIRST_PAUSE;
                    }
                }
                Err(ServiceError::McpError(_)) => break,
                Err(_) => tracing::debug!(?pause, "cannot listen for changed lists"),
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
    std::future::pending().await
}

fn offered(session: &Session) -> Option<SubscriptionFilter> {
    let info = session.peer().peer_info()?;
    let offers = &info.capabilities;
    let mut filter = SubscriptionFilter::default();
    let wanted = |offered: Option<bool>| offered.filter(|offered| *offered);
    filter.tools_list_changed = offers.tools.as_ref().and_then(|of| wanted(of.list_changed));
    filter.prompts_list_changed = offers.prompts.as_ref().and_then(|of| wanted(of.list_changed));
    filter.resources_list_changed =
        offers.resources.as_ref().and_then(|of| wanted(of.list_changed));
    let must_ask = info.protocol_version > ProtocolVersion::LATEST_WITH_INITIALIZE;
    (must_ask && filter != SubscriptionFilter::default()).then_some(filter)
}
