//! The admin listener's guard. Off loopback nothing but a token opens it, whatever a reload has done to the config.

use axum::response::Response;
use http::{HeaderMap, HeaderValue, Method, header::ORIGIN, request::Parts};

use super::{Access, browser, credentials, refusal::Refusal, rules::Rules};

/// In a request that was let in: whether its token is the one that can change things, or none is needed.
#[derive(Clone, Copy)]
pub struct MayChange(pub bool);

impl Access {
    /// Decides on a request, and runs it if it may run.
    pub async fn guard_admin<F>(&self, mut request: Parts, run: impl FnOnce(Parts) -> F) -> Response
    where
        F: Future<Output = Response>,
    {
        let rules = self.rules.load_full();
        let listed =
            request.headers.get(ORIGIN).filter(|origin| browser::is_listed(origin, &rules.config.admin_origins));
        if let Some(origin) = listed
            && browser::is_preflight(&request)
        {
            return browser::preflight(origin, &request);
        }
        let listed = listed.cloned();
        let verdict = if listed.is_none() && is_foreign(&request) {
            if let Some(origin) = request.headers.get(ORIGIN) {
                Refusal::AdminOrigin.log_origin("admin", origin);
            }
            Err(Refusal::AdminOrigin)
        } else {
            self.authorize(&rules, &request)
        };
        let mut response = match verdict {
            Ok(right) => {
                request.extensions.insert(right);
                run(request).await
            }
            Err(refusal) => refusal.on_admin(),
        };
        if let Some(origin) = listed {
            browser::share(&origin, response.headers_mut());
        }
        response
    }

    /// Refuses the status page to a rebound name. With a token there is no need: the page itself holds no data.
    pub fn refuse_page(&self, request: &Parts) -> Option<Response> {
        let rules = self.rules.load();
        self.authorize(&rules, request).err().filter(|refusal| *refusal == Refusal::Host).map(Refusal::on_admin)
    }

    fn authorize(&self, rules: &Rules, request: &Parts) -> Result<MayChange, Refusal> {
        if rules.admin_tokens.is_empty() && self.admin_on_loopback {
            let is_expected = browser::host_is_expected(request, &rules.config.hosts);
            return if is_expected { Ok(MayChange(true)) } else { Err(Refusal::Host) };
        }
        match credentials::bearer(&request.headers) {
            None => Err(Refusal::NoToken),
            Some(token) if rules.admin_tokens.contains(&token) => Ok(MayChange(true)),
            Some(token) if !rules.read_tokens.contains(&token) => Err(Refusal::WrongToken),
            Some(_) if matches!(request.method, Method::GET | Method::HEAD) => Ok(MayChange(false)),
            Some(_) => Err(Refusal::ReadOnly),
        }
    }
}

/// Whether a page other than the status page made the request. Following a link here is the operator's own doing.
fn is_foreign(request: &Parts) -> bool {
    let headers = &request.headers;
    match header(headers, "sec-fetch-site") {
        // The browser's own word holds behind a proxy that rewrites `Host`.
        Some(b"same-origin") => false,
        Some(b"cross-site" | b"same-site") => {
            request.method != Method::GET || header(headers, "sec-fetch-dest") != Some(b"document")
        }
        _ => headers.get(ORIGIN).is_some_and(|origin| !browser::is_same_origin(origin, request)),
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a [u8]> {
    headers.get(name).map(HeaderValue::as_bytes)
}

#[cfg(test)]
mod tests {
    use http::{Request, StatusCode};

    use super::*;
    use crate::config::Config;

    async fn status(access: &Access, token: &str) -> StatusCode {
        let request = Request::get("/metrics").header("host", "backstop.internal");
        let (request, ()) = request.header("authorization", format!("Bearer {token}")).body(()).unwrap().into_parts();
        access.guard_admin(request, async |_| Response::default()).await.status()
    }

    #[tokio::test]
    async fn a_listener_off_loopback_opens_to_its_token_alone_whatever_is_reloaded() {
        let config = "server.admin_listen = '0.0.0.0:8601'\naccess.admin_token = 'admin-token-0123456789'";
        let access = Access::new(&toml::from_str(config).unwrap());
        assert_eq!(status(&access, "admin-token-0123456789").await, StatusCode::OK);
        assert_eq!(status(&access, "another").await, StatusCode::UNAUTHORIZED);

        access.reconfigure(&Config::default());
        assert_eq!(status(&access, "admin-token-0123456789").await, StatusCode::UNAUTHORIZED);
    }
}
