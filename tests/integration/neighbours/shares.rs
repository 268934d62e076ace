//! Each view has a share of the daemon, and a run a share of the machine.

use std::time::Duration;

use serde_json::json;

use crate::support::http::{Reply, Server};
use crate::support::sandbox::prints;
use crate::support::space::python;
use crate::support::{Project, api, eventually};

const AGENTS: &str = "[agents.'*']\nallow = ['tools', 'knowledge']\n";

#[test]
fn a_view_that_hoards_documents_runs_out_alone() {
    let project =
        Project::new(&format!("[knowledge.k]\ndir = 'docs'\n{AGENTS}")).file("docs/a.md", "text\n");
    project.sh("prlimit --nofile=1600 ctxfs ls pad").ok();
    let view = project.mount_as("a");
    project.mount_as("b");
    view.sh(&python(
        "import errno, os, subprocess
held = []
try:
    while True: held.append(os.open('knowledge/k/a.md', os.O_RDONLY))
except OSError as error:
    print(len(held), errno.errorcode[error.errno], flush=True)
subprocess.run(['cat', '../b/knowledge/k/a.md'])
subprocess.run(['grep', '-c', '100 documents open', 'state/errors.log'])",
    ))
    .prints("100 EMFILE\ntext\n1\n");
    view.sh("await cat knowledge/k/a.md").stdout_has("text\n");
}

#[test]
fn calls_that_hoard_memory_are_refused_and_give_it_back() {
    let project = Project::new(AGENTS);
    let view = project.mount_as("a");
    project.mount_as("b");
    view.sh(&python(
        "import subprocess
piece = b'arg 1000000\\n' + b'x' * 1000000
held = []
try:
    for n in range(10):
        held.append(open(f'.ctxfs/call/{n}', 'r+b', buffering=0))
        for data in [b'action 16\\ntools/ctx/search'] + [piece] * 30:
            while data: data = data[held[-1].write(data):]
except BrokenPipeError:
    print(len(held), b'over 128 MiB' in held[-1].read(1000), flush=True)
subprocess.run(['../b/tools/ctx/search', '--query-file', '-'], input=b'y ' * 500000, check=True, capture_output=True)",
    ))
    .prints("5 True\n");
    view.sh("await bash -c 'yes | head -c 900K | tools/ctx/search --query-file -'").ok();
}

#[test]
fn calls_past_a_views_share_wait_and_hold_up_no_other_view() {
    let server = Server::new(|request| {
        let reply = Reply::new(200, "ok\n");
        if request.line().contains("/wait") { reply.after(Duration::from_secs(600)) } else { reply }
    });
    let paths = json!({"/wait": {"get": api::operation("wait", "")}, "/now": {"get": api::operation("now", "")}});
    let project = api::project(&server, paths, &format!("timeout = '90s'\n{AGENTS}"));
    let view = project.mount_as("a");
    let _calls =
        view.spawn("for _ in {1..256}; do tools/api/g/wait & done; echo $! > ../last; wait");
    eventually("the share is used", || server.requests().len() == 256);
    let further = view.spawn("tools/api/g/now");
    project.mount_as("b").sh("sleep 0.5; tools/api/g/now").prints("ok\n");
    assert_eq!(server.requests().len(), 257);
    project.sh("kill $(cat last)").ok();
    further.wait().prints("ok\n");
}

#[test]
fn many_searches_take_few_threads() {
    let project = Project::new("[knowledge.k]\ndir = 'docs'\n");
    project.sh("mkdir docs; for n in {1..100}; do seq $n 7 30000 > docs/$n; done").ok();
    let view = project.mount();
    let threads = format!("ls /proc/{}/task | wc -l", project.daemon().as_raw_pid());
    let line = format!(
        "before=$({threads}); for n in {{1..150}}; do tools/ctx/search $n > ../found-$n & done
         wait -n; echo $(( $({threads}) - before < 25 )); wait; find .. -maxdepth 1 -name 'found-*' -size +0 | wc -l"
    );
    view.sh(&line).prints("1\n150\n");
}

#[test]
fn unsaved_writes_to_many_files_are_not_all_held_in_memory() {
    let project = Project::new("");
    project.mount();
    let resident = format!("/proc/{}/statm", project.daemon().as_raw_pid());
    let code = python(&format!(
        "import os
resident = lambda: int(open('{resident}').read().split()[1]) * 4096
before = resident()
files = [os.open(f'context/pad/{{n}}', os.O_RDWR | os.O_CREAT) for n in range(200)]
for n, file in enumerate(files): os.write(file, bytes([n]) * 1_000_000)
print(resident() - before < 120e6)
for file in files: os.close(file)
assert all(open(f'context/pad/{{n}}', 'rb').read() == bytes([n]) * 1_000_000 for n in range(200))"
    ));
    project.sh(&code).prints("True\n");
}

#[test]
fn no_path_grows_past_its_greatest_length_by_making_or_by_moving() {
    let project = Project::new("");
    let code = python(
        "import errno, os
def fails(work):
    try: work()
    except OSError as error: return errno.errorcode[error.errno]
name = 'n' * 200
for root in 'memory', 'pad':
    folder, depth = os.open(root, os.O_RDONLY), 0
    while not (why := fails(lambda: os.mkdir(name, dir_fd=folder))):
        folder, depth = os.open(name, os.O_RDONLY, dir_fd=folder), depth + 1
    os.mkdir(f'{root}/{name}x')
    print(depth, why, fails(lambda: os.rename(f'{root}/{name}', f'{root}/{name}x/{name}')))
    os.rename(f'{root}/{name}', f'{root}/short')",
    );
    project.mount().sh(&code).prints(&"20 ENAMETOOLONG ENAMETOOLONG\n".repeat(2));
}

#[test]
fn a_run_has_a_cap_on_processes_unless_it_names_another() {
    prints("", "inside <<< 'ulimit -u'", "2049\n");
    Project::new("").ctxfs("run -- bash -c 'ulimit -u'").prints("2049\n");
    prints("processes = 3000", "inside <<< 'ulimit -u'", "3001\n");
}

#[test]
fn a_running_program_can_be_neither_written_nor_emptied() {
    let project = Project::new("");
    let code = python(
        "import errno, os, shutil, subprocess
shutil.copy('/bin/sleep', 'pad/sleep')
for _ in range(5):
    program = subprocess.Popen(['pad/sleep', '60'])
    for flags in os.O_WRONLY, os.O_RDWR, os.O_RDONLY | os.O_TRUNC:
        try: os.open('pad/sleep', flags); print('opened', flags)
        except OSError as error: assert error.errno == errno.ETXTBSY
    assert program.poll() is None and os.path.getsize('pad/sleep') == os.path.getsize('/bin/sleep')
    program.kill(); program.wait()
os.close(os.open('pad/sleep', os.O_RDONLY | os.O_TRUNC))
print(os.path.getsize('pad/sleep'))",
    );
    project.mount().sh(&code).prints("0\n");
}

#[test]
fn a_file_that_is_emptied_right_after_a_writer_has_closed_it_stays_empty() {
    let code = python(
        "import os, time
paths = [f'{root}/{n}' for root in ['memory', 'pad'] for n in range(300)]
for n, path in enumerate(paths):
    with open(path, 'w') as file: file.write('old')
    with open(path, 'r+') as file: file.read()
    os.truncate(path, 0) if n % 2 else open(path, 'w').close()
time.sleep(0.5)",
    );
    let project = Project::new("");
    project.mount().sh(&code).ok();
    project.ctxfs("stop").ok();
    project.mount().sh("find memory pad -type f -name '[0-9]*' -size +0").prints("");
}
