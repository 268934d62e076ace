//! Two projects, as on two hosts, with one PostgreSQL database.

use std::time::Duration;

use super::http::{Reply, Server};
use super::space::SPACE;
use super::{Project, View};
use ctxfs_testing::cluster::{Cluster, new_database};

const DESCRIPTION: &str = "openapi: 3.1.0
paths:
  /notes:
    post: {operationId: add, tags: [notes], parameters: [{name: slow, in: query, schema: {type: boolean}}]}";
pub const ADD: &str = "tools/api/notes/add";

/// The hosts are declared first, so that they stop before their database does.
pub struct Fleet {
    pub hosts: [Project; 2],
    pub api: Server,
    pub database: String,
    pub cluster: Cluster,
}

impl Fleet {
    pub fn new(grants: &str) -> Self {
        Self::reached_by(grants, str::to_owned)
    }

    /// `route` gives the first host's URL for the database.
    pub fn reached_by(grants: &str, route: impl FnOnce(&str) -> String) -> Self {
        let api = Server::new(|request| {
            let reply = Reply::new(200, "added");
            if request.line().contains("slow") {
                reply.after(Duration::from_secs(2))
            } else {
                reply
            }
        });
        let cluster = Cluster::start();
        let database = new_database(&cluster.url);
        let hosts = [route(&database), database.clone()].map(|store| {
            let config = format!(
                "store = '{store}'
                 tools.api = {{ openapi = 'api.yaml', base_url = '{}' }}
                 [agents.'bot*']
                 write = ['{SPACE}']
                 allow = ['tools/api']
                 {grants}",
                api.url()
            );
            Project::new(&config).file("api.yaml", DESCRIPTION)
        });
        Self { hosts, api, database, cluster }
    }

    /// One agent, on each host.
    pub fn views(&self) -> [View<'_>; 2] {
        self.hosts.each_ref().map(|host| host.mount_as("bot"))
    }

    #[track_caller]
    pub fn verify_history(&self) {
        self.hosts[1].ctxfs("history verify").ok();
    }

    /// For [`super::space::together`], whose lines meet in the first host's folder.
    pub fn meeting_views(&self) -> [View<'_>; 2] {
        let ready = self.hosts.each_ref().map(|host| host.path("ready"));
        std::os::unix::fs::symlink(&ready[0], &ready[1]).unwrap();
        self.views()
    }
}
