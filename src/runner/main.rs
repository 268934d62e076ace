//! The runner. The kernel starts it as `<mount>/.ctxfs/runner ACTION ARGS...`.

mod client;
mod frame;

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::path::{Component, Path};
use std::process::{self, ExitCode};

const BAD_ARGUMENTS: u8 = 2;

fn main() -> ExitCode {
    let args: Vec<OsString> = env::args_os().collect();
    ExitCode::from(run(&args).unwrap_or_else(|(code, message)| {
        client::complain(&message);
        code
    }))
}

fn run(args: &[OsString]) -> Result<u8, (u8, String)> {
    let [runner, script, args @ ..] = args else {
        return Err((BAD_ARGUMENTS, "run an action under tools/, not the runner".to_owned()));
    };
    let home = Path::new(runner).parent().unwrap_or(Path::new("."));
    let mount = home.parent().filter(|mount| mount.is_absolute());
    let mount = mount.map_or_else(|| home.join(".."), Path::to_owned);
    let action = locate(&mount, Path::new(script)).map_err(|why| (BAD_ARGUMENTS, why))?;
    let channel = open_channel(&mount).map_err(|why| (client::UNREACHABLE, why))?;
    Ok(client::call(channel, &action, args))
}

/// The script's path relative to the mount's root.
fn locate(mount: &Path, script: &Path) -> Result<String, String> {
    // `tools` holds no symlinks, so the usual spelling needs no system call.
    if let Ok(inside) = script.strip_prefix(mount)
        && inside.starts_with("tools")
        && inside.components().all(|part| matches!(part, Component::Normal(_)))
    {
        return Ok(slashed(inside));
    }
    let resolve = |path: &Path| {
        path.canonicalize().map_err(|error| format!("cannot find {}: {error}", path.display()))
    };
    match resolve(script)?.strip_prefix(resolve(mount)?) {
        Ok(inside) => Ok(slashed(inside)),
        Err(_) => Err(format!(
            "{} is not inside {}. Run the action where it is mounted, or through a symlink; \
             a copy does not work.",
            script.display(),
            mount.display()
        )),
    }
}

fn slashed(path: &Path) -> String {
    path.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

fn open_channel(mount: &Path) -> Result<File, String> {
    // Process ids repeat across pid namespaces. The hasher's keys come from `getrandom`.
    let name = format!("{}-{:x}", process::id(), RandomState::new().hash_one(0));
    let path = mount.join(".ctxfs/call").join(name);
    File::options().read(true).write(true).open(path).map_err(|error| {
        let reason = match error.kind() {
            ErrorKind::ReadOnlyFilesystem => {
                "it is mounted read-only, and a call writes to it. Bind it read-write".to_owned()
            }
            ErrorKind::NotConnected | ErrorKind::ConnectionAborted => {
                "its daemon is gone. Run `ctxfs mount` again".to_owned()
            }
            _ => error.to_string(),
        };
        format!("cannot call through {}: {reason}. Nothing was sent.", mount.display())
    })
}
