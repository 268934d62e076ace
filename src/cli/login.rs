//! `login`. Afterwards a running daemon loads the source again, if it failed without the sign-in.

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};
use std::{env, thread};

use url::Url;

use super::output;
use super::terminal::client;
use ctxfs_core::error::Result;
use ctxfs_daemon::offline::{self, Redirects, SignInPrompt};
use ctxfs_protocol::{Project, RetrySource};

pub fn login(project: &Project, source: &str, device: bool) -> Result<()> {
    offline::sign_in(project, source, device, &TerminalPrompt)?;
    output::line(format_args!("Signed in to {source}."))?;
    client(project).request_if_running(RetrySource { source: source.into() }).map(drop)
}

struct TerminalPrompt;

impl SignInPrompt for TerminalPrompt {
    fn enter_code(&self, url: &str, code: &str) -> Result<()> {
        output::line(format_args!("Open {url} and enter the code {code}"))
    }

    fn open_page(&self, url: &Url, redirects: Redirects) -> Result<()> {
        output::line(format_args!(
            "Open this address in a browser:\n\n  {url}\n\n\
             If the browser is on another machine, it ends on a page that does not load.\n\
             Paste that page's address here."
        ))?;
        open_browser(url);
        thread::spawn(move || read_pasted(&redirects));
        Ok(())
    }

    fn cannot_listen(&self, url: &Url, why: &io::Error) {
        output::complain(format_args!("cannot listen at {url} ({why}), so paste the address"));
    }
}

fn read_pasted(redirects: &Redirects) {
    for line in io::stdin().lines().map_while(Result::ok).filter(|line| !line.trim().is_empty()) {
        if redirects.submit(line.trim()) {
            return;
        }
        output::complain(
            "that is not this sign-in's answer; paste the whole address, with `code` and `state`",
        );
    }
}

/// Only on a desktop: elsewhere a text browser would take over the terminal.
fn open_browser(url: &Url) {
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env::var_os(name).is_some());
    if has_desktop && io::stdin().is_terminal() {
        let mut open = Command::new("xdg-open");
        open.arg(url.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        thread::spawn(move || open.status());
    }
}
