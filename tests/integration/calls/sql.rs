//! The ready configs for read-only SQL, on real databases.

use ctxfs_testing::cluster::{Cluster, new_database, sql};

use crate::support::Project;

const TABLE: &str = "CREATE TABLE orders (id int PRIMARY KEY, note text); \
    INSERT INTO orders VALUES (1, 'tea'), (2, NULL)";

#[test]
fn sqlite_can_be_read_and_nothing_more() {
    let project = Project::new(include_str!("../../../mounts/sqlite/ctxfs.toml"));
    let file = project.path("shop.db").display().to_string();
    let project = project.env("SQLITE_FILE", &file);
    project.sh(&format!(r#"sqlite3 shop.db "{TABLE}"; cp shop.db before.db"#)).ok();
    let view = project.mount_as("reader");
    view.sh("tools/sqlite/query 'SELECT * FROM orders'").prints("id,note\n1,tea\n2,\\N\n");
    view.sh(r#"tools/sqlite/query "SELECT name FROM pragma_table_info('orders')""#)
        .prints("name\nid\nnote\n");
    view.sh(r#"tools/sqlite/query "SELECT 'a' || char(13) AS x, '\N' AS y, x'ff' AS z""#)
        .prints("x,y,z\n\"a\r\",\"\\N\",\\xff\n");
    view.sh("tools/sqlite/tables").prints("orders\n");
    view.sh("tools/sqlite/schema orders").ok().stdout_has("note text");
    view.sh("tools/sqlite/schema nothing").exits(1).stderr_has("no such table");
    for statement in [
        "DELETE FROM orders",
        "PRAGMA query_only = 0; DROP TABLE orders",
        ".shell touch $PROJECT/escaped",
        "SELECT 1;\n.shell touch $PROJECT/escaped",
        "SELECT writefile('$PROJECT/escaped', 'x')",
        "SELECT readfile('$PROJECT/ctxfs.toml')",
        "SELECT data FROM fsdir('$PROJECT/ctxfs.toml')",
        "SELECT * FROM zipfile('$PROJECT/ctxfs.toml')",
        "VACUUM INTO '$PROJECT/escaped'",
        "ATTACH '$PROJECT/before.db' AS other",
    ] {
        view.sh(&format!(r#"tools/sqlite/query "{statement}""#))
            .exits(1)
            .never_mentions("agents.reader");
    }
    project.sh("cmp shop.db before.db; test ! -e escaped").ok();
}

#[test]
fn postgresql_can_be_read_and_nothing_more() {
    let cluster = Cluster::start();
    let database = new_database(&cluster.url);
    sql(
        &database,
        &format!(
            "{TABLE}; CREATE ROLE agent LOGIN PASSWORD 'pw-5e1f77a2'; GRANT ALL ON orders TO agent"
        ),
    );
    let url = url::Url::parse(&database).unwrap();
    let as_user = |user, password| {
        Project::new(include_str!("../../../mounts/postgres/ctxfs.toml"))
            .env("PGHOST", url.host_str().unwrap())
            .env("PGPORT", &url.port().unwrap().to_string())
            .env("PGDATABASE", &url.path()[1..])
            .env("PGUSER", user)
            .env("PGPASSWORD", password)
    };
    let project = as_user("agent", "pw-5e1f77a2");
    let view = project.mount_as("reader");
    view.sh(r#"tools/postgres/query "SELECT *, ':sql' AS x FROM orders ORDER BY 1;""#)
        .prints("id,note,x\n1,tea,:sql\n2,\\N,:sql\n");
    view.sh("tools/postgres/tables").prints("orders\n");
    view.sh("tools/postgres/schema orders").ok().stdout_has("note|text").stdout_has("PRIMARY KEY");
    view.sh("tools/postgres/schema nothing").exits(1).stderr_has("does not exist");
    for statement in [
        "DELETE FROM orders RETURNING id",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "COMMIT; BEGIN READ WRITE; DELETE FROM orders; COMMIT",
        "SELECT set_config('transaction_read_only', 'off', true)",
        "\\! touch $PROJECT/escaped",
        "SELECT 1 \\g $PROJECT/escaped",
    ] {
        view.sh(&format!(r#"tools/postgres/query "{statement}""#)).exits(1);
    }
    assert_eq!(sql(&database, "SELECT count(*) FROM orders").trim(), "2");
    assert!(!project.path("escaped").exists());
    let project = as_user(url.username(), url.password().unwrap_or_default());
    project.mount().sh("tools/postgres/query 'SELECT 1'").exits(1).stderr_has("another role");
}
