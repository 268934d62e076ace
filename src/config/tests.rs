use std::fs;
use std::path::Path;
use std::time::Duration;

use super::*;
use ctxfs_core::action::Effect;
use ctxfs_core::error::Result;
use ctxfs_core::policy::{Access, OPERATOR};
use ctxfs_core::secret::Secrets;

fn parse(text: &str) -> Result<Config> {
    Config::parse(Path::new("/site/ctxfs.toml"), text, &Inputs::default())
}

fn message<T>(result: Result<T>) -> String {
    result.err().expect("an error").to_string()
}

fn variables(pairs: &[(&str, &str)]) -> Variables {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

/// The settings of a source with these keys, and the secrets that it registered.
fn tool(keys: &str, pairs: &[(&str, &str)]) -> Result<(ToolSettings, Secrets)> {
    let secrets = Secrets::default();
    let config = parse(&format!("[tools.t]\n{keys}"))?;
    Ok((config.tool_settings("t", &variables(pairs), &secrets)?, secrets))
}

#[test]
fn an_openapi_source_is_expanded_and_its_secrets_are_registered() {
    let keys = r#"
        openapi = "./specs/${SPEC}.json"
        base_url = "https://me:url%40password@example.com/${TENANT}"
        auth = { basic = "user:auth-password" }
        effects = { "z/*" = "read", "a" = "destructive" }
        timeout = "1h30m"
        [tools.t.headers]
        Authorization = "Bearer literal-token"
        X-Api-Key = "literal-key"
        X-Org = "org ${ORG}"
        Accept = "application/json""#;
    let pairs = [("SPEC", "petstore"), ("TENANT", "tenant-one"), ("ORG", "acme-corp")];
    let (settings, secrets) = tool(keys, &pairs).unwrap();
    let Protocol::OpenApi(api) = &settings.protocol else { panic!("not OpenAPI") };
    assert_eq!(api.description, Location::File("/site/specs/petstore.json".into()));
    assert_eq!(api.headers[2], ("X-Org".into(), "org acme-corp".into()));
    assert_eq!(settings.timeout, Duration::from_secs(5400));
    assert_eq!(
        settings.effects[1],
        (ctxfs_core::policy::Pattern::new("a").unwrap(), Effect::Destructive)
    );
    for secret in
        "url%40password url@password auth-password literal-token literal-key".split_whitespace()
    {
        assert_eq!(secrets.mask(secret), "***", "{secret}");
    }
    let harmless = "petstore application/json tenant-one acme-corp";
    assert_eq!(secrets.mask(harmless), harmless);
}

#[test]
fn a_command_is_expanded_once_with_paths_from_the_config() {
    let keys = r#"
        mcp = ["./server", "a/b", "~/x", "${A}", "${EMPTY:-d}", "${EMPTY}", "$${A} $A"]
        env = { LANG = "C.UTF-8", DB = "postgres://u:db-password@h/d", MY_TOKEN = "my-token" }"#;
    let (settings, secrets) = tool(keys, &[("A", "${B}"), ("EMPTY", "")]).unwrap();
    let Protocol::Mcp(McpSettings { endpoint: McpEndpoint::Stdio(mcp), .. }) = &settings.protocol
    else {
        panic!("not MCP")
    };
    let home = std::env::home_dir().unwrap().join("x");
    let expected = ["/site/server", "a/b", home.to_str().unwrap(), "${B}", "d", "", "${A} $A"];
    assert_eq!(mcp.command, expected);
    assert_eq!((mcp.cwd.as_path(), settings.timeout.as_secs()), (Path::new("/site"), 60));
    assert_eq!(secrets.mask("C.UTF-8 db-password my-token"), "C.UTF-8 *** ***");
}

#[test]
fn files_load_as_editors_save_them() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ctxfs.toml");
    assert!(message(Config::load(&path, &Inputs::default())).contains("--config"));
    let text = "\u{feff}pad_ttl = '7d'\r\n[tools.t]\r\nmcp = ['s']\r\nenv.K = '${file:key}'\r\n";
    fs::write(&path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    let config = Config::load(&path, &Inputs::default()).unwrap();
    assert_eq!(config.pad_ttl, Duration::from_secs(7 * 24 * 60 * 60));
    let expand = || config.tool_settings("t", &Variables::new(), &Secrets::default());
    assert!(message(expand()).contains("/key: No such file"));
    fs::write(folder.path().join("key"), "\u{feff}hunter2\r\n").unwrap();
    let Protocol::Mcp(McpSettings { endpoint: McpEndpoint::Stdio(mcp), .. }) =
        expand().unwrap().protocol
    else {
        panic!("not MCP")
    };
    assert_eq!(mcp.env, [("K".into(), "hunter2".into())]);
}

#[test]
fn missing_keys_read_as_their_declared_defaults() {
    let config = parse("[knowledge.k]\ndir = '.'\n[agents.a]\nmodel.url = 'x'").unwrap();
    assert_eq!(
        [config.pad_ttl, config.retention.max_age].map(|it| it.as_secs() / 3600),
        [24, 2160]
    );
    assert_eq!(config.inspect_timeout().as_secs(), 30);
    assert_eq!(config.model_url_var("a"), Some("CTXFS_MODEL_URL"));
    assert!(config.folder_settings("k", &Variables::new()).unwrap().gitignore);
    assert!(matches!(config.search.model, Some(ModelSource::Hub(_))));
    for agent in ["a", OPERATOR] {
        let limit = config.repeat_limit(agent).unwrap();
        assert_eq!((limit.failures, limit.window.as_secs()), (3, 60));
    }
}

#[test]
fn a_missing_variable_fails_its_source_alone() {
    let config = parse("[knowledge.a]\ndir = '${A}'\n[knowledge.b]\ndir = '${B:-b}'").unwrap();
    assert_eq!(Vec::from_iter(config.variable_names()), ["A", "B"]);
    let error = message(config.folder_settings("a", &Variables::new()));
    assert!(error.starts_with("/site/ctxfs.toml:2: knowledge.a.dir: the variable A is not set"));
    assert_eq!(config.folder_settings("b", &Variables::new()).unwrap().dir, Path::new("/site/b"));
}

#[test]
fn mistakes_are_placed_and_explained() {
    for (text, place, advice) in [
        ("\n[tool.a]", "2: tool:", "is `tools`"),
        ("pad_ttl = 5", "1: pad_ttl:", "duration"),
        ("pad_ttl = '-5s'", "1: pad_ttl:", "above zero"),
        ("\na = ", "2: invalid TOML", ""),
        ("[tools.a]", "1: tools.a:", "add `openapi"),
        ("[tools.a]\nopnapi = 'x'", "2: tools.a.opnapi:", "is `openapi`"),
        ("[tools.a]\nopenapi = 'x'\nbaseUrl = 'y'", "3: tools.a.baseUrl:", "is `base_url`"),
        ("[tools.a]\nopenapi = 'x'\ncwd = 'y'", "3: tools.a.cwd:", "for `mcp` sources"),
        ("[tools.a]\nopenapi = 'x'\nmcp = ['y']", "3: tools.a.mcp:", "for `mcp` sources"),
        ("[tools.a]\ndir = 'x'", "2: tools.a.dir:", "[knowledge.a]"),
        ("[tools.a]\nmcp = []", "2: tools.a.mcp:", "a command"),
        ("[tools.a]\nmcp = [\n'x',\n'${']", "4: tools.a.mcp:", "no closing"),
        ("[tools.ctx]\nmcp = ['x']", "1: tools.ctx:", "choose another"),
        ("[tools.a]\nmcp = ['x']\n[knowledge.a]", "3: knowledge.a:", "choose another"),
        ("[knowledge.'../a']\ndir = 'x'", "1: knowledge.../a:", "cannot be a name"),
        ("[agents.operator]", "1: agents.operator:", "built in"),
        ("[agents.a]\nallow = 'tools'", "2: agents.a.allow:", "a list"),
        ("[agents.a]\nallow = ['tool/x']", "2: agents.a.allow:", "such as `tools/`"),
        ("[agents.a]\nhide = ['pad/x']", "2: agents.a.hide:", "cannot hide"),
    ] {
        let error = message(parse(text));
        assert!(error.starts_with(&format!("/site/ctxfs.toml:{place}")), "{error}");
        assert!(error.contains(advice), "{error}");
    }
}

#[test]
fn no_error_holds_a_secret() {
    for keys in [
        "headers.A = \"hunter2",
        "headers.A = hunter2",
        "headers = 'hunter2'",
        "headers.A = '${hunter2!}'",
        "headers.A = '${V}'",
        "base_url = '${V}'",
        "base_url = 'hunter2://x'",
    ] {
        let error = message(tool(&format!("openapi = 'x'\n{keys}"), &[("V", "hunter2\nmore")]));
        assert!(error.contains(":3: ") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn an_exact_agent_wins_over_globs_and_two_globs_are_an_error() {
    let text = "[agents.'w-*']\nwrite = ['memory/shared/team/in', 'memory/shared/x*']\n\
                [agents.'*-b']\n[agents.w-a]";
    let config = parse(text).unwrap();
    let access = |agent| config.policy(agent).unwrap().access(Path::new("memory/shared/team/in"));
    assert_eq!([access("w-a"), access("w-c")], [Access::None, Access::Write]);
    assert!(config.policy("operator").unwrap().is_operator());
    assert!(message(config.policy("w-b")).contains("both `w-*` and `*-b`"));
    assert!(message(config.policy("z")).contains("known: operator, w-*, *-b, w-a"));
    assert!(message(config.policy("w-c/../w-a")).contains("cannot be a name"));
    assert_eq!(config.agent_names(), ["w-a"]);
    assert_eq!(Vec::from_iter(config.shared_spaces()), ["team"]);
}

#[test]
fn no_glob_configures_the_operator() {
    let text = "[agents.'*']\nnetwork = ['*']\nmodel.url = 'x'\nafter = ['x']\nquota = '1MB'\n\
                default_bans = false\nban = ['x']\nmax_failures = false";
    let config = parse(text).unwrap();
    let configured = |agent| {
        [
            !config.host_grants(agent).is_empty(),
            config.model_url_var(agent).is_some(),
            !config.supervision(agent).after.is_empty(),
            config.agent_quota(agent).is_some(),
            config.bans(agent).are_required(),
            config.repeat_limit(agent).is_none(),
        ]
    };
    assert_eq!([configured("a"), configured(OPERATOR)], [[true; 6], [false; 6]]);
}

#[test]
fn a_password_is_a_secret_however_it_is_spelt_and_its_user_is_none() {
    let keys = r#"
        openapi = "https://example.com/${AZ_SUBSCRIPTION_ID}"
        auth = { basic = "${CI_USER}:${CI_PW}" }
        headers = { A = "${ODBC}", B = "${DBPASS}", C = "${ACME_CREDS}", D = "${AUTH_STRATEGY}" }"#;
    let id = "3f2b8c1e-9a4d-4e7b-b6c5-1d0e2f3a4b5c";
    let pairs = [
        ("AZ_SUBSCRIPTION_ID", id),
        ("CI_USER", "deploy"),
        ("CI_PW", "pw123"),
        ("ODBC", "Uid=sa;Pwd=Winter2025y;"),
        ("DBPASS", "Summer2024x"),
        ("ACME_CREDS", "bob:Autumn2023z"),
        ("AUTH_STRATEGY", "default"),
    ];
    let (_, secrets) = tool(keys, &pairs).unwrap();
    assert_eq!(
        secrets.mask("Winter2025y Summer2024x bob:Autumn2023z deploy:pw123"),
        "*** *** *** ***"
    );
    let harmless = format!("deployment default_branch {id}");
    assert_eq!(secrets.mask(&harmless), harmless);
}

#[test]
fn errors_in_an_unwritten_entry_name_no_line_and_no_placeholder() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = |keys: &str, placeholder| {
        fs::write(&file, format!("[tools.t]\n{keys}")).unwrap();
        let config = Config::load_unwritten(file.path(), &Inputs::default(), placeholder);
        message(config.and_then(|it| it.tool_settings("t", &variables(&[]), &Secrets::default())))
    };
    let why = "expected an http:// or https:// URL (it has another scheme)";
    assert_eq!(error("graphql = 'ftp://a'", None), format!("tools.t.graphql: {why}"));
    assert_eq!(error("graphql = 'ftp://a'", Some("tools.t.graphql")), why);
    assert_eq!(
        error("graphql = 'http://a'\ninclude = 1", Some("tools.t.graphql")),
        "tools.t.include: expected a list in [brackets], not this integer"
    );
}
