//! Runs a program of `convert` on one document, with no network and no files but its own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, thread};

use rustix::process::Signal;

use ctxfs_config::{ConverterLaunch, GrantedFolder, Ledger, SandboxSettings};
use ctxfs_core::encoding::decode_document;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::wording::shown;
use ctxfs_sandbox::confinement::{Identity, Sandbox, Spec, Stdio, trial};
use ctxfs_sources::folder::converter::{self, Converted, Failure, MAX_TEXT_BYTES};

/// The document comes on stdin, and the program gets it as a file and as its own stdin.
const SCRIPT: &str = r#"cat > "$0" && exec "$@" < "$0""#;
const MAX_ERROR_BYTES: u64 = 1 << 20;
const MAX_PROCESSES: u64 = 512;

pub fn main() -> ExitCode {
    let hindered = |error| Failure::Transient(format!("its converter cannot run: {error}"));
    converter::report(convert().unwrap_or_else(|error| Err(hindered(error))))
}

fn convert() -> Result<Result<Converted, Failure>> {
    let launch =
        env::var(ConverterLaunch::VARIABLE).ok().and_then(|it| serde_json::from_str(&it).ok());
    let launch: ConverterLaunch =
        launch.ok_or_else(|| Error::invalid("only the daemon runs this"))?;
    converter::begin(launch.program.timeout)?;
    let (stdin, mut input) = io::pipe()?;
    let (output, stdout) = io::pipe()?;
    let (errors, stderr) = io::pipe()?;
    thread::spawn(move || io::copy(&mut io::stdin(), &mut input));
    let output = thread::spawn(|| read(output, MAX_TEXT_BYTES + 1));
    let errors = thread::spawn(|| read(errors, MAX_ERROR_BYTES));
    let exit = run(&launch, [stdin.into(), stdout.into(), stderr.into()])?;
    let [output, errors] = [output, errors].map(|thread| thread.join().unwrap_or_default());
    let program = shown(&launch.program.command[0]);
    let errors = String::from_utf8_lossy(&errors);
    let said = errors.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it says no more");
    Ok(match (exit, decode_document(&output)) {
        (_, Some(text)) if output.len() as u64 > MAX_TEXT_BYTES => Ok(text.into_owned().into()),
        (126 | 127, _) => Err(Failure::Transient(format!(
            "{program} cannot run; install it, or name what it needs in `convert_read`: {said}"
        ))),
        // The cause may be the program's own, and be mended.
        (1.., _) => Err(Failure::Transient(format!("{program} exited with {exit}: {said}"))),
        (0, None) => Err(Failure::Permanent(format!("what {program} printed is not text"))),
        (0, Some(text)) if text.trim().is_empty() => {
            Err(Failure::Permanent(format!("{program} found no text in it")))
        }
        (0, Some(text)) => Ok(format!("{}\n", text.trim_end()).into()),
    })
}

fn read(pipe: PipeReader, most: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    _ = pipe.take(most).read_to_end(&mut bytes);
    bytes
}

fn run(launch: &ConverterLaunch, streams: [OwnedFd; 3]) -> Result<u8> {
    let copies = [streams[0].try_clone()?, streams[1].try_clone()?, streams[2].try_clone()?];
    let spec = spec(launch)?;
    let start = || {
        let mut sandbox = Sandbox::spawn()?;
        sandbox.start_bare(spec, Stdio::Pipes(copies)).map(|_| sandbox)
    };
    match start() {
        Ok(mut sandbox) => {
            drop(streams);
            sandbox.wait()
        }
        Err(error) if trial::confine().is_ok() => Err(error),
        Err(_) => run_unconfined(launch, streams),
    }
}

fn command(launch: &ConverterLaunch, folder: &Path) -> Vec<String> {
    let file = folder.join(&launch.name).display().to_string();
    let words = launch.program.command.iter().map(|word| word.replace("{}", &file));
    ["/bin/sh", "-c", SCRIPT, &file].map(String::from).into_iter().chain(words).collect()
}

fn spec(launch: &ConverterLaunch) -> Result<Spec> {
    let ConverterLaunch { program, data_dir, .. } = launch;
    let ledger = Ledger::read(data_dir)?;
    // A script that the command names is part of the command.
    let named = program
        .command
        .iter()
        .map(|word| program.config_folder.join(word).components().collect::<PathBuf>());
    let is_granted =
        |path: &PathBuf| program.readable.iter().any(|folder| path.starts_with(folder));
    let is_system =
        |path: &PathBuf| ["/usr", "/bin", "/sbin"].iter().any(|it| path.starts_with(it));
    let mut files: Vec<_> =
        named.filter(|it| it.is_file() && !is_granted(it) && !is_system(it)).collect();
    files.sort();
    files.dedup();
    let has_relative =
        files.iter().chain(&program.readable).any(|it| it.starts_with(&program.config_folder));
    let folder = |named: PathBuf| {
        let path = ledger.resolve(&named).context(|| format!("cannot use {}", named.display()))?;
        Ok(GrantedFolder { path, named, is_writable: false })
    };
    let settings = SandboxSettings {
        folders: program
            .readable
            .iter()
            .cloned()
            .chain(files)
            .map(folder)
            .collect::<Result<_>>()?,
        env: BTreeMap::from_iter(program.env.clone()),
        processes: Some(MAX_PROCESSES),
        private: vec![data_dir.clone(), program.config_folder.clone()],
        ..SandboxSettings::default()
    };
    let command = command(launch, Path::new("/tmp")).into_iter().map(Into::into).collect();
    let mut spec = Spec::new(Identity::for_caller()?, settings, command)?;
    spec.layout.has_view = false;
    spec.program.variables.remove("CONTEXT");
    spec.program.folder = if has_relative { program.config_folder.clone() } else { "/tmp".into() };
    Ok(spec)
}

/// Only for a machine on which nothing can be confined.
fn run_unconfined(launch: &ConverterLaunch, [stdin, stdout, stderr]: [OwnedFd; 3]) -> Result<u8> {
    let scratch = tempfile::TempDir::with_prefix_in("convert.", &launch.data_dir)?;
    let words = command(launch, scratch.path());
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().env("LANG", "C.UTF-8").env("HOME", scratch.path());
    command.envs(launch.program.env.clone()).current_dir(&launch.program.config_folder);
    command.stdin(stdin).stdout(File::from(stdout)).stderr(stderr);
    // SAFETY: it only makes a system call.
    unsafe {
        command
            .pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?))
    };
    Ok(command.status()?.code().map_or(u8::MAX, |code| code as u8))
}
