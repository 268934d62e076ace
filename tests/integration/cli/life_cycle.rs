//! Stopping, crashing and mounting again.

use rustix::process::Signal;

use crate::support::{Project, eventually, system};

#[test]
fn stop_ends_every_view_and_the_daemon_and_keeps_the_files() {
    let project = Project::new("[agents.triage]");
    project.mount().sh("echo tea > memory/facts/user.md; echo draft > pad/plan").ok();
    project.mount_as("triage");
    let daemon = project.daemon();

    project.ctxfs("stop").ok();
    assert!(!system::is_running(daemon));
    assert!(project.mounts().is_empty());
    project.mount().sh("cat memory/facts/user.md pad/plan").prints("tea\ndraft\n");
}

#[test]
fn after_a_crash_mount_clears_the_dead_mount_and_nothing_is_lost() {
    let project = Project::new("");
    project
        .mount()
        .sh("echo tea > memory/facts/user.md; echo new > memory/a; mv memory/a memory/b")
        .ok();
    system::end(project.daemon(), Signal::KILL);
    eventually("the mount is dead", || project.sh("stat -f context").code == 1);
    project.sh("cat context/memory/b").exits(1).stderr_has("not connected");
    assert_eq!(project.mounts(), [project.path("context")]);

    let context = project.mount();
    context.sh("cat memory/facts/user.md memory/b").prints("tea\nnew\n");
    context.sh("cat history/operator/*.jsonl").ok().stdout_has("memory/facts/user.md");
    assert_eq!(project.mounts(), [project.path("context")]);
}

#[test]
fn sigterm_unmounts_even_a_view_in_use() {
    let project = Project::new("");
    let _user = project.mount().spawn(r#"exec 3< README.md; touch "$PROJECT/ready"; sleep 120"#);
    eventually("the view is in use", || project.path("ready").exists());
    system::end(project.daemon(), Signal::TERM);
    assert!(project.mounts().is_empty());
    project.sh("ls -A context").prints("");
}

#[test]
fn unmount_ends_one_view_and_leaves_the_others() {
    let project = Project::new("[agents.triage]");
    let context = project.mount();
    project.mount_as("triage");
    project.ctxfs("unmount triage").ok();
    assert_eq!(project.mounts(), [project.path("context")]);
    context.sh("echo still here > pad/note; cat pad/note").prints("still here\n");
}

#[test]
fn stop_clears_the_mounts_that_a_crash_left() {
    let project = Project::new("[agents.triage]");
    project.mount();
    project.mount_as("triage");
    system::end(project.daemon(), Signal::KILL);
    project.ctxfs("stop").ok();
    assert!(project.mounts().is_empty());
}

#[test]
fn stop_in_a_folder_without_a_config_says_so() {
    Project::new("").ctxfs("--config elsewhere.toml stop").exits(1).stderr_has("elsewhere.toml");
}

#[test]
fn a_view_that_was_detached_while_in_use_can_be_mounted_again() {
    let project = Project::new("");
    project.mount();
    project.sh("exec 3< context/README.md; fusermount3 -uz context; ctxfs mount context; ls context/pad").ok();
}

#[test]
fn a_foreground_mount_and_its_view_end_together() {
    let project = Project::new("");
    project.mount_with("", "other");
    let mounted =
        "ctxfs mount --foreground context & until [ -e context/pad ]; do sleep 0.02; done";
    project
        .sh(&format!("{mounted}; exec 3< context/README.md; ctxfs unmount context; wait $!"))
        .ok();
    project.sh(&format!("{mounted}; kill $!")).ok();
    eventually("the view ends", || project.mounts() == [project.path("other")]);
}
