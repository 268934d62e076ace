//! A process that waits in `execve`, seen from outside the sandbox.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::OsString;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, fstat, open, openat2};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::listener::Program;
use crate::confinement::{VIEW, checked};
use ctxfs_core::run::Start;

/// No page is smaller, so a block can be read whole or not at all.
const BLOCK: usize = 4096;
/// The kernel takes no more for a path, and for all arguments with their pointers.
const MAX_PATH_BYTES: usize = 4096;
const MAX_ARGUMENT_BYTES: usize = 6 << 20;
const POINTER: usize = size_of::<u64>();
const WAIT_FOR_STDERR: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

pub struct Process {
    thread: u32,
    blocks: HashMap<u64, Vec<u8>>,
}

impl Process {
    pub fn new(thread: u32) -> Self {
        Self { thread, blocks: HashMap::new() }
    }

    /// `None` if there is no such program, as for most steps of a search of `PATH`.
    pub fn start(&mut self, attempt: &Program) -> io::Result<Option<Start>> {
        let named = PathBuf::from(self.string(attempt.path_at, MAX_PATH_BYTES)?);
        let folder = self.link("cwd");
        let base = match attempt.base.filter(|_| named.is_relative()) {
            Some(number) => {
                let copy = self.descriptor(number)?;
                fs::read_link(format!("/proc/self/fd/{}", copy.as_raw_fd()))?
            }
            None => folder.clone(),
        };
        let program: PathBuf = base.join(&named).components().collect();
        let is_by_descriptor = attempt.base.is_some() && named.as_os_str().is_empty();
        if !is_by_descriptor && !self.may_be_program(&program) {
            return Ok(None);
        }
        let mut args = self.arguments(attempt.arguments_at)?.into_iter();
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        Ok(Some(Start {
            program: text(program),
            called: args.next().unwrap_or_default(),
            args: args.collect(),
            folder: text(folder),
            by: text(self.link("exe")),
        }))
    }

    /// Writes to its stderr, unless that stays full.
    pub fn tell(&self, line: &str) -> io::Result<()> {
        let stderr = self.descriptor(libc::STDERR_FILENO)?;
        if poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&WAIT_FOR_STDERR))? > 0 {
            rustix::io::write(&stderr, line.as_bytes())?;
        }
        Ok(())
    }

    /// Its number in each PID namespace below this process's, outermost first.
    pub fn inner_numbers(&self) -> io::Result<Vec<i32>> {
        let numbers = |status: &str| {
            let status = fs::read(status)?;
            let status = String::from_utf8_lossy(&status);
            let line =
                status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
            io::Result::Ok(line.split_whitespace().flat_map(str::parse).collect::<Vec<i32>>())
        };
        Ok(numbers(&self.entry("status"))?
            .into_iter()
            .skip(numbers("/proc/self/status")?.len())
            .collect())
    }

    pub fn is_traced(&self) -> io::Result<bool> {
        let status = fs::read(self.entry("status"))?;
        Ok(!String::from_utf8_lossy(&status).lines().any(|line| line == "TracerPid:\t0"))
    }

    /// So many 64-bit words of its memory.
    pub fn words<const N: usize>(&mut self, at: u64) -> io::Result<[u64; N]> {
        let mut words = [[0; POINTER]; N];
        for (byte, at) in words.as_flattened_mut().iter_mut().zip(at..u64::MAX) {
            *byte = self.bytes_from(at)?[0];
        }
        Ok(words.map(u64::from_ne_bytes))
    }

    /// A copy of it. `/proc` does not show those of an undumpable process.
    fn descriptor(&self, number: i32) -> io::Result<OwnedFd> {
        let status = fs::read(self.entry("status"))?;
        let status = String::from_utf8_lossy(&status);
        let group = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        let process = group.and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
        Ok(pidfd_getfd(
            pidfd_open(process, PidfdFlags::empty())?,
            number,
            PidfdGetfdFlags::empty(),
        )?)
    }

    fn entry(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.thread)
    }

    fn link(&self, name: &str) -> PathBuf {
        fs::read_link(self.entry(name)).unwrap_or_default()
    }

    /// When in doubt it is, so that no ban is passed over.
    fn may_be_program(&self, path: &Path) -> bool {
        // These mean something else to each process.
        if path.starts_with("/proc") || path.starts_with("/dev") || self.may_be_loading(path) {
            return true;
        }
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let mode = Mode::empty();
        let Ok(root) = open(self.entry("root"), flags, mode) else { return true };
        match openat2(root, path, flags, mode, ResolveFlags::IN_ROOT).and_then(fstat) {
            Ok(file) => {
                FileType::from_raw_mode(file.st_mode).is_file() && file.st_mode & 0o111 != 0
            }
            Err(error) => !matches!(error, Errno::NOENT | Errno::NOTDIR),
        }
    }

    /// A look into a source that is still loading waits, which would hold up every other start.
    fn may_be_loading(&self, path: &Path) -> bool {
        let mut names = path.strip_prefix(VIEW).into_iter().flatten();
        let (Some(top), Some(source)) = (names.next(), names.next()) else { return false };
        let is_listed = || {
            let folder = fs::read_dir(Path::new(&self.entry(&format!("root{VIEW}"))).join(top));
            folder.into_iter().flatten().flatten().any(|entry| entry.file_name() == source)
        };
        (top == "tools" || top == "knowledge") && source != "ctx" && !is_listed()
    }

    fn arguments(&mut self, list_at: u64) -> io::Result<Vec<String>> {
        let mut arguments = Vec::new();
        let mut bytes_left = MAX_ARGUMENT_BYTES;
        for at in (list_at..u64::MAX).step_by(POINTER).take_while(|_| list_at != 0) {
            let [pointer @ (1..)] = self.words(at)? else { break };
            let argument = self.string(pointer, bytes_left)?;
            bytes_left = bytes_left.checked_sub(argument.len() + POINTER).ok_or(Errno::TOOBIG)?;
            arguments.push(argument.to_string_lossy().into_owned());
        }
        Ok(arguments)
    }

    fn string(&mut self, at: u64, most: usize) -> io::Result<OsString> {
        let mut string = Vec::new();
        while string.len() <= most {
            let bytes = self.bytes_from(at.saturating_add(string.len() as u64))?;
            let end = bytes.iter().position(|byte| *byte == 0);
            string.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
            if end.is_some() {
                return Ok(OsString::from_vec(string));
            }
        }
        Err(Errno::TOOBIG.into())
    }

    /// Its memory from there to the end of the block: at least one byte.
    fn bytes_from(&mut self, at: u64) -> io::Result<&[u8]> {
        if self.blocks.len() > 2 * MAX_ARGUMENT_BYTES / BLOCK {
            self.blocks.clear();
        }
        let offset = at % BLOCK as u64;
        let block = match self.blocks.entry(at - offset) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(read_block(self.thread, at - offset)?),
        };
        Ok(&block[offset as usize..])
    }
}

fn read_block(thread: u32, at: u64) -> io::Result<Vec<u8>> {
    let mut block = vec![0_u8; BLOCK];
    let here = libc::iovec { iov_base: block.as_mut_ptr().cast(), iov_len: BLOCK };
    let there = libc::iovec { iov_base: at as *mut _, iov_len: BLOCK };
    // SAFETY: it writes only to `block`, which has that length. The kernel checks the other address.
    let read = unsafe {
        libc::process_vm_readv(thread.cast_signed(), &raw const here, 1, &raw const there, 1, 0)
    };
    checked(read as i64).map(|()| block)
}
