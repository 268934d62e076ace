//! What `remember` says of known facts, and how a fact is retired.

use super::team;
use crate::support::Project;

const FACTS: &str = "find memory/facts memory/shared -type f -exec tail -qn1 {} + | sort";

#[test]
fn close_facts_are_named_with_a_command_that_replaces_each() {
    let project = Project::new("");
    let context = project.mount();
    context.sh("tools/ctx/remember 'The on-call lead is Ada'; tools/ctx/remember 'Tea is in the kitchen'").ok().no_stderr();
    let said = context
        .sh(r#"tools/ctx/remember "The on-call lead is O'Bo \$(x)" 2>pad/said; cat pad/said"#);
    said.ok().stdout_has("- The on-call lead is Ada (20").never_mentions("Tea");
    context.sh("tail -n1 pad/said | bash").ok();
    context.sh(FACTS).prints("Tea is in the kitchen\nThe on-call lead is O'Bo $(x)\n");
    context.sh("exits 1 grep -r 'lead is Ada' history").ok();
}

#[test]
fn replacing_a_fact_names_its_paraphrases() {
    let project = Project::new("").with_models();
    let context = project.mount();
    let said = context.sh(
        "old=$(tools/ctx/remember 'Deploys are forbidden on Fridays' 2>/dev/null)
        for fact in 'Never deploy to production on a Friday' 'Bo likes green tea'; do tools/ctx/remember \"$fact\"; done &>/dev/null
        tools/ctx/remember --replaces \"$old\" 'Any weekday is fine for shipping' 2>pad/said; cat pad/said",
    );
    said.ok()
        .stdout_has("out of date too:\n- Never deploy to production on a Friday")
        .never_mentions("tea");
    context.sh("grep /forget pad/said | bash").ok();
    context.sh(FACTS).prints("Any weekday is fine for shipping\nBo likes green tea\n");
}

#[test]
fn a_fact_that_is_said_again_is_newer_than_what_contradicted_it() {
    let project = Project::new("");
    let context = project.mount();
    context
        .sh("for who in Ada Bo Ada; do tools/ctx/remember \"The on-call lead is $who\"; done")
        .ok()
        .stderr_has("saved anew");
    context.sh("tools/ctx/search --in memory --limit 1 'on-call lead'").stdout_has("is Ada");
}

#[test]
fn a_fact_goes_to_a_space_within_the_grants_and_no_hidden_one_is_named() {
    let project = team();
    let (ada, bo, cy) = (project.mount_as("ada"), project.mount_as("bo"), project.mount_as("cy"));
    let remember = "tools/ctx/remember --in memory/shared/team";
    ada.sh(&format!("{remember} 'The on-call lead is Ada'"))
        .stdout_has("/memory/shared/team/facts/");
    ada.sh(&format!("{remember} --topic private 'The on-call lead is paid'; tools/ctx/remember 'The on-call lead is tired'")).ok();
    cy.sh(&format!("{remember} 'The on-call lead is Cy'")).exits(3);
    cy.sh("tools/ctx/forget memory/shared/team/facts/*.md").exits(3);
    cy.sh("tools/ctx/remember 'The on-call lead is Cy'")
        .ok()
        .stderr_has("not yours to change")
        .never_mentions("paid");
    ada.sh("rm -r memory/shared/team/facts/private").ok();
    let said = bo.sh(&format!("{remember} 'The on-call lead is Bo' 2>pad/said; cat pad/said"));
    said.ok().stdout_has("is Ada").stdout_has("by ada").never_mentions("tired");
    bo.sh(&format!("tail -n1 pad/said | bash >/dev/null; {FACTS}"))
        .prints("The on-call lead is Bo\n");
    for space in ["memory/shared/other", "memory/agents/ada", "pad", "memory/procedures"] {
        bo.sh(&format!("tools/ctx/remember --in {space} x")).exits(2).stderr_has("is not a space");
    }
}

#[test]
fn a_forgotten_fact_keeps_its_versions() {
    let project = Project::new("");
    let context = project.mount();
    context.sh("tools/ctx/forget \"$(tools/ctx/remember 'Bo is away')\" 2>pad/said").prints("");
    context.sh("tools/ctx/search --in memory away").ok().no_stdout();
    context
        .sh(&format!("sed 's/.*back: //' pad/said | bash >/dev/null; {FACTS}"))
        .prints("Bo is away\n");
    context
        .sh("echo x > memory/n.md; tools/ctx/forget memory/n.md")
        .exits(2)
        .stderr_has("nothing was changed");
}

#[test]
fn a_fact_expires_by_itself_even_across_a_restart_and_stays_once_restored() {
    let project = Project::new("");
    project.sh("ctxfs call tools/ctx/remember 'Cy is ill' --expires 2s; ctxfs stop; sleep 3").ok();
    let context = project.mount();
    context
        .sh(r#"remember=tools/ctx/remember; gone=$($remember 'Bo is away' --expires 2s)
        $remember 'Tea is free' --expires 2s; $remember 'Tea is free'; $remember 'The door is shut' --expires 7d
        printf -- '---\nexpires: %s\n---\nThe certificate\n' "$(date -u -d '2 sec' +%FT%TZ)" > memory/certificate.md
        test -e "$gone" && await test ! -e "$gone" && sleep 1.5 && test -e memory/certificate.md &&
        tools/ctx/restore "$gone" --version 1 && sleep 0.2"#)
        .ok()
        .stderr_has("no longer expires");
    context.sh(FACTS).prints("Bo is away\nTea is free\nThe door is shut\n");
    for reader in ["search", "pack"] {
        let flagged = format!(
            "tools/ctx/{reader} 'away tea door certificate' | sed -n 's/.*\\[expired: [^]]*] //p' | cut -c-10"
        );
        context.sh(&flagged).prints("Bo is away\n");
    }
    context.sh("tools/ctx/remember 'Bo is away'").stderr_has("no longer expires");
    context.sh("tools/ctx/search away").stdout_has("Bo is away").never_mentions("expired");
    for (time, why) in [("2020-01-01", "has passed"), ("soon", "is not a time")] {
        context.sh(&format!("tools/ctx/remember x --expires {time}")).exits(2).stderr_has(why);
    }
}

#[test]
fn an_expiry_takes_neither_a_copy_nor_a_fact_that_was_to_last() {
    let project = Project::new("");
    let context = project.mount();
    context
        .sh("tools/ctx/remember 'Tea is free'; tools/ctx/remember 'Tea is free' --expires 1s
        gone=$(tools/ctx/remember 'Bo is away' --expires 1s); cp $gone memory/copy.md; ln $gone memory/link.md; await test ! -e $gone; sleep 0.3")
        .ok()
        .stderr_has("keeps none");
    context.sh(FACTS).prints("Tea is free\n");
    context
        .sh("tools/ctx/search away --in memory/copy.md --in memory/link.md | wc -l")
        .prints("2\n");
}

#[test]
fn the_successor_of_a_shared_fact_is_shared_and_a_pinned_one_is_flagged_till_then() {
    let project = team();
    let bo = project.mount_as("bo");
    bo.sh("tools/ctx/remember 'Deploys go out on Tuesday' --pin --in memory/shared/team
        tools/ctx/remember 'Deploys go out on Thursday' --in memory 2>pad/said")
        .ok();
    bo.sh("tools/ctx/pack deploys")
        .stdout_has("[a newer one is similar] Deploys go out on Tuesday");
    bo.sh("tail -n1 pad/said | bash").ok().no_stderr();
    project.mount_as("cy").sh(FACTS).prints("Deploys go out on Thursday\n");
}

#[test]
fn the_command_for_a_long_fact_keeps_the_pin_and_says_that_it_shares_it() {
    let project = team();
    let bo = project.mount_as("bo");
    bo.sh(r"tools/ctx/remember 'Never ship without a review by the security team' --pin --in memory/shared/team
        tools/ctx/remember $'Never ship without a review by the platform team.\nAsk.' 2>pad/said").ok();
    bo.sh("tail -n1 pad/said").stdout_has("# shares it in memory/shared/team");
    bo.sh("tail -n1 pad/said | bash").ok();
    let cy = project.mount_as("cy");
    cy.sh("tools/ctx/pack lunch").stdout_has("platform team.\n| Ask.").never_mentions("security");
    cy.sh("tools/ctx/remember Lunch --in memory/shared/team").stderr_has("read-only");
}

#[test]
fn neither_the_advice_nor_a_successor_takes_anything_out_of_a_space() {
    let project = Project::new("agents.ada.write = ['memory/shared/team', 'memory/shared/board']");
    let ada = project.mount_as("ada");
    ada.sh("tools/ctx/remember 'The budget owner is Ada' --in memory/shared/team
        tools/ctx/remember 'The budget owner is Bo' --in memory/shared/board 2>&1 >/dev/null | tail -n1 | bash
        grep -rl 'is Bo' memory | cut -d/ -f3").stdout_has("\nboard\n").never_mentions("\nteam\n");
    ada.sh("old=$(tools/ctx/remember 'We buy Acme' --topic merger --in memory/shared/board)
        cat $(tools/ctx/remember 'No news' --replaces $old --in memory/shared/team)")
        .stdout_has("No news")
        .never_mentions("merger");
}

#[test]
fn an_expiry_that_is_edited_by_hand_needs_no_offset() {
    let project = team();
    let ada = project.mount_as("ada");
    ada.sh(r#"path=$(tools/ctx/remember Soon --expires 7d)
        sed -i "s/^expires.*/expires: $(date -ud '3 seconds' +%FT%T)/" $path; await test ! -e $path"#).ok();
}

#[test]
fn a_known_fact_keeps_its_pin_and_sources_when_it_replaces_another_in_a_new_spelling() {
    let project = team();
    let ada = project.mount_as("ada");
    ada.sh("tools/ctx/remember 'The deploy day is Monday'
        tools/ctx/remember 'The deploy day is Thursday.' --pin --source knowledge/handbook/returns.md
        tools/ctx/remember 'The deploy day is Thursday' 2>&1 >/dev/null | tail -n1 | bash").ok();
    ada.sh("cat memory/facts/*")
        .stdout_has("pinned: true\nsources: [")
        .stdout_has("Thursday\n")
        .never_mentions("Monday");
    ada.sh("path=$(tools/ctx/remember Soon --expires 7d); sed -i s/^expires/Expires/ $path
        cat $(tools/ctx/remember Soon)")
        .stderr_has("no longer expires")
        .stdout_has("Soon");
    ada.sh("grep -ri expires memory/facts").exits(1);
}
