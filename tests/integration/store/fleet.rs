//! Two daemons on one PostgreSQL database. `scripts/test` also runs the tests of sharing, locks,
//! versions and history that way.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::fleet::{ADD, Fleet};
use crate::support::space::{SPACE, in_space, python, together};
use crate::support::{eventually, system};
use ctxfs_testing::cluster::sql;

#[test]
fn one_agent_appends_from_two_hosts_to_one_file_and_one_chain() {
    let fleet = Fleet::new("");
    let views = fleet.meeting_views();
    together(&views, "for n in {1..150}; do echo $me-$n >> log; done");
    in_space(&views[1], "wc -l < log; sort -u log | grep -cx '[01]-[0-9]*'").prints("300\n300\n");
    views[0].sh("jq -s 'map(select(.appended)) | length' history/bot/*").prints("300\n");
    fleet.verify_history();
}

#[test]
fn each_claim_has_one_winner() {
    let fleet = Fleet::new("");
    let views = fleet.meeting_views();
    in_space(&views[0], "touch task-{1..40}").ok();
    let wins = together(
        &views,
        &python(
            "for n in range(1, 41):
    for how, claim in [('mkdir', lambda: os.mkdir(f'dir-{n}')), ('excl', lambda: open(f'file-{n}', 'x').close()),
                       ('rename', lambda: os.rename(f'task-{n}', f'mine-{os.getpid()}-{n}'))]:
        try: claim(); print(how, n)
        except (FileExistsError, FileNotFoundError): pass",
        ),
    );
    let distinct: std::collections::HashSet<_> = wins.lines().collect();
    assert_eq!((wins.lines().count(), distinct.len()), (120, 120), "{wins}");
}

#[test]
fn what_one_host_has_closed_the_other_sees_at_its_next_open() {
    let fleet = Fleet::new("");
    let _views = fleet.views();
    let [here, there] = fleet.hosts.each_ref().map(|host| host.path("bot/memory/note"));
    let check = format!(
        "here, there = {here:?}, {there:?}
for n in range(200):
    with open(here + '.tmp' * (n % 2), 'w') as file: file.write('x' * (n % 7) + str(n))
    if n % 2: os.rename(here + '.tmp', here)
    with open(there) as file: assert file.read() == 'x' * (n % 7) + str(n), n"
    );
    fleet.hosts[0].sh(&python(&check)).ok();
}

#[test]
fn listings_sizes_and_search_follow_within_a_second() {
    let fleet = Fleet::new("");
    let [here, there] = fleet.views();
    here.sh("echo short > memory/facts/a.md").ok();
    there.sh("ls -l memory/facts; tools/ctx/search short").stdout_has("memory/facts/a.md");
    here.sh("echo the zebra grazes > memory/facts/a.md; touch memory/facts/b.md; sleep 1").ok();
    there.sh("ls memory/facts; stat -c %s memory/facts/a.md").prints("a.md\nb.md\n17\n");
    there.sh("tools/ctx/search zebra").stdout_has("memory/facts/a.md");
}

#[test]
fn a_person_approves_on_the_other_host_and_both_count_towards_one_cap() {
    let fleet = Fleet::new("ask = ['tools/api']\nlimits = [{ path = 'tools/api', max_calls = 1 }]");
    let [here, there] = fleet.views();
    let call = here.spawn(ADD);
    let waiting = || fleet.hosts[1].ctxfs("approvals --format json").json();
    eventually("the other host sees the request", || waiting()[0]["id"] == 1);
    fleet.hosts[1].ctxfs("approve 1").ok();
    call.wait_at_most(Duration::from_secs(5)).ok();
    there.sh(ADD).exits(3);
    fleet.api.assert_received(&["POST /notes"]);
}

#[test]
fn a_killed_host_loses_its_locks_and_nothing_that_it_saved() {
    let fleet = Fleet::new("");
    let [here, there] = fleet.views();
    let _holder = here.spawn(&format!(
        "cd {SPACE}; exec 3> lock 4> big; flock 3; echo kept > note
         python3 -c 'import os, time; os.write(4, b\"x\" * 9_000_000); open(\"held\", \"w\"); time.sleep(600)'"
    ));
    eventually("the lock is held", || in_space(&there, "test -e held").code == 0);
    in_space(&there, "flock -n lock true").exits(1);
    let staged = || sql(&fleet.database, "SELECT COUNT(*) FROM ctxfs.staged");
    assert_ne!(staged(), "0");

    let waiter = there.spawn(&format!("cd {SPACE}; flock lock cat note"));
    system::end(fleet.hosts[0].daemon(), Signal::KILL);
    waiter.wait_at_most(Duration::from_secs(15)).prints("kept\n");
    fleet.hosts[0].mount_with("--agent bot", "again").sh("true").ok();
    // A starting daemon serves first, and frees this in the background.
    eventually("what it had not saved is freed", || staged() == "0");
    fleet.verify_history();
}

#[test]
fn a_starting_daemon_leaves_a_living_one_its_unsaved_content() {
    let fleet = Fleet::new("");
    let here = fleet.hosts[0].mount_as("bot");
    let writer = here.spawn(&python(
        "file = open('pad/big', 'wb'); file.write(b'x' * 9_000_000); file.flush(); open('pad/half', 'w').close()
while not os.path.exists('pad/go'): time.sleep(0.05)
file.close()",
    ));
    // No daemon is taken for dead in a server's first seconds.
    here.sh("until test -e pad/half; do sleep 0.05; done; sleep 5").ok();
    let there = fleet.hosts[1].mount_as("bot");
    there.sh("touch pad/go").ok();
    writer.wait().ok();
    there.sh("tr -d x < pad/big | wc -c; wc -c < pad/big").prints("0\n9000000\n");
}

#[test]
fn a_file_that_is_open_on_one_host_outlives_its_removal_on_the_other() {
    let fleet = Fleet::new("");
    let [here, there] = fleet.views();
    here.sh("head -c 300000 /dev/zero | tr '\\0' x > pad/big").ok();
    let reader = there.spawn("exec 3< pad/big; touch pad/open; sleep 5; tr -cd x <&3 | wc -c");
    here.sh("until test -e pad/open; do sleep 0.01; done; rm pad/big").ok();
    reader.wait().prints("300000\n");
    let pieces = || sql(&fleet.database, "SELECT COUNT(*) FROM ctxfs.pieces");
    eventually("its content is freed", || pieces() == "0");
}

#[test]
fn an_agent_does_not_wait_for_another_agents_transaction() {
    let fleet = Fleet::new("");
    let [slow, quick] = ["bot-1", "bot-2"].map(|agent| fleet.hosts[0].mount_as(agent));
    let _blocker = slow.spawn(&format!(
        "psql -c \"BEGIN; SELECT FROM ctxfs.spaces WHERE name = 'memory/bot-1' FOR UPDATE; SELECT pg_sleep(20)\" {}",
        fleet.database
    ));
    let has_backend = |waiting_for: &str| {
        let count =
            format!("SELECT COUNT(*) FROM pg_stat_activity WHERE wait_event = '{waiting_for}'");
        sql(&fleet.database, &count) == "1"
    };
    eventually("the row is locked", || has_backend("PgSleep"));
    let mut stuck = slow.spawn("echo late > memory/note");
    eventually("the first agent waits", || has_backend("transactionid"));
    let began = Instant::now();
    quick.sh(&format!("echo prompt > memory/note; {ADD}")).ok();
    assert!(began.elapsed() < Duration::from_secs(4) && stuck.is_running());
    sql(
        &fleet.database,
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
    );
    stuck.wait().ok();
}
