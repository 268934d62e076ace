//! Several agents at work in one shared space.

use super::{Output, Project, View};

pub const SPACE: &str = "memory/shared/team";

pub fn project() -> Project {
    Project::new(
        "agents.'worker-*'.write = ['memory/shared/team', 'memory/shared/other']
         agents.auditor.read = ['memory/shared/team']",
    )
}

pub fn workers<const N: usize>(project: &Project) -> [View<'_>; N] {
    std::array::from_fn(|number| {
        let mount = if number % 2 == 0 { Project::mount_as } else { Project::mount_elsewhere_as };
        mount(project, &format!("worker-{number}"))
    })
}

#[track_caller]
pub fn in_space(view: &View, line: &str) -> Output {
    view.sh(&format!("cd {SPACE}\n{line}"))
}

pub fn python(code: &str) -> String {
    format!("python3 - <<'END'\nimport errno, fcntl, os, sqlite3, struct, time\n{code}\nEND")
}

/// Starts a line in every view at the same moment, with its number in `$me`. Gives all they print.
#[track_caller]
pub fn together(views: &[View], line: &str) -> String {
    let start = |(me, view): (usize, &View)| {
        view.spawn(&format!(
            r#"cd {SPACE}; export me={me}; echo >> "$PROJECT/ready"
until (( $(wc -l < "$PROJECT/ready") >= {} )); do sleep 0.01; done
{line}"#,
            views.len()
        ))
    };
    views[0].sh(r#"rm -f "$PROJECT/ready""#).ok();
    let running: Vec<_> = views.iter().enumerate().map(start).collect();
    running.into_iter().map(|line| line.wait().ok().stdout.clone()).collect()
}
