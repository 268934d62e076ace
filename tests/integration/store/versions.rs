//! `versions`, `memory/.versions`, `restore` and retention.

use crate::support::errno::refusal_of;
use crate::support::{Project, eventually};

const NOW: &str = "date -u +%FT%T.%NZ";
const SHARING: &str = "agents.ann.write = ['memory/shared/team']
                       agents.bob.write = ['memory/shared/team']
                       agents.reader.read = ['memory/shared/team', 'memory/agents/ann']
                       agents.reader.hide = ['**/*.env']
                       agents.deep.read = ['memory/shared/team/*/*']
                       agents.outsider.read = []";

#[test]
fn each_save_is_one_version_however_it_is_made() {
    let project = Project::new("");
    let context = project.mount();
    context
        .sh(r#"cd memory; echo 1 > f
            { /bin/echo 2; /bin/echo 2; } > f
            sed -i '1d; s/2/3/' f
            vim -u NONE -N -i NONE -es -c 'set writebackup backupcopy=no' -c s/3/4/ -c wq f
            vim -u NONE -N -i NONE -es -c 'set writebackup backupcopy=yes' -c s/4/5/ -c wq f
            echo 6 > "$PROJECT/f"; rsync -I "$PROJECT/f" f
            python3 -c 'import os, tempfile
fd, name = tempfile.mkstemp(dir="."); os.write(fd, b"7\n"); os.close(fd); os.replace(name, "f")'
            echo 8 > f.lock; mv f.lock f
            { echo 9; echo 9; } >> f
            for name in .f.swp f~ 4913 '.#f' '#f#'; do echo x > "$name"; done
            for n in .versions/f/*; do paste -s -d '' "$n"; done; ls -A .versions"#)
        .prints("1\n22\n3\n4\n5\n6\n7\n8\n899\nf\n");
    let listed = context.sh("tools/ctx/versions memory/f --format json").json();
    assert_eq!((&listed[8]["version"], &listed[8]["size"]), (&9.into(), &6.into()));
    assert_eq!(listed[0]["ended"], listed[1]["time"]);
    context
        .sh(r#"jq 'select(.path == "memory/f") | .version // empty' history/operator/* | uniq | xargs"#)
        .prints("1 2 3 4 5 6 7 8 9\n");
    context.sh("ls -A memory").ok().never_mentions(".versions");
    for change in ["echo x > f/1", "rm -f f/1", "mkdir g", "mv f/1 f/0", "ln f/1 ../g"] {
        context
            .sh(&format!("cd memory/.versions; {change}"))
            .exits(1)
            .stderr_has(refusal_of(change));
    }
}

#[test]
fn a_file_comes_back_as_a_new_version_after_a_sweep_and_a_restart() {
    let project = Project::new("");
    project
        .mount()
        .sh(r#"seq 50000 > "$PROJECT/big"; cp "$PROJECT/big" memory/f; echo more >> memory/f
               echo short > memory/f; rm memory/f; echo x > memory/other"#)
        .ok();
    // A purge sweeps the whole store before it returns.
    project.ctxfs("purge memory/other").ok();
    project.ctxfs("stop").ok();
    let context = project.mount();
    context.sh("tools/ctx/versions memory/f").stdout_has("memory/f  (gone since 20");
    context.sh("tools/ctx/restore memory/f --version 1").prints("memory/f: now version 4\n");
    context
        .sh(r#"cmp memory/f "$PROJECT/big"; truncate -s +5 memory/f; exits 1 grep -q more memory/f"#)
        .ok();
    context
        .sh(r#"at=$(tools/ctx/versions memory/f --format json | jq -r '.[2].time')
               tools/ctx/restore "$PWD/memory/f" --at "$at"; cat memory/f"#)
        .prints("memory/f: now version 6\nshort\n");
}

#[test]
fn a_deleted_or_renamed_folder_comes_back_whole() {
    let project = Project::new("");
    let context = project.mount();
    let describe = "find memory/d -printf '%p %y %m %l\\n' | sort; grep -r . memory/d | sort";
    context
        .sh("mkdir -p memory/d/{empty,sub}; cd memory/d; echo a > a; echo b > sub/$'\\xff'
             ln -s a link; chmod 750 a; chmod 700 sub")
        .ok();
    let before = context.sh(describe);
    before.ok().stdout_has("memory/d/a:a");
    let then = context.sh(NOW);
    let restore = format!("tools/ctx/restore memory/d --at {}", then.ok().stdout.trim());
    for harm in
        ["rm -r memory/d", "mv memory/d memory/e", "cd memory/d; mv a ../moved; ln -sf b link"]
    {
        context.sh(harm).ok();
        context.sh(&restore).ok();
        context.sh(describe).prints(&before.stdout);
    }
    context.sh("cat memory/.versions/e/a/1 memory/.versions/d/link/1").prints("a\na");
    context.sh(&format!("echo new > memory/d/new; {restore}; test -e memory/d/new")).ok();
    context
        .sh(&format!("rm memory/d/a; mkdir memory/d/a; {restore}"))
        .exits(2)
        .stderr_has("--exact");
    context.sh(&format!("{restore} --exact")).ok().stdout_has("memory/d/new: deleted");
    eventually("the folder is as it was", || context.sh(describe).stdout == before.stdout);
}

#[test]
fn bad_requests_say_what_to_do() {
    let project = Project::new("");
    let context = project.mount();
    context.sh("mkdir memory/d; echo a > memory/d/f").ok();
    for (arguments, code, advice) in [
        ("memory/d/f", 2, "--version N or --at TIME"),
        ("memory/d/f --at noon", 2, "not a time"),
        ("memory/d/f --at 3d", 1, "no version from that time"),
        ("memory/d/f --version 7", 1, "no version 7"),
        ("memory/d --version 1", 2, "give --at"),
        ("memory/none --version 1", 1, "has no versions"),
        ("pad/f --version 1", 2, "memory/notes.md"),
        ("memory/d/../d/f --version 1", 2, "plain path"),
    ] {
        context.sh(&format!("tools/ctx/restore {arguments}")).exits(code).stderr_has(advice);
    }
}

#[test]
fn two_agents_overwriting_one_file_both_leave_versions() {
    let project = Project::new(SHARING);
    let ann = project.mount_as("ann");
    let _bob = project.mount_as("bob");
    ann.sh("f=memory/shared/team/plan; exec 3> $f 4> ../bob/$f
            echo by ann >&3; echo from bob >&4; exec 3>&- 4>&-
            tools/ctx/versions $f --format json | jq -r '.[].agent'
            cat memory/.versions/shared/team/plan/* ../bob/$f")
        .prints("ann\nbob\nby ann\nfrom bob\nfrom bob\n");
}

#[test]
fn versions_reach_no_further_than_the_view() {
    let project = Project::new(SHARING);
    project
        .mount_as("ann")
        .sh("cd memory; echo own > note; cd shared/team; echo old > plan; echo new > plan; echo k > a.env")
        .ok();
    let reader = project.mount_as("reader");
    reader.sh("cd memory/.versions; cat shared/team/plan/1 agents/ann/note/1").prints("old\nown\n");
    reader
        .sh("find memory/.versions; tools/ctx/versions memory/shared/team")
        .ok()
        .never_mentions("env");
    reader.sh("tools/ctx/restore memory/shared/team/plan --version 1").exits(3);
    for (view, name) in [
        (reader, "a.env"),
        (project.mount_as("deep"), "plan"),
        (project.mount_as("outsider"), "plan"),
    ] {
        view.sh(&format!("cat memory/.versions/shared/team/{name}/1"))
            .exits(1)
            .stderr_has("No such file");
        view.sh("find memory/.versions").ok().never_mentions(name);
        for action in ["versions", "restore --version 1"] {
            view.sh(&format!("tools/ctx/{action} memory/shared/team/{name}"))
                .exits(1)
                .stderr_has("has no versions");
        }
    }
}

#[test]
fn appends_cost_in_proportion_to_their_bytes() {
    let project = Project::new("");
    let context = project.mount();
    for _ in 0..10 {
        context.sh("for n in {1..1000}; do printf '%099d\\n' $n >> memory/log; done").ok();
    }
    context
        .sh("wc -c < memory/.versions/log/5000; ls memory/.versions/log | wc -l")
        .prints("500000\n10000\n");
    project.ctxfs("stop").ok();
    // The pages in use, wherever the log has got to.
    let size = project.sh(r#"python3 -c 'import sqlite3
print(*sqlite3.connect("data/store.db").execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone())'"#).json();
    println!("10,000 appends of 100 bytes: {size} bytes");
    assert!(size.as_u64().unwrap() < 10_000 * 1000, "{size} bytes");
}

#[test]
fn retention_removes_old_versions_but_never_the_present_one() {
    let project = Project::new("");
    let context = project.mount();
    context
        .sh("for n in 1 2 3 4; do echo $n > memory/f; done; echo x > memory/gone; rm memory/gone")
        .ok();
    let left = || context.sh("cat memory/.versions/*/*").stdout;
    project.sh("echo 'versions.max_count = 2' >> ctxfs.toml; ctxfs mount second").ok();
    eventually("two versions are left", || left() == "3\n4\nx\n");
    project.sh("sed -i 's/max_count = 2/max_age = \"1s\"/' ctxfs.toml; ctxfs mount third").ok();
    eventually("one version is left", || left() == "4\n");
    project
        .sh("echo 'versions.max_count = 0' > ctxfs.toml; ctxfs check")
        .exits(1)
        .mentions("above zero");
}

#[test]
fn real_saves_are_not_folded_away() {
    let project = Project::new(SHARING);
    let ann = project.mount_as("ann");
    let _bob = project.mount_as("bob");
    ann.sh("cd memory; echo 1 > log.1; echo 2 > log.1; mv log.1 log; cat .versions/log.1/*")
        .prints("1\n2\n");
    ann.sh("f=memory/shared/team/f; touch $f; echo x >> ../bob/$f
            tools/ctx/versions $f --format json | jq -r '.[].agent'")
        .prints("ann\nbob\n");
}

#[test]
fn restore_leaves_hard_links_and_the_standard_folders_alone() {
    let project = Project::new("");
    let context = project.mount();
    context
        .sh(&format!(
            "cd memory; echo 1 > a; echo 2 > b; rm a; ln b a
             ../tools/ctx/restore memory/a --version 1 >&2
             ../tools/ctx/restore memory --at \"$({NOW})\" --exact >&2
             cat a b; ls -d facts procedures"
        ))
        .prints("1\n2\nfacts\nprocedures\n");
}

#[test]
fn restore_refuses_a_time_that_retention_has_passed_even_once_that_is_longer() {
    for retention in ["max_age = '1s'", "max_count = 1"] {
        let project = Project::new(&format!("[versions]\n{retention}"));
        let story = "mkdir memory/p; cd memory/p; echo a1 > a; echo b1 > b; date +%FT%T.%N%:z > $PROJECT/then; echo a2 > a";
        let context = project.mount();
        context.sh(story).ok();
        project.sh("echo >> ctxfs.toml; ctxfs reload").ok();
        crate::support::eventually("it expires", || {
            context.sh("ls memory/.versions/p/a").stdout == "2\n"
        });
        let restore = "tools/ctx/restore memory/p --at $(cat $PROJECT/then) --exact";
        context.sh(restore).exits(1).stderr_has("may have expired");
        project.sh("sed -i /^max_/d ctxfs.toml; ctxfs reload").ok();
        context.sh(restore).exits(1).stderr_has("may have expired");
        context.sh("cat memory/p/*").prints("a2\nb1\n");
    }
}

#[test]
fn a_dry_run_of_restore_lists_what_it_would_do() {
    let project = Project::new("");
    let context = project.mount();
    let line = "mkdir memory/p; echo 1 | tee memory/p/{a,same} > /dev/null; then=$(date +%FT%T.%N%:z); echo 2 > memory/p/a; touch memory/p/new
                tools/ctx/restore memory/p --at $then --exact --dry-run | grep ^would; cat memory/p/*";
    context.sh(line).prints("would delete memory/p/new\nwould write memory/p/a\n2\n1\n");
    project.ctxfs("history --kind restore").ok().no_stdout();
}
