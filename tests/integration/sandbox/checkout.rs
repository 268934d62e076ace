//! `run --checkout`. Each project's folder is itself the repository, which `--workspace` refuses.

use crate::support::users::run_as_each_user;
use crate::support::{Output, Project};

const CONFIG: &str = r#"
knowledge.docs.dir = "docs"
[tools.t]
mcp = ["false", "--env-file=key"]
[agents.a]
read = ["knowledge/docs"]
hide = ["knowledge/docs/payroll"]
may_match_nothing = ["knowledge/docs/payroll"]
"#;

/// `agent LINE [OPTIONS]` runs a line in a clone.
const PRELUDE: &str = r#"
    export GIT_CONFIG_GLOBAL=/dev/null
    agent() { ctxfs run --agent a --checkout . "${@:2}" -- bash -ec "$1" < /dev/null; }
    branches() { git for-each-ref --format='%(refname:short)' refs/heads/ctxfs/a; }
    clones() { find data/checkouts -name clone -prune; }
    git init -q -b main
    git config user.name User
    git config user.email user@example.com
    git add ctxfs.toml docs/faq.md
    git commit -qm First
"#;

#[track_caller]
fn run(script: &str) -> Vec<Output> {
    let project = || {
        Project::new(CONFIG)
            .file("docs/faq.md", "Five days.\n")
            .file("docs/payroll/pay.md", "34,000\n")
            .file("key", "TOKEN=hunter22\n")
    };
    run_as_each_user(project, &format!("{PRELUDE}\n{script}"))
}

#[test]
fn commits_come_back_as_a_branch_and_are_pushed() {
    let script = r#"
        git init -q --bare remote; git remote add origin "$PROJECT/remote"
        echo mine >> docs/faq.md
        agent 'echo new > file; git add file; git commit -qm Add; git tag v1
               mkdir -p .git/cache/deep; chmod a-w .git/cache' --push
        git log --format='%an %s' "$(branches)"
        git -C remote show "$(branches):file"
        git branch --show-current; git status --short -uno; git tag; clones
        [ ! -e file ]"#;
    for output in run(script) {
        output.prints("a Add\nUser First\nnew\nmain\n M docs/faq.md\n").stderr_has("was pushed");
    }
}

#[test]
fn the_clone_has_nothing_but_the_current_branch() {
    let script = r#"
        git remote add origin https://user:hunter22@example.invalid/repo
        git switch -qc private; git add key docs; git commit -qm Secrets; git tag secret; git repack -qadb
        git switch -q --detach main
        agent 'git cat-file --batch-all-objects --batch-check | wc -l
               git for-each-ref | wc -l
               find . -type f -links +1 -o -name alternates
               grep -r -e hunter22 -e ctxfs-test . || [ $? = 1 ]'
        branches; clones"#;
    for output in run(script) {
        output.prints("5\n1\n").stderr_has("no commits");
    }
}

#[test]
fn commits_come_back_from_wherever_the_agent_made_them() {
    let script = r#"
        commit='git commit -q --allow-empty -m'
        agent "git switch -qc other; $commit switched"
        agent "git switch -q --detach; $commit detached"
        exits 125 agent "git switch -q --detach; $commit left; git switch -q -"
        git for-each-ref --format='%(subject)' refs/heads/ctxfs | cut -d: -f1 | sort"#;
    for output in run(script) {
        output.prints("ctxfs salvage\ndetached\nswitched\n");
    }
}

#[test]
fn forgotten_work_is_salvaged_and_not_pushed() {
    let script = r#"
        git init -q --bare remote; git remote add origin "$PROJECT/remote"
        exits 125 agent 'for n in 1 2; do echo "stash $n" > docs/faq.md; git stash -q; done
                         echo forgot > file; touch .git/index.lock' --push
        git show "$(branches):file"
        git log --format=%s --first-parent "$(branches)"
        for n in 2 3; do git show "$(branches)^$n:docs/faq.md"; done | sort
        git -C remote for-each-ref; clones | wc -l"#;
    for output in run(script) {
        output.prints(
            "forgot\nctxfs salvage: stashes and other branches, as further parents\n\
             ctxfs salvage: uncommitted work\nFirst\nstash 1\nstash 2\n1\n",
        );
        output.stderr_has("the work is on the branch ctxfs/a/").stderr_has("not pushed");
    }
}

#[test]
fn a_failed_run_keeps_its_clone_and_says_how_to_get_the_work() {
    let script = r#"
        exits 7 agent 'echo half > file; exit 7' 2> said
        branches
        eval "$(sed -n 's/.*to get the work: //p' said)"
        git show "$(branches):file"
        eval "$(sed -n 's/.*only confined: //p' said) -- git log -1 --format=%s" < /dev/null
        exits 1 ctxfs run --agent operator --workspace "$(clones)" -- true
        exits 1 ctxfs run --agent a --checkout "$(clones)" -- true"#;
    for output in run(script) {
        output.prints("half\nctxfs salvage: uncommitted work\n");
        output.stderr_has("overlaps the data folder").stderr_has("name it with --workspace");
    }
}

#[test]
fn an_interrupted_run_keeps_its_work() {
    let script = r#"
        ctxfs run --agent a --checkout . -- bash -c 'echo half > file; sleep 60' < /dev/null &
        until [ -s data/checkouts/a/*/clone/file ]; do sleep 0.05; done
        kill $!; exits 143 wait $!
        git fetch -q data/checkouts/a/*/work.bundle 'refs/heads/*:refs/heads/*'
        git show "$(branches):file""#;
    for output in run(script) {
        output.prints("half\n").stderr_has("the clone is kept");
    }
}

#[test]
fn no_work_is_lost_when_it_cannot_be_delivered() {
    let script = r#"
        exits 125 agent 'echo broken > file; mv .git /tmp/lost'
        exits 125 agent 'echo nested > file; git init -q sub
                         git -C sub -c user.name=a -c user.email=a@b commit -q --allow-empty -m Sub
                         git add . 2> /dev/null; git commit -qm Add'
        git remote add origin "$PROJECT/missing"
        exits 125 agent 'echo unpushed > file; git add .; git commit -qm Add' --push
        exits 125 agent 'echo unfetched > file; git add .; git commit -qm Add
                         git reset -q $(git cat-file commit HEAD | sed "s/^author a <[^>]*>/author a/" |
                                        git hash-object -t commit -w --literally --stdin)'
        sort data/checkouts/a/*/clone/file"#;
    for output in run(script) {
        output
            .prints("broken\nnested\nunfetched\nunpushed\n")
            .stderr_has("cannot collect the work");
        output.stderr_has("cannot push it").stderr_has("cannot make the branch");
    }
}

#[test]
fn a_commit_that_would_write_into_dot_git_is_not_taken() {
    let script = r#"
        exits 125 agent 'first=$(git rev-parse HEAD:docs)
            tree=$(printf "040000 tree $first\t.git\n" | git mktree)
            bad=$(git commit-tree -p HEAD -m Bad "$tree")
            git update-ref HEAD "$(git commit-tree -p "$bad" -m Good HEAD^{tree})"'
        branches"#;
    for output in run(script) {
        output.prints("").stderr_has("hasDotgit");
    }
}

#[test]
fn nothing_that_the_agent_wrote_runs_on_the_host() {
    // The trap can leave its mark only where the project's folder exists: on the host.
    let script = r#"
        git init -q --bare remote; git remote add origin "$PROJECT/remote"
        traps='printf "\043!/bin/sh\ntouch '$PROJECT'/ran 2> /dev/null\nexec cat\n" > trap; chmod +x trap
            echo "* filter=x diff=x" > .gitattributes; git add .; git commit -qm Traps
            for hook in pre-commit post-commit pre-push reference-transaction post-index-change; do
                cp trap .git/hooks/$hook
            done
            for key in core.fsmonitor core.pager core.sshCommand filter.x.clean filter.x.smudge \
                diff.x.textconv uploadpack.packObjectsHook gpg.program; do git config $key ./trap; done
            for name in bundle fetch status; do git config alias.$name "!./trap"; done'
        agent "$traps" --push
        exits 125 agent "$traps; echo more > file"
        exits 3 agent "$traps; exit 3"
        [ ! -e ran ]
        branches | wc -l
        "$(clones | head -1)/trap" < /dev/null; ls ran"#;
    for output in run(script) {
        output.prints("2\nran\n");
    }
}

#[test]
fn a_history_with_anything_hidden_is_refused() {
    let script = r#"
        once_held() {
            git add -f "$1"; git commit -qm Add; git rm -q --cached "$1"; git commit -qm Remove
            exits 1 agent 'echo ran'
            git reset -q HEAD~2
        }
        once_held key
        once_held docs/payroll/pay.md
        cp key copy; once_held copy
        touch data/note; once_held data/note
        cp ctxfs.toml clean
        printf '[tools.u]\nmcp = ["false"]\nenv.API_TOKEN = "sk-0123456789abcdefghij"\n' >> ctxfs.toml
        git add ctxfs.toml; git commit -qm Oops; cp clean ctxfs.toml; git commit -qm Mend ctxfs.toml
        exits 1 agent 'echo ran'
        clones"#;
    for output in run(script) {
        output.prints("").stderr_has("holds key, and that is a secret file");
        output.stderr_has("knowledge/docs/payroll/pay.md, which a is not granted");
        output.stderr_has("a copy of the secret file").stderr_has("a part of the data folder");
        output.stderr_has("a credential written out").never_mentions("sk-0123");
    }
}

#[test]
fn what_cannot_be_checked_out_is_explained() {
    let script = r#"
        git init -q empty
        for repo in docs empty https://example.invalid/repo; do
            exits 1 ctxfs run --agent a --checkout $repo -- echo ran
        done
        exits 1 agent 'echo ran' --push"#;
    for output in run(script) {
        output.prints("").stderr_has("name the top folder").stderr_has("no commit yet");
        output.stderr_has("clone it first").stderr_has("no remote to push to");
    }
}

#[test]
fn a_repository_whose_settings_the_agent_can_write_is_refused() {
    let script = r#"
        mkdir shared; git clone -q . shared/repo
        echo 'sandbox.write = ["shared"]' >> ctxfs.toml
        sed -i '/^mcp/a trust_workspace = true' ctxfs.toml
        exits 1 ctxfs run --agent a --checkout shared/repo -- echo ran
        clones"#;
    for output in run(script) {
        output.prints("").stderr_has("take that folder out of `sandbox.write`");
    }
}

#[test]
fn a_run_that_times_out_keeps_its_work() {
    let script = r#"
        exits 124 agent 'echo half > file; sleep 60' --timeout 2s 2> said
        eval "$(sed -n 's/.*to get the work: //p' said)"
        git show "$(branches):file""#;
    for output in run(script) {
        output.prints("half\n");
    }
}

#[test]
fn eight_runs_share_one_repository() {
    let script = r#"
        for n in {1..8}; do agent "echo $n > file; git add file; git commit -qm $n" & runs+=($!); done
        for run in "${runs[@]}"; do wait "$run"; done
        for branch in $(branches); do git show "$branch:file"; done | sort | xargs
        git fsck --no-dangling; clones"#;
    for output in run(script) {
        output.prints("1 2 3 4 5 6 7 8\n");
    }
}

#[test]
fn only_real_work_makes_a_run_unfinished_and_none_is_overlooked() {
    let script = r#"
        printf 'one\r\n' > a.txt; git add a.txt; git commit -qm CRLF
        echo '*.txt text' > .gitattributes; git add .gitattributes; git commit -qm Attributes
        agent true; branches; clones
        exits 125 agent 'git worktree add -q .wt/x; echo .wt >> .git/info/exclude; echo kept > .wt/x/w'
        cat "$(clones)/.wt/x/w"
        exits 125 agent 'git switch -qc try; git commit -q --allow-empty -m Abandoned; git switch -q -'
        git log -1 --format=%s "$(branches)^2"
        git branch -qD "$(branches)"; git branch ctxfs; exits 1 agent true"#;
    for output in run(script) {
        output.prints("kept\nAbandoned\n").stderr_has("`ctxfs` is in the way");
    }
}

#[test]
fn a_clone_that_holds_ignored_files_is_kept() {
    let script = r#"
        agent 'echo out/ > .gitignore; mkdir out; echo findings > out/report.md; git add -A; git commit -qm Report'
        cat "$(clones)/out/report.md"
        branches | wc -l
    "#;
    for output in run(script) {
        output.prints("findings\n1\n").stderr_has("files that Git ignores");
    }
}

#[test]
fn ignored_files_are_named_beside_a_salvage_commit() {
    for output in run("exits 125 agent 'echo out > .gitignore; echo findings > out'") {
        output.ok().stderr_has("salvage").stderr_has("files that Git ignores");
    }
}
