//! The relay to the agent's model. `request` makes what leaves, and `reply` what comes back.

mod reply;
mod request;
mod spending;
mod tokens;
mod turn;
mod usage;

use std::sync::Arc;

use http::StatusCode;
use http_body_util::BodyExt;
use parking_lot::Mutex;

pub use self::spending::Spending;
pub use self::turn::Charges;
use self::turn::Turn;

use super::message::{Refusal, Request, Response, announce_body};
use super::{Proxy, connect_record};
use ctxfs_config::{Endpoint, ModelSettings, Network, Renewable};
use ctxfs_core::blocking;
use ctxfs_core::error::Result;
use ctxfs_core::record::Connect;
use ctxfs_net::http::{Pools, cause};

/// Kept from turn to turn, until the certificates or proxies change.
#[derive(Default)]
pub struct Connections(Mutex<Option<(Network, Arc<Pools>)>>);

impl Connections {
    /// With the secrets that programs have given so far.
    pub fn pools(&self, network: &Network) -> Result<(Arc<Pools>, Renewable)> {
        let mut kept = self.0.lock();
        if let Some((used, pools)) = kept.as_ref().filter(|(used, _)| used == network) {
            return Ok((pools.clone(), used.renewable.clone()));
        }
        let pools = Arc::new(Pools::new(network)?);
        *kept = Some((network.clone(), pools.clone()));
        Ok((pools, network.renewable.clone()))
    }
}

impl Proxy {
    pub(super) async fn relay_to_model(
        self: &Arc<Self>,
        request: Request,
    ) -> Result<Response, Refusal> {
        let model = match self.model_settings().await {
            Ok(model) => model,
            Err(refusal) => return Err(self.refuse(request, refusal).await),
        };
        let endpoint = Endpoint {
            host: model.url.host().ok_or_else(|| unusable("its URL has no host"))?.to_owned(),
            port: model.url.port_or_known_default().unwrap_or_default(),
        };
        let record = Connect { model: true, ..connect_record(&endpoint, request.method()) };
        let admitted = self.spending.admit(model.max_cost_per_day).await;
        let url = turn::enforce_limit(&self.view, model.max_tokens)
            .map_err(|why| Refusal::forbidden(format!("the run is over: {why}")))
            .and(admitted)
            .and_then(|()| request::url(&model.url, request.uri()));
        self.record(match &url {
            Ok(_) => Connect { allowed: true, ..record },
            Err(refusal) => refusal.noted_in(record),
        })
        .await?;
        let url = url?;

        let (head, body) = request.into_parts();
        let (pools, secrets) = self.model.pools(&model.network).map_err(unusable)?;
        let fixed = secrets.fill_in(&model.headers).await.map_err(unusable)?;
        let client = pools.own(&url).await.map_err(|failure| unusable(failure.message))?;
        let mut headers = request::headers(head.headers.clone(), &fixed).map_err(unusable)?;
        announce_body(&mut headers, &body);
        let mut turn =
            Turn::new(&self.view, &model, &head, self.charges.clone(), self.spending.clone());
        let keep = turn.request_keeper();
        let body = body.map_frame(move |frame| {
            frame.data_ref().inspect(|chunk| keep(chunk));
            frame
        });
        let sent =
            client.request(head.method, url).headers(headers).body(reqwest::Body::wrap(body));
        let mut answer = sent.send().await.map_err(|error| {
            if error.is_connect() {
                turn.waive();
            }
            Refusal::unreachable(format!("the model gave no answer: {}", cause(error)))
        })?;
        if answer.status() == StatusCode::UNAUTHORIZED {
            secrets.renew().await;
        }
        reply::redirect_to_proxy(&mut answer, &model.url);
        reply::masked(answer, self.view.secrets(), turn)
    }

    /// Made anew for each request, so that a changed config or key file counts at once.
    async fn model_settings(self: &Arc<Self>) -> Result<ModelSettings, Refusal> {
        let proxy = self.clone();
        let settings = blocking::run(move || {
            let view = &proxy.view;
            proxy.config().model_settings(view.agent(), &proxy.variables, view.secrets())
        });
        // The error names the host's files, which are not the agent's to know.
        let settings = settings.await.map_err(|error| {
            tracing::warn!("the model of {} cannot be used: {error}", self.view.agent());
            unusable("the operator will find the cause in the daemon's log")
        })?;
        settings.ok_or_else(|| Refusal::forbidden("this agent has no `model` in the config"))
    }
}

fn unusable(why: impl std::fmt::Display) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("the model cannot be used: {why}"))
}
