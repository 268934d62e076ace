//! What a command finds under `ctxfs run`, and what it does not.

use crate::support::petstore::{self, GET_PET};
use crate::support::sandbox::{confined, prints};
use crate::support::users::run_as_each_user;

#[test]
fn the_root_holds_the_system_and_the_view_and_is_read_only() {
    let script = r#"inside <<'END'
        ls / | grep -Ev '^(s?bin|lib.*)$' | xargs
        echo "$PWD $HOME $(id -un) $(uname -n)"
        for folder in / /usr /etc /dev /home; do refused Read-only touch $folder/new; done
        exits 1 test -e /etc/shadow
        echo tea > /context/memory/facts/user.md
END
        ctxfs cat --agent a memory/facts/user.md"#;
    let expected = "context dev etc home proc tmp usr\n/context /home/agent agent sandbox\ntea\n";
    prints("", script, expected);
}

#[test]
fn an_action_can_be_called() {
    let api = petstore::api();
    let script = format!("ctxfs run --agent operator -- {GET_PET} 1 | jq -r .name");
    for output in run_as_each_user(|| petstore::project(&api, ""), &script) {
        output.prints("Biscuit\n").no_stderr();
    }
}

#[test]
fn tmp_and_home_are_private_and_pass() {
    let script = "for _ in 1 2; do
        inside <<< 'find /tmp /dev/shm ~ -mindepth 1; touch /tmp/a /dev/shm/a ~/a; echo made'
    done";
    prints("", script, "made\nmade\n");
}

#[test]
fn a_kept_home_lasts_and_is_one_agents() {
    let script = "inside <<< 'echo kept > ~/note'
        inside <<< 'cat ~/note'
        ctxfs run --agent b -- ls -A /home/agent";
    prints("keep_home = true", script, "kept\n");
}

#[test]
fn the_workspace_is_writable_and_its_owners_stay() {
    let script = r#"mkdir -m 700 work; echo old > work/old; chmod 600 work/old
        inside --workspace work <<< 'pwd; echo more >> old; mkdir sub; echo new > sub/new'
        cat work/old work/sub/new
        find work ! -user "$(id -u)" -o ! -group "$(id -g)""#;
    prints("", script, "/workspace\nold\nmore\nnew\n");
}

#[test]
fn a_workspace_that_is_no_folder_runs_nothing() {
    for output in confined("", "touch file; inside --workspace file <<< 'echo ran'") {
        output.exits(1).no_stdout().stderr_has("cannot use file as the workspace");
    }
}

#[test]
fn git_can_be_read_but_not_changed() {
    let script = r#"git init -q work
        inside --workspace work <<'END'
        touch new; git status --short
        refused Read-only touch .git/hooks/pre-commit
        refused Read-only git config core.pager cat
        refused busy mv .git old
        refused 'not mounted' unshare -Urm umount .git
END"#;
    prints("", script, "?? new\n");
}

#[test]
fn a_git_that_is_a_symlink_is_refused() {
    let script = "mkdir work real; ln -s ../real work/.git; inside --workspace work <<< 'echo ran'";
    for output in confined("", script) {
        output.exits(1).no_stdout().stderr_has("gitdir: PATH");
    }
}

#[test]
fn the_config_adds_folders_and_variables() {
    let sandbox = "read = ['kit']\nwrite = ['out']\nenv = { AT = '${PROJECT}', CI = '1' }";
    let script = r#"mkdir kit out; echo tool > kit/tool
        inside <<'END'
        cd "$AT"; ls | xargs
        refused Read-only touch kit/new
        echo "$(cat kit/tool) $CI" > out/result
END
        cat out/result"#;
    prints(sandbox, script, "kit out\ntool 1\n");
}

#[test]
fn a_folder_that_cannot_be_granted_is_named() {
    let cases = [
        ("read = ['gone']", "gone"),
        ("read = ['/proc/sys']", "/proc"),
        ("write = ['out']\nread = ['out/sub']", "grant only one of the two"),
    ];
    for (sandbox, complaint) in cases {
        for output in confined(sandbox, "mkdir -p out/sub; inside <<< 'echo ran'") {
            output.exits(1).no_stdout().stderr_has(complaint);
        }
    }
}

#[test]
fn built_ins_and_procedures_are_on_the_path() {
    let script = r#"inside <<'END'
        for name in greet ls; do
            printf '#!/bin/sh\necho hello\n' > memory/procedures/$name
            chmod +x memory/procedures/$name
        done
        greet; ls -d /usr; echo "${PATH%%:*}"
END"#;
    prints("", script, "hello\n/usr\n/context/tools/ctx\n");
}

#[test]
fn nothing_of_the_host_is_inside() {
    let script = r#"export HOST_ONLY=1 ; ctxfs mount --agent b other 2>/dev/null
        exec 7< ctxfs.toml
        { echo "project='$PROJECT'"; cat <<'END'; } | inside
        exits 1 test -e "$project"
        env | cut -d= -f1 | sort | xargs
        refused '/proc/1/environ: Permission denied' grep -l HOST_ONLY /proc/[0-9]*/environ
        processes=(/proc/[0-9]*); echo ${#processes[@]}
        ls /proc/self/fd | xargs
        refused 'Permission denied' readlink -v /proc/1/fd/0
        grep -c fuse.ctxfs /proc/mounts
        tail -n +3 /proc/net/dev | cut -d: -f1 | grep -Ex ' *(lo|e.*)' | xargs
END"#;
    let expected = "CONTEXT HOME LANG LOGNAME PATH PWD SHELL SHLVL USER _\n2\n0 1 2 3\n1\nlo\n";
    prints("", script, expected);
}

#[test]
fn a_folder_that_holds_another_view_is_refused() {
    let script = "mkdir work; ctxfs mount work/all; inside --workspace work <<< 'echo ran'";
    for output in confined("", script) {
        output.exits(1).no_stdout().stderr_has("work/all");
    }
}

#[test]
fn the_callers_streams_cannot_be_opened_again() {
    let script = r#"echo kept > input
        ctxfs run --agent operator -- sh -c 'echo changed > /proc/self/fd/0' < input
        cat input
        sleep 0.3 | { ctxfs run --agent operator -- sh -c 'echo fed > /proc/self/fd/0'; cat; }"#;
    prints("", script, "kept\n");
}

#[test]
fn the_command_has_no_privilege() {
    let script = r#"inside <<'END'
        grep -E '^(Cap(Prm|Eff|Bnd)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2 | xargs
        exits 1 test -w /proc/sys/kernel/core_pattern
        refused 'not permitted' mknod /tmp/device c 1 3
END"#;
    let none = "0".repeat(16);
    prints("", script, &format!("{none} {none} {none} 1 2\n"));
}

#[test]
fn calls_that_namespaces_do_not_contain_are_refused() {
    // The arguments are invalid, so without the filter each would fail with another error.
    let calls = [
        (libc::SYS_io_uring_setup, "0, 0", "ENOSYS"),
        (libc::SYS_bpf, "-1, 0, 0", "ENOSYS"),
        (libc::SYS_add_key, "0, 0, 0, 0, 0", "ENOSYS"),
        (libc::SYS_ioctl, &format!("-1, {}, 0", libc::TIOCSTI), "EPERM"),
        (libc::SYS_socket, &format!("{}, -1, 0", libc::AF_VSOCK), "EAFNOSUPPORT"),
    ];
    let mut program = "import ctypes, errno\n".to_owned();
    let mut expected = String::new();
    for (call, arguments, error) in calls {
        program += &format!("ctypes.CDLL(None, use_errno=True).syscall({call}, {arguments})\n");
        program += "print(errno.errorcode[ctypes.get_errno()])\n";
        expected += &format!("{error}\n");
    }
    prints("", &format!("ctxfs run --agent operator -- python3 -c '{program}'"), &expected);
}

#[test]
fn to_the_host_the_command_is_never_root() {
    let script = r#"name=confined-$RANDOM$RANDOM
        ctxfs run --agent operator -- bash -c 'exec -a "$0" sleep 30' $name &
        await pgrep -f "^$name" > pid
        awk '/^(Uid|Gid|Groups):/ { for (i = 2; i <= NF; i++) if ($i == 0) print }' /proc/$(<pid)/status
        kill $!; wait $! || echo $?"#;
    prints("", script, "143\n");
}

#[test]
fn no_file_is_left_that_runs_as_root() {
    let script = r#"mkdir work
        inside --workspace work <<'END'
        cp /bin/true changed; chmod 6755 changed 2> /tmp/said || grep -q 'not permitted' /tmp/said
        python3 -c '
import os
made = lambda name: os.open(name, os.O_CREAT | os.O_RDWR, 0o6755)
os.write(made("written"), b"x")
os.ftruncate(made("extended"), 1)
os.posix_fallocate(made("allocated"), 0, 1)'
END
        find work -user root -perm /6000; ls work/changed"#;
    prints("", script, "work/changed\n");
}

#[test]
fn a_nested_sandbox_works() {
    let script = "inside <<< 'bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc \
                  --bind /context /context sh -c \"echo nested > /context/pad/a\"; cat pad/a'";
    prints("", script, "nested\n");
}

#[test]
fn processes_are_limited() {
    let script = r#"ctxfs run --agent a -- python3 -c '
import os, signal
count = 1
try:
    while count < 50:
        os.fork() or signal.pause()
        count += 1
except BlockingIOError:
    print(count)'"#;
    prints("processes = 8", script, "8\n");
}

#[test]
fn memory_is_limited() {
    let script = r#"inside <<'END'
        python3 -c 'print(len(bytearray(1 << 20)))'
        refused MemoryError python3 -c 'bytearray(200 << 20)'
        refused 'No space' fallocate -l 200M /tmp/big
        refused 'not permitted' ulimit -d unlimited
END"#;
    prints("memory = '64MB'", script, "1048576\n");
}

#[test]
fn a_machine_that_cannot_confine_runs_nothing_and_names_the_fix() {
    // Each lack is made in namespaces of its own.
    let lacks = [
        ("mount -n --bind /dev/null /usr/bin/bwrap", "apt install bubblewrap"),
        ("mount -n -t tmpfs none /dev; touch /dev/null", "--device /dev/fuse"),
        ("echo 0 > /proc/sys/user/max_user_namespaces", "sysctl user.max_user_namespaces="),
    ];
    for (lack, fix) in lacks {
        let script = format!(
            "ctxfs ls . > /dev/null
             unshare --map-user=1000 --map-group=1000 --keep-caps --mount \
                 sh -ec '{lack}; exec ctxfs run --agent operator echo ran'"
        );
        for output in confined("", &script) {
            output.exits(1).no_stdout().stderr_has(fix);
        }
    }
    for output in confined("", "unshare --map-root-user ctxfs run --agent operator echo ran") {
        output.exits(1).no_stdout().stderr_has("/etc/subuid");
    }
}
