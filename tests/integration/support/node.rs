//! A server from tests/tools, run by Node. It prints one line once it listens, and ends with its stdin.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread;

use super::shell::TIMEOUT;
use super::{REPOSITORY, comes_true};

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
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let first_line = thread::spawn(|| stdout.lines().next());
        let mut server = Self { child, address: String::new() };
        assert!(comes_true(TIMEOUT, || first_line.is_finished()), "{command:?} does not listen");
        let line = first_line.join().unwrap();
        server.address =
            line.expect("the server starts; scripts/test installs its packages").unwrap();
        server
    }
}

impl Drop for NodeServer {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        if !comes_true(TIMEOUT, || !matches!(self.child.try_wait(), Ok(None))) {
            self.child.kill().ok();
        }
        self.child.wait().ok();
    }
}
