//! A client whose warnings and spinners go to this process's stderr.

use std::sync::Arc;

use super::{output, progress};
use ctxfs_protocol::{Client, Project, Reporter};

pub fn client(project: &Project) -> Client {
    Client { project: project.clone(), reporter: Arc::new(Terminal { has_spinners: true }) }
}

/// For a server, whose requests nobody at the terminal waits for.
pub fn quiet_client(project: &Project) -> Client {
    Client { project: project.clone(), reporter: Arc::new(Terminal { has_spinners: false }) }
}

/// Who is at this terminal, for the record of a decision.
pub fn person() -> String {
    let names = ["SUDO_USER", "USER", "LOGNAME"].into_iter().flat_map(std::env::var);
    let mut names = names.filter(|name| !name.is_empty());
    names.next().unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}

struct Terminal {
    has_spinners: bool,
}

impl Reporter for Terminal {
    fn warn(&self, message: &str) {
        output::complain(message);
    }

    fn note(&self, message: &str) {
        progress::pause(|| output::complain(message));
    }

    fn show_activity(&self, activity: &str, work: &mut dyn FnMut()) {
        if self.has_spinners { progress::during(activity, work) } else { work() }
    }
}
