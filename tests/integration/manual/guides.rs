//! Follows each guide as a reader does, in the project that the first one builds.
//!
//! Every `console` block is run, and must print what it shows, where `...` stands for any text.
//! An agent's table that comes straight before such a block is first added to the config.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{blocks, example, pages_in};
use crate::support::{Project, REPOSITORY};

const FIRST: &str = "docs/guide/getting-started.md";
const CONFINED_PROMPT: &str = "context$ ";
const END_OF_BLOCK: &str = "--- end of block\n";

fn folder() -> PathBuf {
    Path::new(REPOSITORY).join("docs/guide")
}

pub fn is_run(page: &Path, language: &str) -> bool {
    language == "console" && page.starts_with(folder())
}

/// A console block: a script, and what the page says that it prints.
struct Session {
    script: String,
    shown: String,
}

impl Session {
    fn new(block: &str) -> Self {
        let prompt = if block.starts_with(CONFINED_PROMPT) { CONFINED_PROMPT } else { "$ " };
        let mut script = String::new();
        let mut shown = String::new();
        let mut is_typing = false;
        for line in block.split_inclusive('\n') {
            let typed = line.strip_prefix(prompt).or(line.strip_prefix("> ").filter(|_| is_typing));
            is_typing = typed.is_some();
            *if is_typing { &mut script } else { &mut shown } += typed.unwrap_or(line);
        }
        if prompt == CONFINED_PROMPT {
            let quoted = script.replace('\'', r"'\''");
            script = format!("ctxfs run --agent operator -- bash -c 'exec 2>&1; {quoted}'\n");
        }
        Self { script, shown }
    }
}

fn sessions(page: &Path) -> Vec<Session> {
    let mut sessions = Vec::new();
    let mut previous = String::new();
    for (language, block) in blocks(page) {
        if is_run(page, &language) {
            let mut session = Session::new(&block);
            if previous.trim_start_matches('[').starts_with("agents.") {
                session
                    .script
                    .insert_str(0, &format!("cat >> ctxfs.toml <<'END'\n{previous}END\n"));
            }
            sessions.push(session);
        }
        previous = block;
    }
    sessions
}

fn fits(printed: &str, shown: &str) -> bool {
    // A line that is only dots may stand for no line at all.
    let shown = format!("\n{shown}").replace("\n...\n", "\n...");
    let mut parts = shown[1..].split("...").collect::<Vec<_>>().into_iter();
    let Some(rest) = printed.strip_prefix(parts.next().unwrap()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

fn follow(page: &Path, sessions: &[Session]) {
    let steps: String =
        sessions.iter().map(|it| format!("{}printf %s '{END_OF_BLOCK}'\n", it.script)).collect();
    let script = format!(
        "export HOME=$PROJECT; unset CTXFS_CONFIG; cd '{REPOSITORY}'
         {}trap 'kill $api' EXIT; set +e; exec 2>&1
         {steps}",
        example(FIRST, "mkdir ~/shop")
    );
    let project = Project::new("");
    let output = project.spawn(&script).wait_at_most(Duration::from_secs(120));
    let printed: Vec<_> = output.ok().stdout.split_terminator(END_OF_BLOCK).collect();
    assert_eq!(printed.len(), sessions.len(), "{output}");
    for (Session { script, shown }, printed) in sessions.iter().zip(printed) {
        assert!(fits(printed, shown), "{page:?} has\n{script}{shown}but that printed\n{printed}");
    }
}

#[test]
fn every_guide_prints_what_it_shows() {
    let first = Path::new(REPOSITORY).join(FIRST);
    let mut followed = 0;
    for page in pages_in(&folder()) {
        let own = sessions(&page);
        if own.is_empty() {
            continue;
        }
        let mut all = if page == first { Vec::new() } else { sessions(&first) };
        all.extend(own);
        follow(&page, &all);
        followed += 1;
    }
    assert!(followed >= 11, "only {followed} guides have an example that runs");
}
