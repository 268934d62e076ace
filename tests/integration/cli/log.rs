//! `CTXFS_LOG`, and what the daemon's log then holds.

use crate::support::petstore::{self, ADD_PET, GET_PET, TOKEN};
use crate::support::{Project, REPOSITORY};

const SERVER_KEY: &str = "sk-0123456789";
/// It is no secret that ctxfs knows of, so masking cannot hide a slip.
const PRIVATE: &str = "Rumpelstiltskin";

/// Makes calls and saves at `level`, stops the daemon, and gives its log.
fn log_at(level: &str) -> String {
    let api = petstore::api();
    let server = format!(
        "[tools.living]\nmcp = ['python3', '{REPOSITORY}/tests/tools/living_mcp.py', '']\n\
         env = {{ API_KEY = '${{KEY}}' }}\n\
         [tools.broken]\nmcp = ['sh', '-c', 'echo bad key $API_KEY >&2; exit 3']\n\
         env = {{ API_KEY = '${{KEY}}' }}"
    );
    let project = petstore::project(&api, &server).env("KEY", SERVER_KEY).env("CTXFS_LOG", level);
    let context = project.mount();
    context.sh(&format!("{GET_PET} 1")).ok();
    context.sh(&format!("{GET_PET} 2")).exits(1);
    context.sh(&format!("{GET_PET} {PRIVATE}")).exits(2);
    context.sh(&format!("{ADD_PET} --name {PRIVATE} --dry-run")).ok();
    context.sh("tools/living/pid").ok();
    context.sh(&format!("echo {PRIVATE} > memory/{PRIVATE}; echo {TOKEN} >> memory/b")).ok();
    project.ctxfs("stop").ok();
    std::fs::read_to_string(project.path("data/daemon.log")).unwrap()
}

#[test]
fn at_debug_it_follows_a_source_a_call_and_a_save_and_holds_no_secret() {
    for level in ["debug", "TRACE"] {
        let log = log_at(level);
        let mut rest = &*log;
        for step in [
            "source loading",
            &format!("{GET_PET} is recorded, and is being sent"),
            "HTTP request answered",
            &format!("{GET_PET} exited 0"),
            &format!("{GET_PET} exited 1"),
            "ends unsent",
            "MCP request sent",
            "file saved",
            "source shut down",
        ] {
            rest = rest.split_once(step).unwrap_or_else(|| panic!("no {step:?} in turn: {log}")).1;
        }
        assert!(log.contains("server started") && log.contains("bad key ***"), "{log}");
        for secret in [TOKEN, SERVER_KEY, PRIVATE] {
            assert!(!log.contains(secret), "{log}");
        }
    }
}

#[test]
fn by_default_it_follows_none_of_them() {
    let log = log_at("");
    assert!(!log.contains("DEBUG") && !log.contains(GET_PET), "{log}");
}

#[test]
fn an_unknown_level_starts_no_daemon() {
    let project = Project::new("").env("CTXFS_LOG", "verbose");
    project.ctxfs("mount context").exits(1).stderr_has("set it to error, warn, info, debug");
    assert!(!project.path("data/daemon.log").exists());
}
