//! A client whose warnings and spinners go to this process's stderr.

use std::sync::Arc;

use super::{output, progress};
use ctxfs_protocol::{Client, Project, Reporter};

pub fn client(project: &Project) -> Client {
    Client { project: project.clone(), reporter: Arc::new(Terminal) }
}

struct Terminal;

impl Reporter for Terminal {
    fn warn(&self, message: &str) {
        output::complain(message);
    }

    fn note(&self, message: &str) {
        progress::pause(|| output::complain(message));
    }

    fn show_activity(&self, activity: &str, work: &mut dyn FnMut()) {
        progress::during(activity, work);
    }
}
