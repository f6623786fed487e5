//! Requests that carry a browser's headers. `page.rs` sends the same from a real browser.

use http::{HeaderMap, Method};

use super::{KEY, OTHER_KEY, guarded, key_toml, knock};
use crate::support::{Rpc, Socket, Stack, http_client, traffic::READ};

const DAPP: &str = "https://app.example.com";
const STRANGER: &str = "https://stranger.example";

async fn preflight(listener: &Rpc, origin: &str) -> (u16, HeaderMap) {
    let request = http_client().request(Method::OPTIONS, listener.url()).header("origin", origin);
    let response = request.header("access-control-request-headers", "content-type,x-api-key").send().await.unwrap();
    (response.status().as_u16(), response.headers().clone())
}

#[tokio::test]
async fn by_default_no_page_can_call_and_every_other_client_can() {
    let Stack { gateway, primary, .. } = &Stack::start("").await;
    for origin in [STRANGER, "null", "http://localhost:3000", gateway.admin.url()] {
        let refusal = knock(gateway, &[("origin", origin), ("content-type", "text/plain")]).await;
        assert_eq!((refusal.status, refusal.header("access-control-allow-origin")), (403, None), "{origin}");
        assert!(refusal.text.contains("access.origins"));
        assert_eq!(Socket::try_open(gateway, &[("origin", origin)]).await.err(), Some(403));
        assert_eq!(preflight(gateway, origin).await.0, 403);
    }
    let rebound = [("host", "stranger.example:8600"), ("origin", "http://stranger.example:8600")];
    assert_eq!(knock(gateway, &rebound).await.status, 403);
    assert_eq!(Socket::try_open(gateway, &rebound).await.err(), Some(403));
    for host in ["stranger.example", "127.0.0.1.stranger.example", "localhost.stranger.example:8600"] {
        assert!(knock(gateway, &[("host", host)]).await.text.contains("access.hosts"), "{host}");
    }
    assert_eq!(primary.count(READ), 0);

    for host in ["localhost:8600", "LOCALHOST.", "[::1]:8600", "rpc.localhost"] {
        assert_eq!(knock(gateway, &[("host", host)]).await.status, 200, "{host}");
    }
    Socket::try_open(gateway, &[("origin", gateway.url())]).await.unwrap().read().await;
}

#[tokio::test]
async fn a_listed_origin_can_call_and_read_the_reply() {
    let Stack { gateway, .. } = &guarded("origins = [\"https://*.example.com/\"]\nhosts = [\"RPC.example.com\"]").await;
    let (status, headers) = preflight(gateway, DAPP).await;
    assert_eq!((status, headers["access-control-allow-origin"].to_str().unwrap()), (204, DAPP));
    assert_eq!(headers["access-control-allow-headers"], "content-type,x-api-key");

    let reply = knock(gateway, &[("origin", DAPP), ("host", "rpc.example.com")]).await;
    assert_eq!((reply.status, reply.header("access-control-allow-origin")), (200, Some(DAPP)));
    let mistake = knock(&gateway.at("/no-such-chain"), &[("origin", DAPP)]).await;
    assert_eq!(mistake.header("access-control-allow-origin"), Some(DAPP));
    Socket::try_open(gateway, &[("origin", DAPP)]).await.unwrap().read().await;

    assert_eq!(knock(gateway, &[("origin", STRANGER)]).await.status, 403);
    assert_eq!(gateway.admin.get_with(&[("origin", DAPP)], "/health/providers").await.status, 403);
}

#[tokio::test]
async fn a_key_with_origins_works_only_from_them() {
    let keys = key_toml("dapp", KEY, &format!("origins = [\"{DAPP}\"]")) + &key_toml("worker", OTHER_KEY, "");
    let Stack { gateway, .. } = &guarded(&keys).await;
    assert_eq!(preflight(gateway, DAPP).await.0, 204);
    assert_eq!(knock(gateway, &[("x-api-key", KEY), ("origin", DAPP)]).await.status, 200);
    assert_eq!(knock(gateway, &[("x-api-key", KEY), ("origin", STRANGER)]).await.status, 403);
    assert_eq!(knock(gateway, &[("x-api-key", KEY)]).await.status, 403);
    assert_eq!(knock(gateway, &[("x-api-key", OTHER_KEY), ("origin", DAPP)]).await.status, 403);
    assert_eq!(knock(gateway, &[("x-api-key", OTHER_KEY), ("host", "rpc.example.com")]).await.status, 200);

    let keyless = knock(gateway, &[("origin", DAPP)]).await;
    assert_eq!((keyless.status, keyless.header("access-control-allow-origin")), (401, Some(DAPP)));
}

#[tokio::test]
async fn the_admin_listener_obeys_only_its_own_page_and_listed_origins() {
    let Stack { gateway, .. } = &guarded(&format!("admin_origins = [\"{DAPP}\"]\nhosts = [\"ops.example.com\"]")).await;
    let (admin, restore) = (&gateway.admin, gateway.admin.at("/providers/primary/restore"));
    let refused: [&[_]; 5] = [
        &[("origin", STRANGER)],
        &[("origin", "null")],
        &[("origin", gateway.url()), ("sec-fetch-site", "same-site")],
        &[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "image")],
        &[("host", "stranger.example"), ("origin", "http://stranger.example"), ("sec-fetch-site", "same-origin")],
    ];
    for headers in refused {
        assert_eq!(admin.at("/providers/primary/drain").post(headers, "").await.status, 403, "{headers:?}");
        assert_eq!(admin.get_with(headers, "/transactions").await.status, 403, "{headers:?}");
    }
    assert_eq!(admin.get_with(&[("host", "stranger.example")], "/").await.status, 403);
    assert_eq!(gateway.provider("primary").await["state"], "healthy");

    let allowed: [&[_]; 4] = [
        &[("origin", admin.url())],
        &[("origin", DAPP), ("sec-fetch-site", "cross-site")],
        &[("host", "ops.example.com"), ("origin", "https://ops.example.com")],
        &[("origin", "https://ops.example.com"), ("sec-fetch-site", "same-origin")],
    ];
    for headers in allowed {
        assert_eq!(restore.post(headers, "").await.status, 200, "{headers:?}");
    }
    assert_eq!(preflight(&restore, DAPP).await.0, 204);
    let link = [("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")];
    assert_eq!(admin.get_with(&link, "/health/providers").await.status, 200);
    assert_eq!(restore.post(&link, "").await.status, 403);
}
