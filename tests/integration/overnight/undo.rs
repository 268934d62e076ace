//! `ctxfs undo`

use serde_json::{Value, json};

use crate::support::fleet::{ADD, Fleet};
use crate::support::history::records_of_kind;
use crate::support::shop;
use crate::support::space::SPACE;
use crate::support::{Output, Project, View, eventually};

const AGENTS: &str = "agents.ada.write = ['memory/shared/team']\n\
                      agents.bob.write = ['memory/shared/team']\n";
/// Every name in memory but the episodes, with its type, mode, target and content.
const LIST: &str = "find memory -path memory/episodes -prune -o -printf '%p %y %m %l\\n' \
                    -type f -exec sha256sum {} + | sort";

fn project(more: &str) -> Project {
    Project::new(&format!("{AGENTS}{more}"))
}

/// Gives the run's name.
#[track_caller]
fn run_as(project: &Project, agent: &str, script: &str) -> String {
    std::fs::write(project.path("agent.sh"), script).unwrap();
    project.ctxfs(&format!(r#"run --agent {agent} -- bash -ec "$(cat agent.sh)""#)).ok();
    records_of_kind(project, "run").pop().unwrap()["run"].as_str().unwrap().to_owned()
}

#[track_caller]
fn run(project: &Project, script: &str) -> String {
    run_as(project, "ada", script)
}

#[track_caller]
fn undo(project: &Project, arguments: &str) -> Output {
    project.ctxfs(&format!("undo {arguments}"))
}

#[track_caller]
fn listing(view: &View) -> String {
    view.sh(LIST).ok().stdout.clone()
}

/// The report's entry for a path, after a dry run.
#[track_caller]
fn previewed(project: &Project, run: &str, path: &str) -> Value {
    let report: Value =
        undo(project, &format!("{run} --dry-run --format json")).stdout.parse().unwrap();
    let files = report["files"].as_array().unwrap();
    files.iter().find(|it| it["path"] == path).unwrap_or_else(|| panic!("{path}: {report}")).clone()
}

#[test]
fn every_kind_of_change_is_taken_back_and_only_once() {
    let project = project("");
    let ada = project.mount_as("ada");
    let make = "mkdir -p dir/sub gone/deep one two; mkdir -m 750 private
        for name in edit append delete move over onto mode sed again swap was-file linked \\
            dir/a dir/sub/b gone/deep/c one/x two/y $'odd\\xff'; do echo \"old $name\" > $name; done
        seq 100000 > big; ln linked twin; ln -s edit link; ln -s edit relink";
    ada.sh(&format!("for top in memory {SPACE}; do (cd $top; {make}); done")).ok();
    let before = listing(&ada);
    let change = "echo new > edit; echo more >> append; rm delete link $'odd\\xff'
        mv move moved; mv moved moved-on; mv over onto; chmod 755 mode; chmod 700 private
        sed -i s/old/new/ sed; rm again; echo new > again; echo new > twin
        mv dir renamed; echo more >> renamed/a; rm renamed/sub/b; mv renamed twice; mkdir dir
        rm -r gone was-file; mkdir -p was-file/in made/deep; echo new > made/deep/file
        mv one three; mv two one; mv three two; mv swap swap.bak; echo new > swap
        ln -s big new-link; ln -sf big relink; ln big big-twin
        printf x | dd of=big bs=1 seek=200000 conv=notrunc status=none
        echo brief > brief; rm brief; echo new > tmp1; mv tmp1 fresh";
    let name = run(&project, &format!(
        "for top in memory {SPACE}; do (cd $top; {change}); done
         tools/ctx/remember 'Ada prefers tea'; rmdir memory/procedures; mv memory/append {SPACE}/far"
    ));
    let after = listing(&ada);
    assert_ne!(after, before);

    undo(&project, &format!("{name} --dry-run")).ok();
    assert_eq!(listing(&ada), after);
    undo(&project, &name).ok().never_mentions("episodes").never_mentions("brief");
    assert_eq!(listing(&ada), before);
    ada.sh("ls memory/episodes").ok().stdout_has(&name);
    ada.sh(&format!("cat {SPACE}/link; stat -c %h memory/twin")).prints("old edit\n2\n");
    ada.sh("cat memory/.versions/edit/{1,2,3}").prints("old edit\nnew\nold edit\n");

    undo(&project, &name).ok().stdout_has("already");
    assert_eq!(listing(&ada), before);
    ada.sh("ls memory/.versions/edit").prints("1\n2\n3\n");
    assert_eq!(records_of_kind(&project, "undo").len(), 2);
    project.ctxfs("history verify").ok();
}

#[test]
fn a_dry_run_shows_the_difference_as_text() {
    let project = project("");
    let ada = project.mount_as("ada");
    ada.sh("cd memory; printf 'one\\ntwo\\n' > plan; echo x | tee old script").ok();
    let name = run(
        &project,
        r"cd memory; printf 'one\n\e[2Jthree\n' > plan; mv old new; chmod 700 script
          printf '\0\1' > $'bin\nary'; seq 30000 > long",
    );
    let output = undo(&project, "last --dry-run");
    output
        .ok()
        .stdout_has("+two\n")
        .stdout_has("-\\u{1b}[2Jthree\n")
        .stdout_has("memory/bin\\nary");
    output.never_mentions("\x1b").stdout_has("renamed from memory/old").stdout_has("0644");
    assert!(output.stdout.len() < 40_000, "{}", output.stdout.len());
    let plan = previewed(&project, &name, "memory/plan");
    assert_eq!((&plan["change"], &plan["verdict"]), (&json!("edited"), &json!("undone")));
    assert_eq!(plan["diff"]["text"], "@@ -1,2 +1,2 @@\n one\n-two\n+\x1b[2Jthree\n");
    assert!(previewed(&project, &name, "memory/long")["diff"]["omitted"].is_string());
    assert_eq!(records_of_kind(&project, "undo"), Vec::<Value>::new());
}

#[test]
fn what_another_changed_is_named_and_left_unless_forced() {
    let project = project("");
    let bob = project.mount_elsewhere_as("bob");
    let in_space = |line: &str| bob.sh(&format!("cd {SPACE}; {line}"));
    in_space("mkdir box; for name in edited deleted moved plain theirs box/in; do echo old > $name; done").ok();
    let name = run(
        &project,
        &format!(
            "cd {SPACE}; echo ada | tee edited deleted plain; mv moved away; rm box/in; mkdir made"
        ),
    );
    in_space("echo bob | tee edited moved made/own; rm deleted theirs; rmdir box").ok();

    undo(&project, &format!("{name} --dry-run")).exits(1);
    for (path, is_deletion) in [("edited", false), ("deleted", true), ("box/in", true)] {
        let other = &previewed(&project, &name, &format!("{SPACE}/{path}"))["changed_by"];
        assert_eq!((&other["agent"], &other["deleted"]), (&json!("bob"), &json!(is_deletion)));
    }
    undo(&project, &name).exits(1).stdout_has("bob").stderr_has("--force").never_mentions("theirs");
    let shows = |expected: &str| {
        eventually(expected, || in_space("grep -r . . | sort | xargs").stdout.trim() == expected);
    };
    shows("./away:old ./edited:bob ./made/own:bob ./moved:bob ./plain:old");
    // The folder that holds another's file stays even so.
    undo(&project, &format!("{name} --force")).exits(1).stdout_has("made");
    shows("./box/in:old ./deleted:old ./edited:old ./made/own:bob ./moved:old ./plain:old");
    in_space("rm made/own").ok();
    undo(&project, &name).ok();
    eventually("the folder has gone", || in_space("test -e made").code == 1);
}

#[test]
fn a_live_run_is_refused_and_a_change_between_its_saves_is_kept() {
    let project = project("");
    let bob = project.mount_as("bob");
    let in_space = |line: &str| bob.sh(&format!("cd {SPACE}; {line}"));
    in_space("mkdir dir; echo old | tee log dir/kept dir/dropped").ok();
    let running = project.spawn(&format!(
        "ctxfs run --agent ada -- bash -ec 'cd {SPACE}; echo ada >> log; touch ready
         until [ -e go ]; do sleep 0.05; done; echo ada >> log; mv dir moved'"
    ));
    in_space("await test -e ready").ok();
    undo(&project, "last").exits(1).stderr_has("ctxfs kill");
    undo(&project, "last --dry-run").ok().stdout_has("-ada");
    in_space("echo bob >> log; rm dir/dropped; touch go").ok();
    running.wait().ok();

    undo(&project, "last").exits(1).stdout_has("between");
    in_space("cat log; ls . dir").prints("old\nada\nbob\nada\n.:\ndir\ngo\nlog\n\ndir:\nkept\n");
    undo(&project, "last --force").ok();
    in_space("cat log").prints("old\n");
}

#[test]
fn runs_are_undone_one_after_another_from_the_newest() {
    let project = project("");
    let ada = project.mount_as("ada");
    ada.sh("echo 0 > memory/count").ok();
    let first = run(&project, "echo 1 > memory/count");
    let second = run(&project, "echo 2 > memory/count; chmod 600 memory/count");
    undo(&project, &first).exits(1).stdout_has(&second);
    undo(&project, &second).ok();
    undo(&project, &first).ok();
    ada.sh("cat memory/count; stat -c %a memory/count").prints("0\n644\n");
    undo(&project, &run(&project, "touch memory/count; echo x > pad/x")).ok().stdout_has("nothing");
    undo(&project, "no-such-run").exits(1).stderr_has("no-such-run");
}

#[test]
fn another_agent_that_writes_meanwhile_loses_nothing() {
    let project = project("");
    let bob = project.mount_elsewhere_as("bob");
    bob.sh(&format!("cd {SPACE}; for n in {{1..60}}; do echo old > $n; done")).ok();
    let name = run(&project, &format!("cd {SPACE}; for n in {{1..60}}; do echo ada > $n; done"));
    let writing = bob.spawn(&format!(
        r#"cd {SPACE}; n=0
        until [ -e "$PROJECT/stop" ]; do
            n=$((n + 1)); echo $n >> own; touch "$PROJECT/writing"
            if ((n <= 60)); then echo bob >> $n; sleep 0.01; fi
        done
        seq $n | cmp - own; echo $n"#
    ));
    let output = project.sh(&format!("await test -e writing; ctxfs undo {name} --format json"));
    project.sh("touch stop").ok();
    let written: u32 = writing.wait().ok().stdout.trim().parse().unwrap();
    let report: Value = output.exits(1).stdout.parse().unwrap();
    let files = report["files"].as_array().unwrap();
    assert_eq!(files.len(), 60);
    let context = project.mount();
    for file in files {
        let path = file["path"].as_str().unwrap();
        let number: u32 = path.rsplit('/').next().unwrap().parse().unwrap();
        let first = if file["verdict"] == "undone" { "old\n" } else { "ada\n" };
        let expected = first.to_owned() + if number <= written { "bob\n" } else { "" };
        context.sh(&format!("cat {path}")).prints(&expected);
    }
}

#[test]
fn a_space_without_room_leaves_every_space_as_it_was() {
    let project = project("spaces.team.quota = '1MB'");
    let ada = project.mount_as("ada");
    ada.sh(&format!("echo old > memory/own; head -c 600K /dev/urandom > {SPACE}/big")).ok();
    let name = run(&project, &format!("echo new > memory/own; rm {SPACE}/big"));
    ada.sh(&format!("head -c 600K /dev/urandom > {SPACE}/other")).ok();
    let before = listing(&ada);
    undo(&project, &name).exits(1).stderr_has("quota").stderr_has("nothing was undone");
    assert_eq!(listing(&ada), before);
    assert_eq!(records_of_kind(&project, "undo"), Vec::<Value>::new());
    ada.sh(&format!("rm {SPACE}/other")).ok();
    undo(&project, &name).ok();
    ada.sh(&format!("cat memory/own; wc -c < {SPACE}/big")).prints("old\n614400\n");
}

#[test]
fn what_has_expired_or_was_purged_is_named_and_never_guessed() {
    let project = project("versions.max_count = 2");
    let ada = project.mount_as("ada");
    ada.sh("cd memory; mkdir dir; echo old | tee busy replaced secret plain dir/moved").ok();
    let name = run(
        &project,
        "cd memory; echo new | tee secret plain; mv dir far; mkdir dir
         for n in 1 2 3; do
             echo $n | tee busy made dir/moved; echo $n > tmp; mv tmp replaced
         done; echo swap > .plain.swp",
    );
    project.ctxfs("purge --agent ada memory/secret").ok();
    for (path, verdict) in [
        ("busy", "lost"),
        ("replaced", "lost"),
        ("secret", "lost"),
        ("far/moved", "old_name_stuck"),
        (".plain.swp", "unversioned"),
        ("made", "undone"),
    ] {
        assert_eq!(
            previewed(&project, &name, &format!("memory/{path}"))["verdict"],
            verdict,
            "{path}"
        );
    }
    undo(&project, &format!("{name} --force")).exits(1).stdout_has("expired or was purged");
    ada.sh("cd memory; cat busy replaced plain far/moved; test ! -e made -a ! -e secret")
        .prints("3\n3\nold\nold\n");
}

#[test]
fn a_deleted_file_whose_version_was_thinned_or_grew_old_is_named() {
    for retention in ["versions.max_size = '100KB'", "versions.max_age = '1s'"] {
        let project = project(retention);
        let ada = project.mount_as("ada");
        ada.sh("head -c 1M /dev/urandom > memory/big").ok();
        let name = run(&project, "rm memory/big; echo new > memory/made");
        // Age is looked at when a daemon starts.
        project.sh("sleep 1.1; ctxfs stop").ok();
        eventually("the version has gone", || {
            previewed(&project, &name, "memory/big")["verdict"] == "lost"
        });
        undo(&project, &name).exits(1).stdout_has("memory/big");
        project.ctxfs("ls --agent ada memory").ok().never_mentions("big").never_mentions("made");
    }
}

#[test]
fn another_host_undoes_a_run_and_lists_its_outside_calls() {
    let fleet = Fleet::new("");
    let [here, _there] = fleet.views();
    here.sh(&format!("echo old | tee memory/own {SPACE}/plan")).ok();
    let before = listing(&here);
    let script = format!("{ADD}; echo; echo new > memory/own; mv {SPACE}/plan {SPACE}/moved");
    let name = run_as(&fleet.hosts[0], "bot", &script);
    let output = undo(&fleet.hosts[1], &name);
    assert!(output.ok().stdout.lines().last().unwrap().contains(ADD), "{output}");
    eventually("the first host sees it", || here.sh(LIST).stdout == before);
    fleet.api.assert_received(&["POST /notes"]);
    fleet.verify_history();
}

#[test]
fn a_file_that_another_has_moved_is_named_and_the_run_is_only_partly_undone() {
    let (_api, project) = shop::shop("");
    shop::run(&project, "", "echo poison > memory/shared/team/p; echo x > memory/own").ok();
    let bad = shop::last_name(&project);
    shop::run(&project, "", "cd memory/shared/team; mv p q; mv q r").ok();
    project
        .ctxfs(&format!("undo {bad}"))
        .exits(1)
        .stdout_has("bot moved it to memory/shared/team/r");
    project.ctxfs("runs").ok().stdout_has("done, partly undone");
}

#[test]
fn it_says_that_it_leaves_the_workspace() {
    let project = crate::support::Project::new("").file("site/prices", "good");
    project
        .ctxfs("run --workspace site -- bash -c 'echo bad > prices; echo x > /context/memory/x'")
        .ok();
    project
        .ctxfs("undo last")
        .ok()
        .stdout_has("does not cover its workspace, where it changed 1 file");
}
