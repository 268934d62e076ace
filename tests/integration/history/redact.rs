//! `history redact`, and what `purge` does with it.

use crate::support::Project;
use crate::support::history::{alter, fitting_records};

const TEXT: &str = "Ada's \"condition\" é 7781";

fn project() -> Project {
    Project::new("[agents.a]").env("TEXT", TEXT)
}

/// Neither in the data folder, nor in any record or blob.
#[track_caller]
fn assert_erased(project: &Project) {
    assert!(!project.holds("condition"));
    project.ctxfs("history export").ok().never_mentions("condition");
    project
        .ctxfs("history verify --against heads")
        .ok()
        .stdout_has("was redacted")
        .stdout_has("intact");
}

#[test]
fn text_leaves_records_blobs_and_archives_and_saved_heads_still_verify() {
    let project = project();
    let say = r#"ctxfs run --agent a -- echo "$TEXT"; ctxfs exec --agent a "seq 150 | sed 's/$/ ................/'; cat" <<< "$TEXT""#;
    project.sh(say).ok();
    alter(&project, "UPDATE records SET day = '2020-01-01'");
    project
        .sh(&format!("ctxfs history archive --before 1d; {say}; ctxfs history head > heads"))
        .ok();
    project
        .ctxfs("call --agent a tools/ctx/search --in history --in memory Ada")
        .stdout_has("condition");
    let before = fitting_records(&project);

    project.sh(r#"ctxfs history redact <<< "$TEXT""#).ok().stdout_has(" blob");
    assert_erased(&project);
    let mut after = fitting_records(&project);
    assert!(after.iter().any(|record| record["kind"] == "redact"));
    after.retain(|record| record["kind"] != "redact");
    let places = |records: &[serde_json::Value]| {
        Vec::from_iter(records.iter().map(|it| (it["prev"].clone(), it.to_string().len())))
    };
    assert_eq!(places(&after), places(&before));

    project.ctxfs("history redact echo ................").ok();
    assert_erased(&project);
    project.ctxfs("history redact condition").exits(1).stderr_has("nothing in the history");
    project.ctxfs("history redact a").exits(1).stderr_has("at least");
}

#[test]
fn a_blank_that_no_record_names_is_rejected_and_redacting_does_not_hide_an_edit() {
    let project = project();
    project.sh("ctxfs exec --agent a 'echo one-word two-word'").ok();
    alter(&project, "UPDATE records SET line = replace(line, 'one-word', '********')");
    project.ctxfs("history verify").exits(1).stdout_has("was edited");
    project.ctxfs("history redact two-word").ok();
    project.ctxfs("history verify").exits(1).stdout_has("was edited");
}

#[test]
fn purge_erases_a_fact_and_a_file_that_runs_have_shown() {
    let project = project();
    let fact =
        project.sh(r#"ctxfs run --agent a -- remember "$TEXT""#).ok().stdout.trim().to_owned();
    let file = "printf 'a first condition\\nsecond condition\\n' > a/memory/k.md";
    project.mount_as("a");
    project.sh(&format!("{file}; ctxfs exec --agent a 'cat {fact}; tail -1 memory/k.md; echo unrelated'; ctxfs history head > heads")).ok();
    project.sh("grep -rl condition a/memory/episodes").ok();
    project.ctxfs(&format!("purge --agent a {fact}")).ok().stderr_has("blanked the text in");
    project.ctxfs("purge --agent a memory/k.md").ok();
    assert_erased(&project);
    project.sh("grep -r condition a/memory a/history").exits(1);
    project.ctxfs("history export").stdout_has("unrelated");
}

#[test]
fn purge_takes_no_other_file_that_once_had_one_of_its_names() {
    let project = Project::new("");
    let context = project.mount();
    let story = "cd memory
        echo the old plan > draft; rm draft; echo first secret > draft; sed -i s/first/later/ draft; mv draft secret
        echo a report > in; mv in report; echo other secret > in; mv in second";
    context.sh(story).ok();
    project.sh("ctxfs purge memory/secret && ctxfs purge memory/second").ok();
    context
        .sh("grep -rh . memory/.versions/{draft,in} memory/report")
        .prints("the old plan\na report\na report\n");
}

#[test]
fn purge_spares_a_file_that_had_the_name_before() {
    let project = Project::new("");
    let context = project.mount();
    let story =
        "cd memory; echo first of many > n; echo second of many > n; mv n kept; echo a secret > n";
    context.sh(story).ok();
    project.ctxfs("purge memory/n").ok().stderr_has("memory/kept once had that name");
    context.sh("grep -rh . memory/.versions/n").prints("first of many\nsecond of many\n");
}

#[test]
fn purge_leaves_the_records_of_an_agent_that_could_not_read_the_file() {
    let project = Project::new("[agents.a]\n[agents.b]");
    project.ctxfs("exec --agent b 'rm -rf pad/evidence'").ok();
    project.ctxfs("exec --agent a 'echo rm -rf pad/evidence > memory/f'").ok();
    project.ctxfs("purge --agent a memory/f").ok().stderr_has("b could not read it");
    project.ctxfs("history export --agent b").stdout_has("rm -rf pad/evidence");
    project.ctxfs("history export --agent a").ok().never_mentions("evidence");
}

#[test]
fn purge_erases_what_was_shown_in_part_or_kept_in_the_pad() {
    let project = project();
    project.mount_as("a");
    let story = r#"seq -f 'a condition of patient %g' 2000 > a/memory/list
        echo "the condition $(seq -s ' condition ' 100 140)" > a/memory/long
        echo 'key: conditionX7kQ29fLp4Zr8WmT' > a/memory/key
        ctxfs exec --agent a 'cat memory/list; tools/ctx/search 120; cut -c6- memory/key'
        ctxfs exec --agent a 'echo "\$1 \"condition\"" > memory/quoted'
        ctxfs history head > heads; grep -rl condition a/pad/output"#;
    project.sh(story).ok();
    project
        .sh("for it in list long key quoted; do ctxfs purge --agent a memory/$it || exit; done")
        .ok();
    project.sh("grep -r condition a/pad").exits(1);
    assert_erased(&project);
}

#[test]
fn redact_says_which_texts_it_did_not_find() {
    let project = project();
    project.ctxfs("exec --agent a 'echo present'").ok();
    let output = project.sh(r"printf 'present\rabsent\r' | ctxfs history redact");
    output.exits(1).stdout_has("blanked").stderr_has("text 2 of the 2");
}
