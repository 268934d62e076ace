//! Connecting to PostgreSQL: passwords, TLS, grants, and moving a store there and back.

use std::fs;

use crate::support::fleet::{ADD, Fleet};
use crate::support::{Project, REPOSITORY};
use ctxfs_testing::cluster::{Cluster, control, new_database, sql};

#[test]
fn daemons_that_start_together_make_the_tables_once_and_refuse_newer_ones() {
    let fleet = Fleet::new("");
    std::thread::scope(|scope| {
        for host in &fleet.hosts {
            scope.spawn(|| host.mount().sh("mkdir -p memory/made").ok().code);
        }
    });
    assert_eq!(sql(&fleet.database, "SELECT version FROM ctxfs.format"), "5");
    sql(&fleet.database, "UPDATE ctxfs.format SET version = 99");
    fleet.hosts[0].sh("ctxfs stop; ctxfs ls").exits(1).stderr_has("upgrade ctxfs");
}

#[test]
fn the_password_may_hold_any_character_and_shows_nowhere() {
    let cluster = Cluster::start();
    let database = new_database(&cluster.url);
    let password = "p@ss/w:rd?#%41 é";
    let place = database.split_once('@').unwrap().1;
    sql(&database, &format!("CREATE ROLE app LOGIN SUPERUSER PASSWORD '{password}'"));
    let project = Project::new(&format!("store = 'postgres://app:${{PW}}@{place}'"));
    project.ctxfs("ls").exits(1).stderr_has("ctxfs.toml:1").stderr_has("PW is not set");
    let refused = project.sh("PW=not-this-one ctxfs ls");
    refused.exits(1).stderr_has("password authentication failed").never_mentions("not-this-one");
    let project = project.env("PW", password);
    project.mount().sh("touch memory/a").ok();
    project
        .sh(r#"ctxfs call tools/ctx/search "$PW"; ctxfs status; ctxfs history; cat data/daemon.log"#).ok()
        .stdout_has("***")
        .never_mentions(password);
}

#[test]
fn tls_checks_the_servers_certificate() {
    let cluster = Cluster::start();
    let database = new_database(&cluster.url);
    let project = Project::new("store = '${URL}'");
    let with =
        |options: &str| project.sh(&format!("ctxfs stop; URL='{database}?{options}' ctxfs ls"));
    with("sslmode=require").exits(1).stderr_has("sslmode=disable");
    let data = cluster.folder.path().join("data");
    project
        .sh(&format!(
            "new() {{ openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \"$@\"; }}
             new -subj /CN=authority -keyout ca.key -out 'our ca.pem'; cd {}
             new -subj /CN=db -CA \"$PROJECT/our ca.pem\" -CAkey \"$PROJECT/ca.key\" -keyout server.key -out server.crt \
               -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
             chown --reference . server.*; echo 'ssl = on' >> postgresql.conf",
            data.display()
        ))
        .ok();
    control("stop", cluster.folder.path());
    control("start", cluster.folder.path());
    with("sslmode=require").exits(1).stderr_has("sslrootcert=FILE");
    with("sslmode=verify-full&sslrootcert=our%20ca.pem").ok();
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                     WHERE application_name = 'ctxfs'";
    assert_eq!(sql(&database, encrypted), "t");
    let misnamed = database.replace("127.0.0.1", "localhost");
    project
        .sh(&format!("ctxfs stop; URL='{misnamed}?sslrootcert=our%20ca.pem' ctxfs ls"))
        .exits(1)
        .stderr_has("not valid for name");
}

#[test]
fn under_the_documented_grants_a_daemon_adds_history_and_cannot_change_it() {
    let as_daemon = |url: &str| url.replace("admin:", "ctxfs_daemon:");
    let fleet = Fleet::reached_by("", as_daemon);
    fleet.hosts[0].ctxfs("ls").exits(1);
    fleet.hosts[1].ctxfs("ls").ok();
    let manual = fs::read_to_string(format!("{REPOSITORY}/docs/guide/fleet.md")).unwrap();
    let grants = manual.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    let password = fs::read_to_string(fleet.cluster.folder.path().join("password")).unwrap();
    sql(&fleet.database, &grants.replace("...", password.trim()));

    let bot = fleet.hosts[0].mount_as("bot");
    let work =
        "head -c 9M /dev/zero > pad/a; flock pad/a rm pad/a; echo a > memory/a; mv memory/{a,b}";
    bot.sh(&format!("{work}; {ADD}; sleep 3")).ok();
    fleet.hosts[0].sh("cat data/daemon.log").ok().never_mentions("WARN");
    for change in
        ["UPDATE ctxfs.records SET line = ''", "DELETE FROM ctxfs.records", "TRUNCATE ctxfs.blobs"]
    {
        let line = format!("psql -c \"{change}\" {}", as_daemon(&fleet.database));
        fleet.hosts[0].sh(&line).exits(1).stderr_has("permission denied");
    }
    fleet.verify_history();
}

#[test]
fn a_store_moves_to_postgres_and_back_whole() {
    let cluster = Cluster::start();
    let database = new_database(&cluster.url);
    let project = Project::new("");
    project
        .mount()
        .sh("cd memory; for n in {1..150}; do echo $n > facts/$n; done; echo new > facts/1; ln facts/1 hard
             head -c 5M /dev/urandom > ../pad/big; ln -s facts/2 soft; touch $'\\xff'; truncate -s 1M sparse")
        .ok();
    project.ctxfs(&format!("migrate --to {database}")).exits(1).stderr_has("ctxfs stop");
    let picture = || {
        let line =
            "find memory pad -printf '%p %i %m %n %s %l\\n' -type f -printf '%T@ ' -exec cksum {} +
                    tools/ctx/versions memory/facts/1";
        project.mount().sh(line).ok().stdout.clone()
    };
    let before = picture();
    project.sh("ctxfs history head > heads; ctxfs stop").ok();

    project.ctxfs(&format!("migrate --to {database}")).ok().stdout_has("verified");
    project.sh(&format!("echo \"store = '{database}'\" > ctxfs.toml")).ok();
    project.ctxfs("migrate --to postgres").exits(1).stderr_has("holds a store already");
    assert_eq!(picture(), before);
    project.sh("echo more > context/memory/more; ctxfs history verify --against heads").ok();
    project.ctxfs("backup copy.db").exits(1).stderr_has("pg_dump");
    project.ctxfs("--data other migrate --to sqlite").exits(1).stderr_has("on every host");
    let before = picture();

    project
        .sh("ctxfs stop; ctxfs migrate --to sqlite; : > ctxfs.toml")
        .ok()
        .stdout_has("replaced-");
    assert_eq!(picture(), before);
    project.ctxfs("history verify --against heads").ok();
}

#[test]
fn a_store_that_cannot_be_used_is_named() {
    for (store, complaint) in [
        ("mysql://host/db", "expected a URL such as postgres://"),
        ("postgres://127.0.0.1/db?sslmode=prefer", "sslmode=verify-full"),
        ("postgres://127.0.0.1/db?colour=red", "colour"),
        ("postgres:///db?host=/nowhere", "cannot open the store `db` at /nowhere"),
    ] {
        let project = Project::new(&format!("store = '{store}'"));
        project.ctxfs("ls").exits(1).stderr_has(complaint);
        project.ctxfs("check").exits(1).mentions(complaint);
    }
    let project = Project::new("");
    project.ctxfs("ls").ok();
    let changed = project.sh("echo \"store = 'postgres:///db'\" > ctxfs.toml; ctxfs reload");
    changed.exits(1).stderr_has("run `ctxfs stop`");
}
