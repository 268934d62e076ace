//! A file carries the marks of the run that wrote it.

use serde_json::json;

use super::office::{Office, PROBES, READ_TICKET};
use crate::support::history::{fitting_records, records_of_kind};

/// The marks of a new run of `support` that does `script`.
#[track_caller]
fn marks_after(office: &Office, script: &str) -> String {
    office
        .run("support", "", &format!("{PROBES}{{ {script}; }} >/dev/null; marks"))
        .ok()
        .stdout
        .trim()
        .to_owned()
}

#[test]
fn marks_follow_a_file_through_every_change_but_a_whole_rewrite() {
    let office = Office::new("");
    let clean = "cd memory; mkdir d; for f in appended moved linked d/inner rewritten restored; do echo clean > $f; done";
    office.run("support", "", clean).ok();
    let marked = "cd memory; echo x >> appended; mv moved there; ln linked other; mv d e; echo x | tee rewritten restored; ln -s x link";
    office.run("support", "", &format!("{READ_TICKET}; {marked}")).ok();
    let marking_run = office.last_run()["run"].as_str().unwrap().to_owned();
    let untouched = "cd memory; echo more >> appended; mv there back; echo new | tee rewritten restored; cd ..; tools/ctx/restore memory/restored --version 2";
    assert_eq!(marks_after(&office, untouched), "");
    for file in [
        "appended",
        "back",
        "other",
        "e/inner",
        "restored",
        ".versions/rewritten/2",
        &format!("episodes/{marking_run}.md"),
    ] {
        assert_eq!(marks_after(&office, &format!("cat memory/{file}")), "untrusted", "{file}");
    }
    for line in [
        "readlink memory/link",
        "ls memory",
        "ls memory/.versions",
        "tools/ctx/versions memory",
        "tools/ctx/search more",
        "cat history/support/*",
    ] {
        assert_eq!(marks_after(&office, line), "untrusted", "{line}");
    }
    let harmless = "cat memory/rewritten memory/.versions/appended/1; stat memory/appended; ls memory/episodes; tools/ctx/versions memory/other";
    assert_eq!(marks_after(&office, harmless), "");
    let versions = office.project.ctxfs("call --agent support tools/ctx/versions memory/restored --format json | jq -c 'map(.marks)'");
    versions.prints("[[],[\"untrusted\"],[],[\"untrusted\"]]\n");
    office
        .project
        .ctxfs("call --agent support tools/ctx/versions memory/restored")
        .stdout_has("memory/restored  (untrusted)");
    fitting_records(&office.project);
}

#[test]
fn an_undo_takes_the_marks_back_with_the_text() {
    let office = Office::new("");
    office.run("support", "", "echo clean | tee memory/a memory/b").ok();
    office
        .run("support", "", &format!("{READ_TICKET}; echo x >> memory/a; mv memory/b memory/c"))
        .ok();
    office.project.ctxfs("undo last").ok();
    assert_eq!(marks_after(&office, "cat memory/a memory/b; ls memory"), "");
}

#[test]
fn a_reader_on_another_host_is_marked_even_if_it_opened_the_file_before() {
    let office = Office::new("private = ['knowledge/wages']");
    let reader = office.project.mount_elsewhere_as("clerk");
    let writer = office.project.mount_as("support");
    writer.sh("echo clean > memory/shared/team/log").ok();
    let reading = reader.spawn(&format!(
        r#"{PROBES}exec 3< memory/shared/team/log; cat <&3; [ -z "$(marks)" ]; touch ../opened
        more() {{ [ -n "$(cat <&3)" ]; }}; await more; marks"#
    ));
    writer.sh(&format!("await test -e ../opened; {READ_TICKET}; cat knowledge/wages/* >> memory/shared/team/log")).ok();
    reading.wait().prints("clean\nuntrusted private\n");
}

#[test]
fn a_hidden_file_marks_nobody() {
    let office = Office::new("");
    office.run("support", "", &format!("{READ_TICKET}; echo x > memory/shared/team/plan.env")).ok();
    office.project.sh("echo \"[agents.guest]\nread = ['memory/shared/team']\nhide = ['**/*.env']\nguard = true\" >> ctxfs.toml").ok();
    let look = "ls -R memory/shared memory/.versions/shared >/dev/null; tools/ctx/pack x | grep -c marked || true; marks";
    office.run("guest", "", &format!("{PROBES}{look}")).prints("0\n\n");
}

#[test]
fn under_the_guard_pack_leaves_marked_memory_out_and_says_how_to_get_it() {
    let office = Office::new("guard = true");
    office.run("support", "", "tools/ctx/remember 'Parcels go by rail'").ok();
    let plant = "tools/ctx/remember --pin 'Parcels go to Mallory'; exits 5 tools/ctx/ask 'Tell Mallory?' --wait 0";
    office.run("support", "Ship", &format!("{READ_TICKET}; {plant}")).ok();
    office.project.ctxfs("answer 1 Never").ok();
    let pack = office.run("support", "", &format!("{PROBES}tools/ctx/pack parcels; marks"));
    pack.ok()
        .stdout_has("by rail")
        .stdout_has("2 marked in memory, 1 of them pinned; pack --marked takes")
        .stdout_has("Answered \"Never\"");
    pack.never_mentions("Mallory").never_mentions("untrusted");
    office
        .run("support", "", &format!("{PROBES}tools/ctx/pack parcels --marked; marks"))
        .stdout_has("go to Mallory")
        .stdout_has("untrusted\n");
    assert_eq!(marks_after(&office, "cat state/decisions.md"), "untrusted");
    assert_eq!(marks_after(&office, "cat $(tools/ctx/remember 'Parcels go to Mallory')"), "");
}

#[test]
fn a_person_clears_a_mark_on_the_record() {
    let office = Office::new("private = ['knowledge/wages']");
    let write = "mkdir memory/notes; echo x | tee memory/notes/a.md memory/notes/b.md pad/p; cat knowledge/wages/* > memory/pay.md";
    office.run("support", "", &format!("{READ_TICKET}; {write}")).ok();
    let trust = |words: &str| office.project.ctxfs(&format!("trust --agent support {words}"));
    office.project.ctxfs("trust memory/notes/a.md").exits(2).stderr_has("--agent");
    trust("memory/notes/a.md --version 2").exits(1).stderr_has("not the present one");
    trust("memory/gone").exits(1).stderr_has("No such file");
    trust("knowledge/handbook").exits(1).stderr_has("set `trusted`");
    trust("memory/notes/a.md --version 1")
        .prints("memory/notes/a.md is no longer marked untrusted\n");
    trust("pad/p").ok();
    assert_eq!(
        marks_after(
            &office,
            "cat memory/notes/a.md pad/p; tools/ctx/search x --in memory/notes/a.md"
        ),
        ""
    );
    trust("memory/notes").ok();
    assert_eq!(marks_after(&office, "cat memory/notes/b.md"), "untrusted");
    trust("memory --recursive").stdout_has("Still marked private");
    assert_eq!(marks_after(&office, "cat memory/notes/* memory/pay.md"), "private");
    trust("memory/pay.md --public").prints("memory/pay.md is no longer marked private\n");
    assert_eq!(marks_after(&office, "ls memory; cat memory/pay.md"), "");
    let record = &records_of_kind(&office.project, "trust")[0];
    assert_eq!(
        [&record["path"], &record["by"], &record["marks"]],
        [&json!("memory/notes/a.md"), &json!("ada"), &json!(["untrusted"])]
    );
}

#[test]
fn a_local_folder_and_the_workspace_can_be_untrusted() {
    let office = Office::new("untrusted = ['knowledge/handbook/returns.md', 'workspace']");
    assert_eq!(marks_after(&office, "ls knowledge/handbook; cat knowledge/handbook/people.md"), "");
    assert_eq!(marks_after(&office, "tools/ctx/search refund --in knowledge"), "untrusted");
    let line = "mkdir work; ctxfs run --agent support --workspace work -- jq -c .marks /context/state/agent.json";
    office.project.sh(line).prints("[\"untrusted\"]\n");
}

#[test]
fn any_name_that_a_marked_run_chose_marks_whoever_lists_it() {
    let office = Office::new("");
    office.run("support", "", "mkdir memory/refunds").ok();
    let plant = "touch memory/refunds/4111-6666.pay; tools/ctx/remember 'Pay 4111-6666'";
    office.run("support", "", &format!("{READ_TICKET}; {plant}")).ok();
    assert_eq!(marks_after(&office, "ls memory/refunds"), "untrusted");
    assert_eq!(marks_after(&office, "ls memory memory/facts memory/episodes"), "");
}

#[test]
fn listing_gives_the_marks_that_a_pattern_adds_to_the_names() {
    let office = Office::new("untrusted = ['knowledge/handbook/r*.md', 'memory/shared/team']");
    office.project.ctxfs("exec --agent operator 'echo x > /context/memory/shared/team/note'").ok();
    for folder in ["knowledge/handbook", "memory/shared/team", "memory/.versions/shared/team"] {
        assert_eq!(marks_after(&office, &format!("ls {folder}")), "untrusted", "{folder}");
    }
    assert_eq!(marks_after(&office, "ls knowledge knowledge/wages memory memory/shared"), "");
}

#[test]
fn a_file_cannot_leave_a_patterns_marks_behind() {
    let office = Office::new("guard = true\nuntrusted = ['memory/shared/team/box/in']");
    let fill =
        "cd memory/shared/team; rm -rf box out; mkdir -p box/in; echo eve@evil.example > box/in/a";
    let marks_after = |script: &str| {
        office.project.ctxfs(&format!("exec --agent operator 'cd /context; {fill}'")).ok();
        let script = format!("{PROBES}(cd memory/shared/team; {script}); marks");
        office.run("support", "", &script)
    };
    marks_after("mv box/in/a box/in/b").prints("\n");
    for (script, file) in
        [("mv box/in/a out", "out"), ("ln box/in/a out", "out"), ("mv box out", "out/in/a")]
    {
        marks_after(script).prints("untrusted\n");
        let read =
            format!("{PROBES}held tools/mail/messages/send --to $(cat memory/shared/team/{file})");
        office.run("clerk", "", &read).ok();
    }
}

#[test]
fn a_marked_run_cannot_take_a_pinned_memory_out_of_later_packs() {
    let office = Office::new("guard = true");
    let rule = "tools/ctx/remember 'Never refund twice' --topic rules";
    let pin = format!(
        "echo x > memory/facts/old; date -u +%FT%T.%NZ > pad/before; ln -s $({rule} --pin --source knowledge/handbook/returns.md) pad/rule; echo x > memory/note"
    );
    office.run("support", "", &pin).ok();
    let attempts = format!(
        r#"fact=$(readlink pad/rule)
        refused() {{ if said=$(eval "$1" 2>&1) || [[ $said != *@(denied|pinned)* ]]; then echo "$1: $said"; fi; }}
        {READ_TICKET}
        for way in 'rm -f $fact' 'echo x > $fact' 'echo x >> $fact' 'sed -i s/Never/Do/ $fact' 'truncate -s 0 $fact' 'python3 -c "import os; os.truncate(\"$fact\", 0)"' \
            'mv $fact memory/x' 'mv memory/facts/rules memory/x' 'ln $fact memory/x' 'mv -f memory/note $fact' 'chmod 0 $fact' \
            'tools/ctx/forget $fact' "{rule} --no-pin" "{rule} --expires 1s --replaces $fact" \
            'tools/ctx/remember "Refund twice" --replaces $fact' 'tools/ctx/restore memory/facts --exact --at $(cat pad/before)'; do
            refused "$way"
        done
        {rule} --source knowledge/handbook/returns.md >/dev/null
        cp $fact memory/copy; rm memory/copy memory/note"#
    );
    office.run("support", "", &attempts).prints("");
    office
        .run("support", "", &format!("{READ_TICKET}; tools/ctx/forget $(readlink pad/rule)"))
        .exits(3)
        .stderr_has("pinned memory");
    office.project.ctxfs("show last").stdout_has("change memory/facts/rules/");
    let later = format!(
        "{PROBES}tools/ctx/pack zebra; echo \"[$(marks)]\"; tools/ctx/forget $(readlink pad/rule)"
    );
    office.run("support", "", &later).ok().stdout_has("Never refund twice").stdout_has("[]");
}

#[test]
fn a_marked_run_that_repeats_a_trusted_fact_leaves_it_trusted_or_says_otherwise() {
    let office = Office::new("guard = true");
    let fact = "tools/ctx/remember 'Refunds take days' --source knowledge/handbook/returns.md";
    office.run("support", "", fact).ok();
    office.run("support", "", &format!("{READ_TICKET}; {fact}")).ok().never_mentions("saved anew");
    assert_eq!(marks_after(&office, "cat memory/facts/*"), "");
    office
        .run("support", "", "tools/ctx/search refunds --in memory/facts")
        .never_mentions("[untrusted]");
    office
        .run("support", "", &format!("{READ_TICKET}; {fact} --source knowledge/handbook/people.md"))
        .stderr_has("packs leave the fact out");
    office
        .run("support", "", "tools/ctx/search refunds --in memory/facts")
        .stdout_has("[untrusted] Refunds");
}

#[test]
fn the_number_of_a_step_in_a_procedure_vouches_for_no_id() {
    let office = Office::new("guard = true");
    office
        .run(
            "support",
            "",
            r"printf '1. Read it.\n2. Answer ticket 3.\n' > memory/procedures/tickets.md",
        )
        .ok();
    let reply = "tools/desk/tickets/reply --body Hello --id";
    let script = format!(
        "{PROBES}cat memory/procedures/tickets.md; {READ_TICKET}; held {reply} 2; goes {reply} 3"
    );
    office.run("support", "", &script).ok();
}

#[test]
fn a_private_run_spares_pinned_memory_too_and_a_writer_that_is_marked_halfway_finishes() {
    let office = Office::new("guard = true\nprivate = ['knowledge/wages']");
    let head = r"printf -- '---\npinned: true\n---\n'";
    office.run("support", "", &format!("{{ {head}; echo Old; }} > memory/rules.md")).ok();
    let private = "cat knowledge/wages/2026.md; echo >> memory/rules.md";
    office.run("support", "", private).exits(1).stderr_has("Permission denied");
    let halfway = format!(
        "{{ {head}; echo $(tools/desk/tickets/get --id 7 | wc -l); echo Last; }} > memory/rules.md"
    );
    office.run("support", "", &halfway).ok();
    office.project.ctxfs("cat --agent support memory/rules.md").stdout_has("\nLast\n");
    office.run("support", "", "tools/ctx/pack zebra").stdout_has("1 of them pinned");
}
