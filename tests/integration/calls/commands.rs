//! Programs of the host as actions.

use std::fs;

use rustix::process::{Pid, Signal};

use crate::support::history::records_of_kind;
use crate::support::{Project, eventually, system};

const OPS: &str = r#"
[tools.ops]
description = "Our scripts"
env = { API_TOKEN = "${TOKEN}" }
[tools.ops.commands.say]
description = "Print each word"
run = ["printf", "<%s>", "{text}", "--tag={tags}", "{{end}}", '\{text}', "{}", "n={count}"]
args = { text = {}, tags = { type = "array", default = [] }, count = { type = "integer", default = 2 } }
effect = "read"
[tools.ops.commands.after-dashes]
description = "Print a word that may have a dash"
run = ["printf", "%s %s %s", "--", "{text}", "{mode}"]
args = { text = {}, mode = { enum = ["-a", "-b"], default = "-a" } }
[tools.ops.commands.feed]
description = "Read stdin"
run = ["sh", "-c", 'cat; echo " $API_TOKEN $NOTE $OTHER"; echo oops >&2; exit 7']
stdin = "[{body}]"
env = { NOTE = "{note}" }
args = { body = {}, note = {} }
[tools.ops.commands.delete-all]
description = "Leave a mark"
run = ["touch", "mark"]
[tools.ops.commands.linger]
description = "Start a job, and wait"
run = ["sh", "-c", "setsid sleep 300 & echo $! > job; echo started; wait"]
timeout = "3s"
"#;

fn project(more: &str) -> Project {
    Project::new(&format!("{OPS}{more}")).env("TOKEN", "tok-7c1d93e0aa").env("OTHER", "private")
}

#[test]
fn a_value_stays_one_word_and_never_becomes_an_option() {
    let project = project("");
    let view = project.mount();
    view.sh(r#"tools/ops/say 'a b; $(id) {count} *' --tags x --tags '-y z'"#)
        .prints("<a b; $(id) {count} *><--tag=x><--tag=-y z><{{end}}><{text}><{}><n=2>");
    view.sh("tools/ops/say ''").prints("<><{{end}}><{text}><{}><n=2>");
    view.sh("tools/ops/say --text=--help").exits(2).stderr_has("take it for an option");
    view.sh(r#"tools/ops/say --json '{"text": "a\u0000"}'"#).exits(2).stderr_has("NUL");
    view.sh("tools/ops/say a --count x").exits(2);
    view.sh("tools/ops/after-dashes --text=-rf").prints("-- -rf -a");
    view.sh("tools/ctx/search 'print words' | head -1").stdout_has("tools/ops/say");
    assert_eq!(records_of_kind(&project, "call")[0]["args"]["count"], 2);
}

#[test]
fn it_gets_its_stdin_and_variables_and_its_secret_is_masked() {
    let project = project("");
    let view = project.mount();
    let output = view.sh("echo hi | tools/ops/feed --body-file - --note '-n 1'");
    output.exits(1).stdout_has("[hi\n] *** -n 1 \n").stderr_has("oops").stderr_has("exit status 7");
    view.sh("tools/ops/feed --body b --note n --dry-run")
        .stdout_has("NOTE=n sh -c")
        .stdout_has("[b]");
    assert!(!project.holds("tok-7c1d93e0aa"));
}

#[test]
fn grants_limits_and_confirmation_hold() {
    let project = project(
        "[agents.a]\nread = ['tools/ops']\n\
         [[agents.a.limits]]\npath = 'tools/ops/say'\nargs.text.const = 'hi'",
    );
    let (operator, agent) = (project.mount(), project.mount_as("a"));
    agent.sh("ls tools/ops").prints("README.md\nsay\n");
    agent.sh("tools/ops/say --text ho").exits(3);
    operator.sh("tools/ops/delete-all").exits(3).stderr_has("touch mark");
    assert!(!project.path("mark").exists());
    operator.sh("tools/ops/delete-all --confirm").ok();
    assert!(project.path("mark").exists());
}

#[test]
fn output_streams_and_every_ending_takes_the_whole_tree() {
    let project = project("");
    let view = project.mount();
    let job = || {
        Pid::from_raw(fs::read_to_string(project.path("job")).unwrap().trim().parse().unwrap())
            .unwrap()
    };
    let start = || {
        project.sh("rm -f seen").ok();
        let call = view.spawn("tools/ops/linger --call-timeout 40s > $PROJECT/seen");
        let seen = || fs::read_to_string(project.path("seen")).is_ok_and(|it| it == "started\n");
        eventually("the first line arrives while it runs", seen);
        assert!(system::is_running(job()));
        call
    };
    view.sh("tools/ops/linger").exits(4).stderr_has("timed out after 3s");
    eventually("a timeout ends the job", || !system::is_running(job()));
    start().signal(Signal::INT);
    eventually("cancelling ends the job", || !system::is_running(job()));
    let _call = start();
    system::end(project.daemon(), Signal::KILL);
    eventually("the daemon's death ends the job", || !system::is_running(job()));
}

#[test]
fn its_program_may_not_lie_where_an_agent_can_write() {
    let config = "[tools.t]\ncwd = '/'\n\
        commands.go = { description = 'Go', run = ['work/go.sh'] }\n\
        commands.mine = { description = 'Mine', run = ['sh', '${PROJECT}/context/pad/x.sh'] }\n\
        [agents.a]";
    let project = Project::new(config).file("work/go.sh", "#!/bin/sh\n");
    project
        .ctxfs("run --agent a --workspace work -- true")
        .exits(1)
        .stderr_has("the program of the command `t/go`");
    project
        .mount()
        .sh("echo 'echo ran' > pad/x.sh; tools/t/mine")
        .exits(4)
        .stderr_has("lies in a view")
        .no_stdout();
}

#[test]
fn a_sandbox_confines_it() {
    let config = "[tools.t.commands.show]\ndescription = 'Show'\nrun = ['cat', '-', '{path}']\n\
        args.path = {}\nstdin = 'in '\nsandbox.read = ['open']";
    let project = Project::new(config).file("open/a", "public").file("closed/b", "private");
    project.sh("chmod -R a+rX .").ok();
    let view = project.mount();
    view.sh("tools/t/show $PROJECT/open/a").prints("in public");
    view.sh("tools/t/show $PROJECT/closed/b").exits(1).never_mentions("private");
}

#[test]
fn a_slip_in_the_config_is_refused() {
    for (keys, why) in [
        ("run = ['echo', '{nmae}']\nargs.name = {}", "{nmae} is not among `args`"),
        ("run = ['echo']\nargs.name = {}", "goes nowhere"),
        ("run = ['{name}']\nargs.name = {}", "cannot choose the program"),
        ("run = ['/bin/bash', '-ec', 'echo {name}']\nargs.name = {}", "would become code"),
        ("run = ['echo', '{name}']\nargs.name.patern = 'x'", "nearest valid one is `pattern`"),
        ("run = ['echo', '{name}']\nargs.name.pattern = '('", "not a valid JSON Schema"),
        ("run = ['echo', '{name}']\nargs.name = { enum = ['a'], default = 'b' }", "does not fit"),
        ("run = ['echo', '${cmd:date}']", "works only in"),
        ("run = ['${SHELL}', '-c', 'echo {name}']\nargs.name = {}", "would become code"),
        ("run = ['sh', '-c', 'echo ${name:-x}']", "write $${name}"),
        ("run = ['curl', '-u', '${API_TOKEN}']", "give it in `env`"),
        ("run = ['grep', '-e', '{all}', 'x']\nargs.all.type = 'array'", "join the two"),
        ("run = 'echo hi'", "expected a list"),
    ] {
        let config = format!("[tools.t.commands.c]\ndescription = 'C'\n{keys}");
        Project::new(&config).ctxfs("check").exits(1).mentions(why);
    }
}

#[test]
fn a_dot_among_its_words_and_crlf_in_its_script_change_nothing() {
    let config = "[tools.t]\ncwd = '/'\n[tools.t.commands.go]\ndescription = 'Go'\nargs.n.type = 'integer'\n\
        run = ['sh', '-c', \"\"\"\necho $0 $1\n\"\"\", '.', '{n}']\n[agents.a]\nallow = ['tools']";
    let project = Project::new(&config.replace('\n', "\r\n"));
    project.mount_as("a").sh("tools/t/go 1e3").prints(". 1000\n");
}
