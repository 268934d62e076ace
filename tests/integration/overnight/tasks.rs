//! `run --tasks`. Each task is a script, which the command runs in `ws`.

use crate::support::users::run_as_each_user;
use crate::support::{Output, Project};

/// `table` keeps the task, the tries and the outcome of each row of the closing table.
const PRELUDE: &str = r#"
    words=(run --agent a --workspace ws --tasks tasks)
    command=(-- bash -e /context/state/task.md)
    batch() { ctxfs "${words[@]}" "$@" "${command[@]}"; }
    table() { sed '0,/^TASK /d' | awk -F '  +' '{ print $1, $3, $5 }'; }
    mkdir ws tasks
"#;

fn project() -> Project {
    Project::new("[agents.a]\n[agents.b]")
}

#[track_caller]
fn run(script: &str) -> Vec<Output> {
    run_as_each_user(project, &format!("{PRELUDE}\n{script}"))
}

#[test]
fn tasks_run_side_by_side_with_their_output_apart() {
    let script = r#"
        for t in a b c d; do
            echo "echo $t 1; touch on-$t; ls on-* | wc -l >> at-once; touch began-$t
                  until [ \$(ls began-* | wc -l) -ge 3 ]; do sleep 0.02; done
                  cat; printf '$t 2'; rm on-$t" > tasks/$t.md
        done
        echo 'typed' | batch --jobs 3 > out
        table < out
        sort -n ws/at-once | tail -n 1
        for t in a b c d; do
            run=$(awk -v t=$t.md '$1 == t { print $2 }' out)
            test "$(grep -A 2 "^==> $t.md, run $run: done" out | tail -n 2 | xargs)" = "$t 1 $t 2"
            ctxfs cat --agent a "memory/episodes/$run.md" | grep "echo $t 1" >&2
        done"#;
    for output in run(script) {
        output.prints("a.md 1 done\nb.md 1 done\nc.md 1 done\nd.md 1 done\n3\n");
    }
}

#[test]
fn started_again_it_does_only_what_is_not_done() {
    let script = r#"
        echo 'echo good >> log' > tasks/good; echo 'echo bad >> log; test -e fixed' > tasks/bad
        exits 1 batch | table
        ctxfs stop >&2; touch ws/fixed tasks/good
        batch --jobs 2 --timeout 1m | table
        echo '# changed' >> tasks/good
        batch | table
        batch | table
        xargs < ws/log; rm ws/log
        command+=(other); batch > /dev/null
        words[2]=b; batch > /dev/null
        xargs < ws/log"#;
    for output in run(script) {
        output
            .prints(
                "bad 1 failed (exit 1)\ngood 1 done\nbad 1 done\ngood - done before\n\
                 bad - done before\ngood 1 done\nbad - done before\ngood - done before\n\
                 bad good bad good\nbad good bad good\n",
            )
            .stderr_has("1 of 2 tasks not done");
    }
}

#[test]
fn a_failed_task_is_tried_again_but_not_one_that_was_cut_short() {
    let script = r#"
        echo 'echo >> tries; test $(wc -l < tries) = 2' > tasks/flaky
        echo 'exit 7' > tasks/hopeless; echo 'exit 125' > tasks/stopped
        exits 1 batch --jobs 3 --retries 2 | table
        rm tasks/*; echo 'sleep 60' > tasks/slow
        exits 1 batch --retries 1 --timeout 0.2s | table"#;
    for output in run(script) {
        output.prints(
            "flaky 2 done\nhopeless 3 failed (exit 7)\nstopped 1 cut short (exit 125)\n\
             slow 2 timed out (exit 124)\n",
        );
    }
}

#[test]
fn two_batches_share_the_work() {
    let script = r#"
        for t in {1..6}; do
            echo "echo $t >> log; until [ \$(wc -l < log) -ge 4 ]; do sleep 0.02; done; test $t != 1" > tasks/$t
        done
        exits 1 batch --jobs 2 > one & other=$!
        exits 1 batch --jobs 2 > two; wait $other
        sort ws/log | xargs
        { table < one; table < two; } | cut -d ' ' -f 3- | sort | uniq -c | xargs"#;
    for output in run(script) {
        output.prints(
            "1 2 3 4 5 6\n5 done 5 done by another batch 1 failed (exit 1) 1 failed in another batch\n",
        );
    }
}

#[test]
fn ctrl_c_ends_every_run_and_counts_none_of_them_as_done() {
    let script = r#"
        echo 'true' > tasks/1
        echo 'trap "exit 0" TERM; touch two; test -e go || { sleep 60 & wait; }' > tasks/2
        echo 'trap "" TERM; touch three; test -e go || sleep 60' > tasks/3
        echo 'touch four' > tasks/4
        env --default-signal ctxfs "${words[@]}" --jobs 2 --retries 3 "${command[@]}" > out &
        await test -e ws/two -a -e ws/three
        kill -INT $!; exits 130 wait $!
        table < out
        touch ws/go; batch | table"#;
    for output in run(script) {
        output.prints(
            "1 1 done\n2 1 interrupted\n3 1 interrupted\n4 - not run\n\
             1 - done before\n2 1 done\n3 1 done\n4 1 done\n",
        );
    }
}

#[test]
fn under_nohup_a_batch_outlasts_its_terminal() {
    let script = r#"
        echo 'touch began; until test -e go; do sleep 0.02; done' > tasks/1; echo true > tasks/2
        nohup ctxfs "${words[@]}" "${command[@]}" > out &
        await test -e ws/began
        kill -HUP $!; touch ws/go; wait $!
        table < out"#;
    for output in run(script) {
        output.prints("1 1 done\n2 1 done\n");
    }
}

#[test]
fn a_batch_that_is_killed_takes_its_runs_along_and_forgets_nothing() {
    let script = r#"
        echo 'echo 1 >> log' > tasks/1; echo 'echo 2 >> log; test -e go || sleep 60' > tasks/2
        ctxfs "${words[@]}" "${command[@]}" > /dev/null &
        await grep -sq 2 ws/log
        kill -KILL $!; exits 137 wait $!
        touch ws/go; batch | table
        xargs < ws/log"#;
    for output in run(script) {
        output.prints("1 - done before\n2 1 done\n1 2 2\n");
    }
}

#[test]
fn only_visible_text_files_are_tasks_and_a_bad_one_stops_all() {
    let script = r#"
        refused 'it has no task' batch
        mkdir tasks/sub; for f in .hidden a.md~ '#a.md#' a.md.bak Thumbs.db sub/x; do echo false > "tasks/$f"; done
        refused 'it has no task' batch
        echo 'touch ran' > tasks/a.md
        echo > tasks/z; refused 'z: it is empty' batch
        head -c 9 /dev/zero > tasks/z; refused 'z: it is not text' batch
        rm tasks/z; mkfifo tasks/z; refused 'z: it is no regular file' batch
        rm tasks/z; test ! -e ws/ran
        exits 2 batch --jobs 0; exits 2 batch --task tasks/a.md
        exits 2 ctxfs run --agent a --jobs 2 -- true
        printf '\xef\xbb\xbftrue' > $'tasks/\e[2J'
        batch | table"#;
    for output in run(script) {
        output.prints("\\u{1b}[2J 1 done\na.md 1 done\n").stderr_has("sub is a folder");
    }
}

#[test]
fn a_symlink_that_an_agent_planted_is_no_task() {
    let script = r#"
        words[-1]=ws; echo private > note; echo "ln -s $PROJECT/note z" > ws/a
        batch > /dev/null
        refused 'leads out of' batch"#;
    for output in run(script) {
        output.prints("");
    }
}

#[test]
fn a_batch_whose_runs_cannot_start_gives_up_at_once() {
    let script = "echo true | tee tasks/1 > tasks/2; words[4]=.; exits 1 batch --retries 5 | table";
    for output in run(script) {
        output.prints("1 1 could not start\n2 - not run\n").stderr_has("overlaps the data folder");
    }
}

#[test]
fn each_task_can_have_a_review_of_its_own() {
    let script = r#"
        for t in 1 2; do echo "ls; mkdir out; echo $t > out/$t" > tasks/$t; done
        batch --review --jobs 2 > out; ls ws
        for run in $(sed 1d out | awk '{ print $2 }'); do ctxfs apply "$run" >&2; done
        cat ws/out/*"#;
    for output in run(script) {
        output.prints("1\n2\n");
    }
}

#[test]
fn a_terminal_shows_progress_and_obeys_no_task() {
    let script = r#"
        echo 'printf "\033]0;title\007"; sleep 0.5' > tasks/slow.md
        TERM=xterm script -qec "stty cols 80 rows 24; ctxfs ${words[*]} ${command[*]}" /dev/null"#;
    let output = project().sh(&format!("{PRELUDE}\n{script}"));
    output.ok().stdout_has("0/1").stdout_has("running: slow.md").never_mentions("\u{1b}]0");
}

#[test]
fn a_task_that_waits_for_a_person_is_not_tried_again() {
    let project = crate::support::Project::new("").file("tasks/a.md", "Ask.");
    let script = "echo try >> /context/memory/tries; ask --wait 0 Which?";
    project
        .ctxfs(&format!("run --tasks tasks --retries 2 -- bash -c '{script}'"))
        .exits(1)
        .mentions("exit 5");
    project.ctxfs("cat memory/tries").prints("try\n");
}
