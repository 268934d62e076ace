//! A database that restarts, goes away or falls silent.

use std::time::{Duration, Instant};

use crate::support::errno::EIO;
use crate::support::fleet::{ADD, Fleet};
use crate::support::relay::{Fault, Relay};
use crate::support::space::{SPACE, in_space, python};
use crate::support::{View, eventually};
use ctxfs_testing::cluster::{control, sql};

/// The first host reaches the database through the relay.
fn relayed() -> (Fleet, Relay) {
    let mut relay = None;
    let fleet = Fleet::reached_by("", |database| relay.insert(Relay::to(database)).url.clone());
    (fleet, relay.unwrap())
}

fn await_availability(view: &View, wanted: bool) {
    let available = || view.sh("cat state/store.json").json()["available"] == wanted;
    eventually("state/store.json has noticed", available);
}

#[test]
fn restarts_under_load_lose_and_repeat_nothing() {
    let fleet = Fleet::new("");
    let views = fleet.views();
    let load = python(&format!(
        "n = 0
while not os.path.exists('{SPACE}/stop'):
    name = f'{{os.getpid()}}-{{n}}'
    try:
        with open(f'{SPACE}/log', 'a') as log: log.write(name + '\\n')
        with open(f'memory/{{name}}', 'w') as file: file.write(name)
        print(name)
    except OSError as error: assert error.errno == errno.EIO, error
    n += 1"
    ));
    let writers: Vec<_> = views.iter().chain(&views).map(|view| view.spawn(&load)).collect();
    let progress = || {
        let lines = || in_space(&views[0], "cat log | wc -l").stdout.trim().parse().unwrap_or(0);
        let before: u64 = lines();
        eventually("the writers go on", || lines() > before + 20);
    };
    for how in ["stop", "crash", "crash"] {
        progress();
        control(how, fleet.cluster.folder.path());
        control("start", fleet.cluster.folder.path());
    }
    progress();
    in_space(&views[0], "touch stop").ok();
    let acknowledged: String =
        writers.into_iter().map(|it| it.wait().ok().stdout.clone()).collect();
    std::fs::write(fleet.hosts[1].path("acknowledged"), acknowledged).unwrap();
    let check = format!(
        "log = open('{SPACE}/log').read().split()
assert len(log) == len(set(log)), 'an append was applied twice'
for name in open(os.environ['PROJECT'] + '/acknowledged').read().split():
    assert name in log and open('memory/' + name).read() == name, name"
    );
    views[1].sh(&python(&check)).ok();
    fleet.verify_history();
}

#[test]
fn a_commit_is_applied_once_whether_it_or_its_answer_is_lost() {
    let (fleet, relay) = relayed();
    let here = fleet.hosts[0].mount_as("bot");
    here.sh("touch memory/log").ok();
    for fault in [Fault::LoseAnswer, Fault::LoseCommit] {
        relay.set(fault);
        here.sh(&format!("echo {fault:?} >> memory/log")).ok();
        assert_eq!(relay.fault(), Fault::None, "the fault has struck");
    }
    here.sh("cat memory/log").prints("LoseAnswer\nLoseCommit\n");
    here.sh("jq -s 'map(select(.appended)) | length' history/bot/*").prints("2\n");
}

#[test]
fn without_its_database_a_host_says_why_sends_nothing_and_then_catches_up() {
    for fault in [Fault::Cut, Fault::Silent] {
        let (fleet, relay) = relayed();
        let [here, there] = fleet.views();
        here.sh(
            "cd memory/facts; echo old > a.md; touch gone.md; ls -l; ../../tools/ctx/search old",
        )
        .ok();
        relay.set(fault);
        let began = Instant::now();
        here.sh("echo lost > memory/note").exits(1).stderr_has("Input/output error");
        assert!(began.elapsed() < Duration::from_secs(22), "{fault:?}: {:?}", began.elapsed());
        let began = Instant::now();
        here.sh(ADD).exits(4).stderr_has("database is away");
        here.sh("cat memory/facts/a.md").exits(1).stderr_has(EIO);
        assert!(began.elapsed() < Duration::from_secs(5), "later failures come at once");
        here.sh("jq -c '[.available, .error != null]' state/store.json").prints("[false,true]\n");
        here.sh("ls -l > /dev/null; cat state/errors.log").ok().stdout_has("database is away");
        fleet.hosts[0].ctxfs("status").stdout_has("postgres, away: ");
        fleet.api.assert_received(&[]);

        there.sh("cd memory/facts; echo the zebra > a.md; rm gone.md; touch new.md").ok();
        relay.set(Fault::None);
        await_availability(&here, true);
        here.sh("sleep 1; cd memory/facts; ls; stat -c %s a.md").prints("a.md\nnew.md\n10\n");
        here.sh(&format!("tools/ctx/search zebra; {ADD}")).ok().stdout_has("memory/facts/a.md");
        fleet.verify_history();
    }
}

#[test]
fn a_lock_lasts_through_a_restart_and_one_that_ended_meanwhile_is_gone() {
    let fleet = Fleet::new("");
    let [here, there] = fleet.views();
    let hold = |name: &str| {
        let holder = here.spawn(&format!("cd {SPACE}; flock {name} sleep 600"));
        eventually("it is held", || in_space(&there, &format!("flock -n {name} true")).code == 1);
        holder
    };
    let _kept = hold("kept");
    let ended = hold("ended");
    control("stop", fleet.cluster.folder.path());
    drop(ended);
    in_space(&here, "cat kept").exits(1).stderr_has(EIO);
    control("start", fleet.cluster.folder.path());
    await_availability(&there, true);
    in_space(&there, "flock -w 10 ended true").ok();
    in_space(&there, "flock -w 7 kept true").exits(1);
}

#[test]
fn a_host_that_was_taken_for_dead_neither_saves_under_its_lock_nor_reads_zeros() {
    let (fleet, relay) = relayed();
    let [here, there] = fleet.views();
    there.sh("echo 1 > pad/count; head -c 300000 /dev/urandom > pad/big").ok();
    let holder = here.spawn(&python(
        "count, big = os.open('pad/count', os.O_RDWR | os.O_APPEND), os.open('pad/big', os.O_RDONLY)
draft = os.open('pad/count', os.O_WRONLY)
fcntl.flock(count, fcntl.LOCK_EX); os.write(draft, b'9'); open('pad/held', 'w').close()
while not os.path.exists(os.environ['PROJECT'] + '/go'): time.sleep(0.05)
for attempt in [lambda: os.write(count, b'stale'), lambda: os.read(big, 10),
                lambda: fcntl.flock(count, fcntl.LOCK_UN), lambda: os.close(draft)]:
    try: print(attempt())
    except OSError as error: print(errno.errorcode[error.errno])",
    ));
    there.sh("until test -e pad/held; do sleep 0.01; done; sleep 1").ok();
    relay.set(Fault::Cut);
    there.sh("flock -w 15 pad/count sh -c 'echo 2 > pad/count'").ok();
    fleet.hosts[1].ctxfs("stop").ok();
    fleet.hosts[1].mount_as("bot").sh("rm pad/big").ok();
    let large = || sql(&fleet.database, "SELECT COUNT(*) FROM ctxfs.pieces WHERE length(data) > 9");
    eventually("its content is freed", || large() == "0");
    relay.set(Fault::None);
    await_availability(&here, true);
    std::fs::write(fleet.hosts[0].path("go"), "").unwrap();
    holder.wait().prints("EIO\nESTALE\nEIO\nEIO\n");
    here.sh("cat pad/count").prints("2\n");
    here.sh("cat state/errors.log").stdout_has("another host");
}

#[test]
fn a_store_that_is_away_never_passes_for_a_missing_file() {
    let fleet = Fleet::new("");
    let [here, there] = fleet.views();
    in_space(&here, "echo precious > kept").ok();
    control("stop", fleet.cluster.folder.path());
    await_availability(&there, false);
    for (line, code) in
        [(&*format!("cat {SPACE}/kept"), 1), ("ls memory/shared", 2), ("cat memory/other", 1)]
    {
        there.sh(line).exits(code).stderr_has("Input/output error");
    }
    control("start", fleet.cluster.folder.path());
}

#[test]
fn a_long_wait_for_a_turn_is_no_outage() {
    let fleet = Fleet::new("");
    let views = fleet.views();
    views[0].sh("mkdir memory/{1..8}").ok();
    let blocker = views[0].spawn(&format!(
        "psql -c 'BEGIN; LOCK ctxfs.records IN EXCLUSIVE MODE; SELECT pg_sleep(13)' {}",
        fleet.database
    ));
    let sleepers = "SELECT COUNT(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually("the table is locked", || sql(&fleet.database, sleepers) == "1");
    let writers: Vec<_> =
        (1..=8).map(|n| views[n % 2].spawn(&format!("echo x > memory/{n}/f"))).collect();
    blocker.wait().ok();
    writers.into_iter().for_each(|writer| _ = writer.wait().ok());
    fleet.hosts[0].sh("cat data/daemon.log").ok().never_mentions("away");
}

#[test]
fn the_result_of_a_call_that_ends_in_an_outage_is_recorded_after_it() {
    let (fleet, relay) = relayed();
    let here = fleet.hosts[0].mount_as("bot");
    let call = here.spawn(&format!("{ADD} --slow"));
    eventually("the request is sent", || fleet.api.requests().len() == 1);
    relay.set(Fault::Cut);
    call.wait().ok().stdout_has("added");
    relay.set(Fault::None);
    await_availability(&here, true);
    let results = || here.sh(r#"jq 'select(.kind == "result").exit' history/bot/*"#).stdout;
    eventually("it is recorded", || results() == "0\n");
}
