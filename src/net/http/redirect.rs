//! Redirects, followed here because reqwest would carry custom headers to another origin.

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, LOCATION};
use reqwest::{Method, Response, StatusCode};
use url::Url;

use super::{Credentials, Request, leads_to_this_machine, without_secrets};
use ctxfs_core::action::{Exit, Failure};

pub const MAX_HOPS: usize = 10;

/// If `response` is a redirect, turns `request` into the next one and returns true.
pub fn follow(request: &mut Request, response: &Response) -> Result<bool, Failure> {
    let status = response.status();
    let is_redirect = matches!(status.as_u16(), 301..=303 | 307 | 308);
    let Some(location) = response.headers().get(LOCATION).filter(|_| is_redirect) else {
        return Ok(false);
    };
    redirect(request, status, &String::from_utf8_lossy(location.as_bytes())).map_err(|why| {
        Failure::new(Exit::Failed, format!("HTTP {status}: the redirect was not followed: {why}"))
    })?;
    Ok(true)
}

pub fn redirect(request: &mut Request, status: StatusCode, location: &str) -> Result<(), String> {
    let mut target = request.url.join(location).map_err(|_| "its target is not a URL")?;
    check_target(&request.url, &target)?;
    request.credentials.remove_from(&mut target);
    match (status.as_u16(), &request.method) {
        (307 | 308, _) | (_, &Method::GET | &Method::HEAD) => {}
        (303, _) | (302, &Method::POST) => {
            request.method = Method::GET;
            request.body = None;
            request.headers.remove(CONTENT_TYPE);
        }
        // A browser would send a GET, whose success would pass for that of the call.
        (_, method) => {
            let place = without_secrets(&target);
            return Err(format!("it does not ask to repeat the {method} at {place}"));
        }
    }
    if target.origin() != request.url.origin() {
        request.credentials = Credentials::cross_origin();
        request.headers = format_headers(&request.headers);
    }
    request.url = target;
    Ok(())
}

fn check_target(from: &Url, to: &Url) -> Result<(), &'static str> {
    match (from.scheme(), to.scheme()) {
        ("https", "http") => Err("it leaves HTTPS"),
        _ if leads_to_this_machine(from, to) => Err("it points at this machine"),
        (_, "http" | "https") => Ok(()),
        _ => Err("its target is not HTTP"),
    }
}

fn format_headers(headers: &HeaderMap) -> HeaderMap {
    let kept = |name| headers.get(&name).cloned().map(|value| (name, value));
    [ACCEPT, CONTENT_TYPE].into_iter().filter_map(kept).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(method: Method, status: u16, location: &str) -> Result<String, String> {
        let mut request = Request::new(method, "https://api.test/a".parse().unwrap());
        request.credentials.add_header("x-key", "secret").unwrap();
        request.credentials.add_query("key", "secret");
        redirect(&mut request, StatusCode::from_u16(status).unwrap(), location)?;
        Ok(request.preview())
    }

    #[test]
    fn credentials_stay_with_their_origin() {
        let same = after(Method::GET, 302, "/b?key=secret").unwrap();
        assert_eq!(same, "GET https://api.test/b?key=***\nx-key: ***\n");
        let other = after(Method::GET, 302, "https://api.test:8443/b?key=secret&x=1").unwrap();
        assert_eq!(other, "GET https://api.test:8443/b?x=1\n");
    }

    #[test]
    fn a_write_is_repeated_only_when_the_server_asks() {
        assert!(after(Method::PUT, 308, "/b").unwrap().starts_with("PUT "));
        assert!(after(Method::POST, 303, "/b").unwrap().starts_with("GET "));
        assert!(after(Method::DELETE, 301, "/b").unwrap_err().contains("https://api.test/b"));
    }

    #[test]
    fn unsafe_targets_are_refused() {
        for (target, why) in [
            ("http://api.test/", "it leaves HTTPS"),
            ("file:///x", "its target is not HTTP"),
            ("https://localhost/", "it points at this machine"),
        ] {
            assert_eq!(after(Method::GET, 302, target).unwrap_err(), why);
        }
    }
}
