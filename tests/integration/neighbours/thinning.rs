//! Thinning takes no more than it must, and leaves `purge` and `restore` true.

use crate::support::space::python;
use crate::support::{Project, eventually};

#[test]
fn a_reader_that_never_closes_costs_the_owner_no_version_and_no_write() {
    let project =
        Project::new("[agents.a]\nquota = '1MB'\n[agents.b]\nread = ['memory/agents/a']\n");
    let view = project.mount_as("a");
    project.mount_as("b");
    view.sh("echo one > memory/plan; echo two > memory/plan").ok();
    view.sh(&python(
        "import errno, os, time
held, refusals = [], set()
for n in range(40):
    with open('memory/f~', 'wb') as file: file.write(os.urandom(600_000))
    try: held.append(open('../b/memory/agents/a/f~'))
    except OSError as error: refusals.add(errno.errorcode[error.errno])
    os.unlink('memory/f~')
time.sleep(3)
print(len(held) < 25, refusals)",
    ))
    .prints("True {'EDQUOT'}\n");
    view.sh("cat memory/.versions/plan/*").prints("one\ntwo\n");
}

#[test]
fn garbage_that_is_being_swept_costs_no_version() {
    let project = Project::new("[versions]\nmax_size = '1MB'\n");
    let line = "echo one > memory/plan; echo two > memory/plan
                head -c 30M /dev/urandom > memory/big~; rm memory/big~
                for _ in {1..60}; do : > memory/.#x; rm memory/.#x; sleep 0.05; done
                cat memory/.versions/plan/*";
    project.mount().sh(line).prints("one\ntwo\n");
}

#[test]
fn purge_reaches_earlier_names_after_retention_has_taken_the_versions_between() {
    for retention in ["max_size = '600KB'", "max_count = 3"] {
        let project = Project::new(&format!("[versions]\n{retention}\n"));
        let view = project.mount();
        view.sh("cd memory; echo SECRET-41d7c9 > draft; mv draft notes
                 for _ in {1..30}; do head -c 40K /dev/urandom > tmp1; mv tmp1 notes; done")
            .ok();
        eventually("the first has gone", || {
            !view.sh("ls memory/.versions/notes").stdout.starts_with("1\n")
        });
        project.ctxfs("purge memory/notes").ok();
        assert!(!project.holds("SECRET-41d7c9"), "{retention}");
    }
}

#[test]
fn purged_text_does_not_stay_as_the_base_of_another_files_old_version() {
    let project = Project::new("");
    let view = project.mount();
    view.sh(&python(
        "import os, shutil, time
def patch(file, text):
    os.pwrite(file, text, 100); os.fsync(file)
with open('memory/app', 'wb') as file: file.write(b'first' * 4000)
app = os.open('memory/app', os.O_RDWR)
patch(app, b'second'); shutil.copy('memory/app', 'memory/copy'); patch(app, b'third!')
os.close(app); time.sleep(5)
patch(os.open('memory/copy', os.O_RDWR), b'SECRET-52e8da')",
    ))
    .ok();
    project.ctxfs("purge memory/copy").ok();
    assert!(!project.holds("SECRET-52e8da"));
    view.sh("printf 'first%.0s' {1..4000} | cmp - memory/.versions/app/1").ok();
}

#[test]
fn a_large_deleted_file_goes_alone_and_its_number_is_not_used_again() {
    let project = Project::new("[versions]\nmax_size = '100KB'\n");
    let view = project.mount();
    view.sh("cd memory; echo one > plan; date -u +%FT%T.%NZ > ../../then; echo two > plan
             echo small > big; head -c 300K /dev/urandom > big; rm big")
        .ok();
    eventually("it has gone", || view.sh("ls memory/.versions/big").stdout == "1\n");
    view.sh("tools/ctx/restore memory/plan --at $(cat ../then) >&2; cat memory/plan")
        .prints("one\n");
    view.sh("echo again > memory/big; ls memory/.versions/big").prints("1\n3\n");
}

#[test]
fn a_time_within_a_save_whose_predecessor_has_gone_is_refused() {
    let project = Project::new("[versions]\nmax_count = 1\n");
    let line = "mkdir memory/p; echo 0 > memory/p/log; exec 7>> memory/p/log
                echo 1 >&7; then=$(date -u +%FT%T.%NZ); echo 2 >&7; exec 7>&-
                refused 'may have expired' tools/ctx/restore memory/p --at $then --exact
                cat memory/p/log";
    project.mount().sh(line).prints("0\n1\n2\n");
}
