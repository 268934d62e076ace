use std::collections::HashSet;

use proptest::collection::{btree_map, btree_set};
use proptest::prelude::*;
use proptest::sample::select;

use super::client::Client;
use super::env_file;
use super::naming::source_names;
use super::syntax::{Piece, pieces};
use crate::Variables;
use crate::names::{RESERVED, check_name};
use ctxfs_testing::{for_all, text_of};

#[test]
fn every_server_gets_a_valid_name_of_its_own_whatever_the_order() {
    const PIECES: &[&str] = &["a", "ctx", "docs", "-mcp", "-", ".", "/", " ", "é"];
    for_all(btree_set(text_of(PIECES), 1..8), |servers| {
        let mut servers = Vec::from_iter(servers);
        let names = source_names(&servers, &["docs"]);
        assert_eq!(HashSet::<_>::from_iter(&names).len(), servers.len());
        let is_free =
            |name: &str| check_name(name).is_ok() && !RESERVED.contains(&name) && name != "docs";
        for (server, name) in servers.iter().zip(&names) {
            assert!(is_free(name) && (name == server || !is_free(server)), "{name}");
        }
        servers.reverse();
        assert!(source_names(&servers, &["docs"]).iter().rev().eq(&names));
    });
}

#[test]
fn text_outside_a_clients_variables_stays_as_it_is_written() {
    const PIECES: &[&str] = &["$", "${", "{", "}", "${A}", "A", "_", ":-", ":", "1", "é"];
    for_all(text_of(PIECES), |text| {
        let written = |piece: &Piece| match piece {
            Piece::Text(text) => (*text).to_owned(),
            Piece::Variable { name, default: None } => format!("${{{name}}}"),
            Piece::Variable { name, default: Some(default) } => format!("${{{name}:-{default}}}"),
            _ => panic!("only an editor's config has this piece"),
        };
        assert_eq!(pieces(Client::ClaudeCode, &text).iter().map(written).collect::<String>(), text);
        assert!(pieces(Client::Codex, &text).iter().all(|piece| matches!(piece, Piece::Text(_))));
    });
}

#[test]
fn an_env_file_gives_back_what_was_put_in_it() {
    const PIECES: &[&str] = &["a", "=", "#", " ", "\n", "$B", "\"", "\\n", "é"];
    let value = text_of(PIECES).prop_map(|text| text.replace(['\'', '\r'], ""));
    let line =
        (select(&["", "export ", "# A=1\n", "\n "][..]), value, select(&["", " # it's so"][..]));
    for_all((btree_map("[A-Z_]{1,4}", line, 0..5), select(&["\n", "\r\n"][..])), |(lines, end)| {
        let text = lines
            .iter()
            .map(|(name, (before, value, after))| format!("{before}{name}='{value}'{after}\n"));
        let text = text.collect::<String>().replace('\n', end);
        let expected: Variables =
            lines.into_iter().map(|(name, (_, value, _))| (name, value)).collect();
        assert_eq!(env_file::parse(&text), expected);
    });
}
