use alloy::primitives::{Address, B256, Bytes};
use clap::ValueEnum;
use fastrand::Rng;
use futures_util::future::join_all;
use sqlx::{AssertSqlSafe, Row};

use super::*;
use crate::store::{
    rows,
    testing::{Database, on_both},
};

type Predicate<'a> = &'a dyn Fn(&Record) -> bool;

fn sender(number: u8) -> Address {
    Address::repeat_byte(number)
}

fn any_record(random: &mut Rng) -> Record {
    let mut hash = || B256::from(std::array::from_fn(|_| random.u8(..)));
    let (hash, other) = (hash(), hash());
    let origin = Origin { from: sender(random.u8(..3)), nonce: random.u64(..20), max_fee: u128::MAX, tip: 1 };
    let spent = Spent { block: BlockId { number: random.u64(..5), hash: other }, by: Spender::Rival(None) };
    let decoded = random.u8(..10) > 0;
    Record {
        hash,
        alias: (!decoded).then_some(other),
        origin: decoded.then_some(origin),
        status: *random.choice(Status::value_variants()).unwrap(),
        promised: random.bool(),
        spent: random.bool().then_some(spent),
        problem: Some("outside text: \0 ' \u{1F4A5}".into()),
        due_at: random.u64(..1000),
        created_at: random.u64(..50),
        updated_at: random.u64(..100),
        key: random.bool().then_some(hash),
        client: random.bool().then(|| "worker".into()),
        recheck_at: random.bool().then(|| random.u64(..1000)),
        ..Record::default()
    }
}

/// Stores the records, each with its hash for bytes and for a key, and returns them as stored.
async fn put(transactions: &Transactions, records: Vec<Record>) -> Vec<Record> {
    let wanted = Wanted { hashes: records.iter().map(|record| record.hash).collect(), ..Wanted::default() };
    let edit = transactions.edit(wanted, |book| {
        for record in records {
            let hash = record.hash;
            book.put(record, Vec::new());
            book.put_bytes(hash, hash.into());
            book.bind_key(hash, hash);
        }
        book.records().cloned().collect()
    });
    edit.await.unwrap()
}

/// Two chains with the same hashes. Each record of `main` has changed status once.
async fn fill(store: &Store) -> (Transactions, Vec<Record>) {
    let mut random = Rng::with_seed(1);
    let records: Vec<_> = (0..277).map(|_| any_record(&mut random)).collect();
    put(&Transactions::new(store, &"other".into()), records.clone()).await;
    let main = Transactions::new(store, &"main".into());
    let mut records = put(&main, records).await;
    for record in &mut records {
        record.status = *random.choice(Status::value_variants()).unwrap();
        record.displaced = record.status == Status::Replaced && random.bool();
    }
    let records = put(&main, records).await;
    (main, records)
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    std::collections::BTreeSet::from_iter(items).into_iter().collect()
}

/// The simulation answers these questions with the same predicates, so this ties it to the real stores.
#[tokio::test]
async fn every_query_selects_what_the_records_own_predicates_do() {
    on_both(async |store| {
        let (main, records) = fill(&store).await;
        let lane = Lane::Sender(sender(1));
        let names: Vec<_> = records.iter().map(Record::chain_hash).collect();
        let nonce =
            records.iter().find(|record| record.is_waiting() && record.lane() == lane).unwrap().nonce().unwrap();
        let cases: [(Query<'_>, Predicate<'_>); 7] = [
            (Query::Hashes(&names), &|_| true),
            (Query::Due { now: 500, horizon: 800, limit: 999 }, &|record| {
                record.is_waiting() && !(501..=800).contains(&record.due_at)
            }),
            (Query::Queue { lane, lowest: 3, limit: 999 }, &|record| {
                record.is_queued() && record.lane() == lane && record.nonce() >= Some(3)
            }),
            (Query::Refused { now: 500, limit: 999 }, &|record| {
                record.refusal_checked_at().is_some_and(|at| at <= 500)
            }),
            (Query::Displaced, &|record| record.displaced),
            (Query::SpentAt(3), &|record| record.settles_at() == Some(3)),
            (Query::Siblings { from: sender(1), nonce }, &|record| {
                !record.status.is_final() && record.lane() == lane && record.nonce() == Some(nonce)
            }),
        ];
        for (query, wanted) in cases {
            let mut found = main.records(query).await.unwrap();
            assert!(!found.is_empty(), "{query:?}");
            assert!(!matches!(query, Query::Due { .. }) || found.is_sorted_by_key(|record| record.due_at));
            assert!(!matches!(query, Query::Queue { .. }) || found.is_sorted_by_key(Record::nonce));
            found.sort_by_key(|record| record.hash);
            assert_eq!(found, records.iter().filter(|record| wanted(record)).cloned().collect::<Vec<_>>(), "{query:?}");
        }

        assert_eq!(main.heights(2, 2).await.unwrap(), [2, 3]);
        let mut lanes = main.lanes(None, 2).await.unwrap();
        lanes.extend(main.lanes(lanes.last().copied(), 999).await.unwrap());
        lanes.sort();
        assert_eq!(lanes, sorted(records.iter().filter(|record| record.is_queued()).map(Record::lane)));
    })
    .await;
}

#[tokio::test]
async fn lookups_that_are_asked_together_each_get_their_own_answer() {
    on_both(async |store| {
        let (main, records) = fill(&store).await;
        let (lookups, records) = (&Lookups::start(&main), &records);
        let by_hash = records.iter().map(async |record| {
            assert_eq!(lookups.record(record.chain_hash()).await.unwrap().as_ref(), Some(record));
            let bytes = (!record.status.is_final()).then(|| Bytes::from(record.hash));
            assert_eq!(lookups.bytes(record.hash).await.unwrap(), bytes);
        });
        let by_sender = (0..80u8).map(async |index| {
            let (from, lowest) = (sender(index % 4), u64::from(index / 4));
            let held = records.iter().filter(|record| record.holds_nonce() && record.lane() == Lane::Sender(from));
            let mut held = sorted(held.filter_map(Record::nonce).filter(|nonce| *nonce >= lowest));
            held.truncate(5);
            assert_eq!(lookups.held_nonces(from, lowest, 5).await.unwrap(), held);
        });
        tokio::join!(join_all(by_hash), join_all(by_sender));
        assert_eq!(lookups.record(B256::ZERO).await, Ok(None));
    })
    .await;
}

#[tokio::test]
async fn counts_follow_every_change_of_status() {
    on_both(async |store| {
        let (main, records) = fill(&store).await;
        let owners = [Owner::Chain, Owner::Sender(sender(1)), Owner::client("worker")];
        let wanted = Wanted { owners: owners.map(|owner| (owner, 0)).into(), ..Wanted::default() };
        let read = move |book: &mut Book| (owners.map(|owner| book.live(owner)), book.lowest_waiting(sender(1)));
        let own: Vec<_> = records.iter().filter(|record| record.lane() == Lane::Sender(sender(1))).collect();
        let live = [
            records.iter().filter(|record| record.status.is_live()).count() as u64,
            own.iter().filter(|record| record.status.is_live()).count() as u64,
            records.iter().filter(|record| record.status.is_live() && record.client.is_some()).count() as u64,
        ];
        let lowest = own.iter().filter(|record| record.is_queued()).filter_map(|record| record.nonce()).min();
        assert_eq!(main.edit(wanted, read).await.unwrap(), (live, lowest));
        let dead = records.iter().filter(|record| record.status == Status::DeadLetter).count();
        assert_eq!(main.totals().await.unwrap(), (live[0] as i64, dead as i64));

        assert!(main.needs_blocks().await.unwrap());
        let discard = |record| Record { status: Status::Discarded, spent: None, ..record };
        put(&main, records.into_iter().map(discard).collect()).await;
        assert!(!main.needs_blocks().await.unwrap());
    })
    .await;
}

#[tokio::test]
async fn pruning_forgets_only_what_finished_long_enough_ago_and_its_keys() {
    on_both(async |store| {
        let (main, records) = fill(&store).await;
        while main.prune(50, 20).await.unwrap() == 20 {}
        let hashes: Vec<_> = records.iter().map(|record| record.hash).collect();
        let kept =
            records.iter().filter(|record| !record.status.is_final() || record.displaced || record.updated_at >= 50);
        let kept = sorted(kept.map(|record| record.hash));
        assert!(kept.len() < hashes.len() - 20);
        let wanted = Wanted { keys: hashes.iter().copied().collect(), ..Wanted::default() };
        let left = main.edit(wanted, |book| (book.keys.len(), sorted(book.records().map(|record| record.hash))));
        assert_eq!(left.await.unwrap(), (kept.len(), kept));
        let other = Transactions::new(&store, &"other".into());
        assert_eq!(other.records(Query::Hashes(&hashes)).await.unwrap().len(), hashes.len());
    })
    .await;
}

#[tokio::test]
async fn pages_hold_each_match_once_newest_first() {
    on_both(async |store| {
        let (_, records) = fill(&store).await;
        let from_one = |record: &&Record| record.lane() == Lane::Sender(sender(1));
        let pending = records.iter().filter(from_one).filter(|record| record.status == Status::Pending).count();
        let narrow = Filter {
            chain: Some("main".into()),
            status: Some(Status::Pending),
            from: Some(sender(1)),
            ..Filter::default()
        };
        let twice = |matches: Predicate| 2 * records.iter().filter(|record| matches(record)).count();
        let keys = records.iter().take(5).map(|record| record.hash).collect();
        for (mut filter, limit, matches) in [
            (Filter::default(), 101, 2 * records.len()),
            (narrow, 2, pending),
            (Filter { nonce: Some(0), ..Filter::default() }, 7, twice(&|record| record.nonce() == Some(0))),
            (
                Filter { client: Some("worker".into()), ..Filter::default() },
                101,
                twice(&|record| record.client.is_some()),
            ),
            (Filter { keys: Some(keys), ..Filter::default() }, 3, 10),
        ] {
            let mut positions = Vec::new();
            while let page @ [_, ..] = &list(&store, filter.clone(), limit).await.unwrap()[..] {
                positions.extend(page.iter().map(Stored::position));
                filter.after = Some(positions.last().unwrap().to_string().parse().unwrap());
            }
            assert!(positions.is_sorted_by(|newer, older| newer > older));
            assert_eq!(positions.len(), matches);
        }
    })
    .await;
}

#[tokio::test]
async fn replicas_that_edit_one_record_at_once_lose_no_change() {
    let database = Database::postgres().await;
    let replicas =
        [database.open().await, database.open().await].map(|store| Transactions::new(&store, &"main".into()));
    let record = any_record(&mut Rng::with_seed(2));
    let edits = replicas.iter().cycle().take(40).map(|replica| {
        let record = record.clone();
        replica.edit(Wanted { hashes: [record.hash].into(), ..Wanted::default() }, |book| {
            book.put(book.get(record.hash).cloned().unwrap_or(record), Vec::new());
        })
    });
    assert!(join_all(edits).await.iter().all(Result::is_ok));
    assert_eq!(replicas[0].records(Query::Hashes(&[record.hash])).await.unwrap()[0].version, 40);
}

/// With a search on these columns, a statement's cost does not depend on how much else is stored.
#[tokio::test]
async fn every_statement_goes_straight_to_its_rows() {
    let held_nonces = lookups::held_nonces_sql(8);
    let [siblings, drop_bytes] =
        [query::SIBLINGS, edit::DROP_BYTES].map(|sql| sql.replace("{}", &rows::tuples(1, 3, 8)));
    let pending = Filter { status: Some(Status::Pending), ..Filter::default() };
    let from = Filter { from: Some(sender(1)), ..pending.clone() };
    let client = Filter { client: Some("worker".into()), ..pending.clone() };
    let nonce = Filter { nonce: Some(1), ..from.clone() };
    let [pending, from, client, nonce] = [pending, from, client, nonce].map(|filter| filter.statement());
    let cases = [
        (edit::DROP_RUNGS, "(ladder=? AND chain=?)"),
        (query::RUNG, "(ladder=? AND chain=? AND hash=?)"),
        (query::STUCK, "waiting_since<?)|waiting_since>?)"),
        (&client, "client=? AND (created_at,hash)<(?,?))"),
        (&nonce, "nonce=? AND (created_at,hash)<(?,?))"),
        (edit::KEYS, "(digest=? AND chain=?)"),
        (edit::COUNTS, "(sender=? AND chain=?)"),
        (edit::ROWS, "(hash=? AND chain=?)"),
        (&drop_bytes, "(created_at=? AND hash=? AND chain=?)"),
        (edit::LOWEST, "(sender=? AND chain=?)|waiting_by_lane (chain=? AND lane=? AND nonce>?)"),
        (edit::DROP_COUNTS, "(sender=? AND chain=?)"),
        (edit::EXPIRED, "finished_at<?)"),
        (edit::DROP_KEYS, "(hash=? AND chain=?)"),
        (edit::DROP_ROWS, "(hash=? AND chain=?)"),
        (query::HASHES, "(hash=? AND chain=?)|(alias=? AND chain=?)"),
        (query::DUE, "due_at<?)|due_at>?)"),
        (query::REFUSED, "recheck_at<?)"),
        (query::DISPLACED, "finished_at=?)"),
        (query::QUEUE, "waiting_by_lane (chain=? AND lane=? AND nonce>?)"),
        (&siblings, "lane=? AND nonce=?)"),
        (query::SPENT_AT, "settles_at=?)"),
        (query::LANES, "waiting_by_lane (chain=? AND lane>?)"),
        (query::HEIGHTS, "settles_at>?)"),
        (&held_nonces, "lane=? AND nonce>?)"),
        (query::BYTES, "hash=? AND chain=?)"),
        (query::NEEDS_BLOCKS, "status=?)"),
        (query::TOTALS, "(sender=? AND chain=?)|status=?)"),
        (listing::FIND, "(hash=?)|(alias=?)"),
        (listing::CHAINS, "(sender=?)"),
        (&pending, "status=? AND (created_at,hash)<(?,?))"),
        (&from, "lane=? AND (created_at,hash)<(?,?))"),
        (listing::PAGE, "(hash=? AND chain=?)"),
    ];
    let database = Database::sqlite();
    let store = database.open().await;
    let mut strays = Vec::new();
    for (sql, searches) in cases {
        for list in [1, 128] {
            let explain = format!("EXPLAIN QUERY PLAN {}", sql.replace("{}", &rows::tuples(2, list, 1)));
            let explain = (0..129).fold(sqlx::query(AssertSqlSafe(explain)), |query, _| query.bind(1i64));
            let plan = store.read(|conn| Box::pin(explain.fetch_all(conn))).await.unwrap();
            let mut steps: Vec<String> = plan.iter().map(|row| row.get(3)).collect();
            steps.retain(|step| step.contains("transaction") || step.contains("ORDER BY"));
            assert!(!steps.is_empty());
            steps.retain(|step| !searches.split('|').any(|search| step.ends_with(search)));
            strays.extend(steps.into_iter().map(|step| format!("{sql}: {step}")));
        }
    }
    assert!(strays.is_empty(), "{strays:#?}");
}
