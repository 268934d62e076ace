//! `run --review`, `diff`, `apply` and `discard`. Each project's workspace is `ws`.

use serde_json::Value;

use crate::support::users::{can_test_as_root, run_as_each_user};
use crate::support::{Output, Project};

/// `agent LINE` runs a line under review. `meanwhile AGENTS HOSTS` runs the host's line after the
/// agent's, but within its run. `state DIR` prints all that `apply` carries over.
const PRELUDE: &str = r#"
    umask 022
    agent() { ctxfs run --agent a --workspace ws --review -- bash -ec "$1"; }
    meanwhile() {
        rm -f said
        { await grep -sq ready said; eval "$2" >&3; echo; } 3>&2 | agent "$1; echo ready; read" > said
    }
    state() { (cd "$1"; find . -printf '%p %y %m %U %l\n' | sort; find . -type f -exec cksum {} + | sort); }
    nothing_is_held() { test -z "$(ls -A data/reviews/a)"; }
    mkdir -p ws/src/deep ws/old outside
    echo one > ws/a; echo two > ws/b; echo three > ws/src/c; echo four > ws/src/deep/d
    echo five > ws/old/e; echo mine > outside/c
"#;

fn project() -> Project {
    Project::new("[agents.a]\n")
}

#[track_caller]
fn run(script: &str) -> Vec<Output> {
    run_as_each_user(project, &format!("{PRELUDE}\n{script}"))
}

#[track_caller]
fn records_of_kind(project: &Project, kind: &str) -> Vec<Value> {
    let export = project.ctxfs("history export");
    let records = export.ok().stdout.lines().map(|line| line.parse::<Value>().unwrap());
    records.filter(|record| record["kind"] == kind).collect()
}

#[test]
fn every_kind_of_change_is_held_shown_and_applied() {
    let script = r#"
        mkdir -p ws/to-file/in ws/again/in ws/to-link; echo x > ws/to-file/in/x; echo y > ws/again/in/y
        echo k > ws/again/kept; echo z > ws/to-folder; echo s > ws/tool; ln -s a ws/link; echo t > ws/touched
        work='echo more >> a; mv b renamed; rm -r old; mv src lib; chmod 755 tool; ln -sfn renamed link
              rm -r to-file; echo file > to-file; rm to-folder; mkdir -m 750 to-folder; echo in > to-folder/f
              rm -r again; mkdir -p again/in; echo k > again/kept; rmdir to-link; ln -s lib to-link
              touch touched; : > empty'
        cp -a ws expected; (cd expected; eval "$work")
        before=$(state ws; find ws -printf '%C@\n')
        agent "$work"
        test "$before" = "$(state ws; find ws -printf '%C@\n')"
        ctxfs diff last --names
        ctxfs diff last a
        ctxfs cat --agent a "memory/episodes/$(ls data/reviews/a).md" | grep lib/deep/d >&2
        ctxfs diff last --names > listed; ctxfs apply last > applied
        diff listed <(sed '$d' applied); tail -n 1 applied | sed "s|$PROJECT/||"
        diff <(state expected) <(state ws)
        nothing_is_held
        refused 'holds no changes' ctxfs apply last"#;
    let expected = "\
modified  a
deleted   again/in/y
deleted   b
added     empty
added     lib/
added     lib/c
added     lib/deep/
added     lib/deep/d
modified  link (symlink to a -> symlink to renamed)
deleted   old/
deleted   old/e
added     renamed
deleted   src/
deleted   src/c
deleted   src/deep/
deleted   src/deep/d
modified  to-file (folder -> file)
deleted   to-file/in/
deleted   to-file/in/x
modified  to-folder/ (file -> folder, mode 750)
added     to-folder/f
modified  to-link (folder -> symlink to lib)
modified  tool (mode 644 -> 755)
modified  a

--- a/a
+++ b/a
@@ -1 +1,2 @@
 one
+more
applied 23 changes to ws
";
    for output in run(script) {
        output.prints(expected).stderr_has("23 changes to ").stderr_has("held for review");
    }
}

#[test]
fn paths_choose_what_is_applied_and_the_rest_waits() {
    let script = r#"
        agent 'echo 1 > a; echo 2 > b; mkdir -p new/in; echo 3 > new/in/x; echo 4 > new/y; rm -r old'
        refused 'changed nothing at `typo`' ctxfs apply last a typo
        refused 'changed nothing at' ctxfs apply last ''
        test "$(cat ws/a)" = one
        ctxfs apply last ./a new/in/x "$PROJECT/ws/old/" >&2
        ctxfs apply last a >&2
        cat ws/a ws/b ws/new/in/x; ls ws ws/new | xargs
        ctxfs diff last --names
        ctxfs discard last >&2
        cat ws/b; nothing_is_held"#;
    for output in run(script) {
        output.prints("1\ntwo\n3\nws: a b new src ws/new: in\nmodified  b\nadded     new/y\ntwo\n");
    }
}

#[test]
fn what_the_host_changed_during_or_after_the_run_is_refused() {
    let work = "echo agent > a; sed -i s/two/agent/ b; echo agent > new; rm -r old
                echo agent > src/deep/d; echo agent > fine";
    let hosts = "cp -p ws/a time; echo ONE > ws/a; touch -r time ws/a; rm ws/b; echo host > ws/new
                 echo host > ws/old/late; chmod 600 ws/src/deep/d";
    for start in [format!("meanwhile '{work}' '{hosts}'"), format!("agent '{work}'; {hosts}")] {
        let script = format!(
            "{start}
             ctxfs diff last a | grep '^! conflict' >&2
             exits 1 ctxfs apply last >&2
             (cd ws; grep -r . | sort)
             exits 2 ctxfs apply last --force
             ctxfs apply last --force a b >&2
             cat ws/a ws/b ws/new"
        );
        for output in run(&script) {
            output
                .prints(
                    "a:ONE\nfine:agent\nnew:host\nold/e:five\nold/late:host\nsrc/c:three\n\
                     src/deep/d:four\nagent\nagent\nhost\n",
                )
                .stderr_has("a: not applied: it has changed on the host")
                .stderr_has("b: not applied")
                .stderr_has("new: not applied: it was made on the host")
                .stderr_has("old/e: not applied: it may have been moved to")
                .never_mentions("old/late: not applied: it may have been moved")
                .stderr_has("old: not applied: the host's folder still holds files");
        }
    }
}

#[test]
fn a_folder_that_the_host_swapped_for_an_older_one_is_refused() {
    let script = "meanwhile 'echo agent > src/c' 'mv ws/src gone; mv outside ws/src'
                  refused 'src/c: not applied' ctxfs apply last >&2
                  cat ws/src/c";
    for output in run(script) {
        output.prints("mine\n");
    }
}

#[test]
fn the_hosts_work_on_other_files_is_no_conflict() {
    let script = "ln ws/a ws/twin
                  meanwhile 'echo 1 > a; echo 2 > twin; echo 3 > src/new; rm src/deep/d' \
                      'sed -i s/two/2/ ws/b; touch ws/src/other; rm ws/src/c'
                  ctxfs apply last >&2
                  cat ws/a ws/twin ws/src/new; ls ws/src | xargs";
    for output in run(script) {
        output.prints("1\n2\n3\ndeep new other\n");
    }
}

#[test]
fn no_symlink_is_followed_whoever_planted_it() {
    let script = r#"
        before=$(state outside)
        agent 'echo agent > src/c; echo agent > src/new; echo agent > a; rm old/e'
        rm -r ws/src ws/a ws/old; ln -s ../outside ws/src; ln -s ../outside/c ws/a; ln -s ../outside ws/old
        test -z "$(ctxfs diff last | grep mine)"
        exits 1 ctxfs apply last | sed "s|$PROJECT/||"
        exits 1 ctxfs apply last --force a src >&2
        test ! -L ws/a
        ctxfs discard last >&2

        agent "rm src; mkdir src; echo agent > src/c; ln -s $PROJECT/outside/c leak; ln -sf ../outside/c b"
        test -z "$(ctxfs diff last | grep mine)"
        ctxfs apply last >&2
        cat ws/src/c; readlink ws/b
        test "$before" = "$(state outside)"

        agent 'echo agent > c'
        mv ws moved; ln -s outside ws
        refused 'now has a symlink' ctxfs apply last
        ctxfs discard last >&2
        test "$before" = "$(state outside)""#;
    for output in run(script) {
        output
            .prints("applied 0 changes to ws\nagent\n../outside/c\n")
            .stderr_has("old/e: not applied: its folder was removed or replaced")
            .stderr_has("leak: it is a symlink that may lead out")
            .stderr_has("b: it is a symlink that may lead out");
    }
}

#[test]
fn apply_goes_on_after_a_crash() {
    let script = r#"
        work='rm -r old b; mkdir b; echo in > b/f; echo file > old; mkdir many; cd many; seq 4000 | split -l 1 -a 3'
        cp -a ws expected; (cd expected; eval "$work")
        agent "$work"
        daemon=$(ctxfs status --format json | sed -n 's/^  "pid": \([0-9]*\).*/\1/p')
        exits 1 ctxfs apply last >&2 & applying=$!
        until test -e ws/many/xaab; do kill -0 $applying; done
        kill -KILL "$daemon"; wait $applying
        test -d ws/old
        # As between the two steps of a replacement.
        rmdir ws/old; echo half > "ws/.ctxfs-apply-$(ls data/reviews/a)"
        ctxfs apply last > /dev/null
        diff <(state expected) <(state ws)
        nothing_is_held"#;
    for output in run(script) {
        output.prints("");
    }
}

#[test]
fn a_live_run_is_only_shown_and_a_killed_one_keeps_its_changes() {
    let script = r#"
        ctxfs run --agent a --workspace ws --review -- bash -c 'echo 1 > a; rm b; echo ready; sleep 60' > said &
        await grep -sq ready said
        ctxfs diff last --names
        refused 'is going on' ctxfs apply last
        refused 'is going on' ctxfs discard last
        kill -KILL $!
        await ctxfs apply last >&2
        cat ws/a; test ! -e ws/b"#;
    for output in run(script) {
        output.prints("modified  a\ndeleted   b\n1\n").stderr_has("may change more");
    }
}

#[test]
fn the_changes_outlast_the_daemon_and_are_judged_as_well_as_ever() {
    let script = r#"
        { await grep -sq ready said; sed -i s/two/2/ ws/b; ctxfs stop >&2; } |
            exits 1 agent 'echo 1 > a; echo 3 > new; echo ready; sleep 60' > said
        ctxfs apply last >&2
        cat ws/a ws/b ws/new"#;
    for output in run(script) {
        output.prints("1\n2\n3\n");
    }
}

#[test]
fn a_checkouts_branch_and_commit_are_recorded() {
    let script = "git init -q ws; git -C ws -c user.name=U -c user.email=u@x commit -qm 1 --allow-empty
                  ctxfs run --agent a --checkout ws -- git commit -qm 2 --allow-empty
                  git -C ws for-each-ref --format '\"%(refname:short)\" \"%(objectname)\"' refs/heads/ctxfs";
    let project = project();
    let output = project.sh(script);
    let end = records_of_kind(&project, "run").into_iter().find(|it| it["branch"].is_string());
    let end = end.expect("the run's end names its branch");
    output.prints(&format!("{} {}\n", end["branch"], end["commit"]));
}

#[test]
fn repositories_special_files_and_setuid_bits_are_not_applied() {
    let script = r#"
        git init -q ws; git init -q ws/src; git init -q --bare ws/store; echo 'gitdir: ../store' > ws/old/.git
        before=$(state ws/src/.git; state ws/store)
        agent 'if touch .git/x; then exit 9; fi
               echo x > src/.git/hooks/pre-commit; echo x >> store/config; rm old/.git; git init -q fresh
               mkfifo pipe; echo x > tool; chmod 4755 tool || chmod 755 tool; echo x > .envrc'
        ctxfs diff last --names | grep -c '^! never applied'
        exits 1 ctxfs apply last --force . >&2
        test "$before" = "$(state ws/src/.git; state ws/store)"
        test -f ws/old/.git -a ! -e ws/pipe -a ! -e ws/fresh/.git
        stat -c %a ws/tool"#;
    for output in run(script) {
        output.prints("5\n755\n").stderr_has(".envrc: tools on the host run it by themselves");
    }
}

#[test]
fn names_and_contents_stay_text() {
    let script = r#"
        agent 'printf "ok\033[2J\rhidden\n" > "$(printf "x\033[1m\ny")"; echo 1 > "$(printf "b\377")"
               head -c 100 /dev/zero > zeros; seq 100000 > long; ln -s "$(printf "\033[0m")" l'
        ctxfs diff last > shown; ctxfs diff last --format json > json
        grep -av '^+[0-9]*$' shown | sed 's/; the run.*//'
        ctxfs apply last 'b\xff' >> shown; test -f "ws/$(printf 'b\377')"
        ctxfs apply last >> shown
        exits 1 grep -aq $'[\033\r]' shown json"#;
    for output in run(script) {
        output
            .ok()
            .stdout_has("added     b\\xff\n")
            .stdout_has("+++ b/x\\u{1b}[1m\\ny\n@@ -0,0 +1 @@\n+ok\\u{1b}[2J\\rhidden\n")
            .stdout_has("+++ b/zeros\n! it is binary")
            .stdout_has("! the rest is not shown");
    }
}

#[test]
fn what_the_agent_made_unreadable_or_deep_is_applied_or_discarded() {
    let script = r#"
        work='mkdir -p shut/in; echo x > shut/in/f; chmod 0 shut/in/f shut/in shut
              (for _ in {1..30}; do p=$(printf "dddd/%.0s" {1..50}); mkdir -p $p; cd $p; done); chmod 0 .'
        agent "$work"
        ctxfs diff last --names | grep -c 'too deep'
        ctxfs apply last shut >&2
        stat -c %a ws/shut ws/shut/in/f
        ctxfs discard last >&2
        nothing_is_held"#;
    for output in run(script) {
        output.prints("1\n700\n400\n");
    }
}

#[test]
fn a_run_that_changes_nothing_or_is_refused_holds_nothing() {
    let script = r#"
        agent 'cat a; touch b; echo x > new; rm new'
        nothing_is_held
        refused 'holds no changes' ctxfs diff last
        exits 2 ctxfs run --agent a --review -- true
        printf '[agents.a.sandbox]\nwrite = ["ws/src"]\n' >> ctxfs.toml
        refused 'could change it directly' agent true
        nothing_is_held
        echo hunter22 > ws/key
        printf '[tools.t]\nmcp = ["false", "--env-file=ws/key"]\n' >> ctxfs.toml
        refused 'holds the secret file' agent 'cat key'"#;
    for output in run(script) {
        output.prints("one\n").stderr_has("nothing to review");
    }
}

#[test]
fn an_applied_config_waits_to_be_accepted() {
    let script = r#"
        cp ctxfs.toml ws; export CTXFS_CONFIG=$PROJECT/ws/ctxfs.toml
        agent 'echo "[agents.intruder]" >> ctxfs.toml'
        ctxfs apply last >&2
        grep -c intruder ws/ctxfs.toml
        refused 'the accepted version is used' ctxfs run --agent intruder -- true"#;
    for output in run(script) {
        output.prints("1\n").stderr_has("ctxfs.toml: it is part of the config");
    }
}

#[test]
fn a_folder_that_the_config_has_come_to_run_is_not_applied_to() {
    let script = r#"
        agent 'echo agent > a'
        printf '[tools.t]\nmcp = ["sh", "ws/a"]\n' >> ctxfs.toml
        refused 'nothing was applied' ctxfs apply last
        cat ws/a"#;
    for output in run(script) {
        output.prints("one\n").stderr_has("would run what the agent writes");
    }
}

#[test]
fn discard_clears_a_kept_clone_unless_a_run_is_in_it() {
    let script = r#"
        git init -q ws; git -C ws add .; git -C ws -c user.name=U -c user.email=u@example.com commit -qm 1
        exits 3 ctxfs run --agent a --checkout ws -- bash -c 'mkdir -p x/y; chmod 0 x/y x; exit 3'
        kept=$(ls data/checkouts/a)
        refused 'worked on a clone' ctxfs apply "$kept"
        { await grep -sq ready said; refused 'is using that work' ctxfs discard "$kept"; echo; } |
            ctxfs run --agent a --workspace "data/checkouts/a/$kept/clone" -- bash -ec 'echo ready; read' > said
        ctxfs discard "$kept" | sed "s/$kept/RUN/"
        ls -A data/checkouts/a"#;
    for output in run(script) {
        output.prints("discarded the clone of run RUN\n");
    }
}

#[test]
fn applying_and_discarding_are_recorded() {
    let project = project().env("SUDO_USER", "ada");
    let script =
        "agent 'echo 1 > a; echo 2 > b; echo 3 > c'; ctxfs apply last a; ctxfs discard last";
    project.sh(&format!("{PRELUDE}\n{script}")).ok();
    let records = records_of_kind(&project, "review");
    let reviews = records.iter();
    let told: Vec<_> =
        reviews.map(|it| format!("{} {} {}", it["by"], it["applied"], it["files"])).collect();
    assert_eq!(told, [r#""ada" true 1"#, r#""ada" false 2"#]);
}

#[test]
fn root_gives_applied_files_to_the_folders_owner_and_hides_no_mount() {
    if can_test_as_root() {
        let script = "chown -R 1234:4321 ws
                      agent 'echo 1 > a; mkdir new; echo 2 > new/f; ln -s f new/l'
                      ctxfs apply last >&2
                      find ws -printf '%U:%G\n' | sort -u
                      export -f agent
                      refused 'another filesystem is mounted' \
                          unshare --mount bash -ec 'mount -t tmpfs tmpfs ws/old; agent true'";
        project().sh(&format!("{PRELUDE}\n{script}")).prints("1234:4321\n");
    }
}

#[test]
fn a_renamed_file_stays_while_its_new_name_is_refused() {
    let project = Project::new("").file("w/a", "a").file("w/d/e", "e");
    project.ctxfs("run --workspace w --review -- mv /workspace/a /workspace/c").ok();
    project.sh("echo host > w/c; ctxfs apply last").exits(1).stderr_has("may have been moved to c");
    project.sh("cat w/a; ctxfs apply last a > /dev/null; ls w").prints("ac\nd\n");
    let into_a_repository = "cd /workspace; mv d r; mkdir r/objects r/refs; touch r/HEAD";
    project.ctxfs(&format!("run --workspace w --review -- bash -c '{into_a_repository}'")).ok();
    project.ctxfs("apply last").exits(1);
    project.sh("cat w/d/e").prints("e");
}
