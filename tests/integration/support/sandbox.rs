//! Scripts that run lines confined, as root and as an ordinary user.

use super::users::run_as_each_user;
use super::{Output, Project};

/// `inside [FLAGS] <<'END'` runs lines confined, as the agent `a`.
const PRELUDE: &str = r#"
inside() { ctxfs run --agent a "$@" -- bash -e -o pipefail -c "$(declare -f exits refused; cat)"; }
"#;

/// `sandbox` is the content of that table.
#[track_caller]
pub fn confined(sandbox: &str, script: &str) -> Vec<Output> {
    let config = format!("[agents.b]\n[agents.a.sandbox]\n{sandbox}");
    run_as_each_user(|| Project::new(&config), &format!("{PRELUDE}{script}"))
}

#[track_caller]
pub fn prints(sandbox: &str, script: &str, expected: &str) {
    for output in confined(sandbox, script) {
        output.prints(expected);
    }
}
