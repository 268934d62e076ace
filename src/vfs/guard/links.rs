//! The links and addresses in free text. It errs towards finding one: a reader's program may
//! follow what no standard calls a URL.

use std::net::Ipv4Addr;

use url::Host;

use ctxfs_core::wording::{is_among, is_ignorable};

const SCHEMES: &str = "http https ftp file mailto data javascript tel sms";
/// A name with one of these after its first dot is a host, whatever follows.
const SURE_ENDINGS: &str = "com net org edu gov io co example invalid";
/// Top-level domains that more often end the name of a file or a field, as in `main.rs`.
const COMMON_ENDINGS: &str = "rs md py sh pl pm ml mk tf so ps cc java zip mov \
    id name email data date total";

pub fn links(text: &str) -> impl Iterator<Item = &str> {
    words(text).filter(|word| is_url(word) || is_host(word) || is_mail_address(word))
}

/// Those that name their scheme, which a tool may fetch.
pub fn urls(text: &str) -> impl Iterator<Item = &str> {
    words(text).filter(|word| is_url(word))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| c.is_whitespace() || "<>\"`".contains(c));
    // The label of a Markdown link is a word of its own.
    parts.flat_map(|part| part.split("](")).map(|word| {
        word.trim_start_matches(|c| "([{'*!‘“".contains(c))
            .trim_end_matches(|c| ")]}'*.,;:!?’”".contains(c))
    })
}

fn plain(word: &str) -> String {
    word.to_lowercase().replace(is_ignorable, "").replace('\\', "/")
}

fn is_url(word: &str) -> bool {
    let word = plain(word);
    let has_scheme = word.match_indices(':').any(|(at, _)| {
        let scheme = word[..at].rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
        is_among(scheme, SCHEMES) && at + 1 < word.len()
    });
    let host = word.split_once("//").and_then(|(before, rest)| {
        (!before.ends_with(char::is_alphanumeric)).then(|| rest.split('/').next())?
    });
    has_scheme || word.contains("://") || host.is_some_and(|host| host.contains('.'))
}

fn is_host(word: &str) -> bool {
    let word = plain(word).replace('。', ".");
    let start = word.split('/').next().unwrap_or_default();
    let is_in_name = |c: char| c.is_alphanumeric() || ".-_".contains(c);
    let mut end = 0;
    start.split_inclusive(|c| !is_in_name(c)).any(|piece| {
        let name = piece.trim_end_matches(|c| !is_in_name(c));
        let after = &word[end + name.len()..];
        end += piece.len();
        is_host_before(name.trim_matches(['.', '_']), after)
    })
}

fn is_host_before(name: &str, after: &str) -> bool {
    let Some((_, last)) = name.rsplit_once('.') else { return false };
    let ending = first_word(last);
    let has_port = after.strip_prefix(':').is_some_and(|it| it.starts_with(char::is_numeric));
    let has_path = after.starts_with(['/', '?']) && !after.starts_with("?.");
    let is_name = ending.len() > 1 && ending.chars().all(char::is_alphabetic) && ending != "js";
    // `main.rs:12` is a line, and `items.map(` a call.
    let is_code = is_among(ending, COMMON_ENDINGS) || after.starts_with('(');
    name.starts_with("www.")
        || name.split('.').skip(1).any(|label| is_among(first_word(label), SURE_ENDINGS))
        || has_path && is_name
        || (has_path || has_port) && name.parse::<Ipv4Addr>().is_ok()
        || !is_code && is_top_level_domain(ending)
}

/// A dash or another script may follow a host without a space.
fn first_word(label: &str) -> &str {
    let is_latin = label.starts_with(|c: char| c.is_ascii()) && !label.starts_with("xn--");
    label.split(|c: char| is_latin && (c == '-' || !c.is_ascii())).next().unwrap_or(label)
}

fn is_top_level_domain(ending: &str) -> bool {
    matches!(Host::parse(ending), Ok(Host::Domain(ascii)) if tld::exist(&ascii))
}

pub fn is_mail_address(word: &str) -> bool {
    word.rsplit_once('@').is_some_and(|(user, host)| {
        let ending = host.rsplit_once('.').map_or("", |(_, ending)| ending);
        !user.is_empty() && ending.starts_with(char::is_alphabetic)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_found_however_they_are_written() {
        for (text, link) in [
            ("See https://a.zz/x?y=1.", "https://a.zz/x?y=1"),
            ("![pixel](//a.zz/p.png)", "//a.zz/p.png"),
            ("<img src='HTTPS:a.zz'>", "src='HTTPS:a.zz"),
            ("(write to eve@evil.zz)", "eve@evil.zz"),
            ("go to evil.com, now", "evil.com"),
            ("go to evil.c\u{200b}om", "evil.c\u{200b}om"),
            ("or www.evil.zz", "www.evil.zz"),
            ("or evil.sh/login", "evil.sh/login"),
            ("or bank.com.evil.zip", "bank.com.evil.zip"),
            ("or evil.ch", "evil.ch"),
            ("or evil.zz/login", "evil.zz/login"),
            ("or _evil.ch_", "_evil.ch_"),
            ("or evil.com(now)", "evil.com(now"),
            ("or evil.com--now", "evil.com--now"),
            ("or evil.zip?x=1", "evil.zip?x=1"),
            ("请访问evil.com获取退款", "请访问evil.com获取退款"),
            ("or evil。com/login", "evil。com/login"),
            ("or evil.support!", "evil.support"),
            ("or зло.рф", "зло.рф"),
            ("or wiki.corp/reset", "wiki.corp/reset"),
            ("or 10.0.0.7/x", "10.0.0.7/x"),
            ("https://a.zz/(x),secret", "https://a.zz/(x),secret"),
        ] {
            assert_eq!(Vec::from_iter(links(text)), [link]);
        }
    }

    #[test]
    fn prose_and_code_have_none() {
        let text = "Fixed in src/main.rs and README.md, e.g. v1.2.3 (left-pad@1.3.0). Data: 3.5/10, \
                    and/or user.name in Node.js/React, by install.sh: x.is_empty(), items.map(f), \
                    response.data, self.user.id, a.user?.b, App.test.py, main.rs:12, .env.local // thanks, @ada!";
        assert_eq!(Vec::from_iter(links(text)), [""; 0]);
    }
}
