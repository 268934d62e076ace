//! Memories that name their sources.

use serde_json::json;

use super::team;

const STALE: &str = "tools/ctx/stale | sed \"s|$PWD/memory/||\"";
/// Defines `page SOURCES TEXT`, which prints one.
const PAGE: &str = r#"page() { printf -- '---\nsources: [%s]\n---\n%s\n' "$1" "$2"; }; returns=knowledge/handbook/returns.md"#;

#[test]
fn a_memory_is_flagged_for_as_long_as_its_source_differs_however_it_was_saved() {
    let project = team();
    let ada = project.mount_as("ada");
    ada.sh(&format!(
        "{PAGE}; cd memory; page $returns 'Refunds: plain' > a.md; page $returns 'Refunds: appended' >> b.md
        page \"$OLDPWD/$returns:1\" 'Refunds: moved' > .c.tmp; mv .c.tmp c.md; cd ..
        tools/ctx/remember --source $returns 'Refunds take five days'"
    ))
    .ok();
    project.sh("touch handbook/returns.md; ctxfs reload").ok();
    ada.sh(STALE).prints("");
    project.sh("echo 'A refund takes 9 days.' > handbook/returns.md").ok();
    ada.sh("echo more >> memory/a.md; mv memory/b.md memory/d.md; tools/ctx/remember --pin 'Refunds take five days'").ok();
    ada.sh(&format!("{STALE} | grep -c ': knowledge/handbook/returns.md changed$'")).prints("4\n");
    for action in ["search", "pack"] {
        ada.sh(&format!("tools/ctx/{action} --in memory refunds | grep -c ': .stale: knowledge/handbook/returns.md changed. Refunds'")).prints("4\n");
    }
    ada.sh(&format!("{PAGE}; cat $returns; page $returns 'Nine days' > memory/a.md; tools/ctx/remember --source $returns 'Refunds take five days'; rm memory/d.md")).ok();
    ada.sh(STALE).prints("c.md: knowledge/handbook/returns.md changed\n");
    ada.sh(&format!("tools/ctx/restore memory/a.md --version 1 >/dev/null; {STALE} | cut -d: -f1"))
        .prints("a.md\nc.md\n");
    project.sh("rm handbook/returns.md").ok();
    let listed = ada.sh("tools/ctx/stale --in memory/c.md --format json | jq '.[].sources'").json();
    assert_eq!(listed, json!([{ "path": "knowledge/handbook/returns.md", "state": "gone" }]));
    project.sh("echo 'A refund takes 5 days.' > handbook/returns.md").ok();
    ada.sh("tools/ctx/stale --in memory/a.md --in memory/c.md").prints("");
}

#[test]
fn a_source_that_changed_while_the_run_worked_from_it_is_stale_at_once() {
    let project = team();
    std::fs::write(
        project.path("job"),
        format!("cd /context; {PAGE}; cat $returns; touch pad/read; until grep -q . pad/go; do sleep 0.02; done; page $returns 'Five days' > memory/a.md"),
    )
    .unwrap();
    let ada = project.mount_as("ada");
    let run = project.spawn("ctxfs run --agent ada -- bash -c \"$(cat job)\"");
    ada.sh("await test -e pad/read; sleep 0.05; echo 'Nine days.' > \"$PROJECT/handbook/returns.md\"; echo go > pad/go").ok();
    run.wait().ok();
    ada.sh(STALE).prints("a.md: knowledge/handbook/returns.md changed\n");
}

#[test]
fn a_twin_stands_for_its_document_and_a_memory_can_be_a_source() {
    let project = team()
        .file("handbook/terms.html", "<p>Pay in 30 days.</p>")
        .file("handbook/deep/faq.md", "Ask.");
    let ada = project.mount_as("ada");
    let uncovered = "tools/ctx/stale --uncovered knowledge/handbook | sed 's|.*/handbook/||'";
    ada.sh(uncovered).prints("deep/faq.md\nreturns.md\nterms.html\nwages.md\n");
    ada.sh(&format!(
        "{PAGE}; page \"knowledge/handbook/terms.html.md, $returns\" Terms > memory/a.md
        page memory/a.md Summary > memory/b.md; page 'handbook/x.md, knowledge/handbook/typo.md' Slip > memory/c.md"
    ))
    .ok();
    ada.sh(uncovered).prints("deep/faq.md\nwages.md\n");
    project.sh("echo '<p>Pay at once.</p>' > handbook/terms.html").ok();
    ada.sh(&format!("echo more >> memory/a.md; {STALE}"))
        .prints("a.md: knowledge/handbook/terms.html changed\nb.md: memory/a.md changed\nc.md: knowledge/handbook/typo.md is no file\n")
        .stderr_has("`handbook/x.md` is not followed");
    for source in ["knowledge/handbook/typo.md", "knowledge/handbook", "/etc/hostname"] {
        ada.sh(&format!("tools/ctx/remember x --source {source}"))
            .exits(2)
            .stderr_has("nothing was stored");
    }
}

#[test]
fn nothing_is_told_of_a_source_that_the_reader_cannot_see() {
    let project = team();
    let (ada, bo) = (project.mount_as("ada"), project.mount_as("bo"));
    ada.sh(&format!(
        "{PAGE}; echo x > memory/own.md; page 'knowledge/handbook/wages.md, memory/own.md, memory/none.md' 'Pay is fair' > memory/shared/team/pay.md
        echo y > memory/own.md"
    ))
    .ok();
    project.sh("echo 'Grace earns 95000.' > handbook/wages.md").ok();
    ada.sh(&format!("{STALE} | wc -l")).prints("3\n");
    bo.sh("tools/ctx/stale; tools/ctx/search fair; tools/ctx/pack fair; tools/ctx/stale --uncovered knowledge")
        .stdout_has("Pay is fair")
        .never_mentions("wages")
        .never_mentions("own.md")
        .never_mentions("[stale");
    let probe = |name: &str| {
        let path = format!("knowledge/handbook/{name}.md");
        let said = bo.sh(&format!("{PAGE}; page {path} Guess > memory/g.md; tools/ctx/stale; tools/ctx/remember x --source {path} 2>&1"));
        said.stdout.replace(name, "")
    };
    assert_eq!(probe("wages"), probe("absent"));
}

#[test]
fn a_source_that_is_not_served_is_not_taken_to_be_gone() {
    let project = team();
    project
        .ctxfs("call --agent ada tools/ctx/remember x --source knowledge/handbook/returns.md")
        .ok();
    project.sh("ctxfs stop; mv handbook away").ok();
    project.ctxfs("call --agent ada tools/ctx/stale").stdout_has("returns.md cannot be read now");
}

#[test]
fn a_pack_prefers_a_page_to_what_it_cites_while_it_is_fresh() {
    let project = team().file(
        "handbook/returns.md",
        &format!(
            "# Refund time\n\nA refund takes 5 days. {}\n",
            "The refund time is counted in days. ".repeat(12)
        ),
    );
    let ada = project.mount_as("ada");
    ada.sh(&format!(
        "{PAGE}; page $returns '{}' > memory/page.md",
        "The refund time is five days, as the shop has long held. ".repeat(8)
    ))
    .ok();
    let pack = "tools/ctx/pack --budget 260 'refund time in days' | sed '/^# Left out/,$d'";
    ada.sh("tools/ctx/search --limit 1 'refund time in days'").stdout_has("returns.md");
    ada.sh(pack).stdout_has("memory/page.md").never_mentions("handbook/returns.md");
    project.sh("sed -i 's/5 days/9 days/' handbook/returns.md").ok();
    ada.sh(&format!("await grep -q '9 days' knowledge/handbook/returns.md; sleep 0.2; {pack}"))
        .stdout_has("takes 9 days");
}

#[test]
fn moving_or_editing_a_stale_memory_leaves_it_stale_until_its_source_is_read() {
    let project = team();
    let ada = project.mount_as("ada");
    ada.sh(&format!(
        "{PAGE}; for name in a b; do page $returns 'Five dais' > memory/$name.md; done"
    ))
    .ok();
    project.sh("echo 'A refund takes 9 days.' > handbook/returns.md").ok();
    let line = "ctxfs exec --agent ada";
    project.sh(&format!("{line} 'cd /context/memory; mv a.md shared/team/'; {line} 'cd /context/memory; sed -i s/dais/days/ b.md; cp b.md c.md'")).ok();
    ada.sh(&format!("{STALE} | cut -d: -f1")).prints("b.md\nc.md\nshared/team/a.md\n");
    project.sh(&format!("{line} 'search refund --in knowledge'; {line} 'sed -i s/Five/Nine/ /context/memory/b.md'")).ok();
    ada.sh(&format!("{STALE} | cut -d: -f1")).prints("c.md\nshared/team/a.md\n");
}

#[test]
fn a_source_may_have_any_name_and_be_a_symlink() {
    let project = team().file("handbook/v1.2 notes #3", "x").file("handbook/log.1:30", "x");
    project.sh("ln -s returns.md handbook/link.md").ok();
    let ada = project.mount_as("ada");
    let cite = |name: &str| {
        format!("tools/ctx/remember 'On {name}' --source 'knowledge/handbook/{name}';")
    };
    ada.sh(&["v1.2 notes #3", "log.1:30", "link.md", "returns.md#v1.2", "wages.md:1-2"]
        .map(cite)
        .concat())
        .ok();
    ada.sh("tools/ctx/stale; tools/ctx/stale --uncovered knowledge").prints("");
    project.sh("echo y > handbook/returns.md").ok();
    ada.sh("tools/ctx/stale | cut -d' ' -f2 | sort")
        .prints("knowledge/handbook/link.md\nknowledge/handbook/returns.md\n");
}

#[test]
fn a_mirror_that_is_not_fetched_has_lost_nothing() {
    let project =
        crate::support::Project::new("[knowledge.docs]\ngit = 'origin'").file("origin/a.md", "A");
    project.sh("cd origin; git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm a; cd ..
        ctxfs sync && ctxfs call tools/ctx/remember x --source knowledge/docs/a.md && ctxfs stop && rm -r origin data/mirrors").ok();
    project.ctxfs("call tools/ctx/stale").stdout_has("a.md cannot be read now");
    project
        .ctxfs("call tools/ctx/stale --uncovered knowledge")
        .exits(1)
        .stderr_has("has not loaded");
}

#[test]
fn neither_a_fresh_neighbour_nor_repeating_it_makes_a_memory_fresh() {
    let project = team();
    let line = |line: &str| {
        std::fs::write(project.path("line.sh"), format!("cd /context; {line}")).unwrap();
        project.ctxfs(r#"run --agent ada -- bash -c "$(cat line.sh)""#)
    };
    line(&format!(
        "{PAGE}; page $returns Five > memory/a.md; tools/ctx/remember Five --source $returns"
    ))
    .ok();
    project.sh("echo 'A refund takes 9 days.' > handbook/returns.md").ok();
    line(&format!("{PAGE}; cat $returns; page $returns Nine > memory/b.md")).ok();
    line(r#"a=$(cat memory/a.md); cat memory/b.md; echo "$a." > memory/a.md"#).ok();
    line("tools/ctx/remember Five --source knowledge/handbook/returns.md")
        .ok()
        .stderr_has("It is flagged");
    line(&format!("{STALE} | cut -c1")).prints("a\nf\n");
}

#[test]
fn sources_are_found_in_front_matter_as_people_write_it() {
    let project = team();
    let ada = project.mount_as("ada");
    let forms = [
        r"---\nSources: @\n---",
        r#"---\n"sources": [@]\n---"#,
        r"\n---\nsources: @\n---",
        r"  ---\n  sources:\n  - @\n  ---",
    ];
    for (number, form) in forms.iter().enumerate() {
        let matter = form.replace('@', "knowledge/handbook/returns.md");
        ada.sh(&format!(r"printf -- '{matter}\nText\n' > memory/{number}")).ok();
    }
    project.sh("echo 'A refund takes 9 days.' > handbook/returns.md").ok();
    ada.sh("tools/ctx/stale | grep -c changed").prints("4\n");
}
