//! Updates and their delivery, on real stores.

use std::{sync::Arc, time::Duration};

use axum::Router;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::{Alert, Alerts, Event, Faults, Kind, Subject, deliver_queue, event::State, update::Update};
use crate::{
    config::SecretUrl,
    store::{
        Store, outbox,
        testing::{Database, on_both, until},
    },
    tasks::Tasks,
};

const RECEIVERS: &str = "receivers = [
    { kind = 'webhook', url = 'http://127.0.0.1:1' },
    { kind = 'slack', url = 'http://127.0.0.1:1', severities = ['critical'] },
    { kind = 'alertmanager', url = 'http://127.0.0.1:1' },
]";

fn down() -> Subject {
    Subject::new(Kind::ProviderDown, Some("main"), Some("alchemy"))
}

/// From a replica that sees `present`.
fn update(replica: &str, present: &[Subject]) -> Update {
    let present = present.iter().map(|subject| (subject.clone(), "It broke.".into())).collect();
    Update {
        config: Arc::new(toml::from_str(RECEIVERS).unwrap()),
        reconfigured: false,
        replica: replica.into(),
        faults: Some(Arc::new(Faults { present, ..Faults::default() })),
        settled: true,
        changes: Vec::new(),
        unrecorded: Vec::new(),
        spooled: Vec::new(),
        repeat: false,
        version: None,
    }
}

async fn apply(store: &Store, update: Update) -> Vec<State> {
    let outcome = store.write(|conn| Box::pin(update.apply(conn))).await.unwrap();
    outcome.announced.iter().map(|event| event.state).collect()
}

async fn queued(store: &Store, queue: &str) -> Vec<Event> {
    let messages = outbox::peek(store, queue, 100).await.unwrap();
    messages.iter().flat_map(|message| serde_json::from_str::<Vec<Event>>(&message.body).unwrap()).collect()
}

async fn expire_holds(store: &Store) {
    store.write(|conn| Box::pin(sqlx::query("UPDATE alert_holds SET expires_at = 1").execute(conn))).await.unwrap();
}

#[tokio::test]
async fn a_fault_fires_for_the_first_replica_to_see_it_and_resolves_for_the_last() {
    on_both(|store| async move {
        let (a, b) = tokio::join!(apply(&store, update("a", &[down()])), apply(&store, update("b", &[down()])));
        assert_eq!([a, b].concat(), [State::Firing]);
        assert_eq!(apply(&store, update("a", &[])).await, []);
        assert_eq!(apply(&store, update("b", &[])).await, [State::Resolved]);
        let [firing, resolved] = &queued(&store, "alerts:webhook").await[..] else { panic!("not two notices") };
        assert_eq!(firing.id, resolved.id);
        assert_eq!(queued(&store, "alerts:slack").await, [], "it takes no warnings");
    })
    .await;
}

#[tokio::test]
async fn a_new_receiver_hears_once_of_what_is_firing_however_many_replicas_add_it() {
    on_both(|store| async move {
        let first = toml::from_str("receivers = [{ kind = 'webhook', url = 'http://127.0.0.1:1' }]").unwrap();
        apply(&store, Update { config: Arc::new(first), reconfigured: true, ..update("a", &[down()]) }).await;
        for replica in ["a", "b"] {
            apply(&store, Update { reconfigured: true, ..update(replica, &[down()]) }).await;
        }
        let announced = queued(&store, "alerts:webhook").await;
        assert_eq!(announced.len(), 1);
        assert_eq!(queued(&store, "alerts:alertmanager").await, announced);
        assert_eq!(queued(&store, "alerts:slack").await, [], "it takes no warnings");
    })
    .await;
}

#[tokio::test]
async fn a_dead_replicas_alert_resolves_only_on_evidence() {
    on_both(|store| async move {
        apply(&store, update("dead", &[down()])).await;
        expire_holds(&store).await;
        let unsure = Faults { unsure: [down()].into(), ..Faults::default() };
        for update in [
            Update { settled: false, ..update("new", &[]) },
            Update { faults: None, ..update("new", &[]) },
            Update { faults: Some(Arc::new(unsure)), ..update("new", &[]) },
        ] {
            assert_eq!(apply(&store, update).await, []);
        }
        assert_eq!(apply(&store, update("new", &[])).await, [State::Resolved]);
    })
    .await;
}

#[tokio::test]
async fn a_dead_letter_lasts_until_it_is_resolved_and_a_notice_until_it_expires() {
    on_both(|store| async move {
        let about = |kind| Subject { transaction: Some("0x1".into()), ..Subject::new(kind, Some("main"), None) };
        let (dead, mined) = (about(Kind::TransactionDeadLetter), about(Kind::TransactionMinedAfterDiscard));
        let changes = vec![(dead.clone(), Some("Stuck.".into())), (mined, Some("Mined.".into()))];
        assert_eq!(apply(&store, Update { changes: changes.clone(), ..update("a", &[]) }).await, [State::Firing; 2]);
        assert_eq!(apply(&store, Update { changes, ..update("b", &[]) }).await, []);
        expire_holds(&store).await;
        assert_eq!(apply(&store, update("b", &[])).await, [State::Resolved]);
        assert_eq!(apply(&store, Update { changes: vec![(dead, None)], ..update("b", &[]) }).await, [State::Resolved]);
        assert_eq!(queued(&store, "alerts:slack:transactions").await.len(), 4);
        assert_eq!(queued(&store, "alerts:slack").await, []);
    })
    .await;
}

#[tokio::test]
async fn an_alert_sent_without_the_store_is_not_announced_again() {
    on_both(|store| async move {
        let sent = Event::firing(&down(), "It broke.", "backstop");
        assert_eq!(apply(&store, Update { unrecorded: vec![sent.clone()], ..update("a", &[down()]) }).await, []);
        assert_eq!(apply(&store, update("a", &[])).await, [State::Resolved]);
        assert_eq!(queued(&store, "alerts:webhook").await[0].id, sent.id);
    })
    .await;
}

#[tokio::test]
async fn alertmanager_alone_hears_a_firing_alert_again_and_repeats_do_not_pile_up() {
    on_both(|store| async move {
        apply(&store, update("a", &[down()])).await;
        let first = outbox::peek(&store, "alerts:alertmanager", 1).await.unwrap();
        outbox::remove(&store, vec![first[0].id]).await.unwrap();
        for _ in 0..2 {
            apply(&store, Update { repeat: true, ..update("a", &[down()]) }).await;
            assert_eq!(queued(&store, "alerts:alertmanager").await, queued(&store, "alerts:webhook").await);
        }
    })
    .await;
}

#[tokio::test]
async fn a_flood_raised_just_before_shutdown_is_firing_after_the_restart() {
    on_both(|store| async move {
        let (config, tasks) = (toml::from_str("").unwrap(), Tasks::default());
        let alerts = Alerts::start(&config, &store, &tasks);
        for number in 0..250 {
            let dead = Subject::new(Kind::TransactionDeadLetter, Some("main"), None);
            alerts.fire(Alert {
                subject: Subject { transaction: Some(number.to_string()), ..dead },
                summary: "Stuck.".into(),
            });
        }
        assert!(tasks.shutdown(Duration::from_secs(60)).await);

        let alerts = Alerts::start(&config, &store, &Tasks::default());
        until(async || alerts.firing().len() == 250).await;
    })
    .await;
}

#[tokio::test]
async fn two_replicas_deliver_a_queue_in_order_and_repeat_only_what_failed() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let receiver = Router::new().fallback(async move |body: String| {
        let mut log = log.lock();
        log.push(body.parse::<u32>().unwrap());
        if log.len() == 3 { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = SecretUrl::try_from(format!("http://{}", listener.local_addr().unwrap())).unwrap();
    tokio::spawn(async { axum::serve(listener, receiver).await });

    let database = Database::postgres().await;
    let replicas = [database.open().await, database.open().await];
    for number in 0..6 {
        let body = number.to_string();
        replicas[0].write(|conn| Box::pin(async move { outbox::push(conn, "status", &body).await })).await.unwrap();
    }
    for store in &replicas {
        let url = url.clone();
        let target = move || Some((url.clone(), None));
        tokio::spawn(deliver_queue(store.clone(), "status".into(), target));
    }
    until(async || outbox::peek(&replicas[0], "status", 1).await.unwrap().is_empty()).await;
    assert_eq!(*seen.lock(), [0, 1, 2, 2, 3, 4, 5]);
}
