//! `remember`.

use crate::support::Project;

const COUNT: &str = "find memory/facts -type f | wc -l";

#[test]
fn a_fact_says_who_when_and_in_which_run() {
    let project = Project::new("");
    let context = project.mount();
    let fact = context.sh("cat \"$(tools/ctx/remember 'Ada prefers tea' --topic 'The team')\"");
    let run = context.sh("jq -s '.[0].run' history/operator/*.jsonl").json();
    fact.stdout_has("---\nagent: \"operator\"\ntime: \"20")
        .stdout_has(&format!("run: {run}\ntopic: \"The team\"\n---\nAda prefers tea\n"));
    context.sh("ls memory/facts/the-team").stdout_has(".md").never_mentions("prefers");
}

#[test]
fn the_same_fact_is_stored_once() {
    let project = Project::new("");
    let context = project.mount();
    let first = context.sh("tools/ctx/remember 'Ada prefers tea' --topic team");
    context
        .sh("tools/ctx/remember ' ada  prefers tea.'")
        .prints(&first.ok().stdout)
        .stderr_has("already known");
    context.sh("for n in {1..8}; do tools/ctx/remember 'Bo is away' & calls+=($!); done; for call in ${calls[@]}; do wait $call; done").ok();
    context.sh(COUNT).prints("2\n");
}

#[test]
fn an_edited_fact_is_not_overwritten() {
    let project = Project::new("");
    let context = project.mount();
    context.sh("sed -i s/tea/coffee/ \"$(tools/ctx/remember 'Ada prefers tea')\"").ok();
    context.sh("tools/ctx/remember 'Ada prefers tea'; tools/ctx/remember 'Ada prefers tea'").ok();
    context.sh("grep -h Ada memory/facts/* | sort").prints("Ada prefers coffee\nAda prefers tea\n");
}

#[test]
fn a_fact_is_the_same_however_an_editor_saved_it() {
    let project = Project::new("");
    let context = project.mount();
    for editor in [
        r"sed '1s/^/\xef\xbb\xbf/'",
        "sed 's/$/ /'",
        "sed 's/^/  /'",
        r"sed '1s/^/\n/'",
        "sed '2,$s/^---/.../'",
        r"tr '\n' '\r'",
        "iconv -t UTF-16",
    ] {
        let edit = format!(
            "rm -f memory/facts/*; fact=$(tools/ctx/remember --pin 'Ada prefers tea')
             {editor} < $fact > pad/copy; cat pad/copy > $fact"
        );
        context.sh(&edit).ok();
        context.sh("tools/ctx/pack zebra").stdout_has("# Pinned");
        context.sh("tools/ctx/remember --no-pin 'Ada prefers tea'").stderr_has("no longer pinned");
        context
            .sh("sed 's/: .*//; s/^ *//; s/ *$//' memory/facts/*")
            .prints("---\nagent\ntime\nrun\n---\nAda prefers tea\n");
    }
}

#[test]
fn a_replaced_fact_leaves_the_listing_but_keeps_its_versions() {
    let project = Project::new("");
    let context = project.mount();
    context
        .sh("old=$(tools/ctx/remember 'Ada prefers tea')
             tools/ctx/remember 'Ada prefers coffee' --replaces \"$old\" >/dev/null
             test ! -e \"$old\"; grep -h '^Ada' memory/facts/* memory/.versions/facts/\"${old##*/}\"/1")
        .prints("Ada prefers coffee\nAda prefers tea\n");
}

#[test]
fn bad_input_stores_nothing_and_odd_text_stays_text() {
    let project = Project::new("");
    let context = project.mount();
    context.sh("echo x > memory/notes; tools/ctx/remember ' '").exits(2);
    context.sh("tools/ctx/remember a --topic ../").exits(2);
    context.sh("tools/ctx/remember a --replaces memory/notes").exits(2).stderr_has("memory/facts");
    context.sh(COUNT).prints("0\n");
    context
        .sh("tail -n 1 \"$(tools/ctx/remember '../../$(x)' --topic $'a\\n---')\"")
        .prints("../../$(x)\n");
    context.sh("tail -n 1 \"$(tools/ctx/remember ☕)\"").prints("☕\n");
}

#[test]
fn remember_takes_for_pinned_whatever_pack_does() {
    let project = Project::new("");
    let context = project.mount();
    let pack = "tools/ctx/pack 'unrelated words'";
    for edit in ["s/: true/: True/", "s/: true/:   true # keep/", r"s/$/\r/"] {
        let fact = "tools/ctx/remember 'Ada prefers tea'";
        context.sh(&format!("sed -i '{edit}' \"$({fact} --pin)\"; {pack}")).stdout_has("prefers");
        context.sh(&format!("{fact} --no-pin")).ok().stderr_has("no longer pinned");
        context.sh(pack).ok().never_mentions("prefers");
    }
    context.sh(COUNT).prints("1\n");
}

#[test]
fn a_correction_is_stored_however_slight() {
    let project = Project::new("");
    let context = project.mount();
    let facts = || context.sh("grep -rh 'cap is' memory/facts | sort");
    context.sh("tools/ctx/remember 'The cap is 10 MB' --replaces $(tools/ctx/remember 'The cap is 10 Mb')").ok();
    facts().prints("The cap is 10 MB\n");
    context.sh("tools/ctx/remember 'the cap is 10 MB.' --replaces memory/facts/*").ok();
    facts().prints("the cap is 10 MB.\n");
    context.sh("tools/ctx/remember 'The cap is 10 mb'").ok().never_mentions("already known");
    facts().prints("The cap is 10 mb\nthe cap is 10 MB.\n");
}
