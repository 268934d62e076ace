//! Memory that knows when it is out of date.

mod contradictions;
mod dates;
mod past;
mod stale;
mod wiki;

use crate::support::Project;

/// Ada and Bo share a space, of which Cy reads a part. Only Ada sees the wages.
fn team() -> Project {
    Project::new(
        "[knowledge.handbook]\ndir = 'handbook'
        [agents.ada]\nread = ['knowledge']\nwrite = ['memory/shared/team']
        [agents.bo]\nread = ['knowledge']\nwrite = ['memory/shared/team']
        hide = ['knowledge/handbook/wages.md']
        [agents.cy]\nread = ['memory/shared/team']\nhide = ['memory/shared/team/facts/private']",
    )
    .file("handbook/returns.md", "A refund takes 5 days.\n")
    .file("handbook/wages.md", "Grace earns 91000.\n")
}
