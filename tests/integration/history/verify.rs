//! `history verify` on stores that were changed behind the daemon's back, and on archives.

use crate::support::Project;
use crate::support::errno::EACCES;
use crate::support::history::alter;

/// Record N makes `memory/dN`.
fn six_records() -> Project {
    let project = Project::new("");
    project.mount().sh("mkdir memory/d{1..6}").ok();
    project.ctxfs("history verify").prints("intact: 6 records of 1 agent, 0 archives, 0 blobs\n");
    project
}

#[test]
fn each_kind_of_change_is_named() {
    let edit =
        |seq| format!("UPDATE records SET line = replace(line, '/d', '/other') WHERE seq = {seq}");
    let swap = "UPDATE records SET start = -start WHERE seq = 3;
                UPDATE records SET start = start + 1 WHERE seq = 4;
                UPDATE records SET start = (SELECT start + 1 FROM records WHERE seq = 4) WHERE seq = 3";
    let garble = "UPDATE records SET line = x'ff00' WHERE seq = 2";
    let remove = |which| format!("DELETE FROM records WHERE seq {which}");
    let project = six_records();
    alter(&project, "CREATE TABLE original AS SELECT * FROM records");
    for (change, finding) in [
        (&*edit(3), "record 3 was edited"),
        (&edit(6), "record 6 was edited"),
        (garble, "record 2 was edited"),
        (&remove("= 1"), "record 1 was removed"),
        (&remove("IN (3, 4)"), "records 3 to 4 were removed"),
        (swap, "record 3 is out of order, after 4"),
    ] {
        alter(
            &project,
            &format!("DELETE FROM records; INSERT INTO records SELECT * FROM original; {change}"),
        );
        let verified = project.ctxfs("history verify");
        assert_eq!(verified.exits(1).stdout, format!("operator: {finding}\n"));
    }
}

#[test]
fn an_earlier_head_shows_a_cut_tail_and_a_rewritten_chain() {
    let project = six_records();
    project.ctxfs("history head > head").ok();
    project.mount().sh("mkdir memory/later").ok();
    project.ctxfs("history verify --against head").ok().stdout_has("the earlier head");

    alter(&project, "DELETE FROM records WHERE seq > 4");
    project.ctxfs("history verify").ok();
    let against = || project.ctxfs("history verify --against head");
    against().exits(1).stdout_has("ends at record 4, but had reached 6");
    project.mount().sh("mkdir memory/e{5..7}").ok();
    against().exits(1).stdout_has("rewritten at or before record 6");
    alter(&project, "DELETE FROM records");
    against().exits(1).stdout_has("operator: the tail was cut");

    project.ctxfs("history verify --against /dev/null").exits(1).stderr_has("holds no heads");
}

#[test]
fn archived_days_are_read_and_verified_and_the_chain_goes_on() {
    let project = six_records();
    project.sh("ctxfs history export > before; ctxfs history head > head").ok();
    alter(
        &project,
        "UPDATE records SET day = '2020-01-01' WHERE seq <= 3;
         UPDATE records SET day = '2020-01-02',
                start = start - (SELECT SUM(length(line) + 1) FROM records WHERE seq <= 3) WHERE seq > 3",
    );
    let context = project.mount();
    context.sh("ls history/operator").prints("2020-01-01.jsonl\n2020-01-02.jsonl\n");
    project.ctxfs("history archive --before 2020-01-02").ok().stdout_has("01.jsonl.gz: 3 records");
    project.ctxfs("history archive --before 1d").ok().stdout_has("02.jsonl.gz: 3 records");
    project.ctxfs("history archive --before 1d").ok().no_stdout();
    context.sh("mkdir memory/later; zcat history/operator/*.gz | cmp - $PROJECT/before").ok();
    context.sh(": >> history/operator/2020-01-01.jsonl.gz").exits(1).stderr_has(EACCES);
    project
        .ctxfs("history verify --against head")
        .ok()
        .stdout_has("10 records of 1 agent, 2 archives");
    project.ctxfs("history export --kind create -n 5 | jq -j .seq").prints("34569");
    project.sh("ctxfs history export > all; zcat -f context/history/operator/* | cmp - all").ok();

    let archive = "data/archive/operator/2020-01-01.jsonl.gz";
    project.sh(&format!("mv {archive} moved.gz")).ok();
    project.ctxfs("history verify").exits(1).stdout_has(archive).stderr_has("1 problem;");
    project.ctxfs("history -n 2").ok().stdout_has("memory/later");
    for (change, finding) in [("s/d2/d9/", "record 2 was edited"), ("3d", "record 3 was removed")] {
        project.sh(&format!("zcat moved.gz | sed {change} | gzip > {archive}")).ok();
        project.ctxfs("history verify").exits(1).stdout_has(finding);
    }
    project.sh(&format!("head -c 60 moved.gz > {archive}")).ok();
    project.ctxfs("history verify").exits(1).stdout_has("is damaged");
}
