//! The few system calls that namespaces do not contain. Broader rules break ordinary programs.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter,
};

use super::checked;
use ctxfs_core::error::Result;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;

/// Where the x32 calls begin, which would pass every rule under other numbers.
const FOREIGN_CALLS: u32 = 0x4000_0000;
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;

/// Offsets in `seccomp_data`. Of an argument, the low half is read: the kernel ignores the rest.
const NUMBER_AT: u32 = 0;
const ARCHITECTURE_AT: u32 = 4;
const ARGUMENTS_AT: u32 = 16;

/// About the argument with this index.
#[derive(Clone, Copy)]
enum Test {
    Is(u32, u32),
    HasAnyOf(u32, u32),
}

/// A call fails with the errno if all tests hold.
struct Rule(c_long, Vec<Test>, i32);

fn always() -> Vec<Rule> {
    // `ENOSYS` makes programs fall back, as on a kernel without these.
    let missing = [
        libc::SYS_io_uring_setup,
        libc::SYS_io_uring_enter,
        libc::SYS_io_uring_register,
        libc::SYS_add_key,
        libc::SYS_keyctl,
        libc::SYS_request_key,
        libc::SYS_bpf,
    ];
    let typing = [libc::TIOCSTI, libc::TIOCLINUX]
        .map(|request| Rule(libc::SYS_ioctl, vec![Test::Is(1, request as u32)], libc::EPERM));
    let vsock = Rule(
        libc::SYS_socket,
        vec![Test::Is(0, libc::AF_VSOCK.cast_unsigned())],
        libc::EAFNOSUPPORT,
    );
    let missing = missing.map(|call| Rule(call, Vec::new(), libc::ENOSYS));
    missing.into_iter().chain(typing).chain([vsock]).collect()
}

/// Through an id-mapped mount, a set-id bit or a file capability would be root's on the host.
/// Creating a file with such a bit needs no rule: the kernel clears it once the file has content.
fn against_privileged_files() -> Vec<Rule> {
    let set_id = |index| Test::HasAnyOf(index, libc::S_ISUID | libc::S_ISGID);
    let modes = [
        (libc::SYS_fchmod, 1),
        (libc::SYS_fchmodat, 2),
        (FCHMODAT2, 2),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_chmod, 1),
    ];
    let attributes = [libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr, SETXATTRAT]
        .map(|call| Rule(call, Vec::new(), libc::EOPNOTSUPP));
    let modes = modes.map(|(call, index)| Rule(call, vec![set_id(index)], libc::EPERM));
    modes.into_iter().chain(attributes).collect()
}

/// Binds this process and all that it starts.
pub fn install(is_id_mapped: bool) -> Result<()> {
    let mut rules = always();
    if is_id_mapped {
        rules.extend(against_privileged_files());
    }
    let mut code = vec![
        load(ARCHITECTURE_AT),
        jump(BPF_JEQ, ARCHITECTURE, 1, 0),
        verdict(libc::SECCOMP_RET_KILL_PROCESS),
        load(NUMBER_AT),
        jump(BPF_JGE, FOREIGN_CALLS, 0, 1),
        failure(libc::ENOSYS),
    ];
    code.extend(rules.iter().flat_map(compile));
    code.push(verdict(libc::SECCOMP_RET_ALLOW));
    Ok(add_filter(&mut code, 0).map(drop)?)
}

/// From now on this process can write to what it has open, and take memory and threads, but
/// can reach no file, socket or other process. Without seccomp in the kernel, nothing changes.
pub fn allow_only_computing() {
    const ALLOWED: [c_long; 22] = [
        libc::SYS_brk,
        libc::SYS_clock_gettime,
        libc::SYS_clock_nanosleep,
        libc::SYS_close,
        libc::SYS_exit,
        libc::SYS_exit_group,
        libc::SYS_futex,
        libc::SYS_getpid,
        libc::SYS_getrandom,
        libc::SYS_gettid,
        libc::SYS_madvise,
        libc::SYS_mmap,
        libc::SYS_mprotect,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_rseq,
        libc::SYS_rt_sigaction,
        libc::SYS_rt_sigprocmask,
        libc::SYS_rt_sigreturn,
        libc::SYS_sched_yield,
        libc::SYS_sigaltstack,
        libc::SYS_write,
    ];
    let allow = verdict(libc::SECCOMP_RET_ALLOW);
    let mut code = vec![
        load(ARCHITECTURE_AT),
        jump(BPF_JEQ, ARCHITECTURE, 1, 0),
        verdict(libc::SECCOMP_RET_KILL_PROCESS),
        load(NUMBER_AT),
    ];
    code.extend(ALLOWED.iter().flat_map(|call| [jump(BPF_JEQ, *call as u32, 0, 1), allow]));
    // It may start a thread, and signal itself, as `abort` does.
    let own = [
        (libc::SYS_clone, BPF_JSET, libc::CLONE_THREAD as u32),
        (libc::SYS_tgkill, BPF_JEQ, std::process::id()),
    ];
    for (call, comparison, value) in own {
        let first = load(ARGUMENTS_AT);
        code.extend([
            jump(BPF_JEQ, call as u32, 0, 4),
            first,
            jump(comparison, value, 0, 1),
            allow,
            failure(libc::EPERM),
        ]);
    }
    code.push(failure(libc::ENOSYS));
    _ = rustix::thread::set_no_new_privs(true);
    _ = add_filter(&mut code, libc::SECCOMP_FILTER_FLAG_TSYNC);
}

/// In `ptrace`'s unused fifth argument, it lets the tracer's own calls pass, since the watch is
/// waiting for them. A debugger that copied it would only find a process already traced.
pub const OWN_REQUEST: u32 = u32::from_be_bytes(*b"ctxf");

/// The calls that may wait for the watch.
#[cfg(target_arch = "x86_64")]
pub const WATCHED: [libc::c_long; 5] = [
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_ptrace,
    libc::SYS_rt_sigaction,
    libc::SYS_setitimer,
];

/// Every `execve` will wait for an answer on the descriptor, and so will the calls that decide whom
/// the [tracer](super::tracer) follows. `None` if there is a listener already.
/// Other architectures' calls are left to the filter of [`install`], whose verdict outranks this.
pub fn listen_for_programs() -> Result<Option<OwnedFd>> {
    // Elsewhere the kernel has settled a call's fate before a tracer sees the signal.
    let unless_traceable = if cfg!(target_arch = "x86_64") { 0 } else { 15 };
    let mut code = [
        load(NUMBER_AT),
        jump(BPF_JEQ, libc::SYS_execve as u32, 17, 0),
        jump(BPF_JEQ, libc::SYS_execveat as u32, 16, unless_traceable),
        jump(BPF_JEQ, libc::SYS_setitimer as u32, 15, 0),
        // A new action for SIGCHLD.
        jump(BPF_JEQ, libc::SYS_rt_sigaction as u32, 0, 6),
        load(ARGUMENTS_AT),
        jump(BPF_JEQ, libc::SIGCHLD as u32, 0, 11),
        load(ARGUMENTS_AT + 8),
        jump(BPF_JEQ, 0, 0, 10),
        load(ARGUMENTS_AT + 12),
        jump(BPF_JEQ, 0, 7, 8),
        // A debugger that begins to trace.
        jump(BPF_JEQ, libc::SYS_ptrace as u32, 0, 6),
        load(ARGUMENTS_AT + 32),
        jump(BPF_JEQ, OWN_REQUEST, 4, 0),
        load(ARGUMENTS_AT),
        jump(BPF_JEQ, libc::PTRACE_TRACEME, 3, 0),
        jump(BPF_JEQ, libc::PTRACE_ATTACH, 2, 0),
        jump(BPF_JEQ, libc::PTRACE_SEIZE, 1, 0),
        verdict(libc::SECCOMP_RET_ALLOW),
        verdict(libc::SECCOMP_RET_USER_NOTIF),
    ];
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // Since Linux 5.19, a signal need not interrupt a call that is being judged.
    let added = add_filter(&mut code, flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    match added.or_else(|_| add_filter(&mut code, flags)) {
        // SAFETY: the descriptor is new, and has no other owner.
        Ok(listener) => Ok(Some(unsafe { OwnedFd::from_raw_fd(listener) })),
        Err(error) if error.raw_os_error() == Some(libc::EBUSY) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn add_filter(code: &mut [sock_filter], flags: libc::c_ulong) -> io::Result<RawFd> {
    let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_mut_ptr() };
    // SAFETY: the program outlives the call. It needs `no_new_privs`, which is set by now.
    let returned = unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    };
    checked(returned).map(|()| returned as RawFd)
}

/// Each comparison that fails skips the rest of the rule.
fn compile(Rule(call, tests, errno): &Rule) -> Vec<sock_filter> {
    let arguments = tests.iter().map(|test| match *test {
        Test::Is(index, value) => (ARGUMENTS_AT + 8 * index, BPF_JEQ, value),
        Test::HasAnyOf(index, bits) => (ARGUMENTS_AT + 8 * index, BPF_JSET, bits),
    });
    let comparisons = [(NUMBER_AT, BPF_JEQ, *call as u32)].into_iter().chain(arguments);
    let steps = comparisons.zip((0..=tests.len() as u8).rev()).flat_map(
        |((offset, comparison, value), left)| {
            [load(offset), jump(comparison, value, 0, 2 * left + 1)]
        },
    );
    steps.chain([failure(*errno)]).collect()
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn jump(comparison: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | comparison) as u16, jt: if_true, jf: if_false, k: value }
}

fn verdict(action: u32) -> sock_filter {
    sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: action }
}

fn failure(errno: i32) -> sock_filter {
    verdict(libc::SECCOMP_RET_ERRNO | errno.cast_unsigned())
}
