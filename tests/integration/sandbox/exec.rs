//! `ctxfs exec`: one line, and how its result is dressed.

use crate::support::sandbox::{self, confined};
use crate::support::{Project, petstore};

/// `x` is `ctxfs exec` without the time in the last line, and with its exit code after.
const X: &str = r#"x() { { ctxfs exec --agent operator "$@" || echo "code $?"; } | sed -E 's/ \| [0-9]+ms]$/]/'; }
"#;

#[track_caller]
fn prints(script: &str, expected: &str) {
    sandbox::prints("", &format!("{X}{script}"), expected);
}

#[test]
fn pipes_carry_raw_bytes() {
    let script = r#"x 'seq 100000 | grep -c 7'
        x 'cat /bin/ls | gzip | gunzip | cmp - /bin/ls'
        [ "$(x sha256sum < /bin/ls | head -1)" = "$(sha256sum < /bin/ls)" ]
        x 'printf out; echo err > /dev/stderr; exit 7'"#;
    prints(script, "40951\n[exit:0]\n[exit:0]\nout\n[stderr]\nerr\n[exit:7]\ncode 7\n");
}

#[test]
fn a_line_takes_from_stdin_only_what_it_reads() {
    let script = r#"loop() { while read -r line; do x "$line"; done; }
        printf 'echo 1\necho 2\n' | tee lines | loop; loop < lines
        seq 100000 | x 'wc -l'
        mkfifo silent; x 'sleep 600 & echo 3' <> silent"#;
    let twice = "1\n[exit:0]\n2\n[exit:0]\n".repeat(2);
    prints(script, &format!("{twice}100000\n[exit:0]\n3\n[exit:0]\n"));
}

#[test]
fn long_output_is_cut_and_saved_and_stderr_stays() {
    let script = r#"x 'seq 200' | wc -l
        x 'seq 5000; seq 1000 >&2; echo fatal >&2' > shown
        sed -n '200,201p' shown; tail -2 shown
        x "$(grep -m1 '^  tail' shown) | tail -1"
        x 'head -c 300000 /dev/zero | tr "\0" a' > shown
        [ "$(wc -c < shown)" -lt 52000 ]; sed -n 2p shown"#;
    let expected = "201\n200\n[stdout is cut after 200 lines: it has 5000 lines, 23.3 KB]\n\
        fatal\n[exit:0]\n5000\n[exit:0]\n[stdout is cut after 50.0 KB: it has 1 line, 293.0 KB]\n";
    prints(script, expected);
}

#[test]
fn a_full_pad_still_gives_the_head() {
    let project = Project::new("[agents.a]\nquota = \"64KB\"");
    let output = project.ctxfs("exec --agent a 'seq 100000'");
    output.ok().stdout_has("\n200\n").stdout_has("cannot be saved in the pad");
}

#[test]
fn endless_lines_are_stopped() {
    let project = Project::new("");
    project.ctxfs("exec 'see /dev/zero'").exits(2).stdout_has("over 256 MB");
    project.ctxfs("exec 'cat /dev/zero'").exits(125).stdout_has("limit of 16 MB");
    let output = project.ctxfs("exec --timeout 1s 'echo so far; sleep 600'");
    output.exits(124).stdout_has("so far\n[stopped: it reached its timeout of 1s]\n[exit:124 | ");
}

#[test]
fn binary_output_is_described() {
    let script = r#"mkdir w; printf '\x89PNG\r\n\x1a\n\0' > w/a.png
        ctxfs exec --agent operator --workspace w 'cat a.png'; exits 2 ctxfs exec --agent operator --workspace w 'see a.png; see gone'"#;
    for output in confined("", script) {
        output.ok().stdout_has("[stdout is binary, and not shown: a PNG image, 9 bytes]");
        output.stdout_has("  see /context/pad/output/").stdout_has("a.png: a PNG image, 9 bytes");
        output.stdout_has("cannot use `gone`").never_mentions("\0");
    }
}

#[test]
fn escapes_go_and_a_secret_that_they_split_is_masked() {
    let config = "[tools.a]\nmcp = [\"false\"]\nenv = { KEY = \"${KEY}\" }";
    let project = Project::new(config).env("KEY", "hunter-22");
    let line = r"printf 'hun\e[31mter\u200b-22 \e]0;title\a\U000E0041café \U1F469\u200d\U1F4BB\r\n'; seq 300";
    let project = project.file("line", line);
    let output = project.sh(r#"ctxfs exec "$(cat line)"; ctxfs exec 'head -1 pad/output/*'"#);
    assert_eq!(output.ok().stdout.matches("*** café 👩\u{200d}💻\n").count(), 2, "{output}");
    project.ctxfs("history").ok().never_mentions("hunter-22");
}

#[test]
fn inspect_annotates_or_withholds_and_nothing_withheld_is_kept() {
    let vet = "case $(cat) in *POISON*) echo orders; exit 1;; *odd*) echo careful;; *fail*) exit 9;; esac";
    let project = Project::new(&format!("inspect = [\"sh\", \"-c\", \"{vet}\"]"));
    project.ctxfs("exec 'echo odd'").ok().stdout_has("odd\n[note: careful]\n[exit:0 | ");
    project.ctxfs("exec 'echo fail'").exits(6).stdout_has("withheld: the inspect command failed");
    let output = project.ctxfs("exec 'seq 1000; echo poison | tr a-z A-Z'");
    output.exits(6).stdout_has("exited 0, but its result is withheld: orders]\n[exit:6 | ");
    assert_eq!(output.stdout.lines().count(), 2);
    project.ctxfs("exec 'grep -rl P[O]ISON pad history'").exits(1);
}

#[test]
fn an_unknown_command_gets_a_hint() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let name = petstore::GET_PET.rsplit('/').next().unwrap().split(' ').next().unwrap();
    let output = project.ctxfs(&format!("exec --agent operator '{name} 1 2>&1 | cat; echo on'"));
    output.ok().stdout_has("is not a command").stdout_has(&format!("/{name}  # "));
    project.ctxfs("exec --agent operator fetch-pet").exits(127).stdout_has("\n  /context/tools/");
    project
        .ctxfs("exec --agent operator remembr")
        .exits(127)
        .stdout_has("\n  /context/tools/ctx/remember  # ");
    project.ctxfs("history misses").ok().stdout_has("fetch-pet");
}

#[test]
fn a_line_is_recorded_as_it_was_shown() {
    let script = r#"ctxfs exec --agent operator 'echo hi' > shown
        ctxfs exec --agent operator 'cat history/*/*.jsonl | grep \"line\":' | sed -n 1p > record
        jq -c '[.kind, .line, .exit]' record; jq -r .output record | cmp - shown"#;
    prints(script, "[\"exec\",\"echo hi\",0]\n");
}

#[test]
fn odd_bytes_hide_no_error_and_no_text() {
    let line = r#"printf "a\xc2\x9d tail\n"; printf "real error\0\n" >&2"#;
    let output = Project::new("").ctxfs(&format!("exec '{line}'"));
    output.ok().stdout_has("a tail\n[stderr]\nreal error\n[exit:0 |");
}
