//! `ctxfs serve`: the console, who is let in, remote agents, codes and links; and traces.

mod api;
mod codes;
mod console;
mod doors;
mod remote;
mod traces;

use std::fs;

use crate::support::{Output, Project, Running, eventually};

/// A server on a free port. Dropping it kills it.
struct Served<'a> {
    project: &'a Project,
    /// Without a slash at its end.
    url: String,
    link: String,
    running: Running,
}

impl<'a> Served<'a> {
    #[track_caller]
    fn new(project: &'a Project, flags: &str) -> Self {
        let running =
            project.spawn(&format!("exec ctxfs serve --listen 0 {flags} > link 2> serve.log"));
        let read = |name| fs::read_to_string(project.path(name)).unwrap_or_default();
        eventually("it has printed its link", || read("link").ends_with('\n'));
        let link = read("link").trim().to_owned();
        let log = read("serve.log");
        let address =
            log.split("listening on ").nth(1).and_then(|rest| rest.split(';').next()).unwrap();
        let scheme = if flags.contains("--tls-cert") { "https" } else { "http" };
        Self { project, url: format!("{scheme}://{address}"), link, running }
    }

    #[track_caller]
    fn token(&self, agent: &str, name: &str) -> String {
        let made = self.project.ctxfs(&format!("token create --agent {agent} --name {name}"));
        assert_eq!(made.ok().stdout.lines().count(), 1);
        made.stdout.trim().to_owned()
    }

    #[track_caller]
    fn curl(&self, flags: &str, path: &str) -> Output {
        self.project.sh(&format!("curl -sS {flags} '{}{path}'", self.url))
    }

    #[track_caller]
    fn status(&self, flags: &str, path: &str) -> u16 {
        self.curl(&format!("-o /dev/null -w '%{{http_code}}' {flags}"), path)
            .ok()
            .stdout
            .parse()
            .unwrap()
    }
}

fn bearer(token: &str) -> String {
    format!("-H 'Authorization: Bearer {token}'")
}
