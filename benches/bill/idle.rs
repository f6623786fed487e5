//! What chains cost while nobody calls, on PostgreSQL. Each has had a payment, and has a status webhook.

use std::{
    fs,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy},
    net::TcpStream,
    task::spawn_blocking,
    time::sleep,
};

use crate::{
    postgres::Postgres,
    support::{Account, Anvil, Gateway, Port, Provider, Webhook, eventually},
    until_started,
};

/// Longer than a watcher stays on, and then three idle polls.
const SETTLING: Duration = Duration::from_secs(25);
const MEASURED: Duration = Duration::from_secs(60);

/// The kernel's ticks of CPU time in a second.
const TICKS: f64 = 100.0;

/// Counts the bytes that clients send to the server.
fn relay(port: &Port, server: SocketAddr) -> Arc<AtomicU64> {
    let (listener, sent) = (port.listen(), Arc::new(AtomicU64::new(0)));
    let counted = sent.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (server, sent) = (TcpStream::connect(server).await.unwrap(), counted.clone());
            [&client, &server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
            let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
                (client.into_split(), server.into_split());
            tokio::spawn(async move { copy(&mut from_server, &mut to_client).await });
            tokio::spawn(async move {
                let mut buffer = [0; 8192];
                while let Ok(length @ 1..) = from_client.read(&mut buffer).await {
                    sent.fetch_add(length as u64, Relaxed);
                    let _ = to_server.write_all(&buffer[..length]).await;
                }
            });
        }
    });
    sent
}

async fn cpu_seconds(gateway: &Gateway) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", gateway.pid().await)).unwrap();
    let user_and_system = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS
}

/// The percentage of a core that the gateway takes, and the bytes a second that it sends to the store.
async fn measure(chains: u64) -> (f64, f64) {
    let (anvil, postgres) = (Anvil::start().await, spawn_blocking(Postgres::start).await.unwrap());
    let (node, webhook, port) = (Provider::start("node", &anvil), Webhook::start(), Port::reserve());
    let mut url = url::Url::parse(&postgres.url("postgres")).unwrap();
    let sent = relay(&port, url.socket_addrs(|| None).unwrap()[0]);
    url.set_ip_host(port.addr().ip()).unwrap();
    url.set_port(Some(port.addr().port())).unwrap();
    let account = |name| {
        format!(
            "[[accounts]]\nname = '{name}'\nurl = '{}/{name}/{{chain}}'\nbudget = {{ units = 30_000_000, period = 'month' }}\n",
            node.url()
        )
    };
    let chain = |number| {
        let transactions = format!("transactions = {{ confirmations = 1, webhook_url = '{}' }}", webhook.url());
        format!("[[chains]]\nname = 'c{number}'\nblocks_on_demand = true\n{transactions}\n")
    };
    let config = format!(
        "[store]\nurl = '{url}'\n{}{}{}",
        account("a"),
        account("b"),
        (0..chains).map(chain).collect::<String>()
    );
    let gateway = Gateway::start(&config).await;
    until_started(&gateway).await;
    for number in 0..chains {
        let payment = Account::dev(0).transfer(number);
        gateway.at(&format!("/c{number}")).send(&payment).await.result();
        anvil.receipt(&payment).await;
    }
    let confirmed =
        async || gateway.metric("backstop_transactions_total", &[("status", "confirmed")]).await == chains as f64;
    eventually("all are confirmed", confirmed).await;
    sleep(SETTLING).await;

    let before = (cpu_seconds(&gateway).await, sent.load(Relaxed));
    sleep(MEASURED).await;
    let busy = (cpu_seconds(&gateway).await - before.0) / MEASURED.as_secs_f64() * 100.0;
    let traffic = (sent.load(Relaxed) - before.1) as f64 / MEASURED.as_secs_f64();
    println!("| {chains} idle chains | {busy:.2}% of a core | {traffic:.0} bytes a second to the store |");
    (busy, traffic)
}

#[tokio::test(flavor = "multi_thread")]
async fn idle() {
    let ((_, traffic_of_few), (busy, traffic)) = tokio::join!(measure(20), measure(200));

    assert!(busy < 2.0 && traffic < traffic_of_few * 1.2);
}
