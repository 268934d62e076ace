//! The links and addresses in free text. It errs towards finding one: a reader's program may
//! follow what no standard calls a URL.

use std::net::Ipv4Addr;

use url::Host;

use ctxfs_core::wording::{is_among, is_ignorable};

const SCHEMES: &str = "http https ftp file mailto data javascript tel sms";
/// Endings of hosts that the root zone lacks.
const SPECIAL_ENDINGS: &str = "example test invalid local localhost internal lan corp onion";
/// Top-level domains that more often end the name of a file or a field, as in `main.rs`.
const COMMON_ENDINGS: &str = "rs md py sh pl pm ml mk tf so ps java zip mov id name email";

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
    let word = plain(word);
    let (start, path) = word.split_once('/').map_or((&*word, None), |(it, path)| (it, Some(path)));
    let names = start.split(|c: char| !c.is_alphanumeric() && !".-".contains(c));
    let mut hosts =
        names.filter_map(|host| Some((host, host.trim_matches('.').rsplit_once('.')?.1)));
    hosts.any(|(host, ending)| {
        let is_plain_name =
            path.is_none() && is_among(ending, COMMON_ENDINGS) && host.split('.').count() == 2;
        is_top_level_domain(ending) && !is_plain_name
            || host.starts_with("www.")
            || path.is_some() && host.parse::<Ipv4Addr>().is_ok()
    })
}

fn is_top_level_domain(ending: &str) -> bool {
    matches!(Host::parse(ending), Ok(Host::Domain(ascii))
        if tld::exist(&ascii) || is_among(&ascii, SPECIAL_ENDINGS))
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
                    and/or user.name in Node.js/React, by install.sh // thanks, @ada!";
        assert_eq!(Vec::from_iter(links(text)), [""; 0]);
    }
}
