//! How much more an agent can store.

use super::{Place, View};
use crate::error::Result;
use crate::store::{SpaceName, Usage};

impl View {
    /// Of the quota that covers the agent's memory and pad.
    pub fn own_usage(&self) -> Result<Usage> {
        self.services.store.usage(&SpaceName::Memory(self.actor.agent.clone()))
    }

    /// Of the quota that covers `place`. Where the agent cannot write, it gets its own, since
    /// another's would count what is hidden.
    pub fn usage_at(&self, place: &Place) -> Result<Usage> {
        let names: Vec<_> = place.path.iter().take(3).map_while(|name| name.to_str()).collect();
        let space = match names[..] {
            _ if !self.is_writable(place) => return self.own_usage(),
            ["memory", "shared", name] => SpaceName::Shared(name.into()),
            ["memory", "agents", name] => SpaceName::Memory(name.into()),
            _ => return self.own_usage(),
        };
        self.services.store.usage(&space)
    }
}
