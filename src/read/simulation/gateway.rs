//! The real read path of one chain, with the model's providers for its transports.

use std::{fmt::Write, path::Path, sync::Arc};

use super::{
    callers::{Poison, Question},
    provider::Link,
    world::Shared,
};
use crate::{
    chain::{Batch, Chain, Context, Demand},
    config::Config,
    jsonrpc::Reply,
    provider::{self, ReplyLimits, transport::Connect},
    read::Reader,
    spending::{Accounts, Payer},
    tasks::Tasks,
};

#[derive(Clone)]
pub struct Gateway {
    pub world: Shared,
    pub chain: Arc<Chain>,
    reader: Arc<Reader>,
}

/// Runs `work` on a clock that jumps to the next timer whenever nothing else can go on.
pub fn on_paused_clock<T>(seed: u64, work: impl Future<Output = T>) -> T {
    // Pauses are jittered.
    fastrand::seed(seed);
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(work)
}

impl Gateway {
    /// `settings` are the chain's.
    pub fn start(world: &Shared, settings: &str) -> Self {
        let mut text = format!("[[chains]]\nname = 'sim'\nchain_id = 1\ncache_size = 0\n{settings}\n");
        let has_weights = world.now().has_weights;
        for (place, provider) in world.now().providers.iter().enumerate() {
            writeln!(
                text,
                "[[chains.providers]]\nname = 'p{place}'\nurl = 'http://127.0.0.1/{place}'\nheavy_timeout = '5s'"
            )
            .unwrap();
            if let Some(cap) = provider.log_cap
                && provider.states_cap
            {
                writeln!(text, "max_log_range = {cap}").unwrap();
            }
            if has_weights {
                text += "weight = 1\n";
            }
            if provider.states_balanced {
                text += "balanced = true\n";
            }
        }
        let config = Config::parse(&text, Path::new(".")).unwrap();
        let limits = ReplyLimits::new(&config.server);
        let tasks = Tasks::default();
        let linked = world.clone();
        let connect: Connect = Arc::new(move |provider| {
            Ok(Box::new(Link { world: linked.clone(), place: provider.name[1..].parse().unwrap() }))
        });
        let chain = Chain::new(
            provider::Shared::new(&config.chains[0], Some(1), limits.clone(), connect, &Accounts::default()),
            &tasks,
        );
        chain.apply(chain.prepare(&config.chains[0]).unwrap());
        Self { world: world.clone(), reader: Reader::new(&chain, limits, None, &tasks), chain }
    }

    pub async fn ask(&self, question: Question, poison: Option<Poison>) -> Reply {
        let tag = self.world.now().begin(question, poison);
        self.read(tag, question, &Context::default()).await
    }

    pub async fn ask_in_a_batch(&self, questions: Vec<Question>) {
        let batch = Batch::new(questions.len());
        let context = Context { batch: Some(batch.clone()), ..Context::default() };
        let read = |question| {
            let mut world = self.world.now();
            let tag = world.begin(question, None);
            world.reads[tag].is_batched = true;
            self.read(tag, question, &context)
        };
        batch.run(questions.into_iter().map(read)).await;
    }

    async fn read(&self, tag: usize, question: Question, context: &Context) -> Reply {
        self.chain.count_call();
        self.world.now().note(format_args!("read {tag} finds the floor at {}", self.chain.floor()));
        let payer = Payer { draw: tag as u64, ..Payer::default() };
        let context = &Context { sources: self.chain.sources(&Demand::default()), payer, ..context.clone() };
        let reply = self.reader.read(&question.call(tag), context).await;
        self.world.now().check_reply(tag, &reply);
        self.check_health();
        reply
    }

    pub fn check_health(&self) {
        let health = self.chain.health();
        self.world.now().check_health(&health);
    }
}
