//! `doctor`, against real faults. Those of the machine are made in namespaces of a test's own.

use rustix::process::{Signal, kill_process};

use crate::support::http::{Reply, Server};
use crate::support::users::{run_as_each_user, run_without_root};
use crate::support::{BINARY, Output, Project, eventually, mcp, petstore, system};
use ctxfs_testing::cluster::{Cluster, control, new_database, sql};

/// The first finding of this level about `subject`, with the lines under it.
#[track_caller]
fn finding(output: &Output, level: &str, subject: &str) -> String {
    let mut lines = output.stdout.lines();
    let first = lines.find(|line| line.split_whitespace().take(2).eq([level, subject]));
    let first = first.unwrap_or_else(|| panic!("expected `{level} {subject}`\n{output}"));
    lines.take_while(|line| line.starts_with(' ')).fold(first.into(), |all, it| all + "\n" + it)
}

#[track_caller]
fn assert_fix(output: &Output, level: &str, subject: &str, words: &str) {
    let finding = finding(output, level, subject);
    let is_given = finding.split_once("fix: ").is_some_and(|(_, fix)| fix.contains(words));
    assert!(is_given, "expected the fix {words:?} for {subject}\n{output}");
}

#[track_caller]
fn assert_only_fault(output: &Output, subject: &str, fix: &str) {
    assert_fix(output.exits(1).stdout_has("\n1 fault, "), "fault", subject, fix);
}

/// Runs `doctor` as a user without privileges, once `lack` has been made for it alone.
fn lacking(lack: &str) -> Output {
    let project = Project::new("").file("lack.sh", lack);
    project.sh("unshare --map-user=1000 --map-group=1000 --keep-caps --mount bash -ec \
                '. ./lack.sh; exec setpriv --ambient-caps -all --inh-caps -all ctxfs doctor'")
}

#[test]
fn a_sound_machine_passes_with_no_config_and_nothing_is_made() {
    let script =
        "rm ctxfs.toml; mkdir tmp; TMPDIR=$PWD/tmp ctxfs doctor; test ! -e data; rmdir tmp";
    for output in run_as_each_user(|| Project::new(""), script) {
        output.ok().no_stderr().stdout_has("\n0 faults, ");
        for subject in ["kernel", "fuse", "fusermount3", "bubblewrap", "namespaces", "sandbox"] {
            finding(&output, "ok", subject);
        }
        assert_fix(&output, "warning", "config", "ctxfs init");
    }
}

#[test]
fn a_sound_project_passes_beside_its_daemon_and_its_data_stays_as_it_is() {
    let api = petstore::api();
    let project = petstore::project(&api, &mcp::faulty(&[])).with_models();
    let first = project.sh("mkdir tmp; TMPDIR=$PWD/tmp ctxfs doctor; test ! -e data; rmdir tmp");
    first.ok().stdout_has("petstore (openapi): ").stdout_has("faulty (mcp): ");
    for subject in ["config", "data", "daemon", "store", "model", "reranker"] {
        finding(&first, "ok", subject);
    }
    project.mount().sh("echo tea > memory/a").ok();
    let beside = project.ctxfs("doctor");
    beside.ok().stdout_has(&format!("pid {}, 1 view", project.daemon().as_raw_pid()));
    assert!(!finding(&beside, "ok", "store").contains("not made yet"));

    // SQLite's index of its log is rebuilt by whoever opens the store first.
    project
        .sh("ctxfs stop; picture() { find data -type f ! -name '*-shm' -printf '%p %T@ %s\\n'; }
             picture > before; ctxfs doctor; picture | diff before -")
        .ok();
    api.assert_received(&[]);
}

#[test]
fn each_lack_of_the_machine_is_named_with_its_fix_and_the_rest_is_still_checked() {
    let lacks = [
        ("mount -n -t tmpfs none /dev; touch /dev/null", "fuse", "--device /dev/fuse"),
        ("touch shut; chmod 0 shut; mount -n --bind shut /dev/fuse", "fuse", "chmod 666"),
        ("mount -n --bind /dev/null \"$(which fusermount3)\"", "fusermount3", "install fuse3"),
        (
            "mkdir bin; cp \"$(which fusermount3)\" bin; chmod u-s bin/*; PATH=$PWD/bin:$PATH",
            "fusermount3",
            "--reinstall",
        ),
        ("mount -n --bind /dev/null /usr/bin/bwrap", "bubblewrap", "apt install bubblewrap"),
        ("mount -n --bind /bin/false /usr/bin/bwrap", "bubblewrap", "--reinstall"),
        (
            "echo 0 > /proc/sys/user/max_user_namespaces",
            "namespaces",
            "sysctl user.max_user_namespaces=15000",
        ),
        // As Docker hides a part of /proc.
        ("mount -n --bind /dev/null /proc/version", "sandbox", "systempaths=unconfined"),
        ("echo 5.4.0-9 > old; mount -n --bind old /proc/sys/kernel/osrelease", "kernel", "5.14"),
    ];
    for (lack, subject, fix) in lacks {
        let output = lacking(lack);
        assert_fix(output.exits(1), "fault", subject, fix);
        finding(&output, "ok", "config");
    }
}

#[test]
fn where_apparmor_restricts_namespaces_the_fix_is_a_profile() {
    // The refusal is real. Only the setting that gets the blame stands in for AppArmor's.
    let output = lacking(
        "echo 0 > /proc/sys/user/max_user_namespaces; mount -n -t tmpfs none /proc/sys/kernel
         echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns",
    );
    assert_fix(&output, "fault", "namespaces", "apparmor_parser -r /etc/apparmor.d/ctxfs");
    finding(&output, "skipped", "sandbox");
}

#[test]
fn a_bare_path_hides_fusermount_but_not_bubblewrap() {
    let output = run_without_root(&Project::new(""), "PATH=/none \"$(which ctxfs)\" doctor");
    assert_only_fault(&output, "fusermount3", "sudo apt install fuse3");
    finding(&output, "ok", "sandbox");
}

#[test]
fn a_dead_mount_is_found_and_the_printed_fix_clears_it() {
    let project = Project::new("");
    project.mount_with("", "my context");
    system::end(project.daemon(), Signal::KILL);
    eventually("the mount is dead", || {
        project.sh("stat -f 'my context'").stderr.contains("not connected")
    });
    let fix = format!("ctxfs unmount '{}'", project.path("my context").display());
    let output = project.ctxfs("doctor");
    output.exits(1).stdout_has("\n1 fault, ").stdout_has(&format!("fix: Run `{fix}`"));
    project.ctxfs("--data other doctor").ok().stdout_has("my context, of another project, is dead");
    assert_eq!(project.mounts().len(), 1);
    project.sh(&format!("{fix}; ctxfs doctor")).ok();
}

#[test]
fn a_frozen_daemon_and_its_mount_are_given_up_on() {
    let project = Project::new("");
    project.mount();
    let daemon = project.daemon();
    kill_process(daemon, Signal::STOP).unwrap();
    let output = project.sh(&format!("PATH=$PWD/context/tools/ctx:$PATH '{BINARY}' doctor"));
    kill_process(daemon, Signal::CONT).unwrap();
    assert_fix(output.exits(1), "fault", "mounts", "fusermount3 -uz");
    assert_fix(&output, "fault", "daemon", &format!("kill -CONT {}", daemon.as_raw_pid()));
    finding(&output, "ok", "store");
}

#[test]
fn a_damaged_store_is_found_and_left_as_it_is() {
    let project = Project::new("").file("ctxfs.toml", "");
    project.mount().sh("head -c 20M /dev/urandom > pad/big").ok();
    project.sh("ctxfs stop; cp data/store.db sound").ok();
    // The first lies deeper than a daemon looks when it opens a store of this size.
    let damages = [
        "dd if=/dev/zero of=data/store.db bs=1M seek=10 count=1 conv=notrunc",
        "truncate -s 8192 data/store.db",
        "echo hello > data/store.db",
    ];
    for damage in damages {
        project.sh(&format!("cp sound data/store.db; {damage}; cp data/store.db damaged")).ok();
        assert_only_fault(&project.ctxfs("doctor"), "store", "ctxfs backup --restore");
        project.sh("cmp damaged data/store.db").ok();
    }
}

#[test]
fn a_data_folder_that_cannot_be_used_is_a_fault() {
    let output = run_without_root(&Project::new(""), "mkdir -m 500 data; ctxfs doctor");
    assert_only_fault(&output, "data", "chmod -R u+rwX");
    let output = lacking("mkdir data; mount -n -t tmpfs -o size=1m none data");
    assert_fix(&output, "warning", "data", "104.00 MiB free");
}

#[test]
fn postgres_is_tried_and_neither_changed_nor_its_password_shown() {
    let cluster = Cluster::start();
    let database = new_database(&cluster.url);
    let place = database.split_once('@').unwrap().1;
    sql(&database, "CREATE ROLE app LOGIN PASSWORD 'open-sesame'");
    let project = Project::new("").file("ctxfs.toml", "store = '${URL}'").env("URL", &database);
    finding(project.ctxfs("doctor").ok(), "ok", "store");
    assert_eq!(sql(&database, "SELECT count(*) FROM pg_namespace WHERE nspname = 'ctxfs'"), "0");
    for (password, cause) in [("not-this-one", "authentication"), ("open-sesame", "the grants")] {
        let output = project.sh(&format!("URL=postgres://app:{password}@{place} ctxfs doctor"));
        assert_only_fault(output.stdout_has(cause).never_mentions(password), "store", "`store`");
    }
    project.mount();
    project.ctxfs("doctor").ok().stdout_has("PostgreSQL, `test_");
    sql(&database, "UPDATE ctxfs.format SET version = 99");
    project.ctxfs("doctor").exits(1).stdout_has("upgrade ctxfs");
    control("stop", cluster.folder.path());
    eventually("the daemon has noticed", || project.status()["store"]["available"] == false);
    let output = project.ctxfs("doctor");
    assert_fix(output.exits(1), "fault", "store", "the server runs");
    assert_fix(&output, "fault", "daemon", "reconnects");
}

#[test]
fn each_failing_source_is_named_and_no_secret_or_escape_is_shown() {
    const SECRET: &str = "tok-7d41be09c3aa";
    let server = Server::new(|_| Reply::new(401, format!("{SECRET} is \x1b[2Jwrong")));
    let config = format!(
        r#"tools.graph = {{ graphql = '{url}?key=${{TOKEN}}' }}
           tools.unset = {{ graphql = '{url}', headers.X-Key = '${{NOT_SET}}' }}
           tools.loud = {{ mcp = ['sh', '-c', 'echo "$KEY" >&2; exit 3'], env.KEY = '${{TOKEN}}' }}
           knowledge.gone.dir = 'gone'
           knowledge.notes.dir = 'notes'"#,
        url = server.url()
    );
    let project = Project::new(&config).env("TOKEN", SECRET).file("notes/a.md", "a");
    let output = project.ctxfs("doctor");
    output.exits(1).stdout_has("\n4 faults, ").never_mentions(SECRET).never_mentions("\x1b");
    output.stdout_has("HTTP 401").stdout_has("NOT_SET is not set").stdout_has("exit status 3");
    assert!(finding(&output, "ok", "source").contains("notes (folder)"));
}

#[test]
fn a_source_that_only_the_daemon_has_as_failed_needs_a_reload() {
    let project = Project::new("knowledge.late.dir = 'late'");
    project.mount();
    assert_only_fault(&project.sh("mkdir late; ctxfs doctor"), "source", "ctxfs reload");
    project.sh("ctxfs reload; ctxfs doctor").ok();
}

#[test]
fn what_an_agent_changed_is_not_loaded_before_it_is_accepted() {
    let config = "tools.pets = { openapi = 'ws/pets.yaml', base_url = 'http://127.0.0.1:1' }
                  [agents.a]";
    let project = Project::new(config).file("ws/pets.yaml", petstore::DESCRIPTION);
    let output = project
        .sh("ctxfs run --agent a --workspace ws -- sh -c 'echo [ > pets.yaml'; ctxfs doctor");
    assert_fix(output.ok(), "warning", "config", "ctxfs reload --accept");
    finding(&output, "ok", "source");
}

#[test]
fn a_broken_config_gives_its_line_and_stops_only_what_needs_it() {
    let project = Project::new("").file("ctxfs.toml", "\nkey = \"sk-literal-secret\n");
    let output = project.ctxfs("doctor");
    assert_only_fault(&output, "config", "Correct it");
    output.stdout_has("ctxfs.toml:2").never_mentions("sk-literal");
    finding(&output, "skipped", "sources");
    finding(&output, "ok", "daemon");
}

#[test]
fn a_missing_model_is_a_warning_and_a_damaged_one_a_fault() {
    let output = Project::new("").ctxfs("doctor");
    assert_fix(output.ok(), "warning", "model", "ctxfs index");
    assert_fix(&output, "warning", "reranker", "reranker = false");

    let project = Project::new("search.reranker = false").with_models();
    let output = project.sh(
        r#"mkdir cache; cp -a "$HF_HUB_CACHE"/models--sentence-transformers--all-MiniLM-L6-v2 cache
           for file in cache/*/snapshots/*/model.safetensors; do echo >> "$file"; done
           HF_HUB_CACHE=cache ctxfs doctor"#,
    );
    assert_only_fault(&output, "model", "ctxfs index --fetch-only");

    let output = Project::new("search.model = './nowhere'").ctxfs("doctor");
    assert_only_fault(&output, "model", "Set `model` under [search]");
}
