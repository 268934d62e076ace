//! A view that waits for the store holds up no other, and misses nothing that happens meanwhile.

use std::time::Duration;
use std::{fs, thread};

use rusqlite::Connection;

use crate::support::errno::ENOENT;
use crate::support::{Output, Project, eventually};

/// Well under the ten seconds for which a write waits for the lock.
const AT_ONCE: Duration = Duration::from_secs(3);
/// For a command that has made its mount point to reach the daemon.
const ARRIVAL: Duration = Duration::from_millis(500);

const CONFIG: &str = r#"
[knowledge.docs]
dir = "docs"

[agents."worker-*"]
read = ["knowledge"]
"#;

/// Its store is SQLite, also in the pass on PostgreSQL.
fn project() -> Project {
    Project::new("").file("ctxfs.toml", CONFIG).file("docs/plan.md", "tea\n")
}

/// No write gets through until this is dropped.
fn lock_store(project: &Project) -> Connection {
    let store = Connection::open(project.path("data/store.db")).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    store
}

/// An agent's first view has to make its spaces, and so waits for the store.
fn mount_line(agent: &str, point: &str) -> String {
    format!("ctxfs mount --agent {agent} {point}")
}

fn await_arrival(project: &Project, points: &[impl AsRef<str>]) {
    let is_made = |point: &str| project.path(point).exists();
    eventually("every mount has begun", || points.iter().all(|point| is_made(point.as_ref())));
    thread::sleep(ARRIVAL);
}

#[test]
fn views_that_wait_for_the_store_hold_up_no_other_agent() {
    let project = project();
    let bystander = project.mount_as("worker-bystander");
    let leaving = project.mount_as("worker-leaving");
    let lock = lock_store(&project);

    // Its end has to record this read.
    leaving.sh("cat knowledge/docs/plan.md").prints("tea\n");
    let unmount = project.spawn("ctxfs unmount worker-leaving");
    eventually("the view is detached", || project.mounts().len() == 1);
    let cores = thread::available_parallelism().unwrap().get();
    let agents: Vec<_> = (0..cores + 2).map(|number| format!("worker-{number}")).collect();
    let mut mounts: Vec<_> = agents.iter().map(|it| project.spawn(&mount_line(it, it))).collect();
    await_arrival(&project, &agents);

    let through_mount = bystander.spawn("tools/ctx/search --help");
    through_mount.wait_at_most(AT_ONCE).ok().stdout_has("search");
    project.spawn("ctxfs status").wait_at_most(AT_ONCE).ok().stdout_has("worker-bystander");
    let direct = project.spawn("ctxfs call --agent worker-bystander tools/ctx/search --help");
    direct.wait_at_most(AT_ONCE).ok().stdout_has("search");
    assert!(mounts.iter_mut().all(|mount| mount.is_running()));

    drop(lock);
    unmount.wait().ok();
    mounts.into_iter().for_each(|mount| _ = mount.wait().ok());
    assert_eq!(project.mounts().len(), agents.len() + 1);
}

#[test]
fn a_grant_that_is_revoked_while_a_view_waits_is_not_in_that_view() {
    let project = project();
    let early = project.mount_as("worker-early");
    let lock = lock_store(&project);
    let mount = project.spawn(&mount_line("worker-late", "late"));
    await_arrival(&project, &["late"]);

    fs::write(project.path("ctxfs.toml"), CONFIG.replace(r#"["knowledge"]"#, "[]")).unwrap();
    let reload = project.spawn("ctxfs reload");
    eventually("the grant is revoked", || early.sh("ls knowledge/docs").stderr.contains(ENOENT));

    drop(lock);
    mount.wait().ok();
    project.sh("ls late/knowledge").prints("");
    reload.wait().ok();
}

#[test]
fn of_several_agents_that_race_for_one_point_one_gets_it() {
    let project = project();
    project.mount();
    let lock = lock_store(&project);
    let mount = |number| project.spawn(&mount_line(&format!("worker-{number}"), "shared"));
    let mounts: Vec<_> = (0..4).map(mount).collect();
    await_arrival(&project, &["shared"]);

    drop(lock);
    let mut outputs: Vec<_> = mounts.into_iter().map(|mount| mount.wait()).collect();
    outputs.sort_by_key(|output| output.code);
    outputs[0].ok();
    outputs[1..].iter().for_each(|output| _ = output.exits(1).stderr_has("already holds a view"));
    assert_eq!(project.mounts(), [project.path("context"), project.path("shared")]);
}

#[test]
fn a_mount_that_a_stop_overtakes_leaves_nothing_mounted() {
    let project = project();
    let context = project.mount();
    let lock = lock_store(&project);
    let mount = project.spawn(&mount_line("worker-late", "late"));
    await_arrival(&project, &["late"]);

    // The daemon cannot leave before it has recorded this read.
    context.sh("cat knowledge/docs/plan.md").prints("tea\n");
    let stop = project.spawn("ctxfs stop");
    eventually("the daemon is stopping", || project.mounts().is_empty());

    drop(lock);
    stop.wait().ok();
    assert_was_stopped(&project, &mount.wait());
}

#[test]
fn a_command_that_waits_for_a_source_does_not_outlast_a_stop() {
    let project = Project::new(
        "[tools.slow]
mcp = ['sh', '-c', 'touch started; sleep 20']",
    );
    let mount = project.spawn("ctxfs mount context");
    eventually("the source is loading", || project.path("started").exists());
    project.ctxfs("stop").ok();
    assert_was_stopped(&project, &mount.wait());
}

#[track_caller]
fn assert_was_stopped(project: &Project, mount: &Output) {
    // Which it says depends on whether the daemon lived to reply.
    let words = ["the daemon is stopping", "the daemon ended without an answer"];
    assert!(words.iter().any(|it| mount.exits(1).stderr.contains(it)), "{}", mount.stderr);
    assert!(project.mounts().is_empty());
}
