use super::*;

fn grants([allow, read, write, hide]: [&[&str]; 4]) -> Grants {
    let list = |texts: &[&str]| texts.iter().map(|text| Pattern::new(text).unwrap()).collect();
    let select = Vec::new();
    Grants {
        allow: list(allow),
        read: list(read),
        write: list(write),
        select,
        hide: list(hide),
        ..Grants::default()
    }
}

fn triage() -> Policy {
    let lists: [&[&str]; 4] = [
        &["tools/github/issues"],
        &["tools/github", "knowledge/handbook", "memory/shared/news", "memory/agents/bob/facts"],
        &["memory/shared/team*", "knowledge/wiki"],
        &["knowledge/handbook/hr", "tools/github/issues/lock", "**/*.env", "**/*-private"],
    ];
    Policy::new("triage", grants(lists))
}

#[track_caller]
fn assert_access(policy: &Policy, expected: Access, paths: &str) {
    for path in paths.split_whitespace() {
        assert_eq!(policy.access(Path::new(path)), expected, "{path}");
    }
}

#[test]
fn the_skeleton_needs_no_grant_and_survives_any_hide() {
    for hide in [&[][..], &["**"]] {
        let policy = Policy::new("a", grants([&[], &[], &[], hide]));
        assert_eq!(policy.access(Path::new("")), Access::Read);
        assert_access(&policy, Access::Write, "pad memory");
        let inside = if hide.is_empty() { Access::Write } else { Access::None };
        assert_access(&policy, inside, "pad/x memory/facts/a.md");
        assert_access(&policy, inside.min(Access::Read), "memory/.versions/x/1");
        let fixed = "README.md .ctxfs/runner state/agent.json tools tools/README.md \
                     tools/ctx/search knowledge history history/a/day.jsonl";
        assert_access(&policy, Access::Read, fixed);
        let absent = "other state/metrics tools/github knowledge/docs history/ab memory/shared \
                      memory/agents memory/.versions/shared memory/.versions/.versions/shared";
        assert_access(&policy, Access::None, absent);
    }
}

#[test]
fn grants_open_paths_and_hide_beats_them() {
    let policy = triage();
    let on_the_way = "memory/shared memory/agents/bob memory/.versions/agents";
    assert_access(&policy, Access::OnTheWay, on_the_way);
    let readable = "knowledge/handbook/a.md knowledge/wiki/a memory/shared/news/a \
                    memory/.versions/shared/team/a/1";
    assert_access(&policy, Access::Read, readable);
    let absent = "knowledge/handbook/hr/pay.md knowledge/handbook/x/.env memory/agents/eve \
                  memory/shared/news/a.env memory/.versions/shared/news/a.env/1";
    assert_access(&policy, Access::None, absent);
}

#[test]
fn a_floating_hide_bars_names_in_a_writable_tree() {
    let policy = triage();
    for folder in ["pad", "memory/facts", "memory/shared/team"].map(Path::new) {
        assert_eq!(policy.access(&folder.join("a.env")), Access::None);
        assert!(policy.bars(&folder.join("a.env")));
        assert!(!policy.may_make(&folder.join("a.env")));
        assert!(policy.may_make(&folder.join("a.md")));
    }
    assert!(!policy.may_make(Path::new("memory/shared/news/a.md")));
    assert_access(&policy, Access::None, "memory/shared/team-private/a.md");
}

#[test]
fn read_grants_give_only_reading_actions() {
    let policy = triage();
    assert!(policy.has_action("tools/github/issues/delete", Effect::Destructive));
    assert!(policy.has_action("tools/github/repos/get", Effect::Read));
    assert!(policy.has_action("tools/ctx/remember", Effect::Write));
    assert!(!policy.has_action("tools/github/repos/merge", Effect::Write));
    assert!(!policy.has_action("tools/github/issues/lock", Effect::Read));
    assert!(!policy.has_action("tools/ctx-other/get", Effect::Read));
}

#[test]
fn the_operator_has_everything_and_writes_only_memory_and_pad() {
    let policy = Policy::operator();
    assert_access(&policy, Access::Write, "pad/a memory/shared/team/a memory/agents/bob/a");
    let readable = "state/metrics history/bob knowledge/a tools/a memory/.versions/agents/bob/a";
    assert_access(&policy, Access::Read, readable);
    assert!(policy.has_action("tools/a/delete", Effect::Destructive));
}

#[test]
fn serialized_grants_reveal_no_hidden_name() {
    let json = serde_json::to_value(grants([&["tools/a"], &[], &[], &["tools/a/b"]])).unwrap();
    assert_eq!(json, serde_json::json!({"allow": ["tools/a"], "read": [], "write": []}));
}

#[test]
fn hide_may_take_a_whole_writable_tree_but_nothing_inside_one() {
    let grants = grants([&[], &[], &["memory/shared/team*", "memory/agents/bob/inbox"], &[]]);
    let check = |hide| grants.check_hide(&Pattern::new(hide).unwrap());
    for hide in "**/*.env knowledge/*/hr memory/shared/team-b memory/shared/team-b/** \
                 memory/shared/news/a memory/agents/bob/facts/a memory/agents"
        .split_whitespace()
    {
        assert_eq!(check(hide), Ok(()));
    }
    for hide in "pad pad/a memory memory/facts */a memory/**/a memory/shared/team/a \
                 memory/shared/*/a memory/shared/**/a memory/agents/*/inbox/a state tools/ctx/ask"
        .split_whitespace()
    {
        let is_fixed = ["state", "tools/ctx/ask"].contains(&hide);
        let why = if is_fixed { "every agent has it" } else { "which this agent can write" };
        assert!(check(hide).unwrap_err().contains(why), "{hide}");
    }
}
