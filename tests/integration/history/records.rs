//! The log: what it holds, its chain, and that nobody can change it.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::json;

use crate::support::errno::refusal_of;
use crate::support::history::{CHECK_CHAIN, alter, fitting_records};
use crate::support::petstore::{self, ADD_PET, DELETE_PET, GET_PET, TOKEN};
use crate::support::users::can_test_as_root;
use crate::support::{Project, eventually, system};

#[test]
fn sha256sum_can_check_the_chain_across_a_restart() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let work = format!("for n in 1 2 3; do {GET_PET} 1 & echo $n > memory/é$n; done; wait");
    project.mount().sh(&work).ok();
    project.ctxfs("stop").ok();
    let context = project.mount();
    context.sh(&work).ok();
    let lines = context.sh(CHECK_CHAIN).json();
    assert!(lines.as_u64().unwrap() >= 18, "{lines} records for six calls and six writes");
}

#[test]
fn calls_results_and_writes_are_recorded_and_the_pad_is_not() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let context = project.mount();
    context.sh(&format!("{GET_PET} 2")).exits(1);
    context.sh("echo a > memory/facts/kept; echo b > pad/scribble").ok();

    let of_kind = |kind: &str| {
        context.sh(&format!(r#"jq 'select(.kind == "{kind}")' history/operator/*.jsonl"#)).json()
    };
    let call = of_kind("call");
    assert_eq!(call["agent"], "operator");
    assert_eq!(call["path"], GET_PET);
    assert_eq!(call["args"], json!({ "petId": 2 }));
    assert!(call["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok(), "{call}");
    assert_eq!(of_kind("result")["exit"], 1);
    assert_eq!(of_kind("write")["path"], "memory/facts/kept");
    context.sh("cat history/operator/*.jsonl").ok().never_mentions("scribble");
}

#[test]
fn not_even_the_operator_can_change_history() {
    // Only root may let others in without a line in /etc/fuse.conf.
    let open_to_all = can_test_as_root().then_some("--allow-other");
    for flags in [""].into_iter().chain(open_to_all) {
        let project = Project::new("");
        let context = project.mount_with(flags, "context");
        context.sh("echo a > memory/note; echo b > pad/other").ok();
        let before = context.sh("cat history/operator/*.jsonl");
        for change in [
            ": > $log",
            "echo {} >> $log",
            "echo x 1<> $log",
            "truncate -s 0 $log",
            "fallocate -p -l 10 $log",
            "rm -f $log",
            "mv $log $log.old",
            "mv -f pad/other $log",
            "ln $log pad/link",
            "chmod 666 $log",
            "touch -d 2020-01-01 $log",
            "touch history/operator/2020-01-01.jsonl",
            "mkdir history/other",
            "mv history/operator history/other",
            "mv history past",
        ] {
            context
                .sh(&format!("log=$(ls history/operator/*.jsonl | tail -n 1); {change}"))
                .exits(1)
                .stderr_has(refusal_of(change));
        }
        let after = context.sh("cat history/operator/*.jsonl");
        assert!(after.stdout.starts_with(&before.stdout_has("memory/note").stdout), "{after}");
        project.ctxfs("history verify").ok();
    }
}

#[test]
fn secrets_are_masked_in_names_too() {
    let project = petstore::project(&petstore::api(), "");
    let work = format!(
        r"echo a > memory/{TOKEN}; mv memory/{TOKEN} memory/$'\xff'{TOKEN}; refused 'Permission denied' touch tools/{TOKEN}"
    );
    project.mount().sh(&work).ok();
    project.ctxfs("history export").ok().stdout_has("tools/***").never_mentions(TOKEN);
    let rename = project.ctxfs("history export --kind rename").json();
    assert_eq!(rename["from"], "memory/***");
    assert_eq!(rename["path_hex"], "6d656d6f72792fff2a2a2a");
}

#[test]
fn a_call_cut_off_by_a_crash_gets_one_result_of_unknown_outcome() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let _call = project.mount().spawn(&format!("{GET_PET} 1; {GET_PET} 99"));
    eventually("the slow request arrives", || api.requests().len() == 2);
    system::end(project.daemon(), Signal::KILL);
    project.sh("ctxfs history verify; ctxfs stop").ok();

    let records = fitting_records(&project);
    let [_, _, answered, call, unknown] = &records[..] else { panic!("{records:?}") };
    assert_eq!(answered["exit"], 0);
    assert_eq!(unknown["outcome"], "unknown");
    assert_eq!([&unknown["call"], &unknown["run"]], [&call["seq"], &call["run"]]);
}

#[test]
fn real_records_fit_the_schema() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let work = format!(
        r"{GET_PET} 1; exits 1 {GET_PET} 2; exits 3 {DELETE_PET} 1; {ADD_PET} --name {}
          cat knowledge/handbook/returns.md; refused 'Permission denied' touch tools/new; cd memory
          mkdir d; echo a > f; echo b >> f; chmod 600 f; ln -s f link; mv f $'\xff'; rm $'\xff'",
        "n".repeat(9000)
    );
    project.mount().sh(&work).ok();
    alter(&project, "UPDATE records SET day = '2020-01-01'");
    project.ctxfs("history archive --before 1d").ok();
    project.ctxfs("history drop $(ctxfs history export | jq -r '.args_sha256 // empty')").ok();

    let missed = || !project.ctxfs("history --kind miss").ok().stdout.is_empty();
    crate::support::eventually("the miss is recorded", missed);
    let records = fitting_records(&project);
    let kinds: BTreeSet<_> = records.iter().filter_map(|record| record["kind"].as_str()).collect();
    let kinds = Vec::from_iter(kinds).join(",");
    assert_eq!(
        kinds,
        "archive,attr,call,create,delete,denied,drop,mark,miss,read,rename,result,write"
    );
    project
        .ctxfs(&format!("history --kind {kinds} | wc -l"))
        .prints(&format!("{}\n", records.len()));
}
