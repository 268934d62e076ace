//! When and by whom a memory was written, and what that does to a ranking.

use super::team;
use crate::support::Project;

#[test]
fn search_and_pack_say_when_and_by_whom_and_put_the_newer_first() {
    let project = team();
    let (ada, bo) = (project.mount_as("ada"), project.mount_as("bo"));
    ada.sh("cd memory/shared/team; echo 'The on-call lead is Ada' > a.md; touch -d '2026-03-01 09:30Z' a.md").ok();
    bo.sh("cd memory/shared/team; echo 'The on-call lead is now Bo' > z.md; touch -d '2026-04-02 10:00Z' z.md; mv a.md b.md").ok();
    bo.sh("tools/ctx/search --in memory 'on-call lead' | cut -d: -f3-").prints(
        " The on-call lead is now Bo (2026-04-02 10:00 UTC, by bo)\n The on-call lead is Ada (2026-03-01 09:30 UTC, by ada)\n",
    );
    bo.sh("tools/ctx/search --in memory --limit 1 --format json 'on-call lead' | jq -c '.[] | [.written, .by, .stale]'")
        .prints("[\"2026-04-02T10:00:00.000000Z\",\"bo\",[]]\n");
    bo.sh("tools/ctx/pack --in memory 'on-call lead' | sed \"s|$PWD/memory/shared/team/||\"").stdout_has(
        "## 2026-04-02, by bo\nz.md:1: The on-call lead is now Bo\n## 2026-03-01, by ada\nb.md:1: [a newer one is similar] The on-call lead is Ada\n",
    );
    for query in ["on-call lead Ada", "on-call lead in March"] {
        bo.sh(&format!("tools/ctx/search --in memory --limit 1 '{query}'")).stdout_has("is Ada");
    }
}

#[test]
fn a_date_in_a_query_favours_what_was_written_or_dated_then() {
    let project = Project::new("[knowledge.log]\ndir = 'log'")
        .file("log/2025-01-09.md", "An outage of the queue.\n")
        .file("log/a.md", "---\ndate: 2025-05-20\n---\nAn outage of the cache.\n")
        .file(
            "log/b.md",
            "# 14 July 2025\n\nAn outage of the mailer, which was long and costly.\n",
        );
    let context = project.mount();
    context.sh("echo 'An outage of the disk, a long one.' > memory/n.md; touch -d 2025-10-05 memory/n.md
        echo 'An outage of the door, a very long one.' > memory/t.md; touch -d tomorrow memory/t.md").ok();
    for (when, what) in [
        ("in January", "queue"),
        ("May 2025", "cache"),
        ("on 2025-07-14", "mailer"),
        ("in October", "disk"),
        ("today", "door"),
    ] {
        context.sh(&format!("tools/ctx/search --limit 1 'outage {when}'")).stdout_has(what);
    }
}

#[test]
fn a_note_borrows_words_only_from_those_written_just_before_or_after_it() {
    let project = Project::new("");
    let context = project.mount();
    let script = r#"cd memory; note() { echo "$3" > $1; touch -d $2 $1; }
        note a 2026-03-01T06:00 'Billing is fine'
        note b 2026-03-01T06:31 'A fault somewhere'
        note c 2026-03-01T12:00 'Looked into billing today'
        note d 2026-03-01T12:01 'The fault was one slow query'"#;
    context.sh(script).ok();
    let found =
        "tools/ctx/search --in memory 'billing fault' | cut -d: -f1 | xargs -n1 basename | xargs";
    context.sh(found).prints("c d a b\n");
}
