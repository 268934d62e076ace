//! Where traces go, by OpenTelemetry's standard variables.

use std::env;
use std::path::{self, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Its headers may hold a secret, so it is not `Debug`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Telemetry {
    pub endpoint: Url,
    pub is_json: bool,
    pub headers: Vec<(String, String)>,
    pub timeout: Duration,
    pub ca_file: Option<PathBuf>,
    /// A client's certificate and its key.
    pub identity_files: Vec<PathBuf>,
    pub resource: Vec<(String, String)>,
    pub has_contents: bool,
}

impl Telemetry {
    /// `None` unless this process's variables name an endpoint.
    pub fn from_env() -> Result<Option<Self>, String> {
        Self::read(|name| env::var(name).ok().filter(|value| !value.trim().is_empty()))
    }

    fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, String> {
        let is_true = |name| variable(name).is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let own = |name: &str| variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"));
        let common = |name: &str| variable(&format!("OTEL_EXPORTER_OTLP_{name}"));
        let setting = |name: &str| own(name).or_else(|| common(name));
        let is_off = is_true("OTEL_SDK_DISABLED")
            || variable("OTEL_TRACES_EXPORTER").is_some_and(|it| !it.contains("otlp"));
        let below_base =
            || Some(format!("{}/v1/traces", common("ENDPOINT")?.trim().trim_end_matches('/')));
        let Some(endpoint) = own("ENDPOINT").or_else(below_base).filter(|_| !is_off) else {
            return Ok(None);
        };
        let endpoint =
            Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = endpoint
            .ok_or("OTEL_EXPORTER_OTLP_ENDPOINT must be a URL, such as http://localhost:4318")?;
        let is_json = match setting("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => false,
            Some("http/json") => true,
            Some(_) => {
                return Err("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json; collectors take those on port 4318".into());
            }
        };
        let mut resource = pairs(variable("OTEL_RESOURCE_ATTRIBUTES"))
            .ok_or("OTEL_RESOURCE_ATTRIBUTES must be KEY=VALUE,...")?;
        let named = resource.extract_if(.., |(key, _)| key == "service.name").last().map(|it| it.1);
        resource.push((
            "service.name".into(),
            variable("OTEL_SERVICE_NAME").or(named).unwrap_or("ctxfs".into()),
        ));
        // The daemon works in another folder.
        let file = |name: &str| path::absolute(setting(name)?).ok();
        let timeout = setting("TIMEOUT").and_then(|ms| ms.parse().ok()).filter(|ms| *ms > 0);
        Ok(Some(Self {
            endpoint,
            is_json,
            headers: pairs(setting("HEADERS"))
                .ok_or("OTEL_EXPORTER_OTLP_HEADERS must be NAME=VALUE,...")?,
            timeout: timeout.map_or(DEFAULT_TIMEOUT, Duration::from_millis),
            ca_file: file("CERTIFICATE"),
            identity_files: ["CLIENT_CERTIFICATE", "CLIENT_KEY"]
                .into_iter()
                .filter_map(file)
                .collect(),
            resource,
            has_contents: is_true("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        }))
    }
}

fn pairs(list: Option<String>) -> Option<Vec<(String, String)>> {
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let list = list.unwrap_or_default();
    let items = list.split(',').filter(|item| !item.trim().is_empty());
    items
        .map(|item| item.split_once('=').map(|(key, value)| (decoded(key), decoded(value))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Option<Telemetry>, String> {
        Telemetry::read(|name| {
            Some(variables.iter().find(|it| name == format!("OTEL_{}", it.0))?.1.into())
        })
    }

    #[test]
    fn the_settings_for_traces_win_and_their_endpoint_is_taken_as_it_is() {
        let base = ("EXPORTER_OTLP_ENDPOINT", "http://a:4318/x/");
        let endpoint = |variables: &[_]| read(variables).unwrap().map(|it| it.endpoint.to_string());
        assert_eq!(endpoint(&[base]).unwrap(), "http://a:4318/x/v1/traces");
        let own = [base, ("EXPORTER_OTLP_TRACES_ENDPOINT", "https://b/y")];
        assert_eq!(endpoint(&own).unwrap(), "https://b/y");
        assert!(read(&[base, ("SDK_DISABLED", "TRUE")]).unwrap().is_none());
        assert!(read(&[base, ("EXPORTER_OTLP_PROTOCOL", "grpc")]).is_err());
    }
}
