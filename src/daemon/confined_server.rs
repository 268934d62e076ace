//! Confines a local MCP server. This process stands between it and the daemon, and serves its proxy.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Component, PathBuf};
use std::process::ExitCode;
use std::{env, thread};

use crate::proxy;
use ctxfs_config::{GrantedFolder, HostGrant, Ledger, Network, SandboxSettings, ServerLaunch};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_sandbox::confinement::{Access, HOME, Identity, Sandbox, Spec, Stdio};

/// These name the operator's, which are not inside.
const OWN_VARIABLES: [&str; 6] =
    ["HOME", "LOGNAME", "SHELL", "TMPDIR", "USER", ServerLaunch::VARIABLE];

pub fn main(command: impl Iterator<Item = OsString>) -> ExitCode {
    confine(command.collect()).map_or_else(
        |error| {
            _ = writeln!(io::stderr(), "ctxfs: cannot confine the server: {error}");
            ExitCode::FAILURE
        },
        ExitCode::from,
    )
}

fn confine(command: Vec<OsString>) -> Result<u8> {
    let launch =
        env::var(ServerLaunch::VARIABLE).ok().and_then(|it| serde_json::from_str(&it).ok());
    let launch: ServerLaunch = launch.ok_or_else(|| Error::invalid("only the daemon runs this"))?;
    let grants: Vec<_> =
        launch.sandbox.network.iter().filter_map(|it| HostGrant::parse(it)).collect();
    let spec = spec(&launch, &grants, command)?;

    let (stdin, input) = io::pipe()?;
    let (output, stdout) = io::pipe()?;
    let (errors, stderr) = io::pipe()?;
    let mut sandbox = Sandbox::spawn()?;
    sandbox.start_bare(spec, Stdio::Pipes([stdin.into(), stdout.into(), stderr.into()]))?;
    if let Some(listener) = sandbox.proxy.take() {
        let [http_proxy, https_proxy, no_proxy] = launch.sandbox.proxies;
        let upstream = Network { http_proxy, https_proxy, no_proxy, ..Network::default() };
        thread::spawn(move || proxy::serve_hosts(listener, grants, &upstream));
    }
    relay(io::stdin().as_fd().try_clone_to_owned()?, input.into());
    let relays = [
        relay(output.into(), io::stdout().as_fd().try_clone_to_owned()?),
        relay(errors.into(), io::stderr().as_fd().try_clone_to_owned()?),
    ];
    let exit = sandbox.wait();
    relays.into_iter().for_each(|relay| _ = relay.join());
    exit
}

fn spec(launch: &ServerLaunch, grants: &[HostGrant], command: Vec<OsString>) -> Result<Spec> {
    let ServerLaunch { source, sandbox, data_dir } = launch;
    let ledger = Ledger::read(data_dir)?;
    let folder = |(named, is_writable): &(PathBuf, bool)| {
        let path = ledger.resolve(named).context(|| format!("cannot use {}", named.display()))?;
        let climbs = named.components().any(|name| name == Component::ParentDir);
        let named = if climbs { path.clone() } else { named.components().collect() };
        Ok(GrantedFolder { path, named, is_writable: *is_writable })
    };
    // It lasts, so that `npx` and `uvx` need not download the server at each start.
    let home = data_dir.join("mcp/homes").join(source);
    fs::create_dir_all(&home)?;
    let is_passed = |(name, _): &(String, String)| !OWN_VARIABLES.contains(&name.as_str());
    let mut variables: BTreeMap<_, _> = env::vars().filter(is_passed).collect();
    if !grants.is_empty() {
        proxy::point_at_proxy(&mut variables, grants, None);
    }
    let path = variables.get("PATH").cloned();
    let settings = SandboxSettings {
        folders: sandbox.outer_folders().map(folder).collect::<Result<_>>()?,
        home: Some(home),
        env: variables,
        private: vec![data_dir.clone(), sandbox.config_folder.clone()],
        ..SandboxSettings::default()
    };
    let Spec { mut layout, mut program } = Spec::new(Identity::for_caller()?, settings, command)?;
    layout.has_view = false;
    for bind in layout.binds.iter_mut().filter(|bind| bind.access == Access::WriteExceptGit) {
        let is_its_git = |(git, _): &&(PathBuf, bool)| {
            git.parent().is_some_and(|it| ledger.resolve(it).as_ref() == Ok(&bind.host))
        };
        if sandbox.repositories().any(|git| is_its_git(&git)) {
            bind.access = Access::Write;
        }
    }
    program.variables.remove("CONTEXT");
    program.variables.extend(path.map(|path| ("PATH".to_owned(), path)));
    program.proxy_port = (!grants.is_empty()).then_some(proxy::PORT);
    // The folders above a granted one are there, empty, so relative paths keep their meaning.
    let cwd = env::current_dir()?;
    let is_inside =
        layout.binds.iter().any(|it| it.inside.starts_with(&cwd) || cwd.starts_with(&it.inside));
    program.folder = if is_inside { cwd } else { HOME.into() };
    Ok(Spec { layout, program })
}

/// Not `io::copy`, whose `splice` holds a pipe's lock while it waits.
fn relay(from: OwnedFd, to: OwnedFd) -> thread::JoinHandle<io::Result<()>> {
    thread::spawn(move || {
        let mut from = File::from(from);
        let mut to = File::from(to);
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = from.read(&mut buffer)? {
            to.write_all(&buffer[..length])?;
        }
        Ok(())
    })
}
