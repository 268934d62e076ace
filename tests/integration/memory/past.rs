//! `search --at` and `pack --at`.

use super::team;
use crate::support::Project;

const NOTE_TIME: &str = "sleep 0.05; date -u +%FT%T.%6NZ > pad/then; sleep 0.05";

#[test]
fn memory_answers_as_it_was_then() {
    let project = Project::new("").with_models();
    let context = project.mount();
    context
        .sh(&format!(
            "old=$(tools/ctx/remember --pin 'The on-call lead is Ada'); mkdir memory/old
            echo 'The lead sleeps at nine' > memory/same.md; echo 'The automobile is red' > memory/old/gone.md
            {NOTE_TIME}
            tools/ctx/remember --replaces \"$old\" 'The on-call lead is Bo'; rm -r memory/old; echo 'A new lead' > memory/new.md"
        ))
        .ok();
    let at = "--at \"$(cat pad/then)\"";
    for action in ["search", "pack"] {
        let then = context.sh(&format!("tools/ctx/{action} {at} lead"));
        then.ok()
            .stdout_has("is Ada")
            .stdout_has("/memory/same.md:1")
            .never_mentions("is Bo")
            .never_mentions("A new")
            .no_stderr();
    }
    context
        .sh(&format!("tools/ctx/pack {at} lead"))
        .stdout_has("# Pinned\n## 20")
        .stdout_has("search --at 20");
    context
        .sh(&format!(
            "cat \"$(tools/ctx/search {at} --in memory/old car --format json | jq -r '.[0].path')\""
        ))
        .prints("The automobile is red\n");
    context.sh("tools/ctx/search lead").stdout_has("is Bo").never_mentions("is Ada");
    context.sh("tools/ctx/search --at 1h lead").ok().no_stdout();
    context.sh("tools/ctx/search --at 2001-01-01 lead").ok().stderr_has("may have expired");
    for (flags, why) in [
        ("--at 2999-01-01", "still to come"),
        ("--at then", "not a time"),
        ("--at 1s --in tools", "only memory"),
    ] {
        context.sh(&format!("tools/ctx/search {flags} lead")).exits(2).stderr_has(why);
    }
}

#[test]
fn the_past_has_only_what_the_present_grants_show() {
    let project = team();
    let (ada, cy) = (project.mount_as("ada"), project.mount_as("cy"));
    let then = ada.sh(&format!(
        "tools/ctx/remember --in memory/shared/team --topic private 'Grace is paid well' >/dev/null
        echo 'Rent is paid' > memory/shared/team/rent.md; echo 'Tax is paid' > memory/own.md
        {NOTE_TIME}; rm -r memory/shared/team/{{facts/private,rent.md}} memory/own.md; cat pad/then"
    ));
    let search = format!("tools/ctx/search --at {} paid", then.stdout.trim());
    ada.sh(&format!("{search} | wc -l")).prints("3\n");
    cy.sh(&search).stdout_has("Rent is paid (20").never_mentions("Grace").never_mentions("Tax");
    let refusal = |name: &str| {
        cy.sh(&format!("{search} --in memory/shared/team/facts/{name}")).stderr.replace(name, "")
    };
    assert_eq!(refusal("private"), refusal("absent"));
}

#[test]
fn a_text_keeps_its_date_and_author_when_it_comes_back_or_is_unpinned() {
    let project = team();
    let (ada, bo) = (project.mount_as("ada"), project.mount_as("bo"));
    let remember = "tools/ctx/remember --in memory/shared/team";
    let old = ada.sh(&format!("path=$({remember} --pin 'The deploy day is Monday'); touch -d 2026-03-01T09:30Z $path; echo -n ${{path#$PWD/}}")).ok().stdout.clone();
    ada.sh(&format!("{remember} 'The deploy day is Thursday'")).ok();
    let check = |flags: &str| {
        bo.sh(&format!(
            "tools/ctx/search 'deploy day' --in memory {flags} | sed -n 2p | cut -d: -f3-"
        ))
        .prints(" The deploy day is Monday (2026-03-01 09:30 UTC, by ada)\n");
    };
    let before = jiff::Timestamp::now();
    bo.sh(&format!("{remember} --no-pin 'The deploy day is Monday'")).ok();
    check("");
    for change in ["tools/ctx/forget", "echo Sunday >"] {
        project
            .ctxfs(&format!(
                "run --agent bo -- sh -c 'cd /context; {change} {old}'; ctxfs undo last"
            ))
            .ok();
        check("");
    }
    bo.sh(&format!("rm {old}; tools/ctx/restore {old} --version 1")).ok();
    check("");
    let restored = jiff::Timestamp::now();
    bo.sh(&format!("touch {old}; cd memory/shared/team; mv facts old")).ok();
    check(&format!("--at {restored}"));
    check(&format!("--at {before}"));
}
