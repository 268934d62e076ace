//! A server from tests/tools, run by Node. It prints one line once it listens, and ends with its stdin.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::REPOSITORY;

pub struct NodeServer {
    child: Child,
    pub address: String,
}

impl NodeServer {
    #[track_caller]
    pub fn start(script: &str, arguments: &[&str]) -> Self {
        let mut node = Command::new("node");
        node.arg(format!("{REPOSITORY}/tests/tools/{script}")).args(arguments);
        node.env("NODE_PATH", format!("{REPOSITORY}/target/test-tools/node_modules"));
        Self::run(&mut node)
    }

    /// A server in another language that behaves the same way.
    #[track_caller]
    pub fn run(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let address = line.expect("the server starts; scripts/test installs its packages").unwrap();
        Self { child, address }
    }
}

impl Drop for NodeServer {
    fn drop(&mut self) {
        // Waiting closes its stdin.
        self.child.wait().ok();
    }
}
