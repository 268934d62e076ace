//! The programs that a confined agent starts: their records, and the bans on them.

use serde_json::{Value, json};

use crate::support::history::{fitting_records, records_of_kind};
use crate::support::petstore::{self, GET_PET};
use crate::support::users::run_as_each_user;
use crate::support::{Output, Project};

const RUN: &str = "ctxfs run --agent scout --";

fn project(keys: &str, script: &str) -> Project {
    Project::new(&format!("[agents.scout]\n{keys}")).file("agent.sh", script)
}

fn agent_line() -> String {
    format!(r#"{RUN} bash -c "$(cat agent.sh)""#)
}

fn run(project: &Project) -> Output {
    project.sh(&agent_line())
}

#[test]
fn each_program_is_recorded_once_and_in_order_with_calls() {
    let api = petstore::api();
    let script = format!(
        "env PATH=/none:/tmp:/usr/bin true 'a b'; env no-such-program; /context/{GET_PET} 1
         for i in $(seq 300); do /bin/true $i & done; wait"
    );
    let project = petstore::project(&api, "").file("agent.sh", &script);
    project.sh(r#"ctxfs run --agent operator -- bash -c "$(cat agent.sh)""#).ok();
    let name = |record: &Value| {
        let name = record["program"].as_str().or(record["kind"].as_str()).unwrap();
        name.rsplit('/').next().unwrap().to_owned()
    };
    let records = fitting_records(&project);
    let action = GET_PET.rsplit('/').next().unwrap();
    let first = ["run", "bash", "env", "true", "env", action, "call", "mark", "result", "seq"];
    // The two before the end are the episode's.
    let expected = [&first[..], &["true"; 300], &["create", "write", "run"]].concat();
    assert_eq!(records.iter().map(name).collect::<Vec<_>>(), expected);
    assert_eq!(records[3]["program"], "/usr/bin/true");
    assert_eq!(records[3]["args"], json!(["a b"]));
}

#[test]
fn arguments_are_masked_and_then_cut() {
    let secret = "sk-test-91c4e07b5a2d";
    let keys = "model = { url = 'http://127.0.0.1:1', headers = { x-api-key = '${KEY}' } }";
    let script = format!("/bin/true $(printf %04085d 0){secret} $(seq 50000); :");
    let project = project(keys, &script).env("KEY", secret);
    run(&project).ok();
    let last = records_of_kind(&project, "exec").pop().unwrap();
    assert_eq!(last["cut"], true);
    assert!(last["args"][0].as_str().unwrap().ends_with("0***"), "{last}");
    assert!(last.to_string().len() < 5000);
    project.ctxfs("history export").ok().never_mentions("sk-test");
}

#[test]
fn a_ban_matches_the_program_and_its_arguments() {
    let banned = [
        "git -C . reset --hard",
        "/usr/bin/git reset -q --hard HEAD",
        "env git -c a.b=c reset HEAD --hard",
        "git push origin main -f",
        "git push origin +main",
        "git clean -xdf",
        "rm -fr gone",
        "rm gone -R --force",
        "rm -r ../../home//agent/",
        "find . -name gone -delete",
        "sed -u q gone",
        "git --no-pager tag v1",
    ];
    let allowed = [
        "/bin/echo git reset --hard",
        "sh -c \"echo 'git reset --hard'\"",
        "git commit -q --allow-empty -m 'reset --hard'",
        "git log --grep reset",
        "git --no-pager log --grep tag",
        "git reset --soft HEAD",
        "git stash -u",
        "git stash pop",
        "rm -f -- -r",
        "find . -depth -name gone -type l",
    ];
    let mut script = "mkdir /tmp/r; cd /tmp/r; git init -q; git config user.name A
        git config user.email a@example.com; touch gone; git add .; git commit -qm first
        echo work > gone; touch new\n"
        .to_owned();
    for (lines, is_banned) in [(&banned[..], true), (&allowed[..], false)] {
        for (index, line) in lines.iter().enumerate() {
            let test = if is_banned { "= 126 ] && grep -q 'is banned' /tmp/said" } else { "= 0 ]" };
            script += &format!(
                "{line} >/dev/null 2>/tmp/said; [ $? {test} || echo wrong: {is_banned} {index}\n"
            );
        }
    }
    let project =
        project("ban = ['rm -rf', 'find -delete', 's[e]d', 'git tag']", &(script + "cat gone"));
    run(&project).prints("work\n");
    let rules: Vec<_> = records_of_kind(&project, "exec")
        .iter()
        .filter_map(|it| it.get("banned").cloned())
        .collect();
    assert_eq!((rules.len(), &rules[0]), (banned.len(), &json!("git reset --hard")));
}

#[test]
fn a_ban_reaches_nested_sandboxes_threads_and_unreadable_processes() {
    let script = r#"
        bwrap --unshare-all --dev-bind / / --proc /proc touch /tmp/made
        python3 -c '
import ctypes, os, subprocess, threading
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
def refused(start):
    try: start()
    except PermissionError: print("refused")
refused(lambda: subprocess.run(["touch", "/tmp/made"]))
by_descriptor = lambda: os.execve(os.open("/usr/bin/touch", os.O_RDONLY), ["x", "/tmp/made"], {})
threading.Thread(target=refused, args=[by_descriptor]).start()'
        ls /tmp"#;
    for output in run_as_each_user(|| project("ban = ['touch']", script), &agent_line()) {
        output.prints("refused\nrefused\n");
        assert_eq!(
            output.stderr.matches("ctxfs: `touch` is banned").count(),
            3,
            "{}",
            output.stderr
        );
    }
}

#[test]
fn a_ban_can_end_the_run() {
    let project = project("on_ban = 'stop'", "git reset --hard; sleep 60");
    run(&project).exits(125).stderr_has("it tried `git reset --hard`, which is banned");
}

#[test]
fn the_default_bans_hold_for_the_operator_and_can_be_switched_off() {
    let project = project("default_bans = false", "cd /tmp; git init -q; git reset --hard");
    run(&project).ok();
    project.ctxfs("run --agent operator -- git reset --hard").exits(126).stderr_has("is banned");
}

#[test]
fn a_reload_bans_in_a_live_run() {
    let project = project("", "uname; read -r; uname");
    let line = format!(
        r#"{{ until [ -s said ]; do sleep 0.05; done
              echo "ban = ['uname']" >> ctxfs.toml; ctxfs reload >&2; echo; }} | {} > said"#,
        agent_line()
    );
    project.sh(&line).exits(126).stderr_has("`uname` is banned");
}

#[test]
fn under_another_supervisor_nothing_is_silently_unbanned() {
    let supervisor = r#"
import ctypes, os, platform, struct, sys
libc = ctypes.CDLL(None)
allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
libc.prctl(38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
seccomp = {"x86_64": 317, "aarch64": 277}[platform.machine()]
assert libc.syscall(seccomp, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow_all))) > 0
sys.exit(os.spawnvp(os.P_WAIT, sys.argv[1], sys.argv[1:]))"#;
    let run = |keys| {
        let project = project(keys, "").file("supervisor.py", supervisor);
        project.sh(&format!("python3 supervisor.py {RUN} echo ran"))
    };
    run("").prints("ran\n").stderr_has("no program is recorded or banned: another supervisor");
    run("ban = ['curl']").exits(1).no_stdout().stderr_has("bans cannot be kept");
}

#[test]
fn a_ban_that_could_never_match_is_refused() {
    for (keys, advice) in [
        ("ban = ['curl | sh']", "no shell reads"),
        ("ban = ['rm –rf']", "typographic dash"),
        ("ban = ['/bin/rm']", "without its folder"),
        ("ban = ['']", "program's name"),
        ("on_ban = 'end'", "\"stop\""),
    ] {
        project(keys, "").ctxfs("check").exits(1).mentions(advice);
    }
}
