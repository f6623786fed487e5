//! The kinds of thing that nodes and providers say, as patterns over lower-case text.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

pub type Phrases = LazyLock<Regex>;

macro_rules! phrases {
    ($($(#[$doc:meta])* $name:ident = [$($pattern:literal),+ $(,)?];)*) => {
        $($(#[$doc])* pub static $name: Phrases = LazyLock::new(|| any_of(&[$($pattern),+]));)*
    };
}

/// ASCII classes keep the compiled patterns small.
pub fn any_of(patterns: &[&str]) -> Regex {
    RegexBuilder::new(&patterns.join("|").replace("~", "[ -~]")).unicode(false).build().expect("the patterns are valid")
}

// In these, `~` is any printable character.
phrases! {
    REVERT = ["revert", "vm execution error", "vm exception"];

    /// What any node would say to this call.
    CALLERS_ERROR = [
        "invalid (argument|param|block range|opcode|jump|hex|address|input)",
        "missing value for required",
        "too many arguments",
        "cannot unmarshal",
        "gas required exceeds",
        "out ?of ?gas",
        "intrinsic gas",
        "insufficient (funds|balance)",
        "less than block base fee",
        "higher than max fee",
        "nonce (too|has max)",
        "stack (underflow|overflow|limit)",
        "evm error",
        "filter not found",
        "is not traceable",
        "is not a precompile",
        "max(imum)? (addresses|topics)",
    ];

    /// A plan's allowance is spent, and waiting seconds will not bring it back.
    QUOTA = [
        r"\b(monthly|daily|weekly)\b~{0,40}(limit|quota|capacity|exceeded|reached)",
        r"(limit|quota)~{0,30}(per|this|the|for the) (day|month)",
        r"(requests?|calls?|credits?|units?) ?(per|/) ?(day|month)",
        "(quota|credits?|balance of your account)~{0,30}(exhausted|depleted|used up)",
        "quota (has been |is )?(exceeded|reached)",
        "exceeded~{0,20}quota( for)?( your plan)",
        "(out of|insufficient|not enough|no more) (credits|quota|compute units|cu\\b)",
        "payment required",
        "(plan|subscription|trial)~{0,20}(expired|has ended)",
        "usage limit",
        "top[ -]?up your",
    ];

    THROTTLED = [
        "rate[ _-]?limit",
        "too many (concurrent |parallel )?(requests|connections|calls)",
        "(request|call) rate",
        "rate (exceeded|is too high)",
        "request limit",
        "requests? (count )?exceed(ed|s)? (the )?(allowed|limit)",
        r"(per[ -]|/ ?)(second|minute|sec\b|min\b)",
        r"\b(rps|qps|cups)\b",
        "throughput",
        "throttl",
        "slow down",
        "concurren(t|cy)~{0,20}limit",
        "(exceeded|over)~{0,20}capacity",
        "capacity~{0,20}exceeded",
        "error code: 1015",
    ];

    UNAUTHORIZED = [
        "unauthori[sz]ed",
        "unauthenticated",
        "must be authenticated",
        "authentication (is )?(required|failed)",
        "(invalid|missing|unknown|bad|wrong|expired|incorrect) (api[ _-]?key|access key|(access|auth|api) token|project|jwt|credentials)",
        "(api[ _-]?key|access key|project id|jwt)~{0,30}(invalid|missing|not (found|valid)|expired|disabled|revoked|required)",
        "(account|app|project|endpoint) (is |has been )?(disabled|suspended|inactive|deactivated)",
        "not enabled for this app",
        "project id (settings|does not have access)",
        "(origin|ip|ip address|referr?er)~{0,30}not (allowed|on (the )?(white|allow)list)",
    ];

    PRUNED = [
        "missing ?trie ?node",
        "prun(ed|ing)",
        "historical (state|data|block)",
        "(state|history)~{0,100}(not available|unavailable|not found)",
        "(no|missing) state",
        r"\barchiv(e|al)\b",
        "(older|earlier) than~{0,30}(available|supported|retained)",
        "(lowest|earliest) (available )?(height|block) (is|available)",
        "too (old|far in the past)",
        "distance to target block exceeds",
    ];

    BEHIND = [
        r"(header|block)( [!-}]{1,70})? (is )?not found",
        "(unknown|could not find|cannot find|no such) (block|header)",
        "indexing is in progress",
        "(beyond|after|greater than|ahead of|exceeds) (the )?(current |latest |last accepted )+(head|block)",
        "beyond (the )?head",
        "block (number )?(is )?out ?of ?range",
        "blockoutofrange",
        "not yet (in sync|synced|available|indexed|processed)",
        "(node|is|still) syncing",
        "not synced",
        "unfinalized data",
        "(block|height)~{0,30}in the future",
        "(block|height)~{0,80}(n't|not) (exist|processed|synced|available|indexed) yet",
    ];

    /// The node is still catching up with the chain, and takes no transactions.
    SYNCING = ["not yet (in sync|synced)", "(node|is|still) syncing", "not synced", "sync~{0,20}in progress"];

    GUESS = [r"\b(might|may|could) be\b", "possibly", "perhaps"];

    TIMEOUT = ["time[ -]?out", "timed out"];

    TOO_LARGE = [
        r"too (large|big|wide)\b",
        r"more than [\d,]+ (results|logs|blocks)",
        "too many (logs|results|blocks|addresses|topics|(requests|calls|items) in)",
        r"\b(range|results?|logs|response|batch|payload|blocks)~{0,40}(exceed|limit|at most|cannot be (more|greater))",
        r"(exceed|limited to|up to|max)~{0,40}\b(range|results|logs|blocks|batch|response size)",
        r"(range|query|batch)~{0,30}(over|greater than|more than|less than|smaller than) (size )?\d",
        "query timeout exceeded",
        "(narrow|smaller|reduce)~{0,20}(range|filter|query)",
        "batch~{0,20}(not supported|not allowed|disabled)",
    ];

    UNSUPPORTED = [
        "method~{0,80}(not (found|available|supported|allowed|enabled|whitelisted|implemented)|does not exist|disabled|blocked)",
        "(unsupported|unknown|unimplemented) (rpc )?method",
        "not (available|supported|included) (on|in|for|with)~{0,30}(tier|plan)",
        "namespace~{0,30}(disabled|not)",
        "not implemented",
        "not (supported|available|allowed|enabled) (by|on|at) this (endpoint|node|rpc)",
    ];

    /// Something broke on the way, so the call may have been carried out.
    FAULT = [
        "time[ -]?out",
        "timed out",
        "deadline exceeded",
        "context cancell?ed",
        "(service|temporarily|currently) unavailable",
        "bad gateway",
        "no (healthy |available )?(backend|upstream|node)s?",
        "upstream",
        "connection (reset|refused|closed|error|lost)",
        "closed the connection",
        "goaway",
        "error sending request",
        "broken pipe",
        r"\beof\b",
        "socket hang up",
        "unable to complete",
        "try again later",
        "shutting down",
    ];

    /// A node failed on its way to the sequencer, which may have the transaction.
    FORWARDING_FAULT = [
        r"(^|\n|(status|code|http|rejected|error)[ :=`(]{1,3})(5\d\d|499|408)\b",
        r#"\b(post|get) \\?"https?:"#,
        r"\b(read|write|dial) (tcp|unix)\b",
        "closed~{0,20}connection",
        "connection~{0,20}(closed|aborted|terminated)",
        r"\b(tls|x509|http2?): ",
        "(stream|transport|network) error",
        "no such host",
        r"\be(connreset|connrefused|timedout|pipe)\b",
        "(failed|unable|error)~{0,20}(forward|publish|relay|broadcast|proxy)",
        "(decod|pars|read|deserializ)~{0,30}response",
        "no longer track",
    ];

    /// Not Erigon's `INTERNAL_ERROR`, which is its label for an ordinary refusal.
    INTERNAL = ["internal error", "server error", "panic", "crashed", "forward"];

    TX_KNOWN = [
        "already[ _]?(known|imported|exists|seen|submitted|pending|in (the )?(mem|tx|transaction )?(pool|cache))",
        r"\bknown transaction",
        "duplicate (transaction|tx)",
        "same hash",
        "added to the (transaction |mem)?pool",
    ];

    TX_NONCE_LOW = [
        "nonce[ _]?(is )?too[ _]?(low|small|old)",
        "old ?nonce",
        "invalid (transaction )?nonce",
        "nonce (has )?already (been )?used",
        "nonce~{0,20}(lower|less) than",
        "already (mined|included)",
        r"(^|: )mined(\n|$)",
    ];

    TX_NONCE_HIGH = [
        "nonce[ _]?(is )?(too[ _]?(high|far|big|distant)|gap)",
        "nonce~{0,20}(higher|greater) than",
        "gapped",
    ];

    /// No node would take it.
    TX_INVALID = [
        // Another transaction holds its nonce, and it does not beat that one.
        "replacement~{0,30}(underpriced|too low|not ?allowed)",
        "(could not|cannot|can't) replace",
        "there is another transaction with (the )?same nonce",
        "existing transaction~{0,20}higher (priority|fee|gas price)",
        // Its sender cannot pay.
        "insufficient ?(funds|balance)",
        "(upfront|up-front) cost exceeds",
        "enough (funds|balance)",
        // Its gas limit or its fees break the chain's rules.
        "intrinsic ?gas",
        "floor data gas",
        "exceeds (the )?block gas limit",
        "gas ?limit ?(is )?(too ?(high|low)|(cap )?(exceeded|reached))",
        "higher than max fee",
        "(priority fee|tip)~{0,20}(too high|(higher than|above|exceeds|greater than)~{0,10}(max fee|fee cap))",
        // It is malformed, or for another chain.
        "invalid (transaction )?(sender|signature|chain ?id|v, r, s)",
        "(wrong|incorrect) chain ?id",
        "max initcode size",
        "negative value",
        "nonce has max",
        "rlp: ",
        "failed to decode (signed |raw )?(transaction|tx)",
        "kzg~{0,20}(validation|verif|proof|commitment)",
        "invalid (blob|kzg)",
        "(missing|without)~{0,10}(blobs|sidecar)",
        "(account|paymaster) validation (error|failed|returned)",
        "failed to validate the transaction",
    ];

    /// This node will not take it now; another may.
    TX_DECLINED = [
        // Its floor or its cap on fees.
        "under ?priced",
        r"(fee|price|\btip)~{0,30}(too ?low|below|less than)",
        "exceeds the configured cap",
        "fee ?cap (is )?(exceeded|reached)",
        // The room in its pool.
        "pool (is )?(full|overflow)",
        "account limit",
        "transaction limit",
        "future transaction",
        "already reserved",
        "same nonce is in progress",
        "sequencer (is )?(temporarily )?not available",
        // Its policy on senders and on kinds of transaction.
        r"\bsender~{0,30}(rate limit|not (authori[sz]ed|allowed))",
        "replay-protected",
        "unprotected transaction",
        "type not supported",
        "(unknown|unsupported) (transaction|tx) type",
        "sidecar (version|format)",
        "oversized data",
        r"\b(transaction|tx)( size)?( is)? too (large|big)",
        "invalid target",
        r"^transaction rejected(\n|$)",
    ];
}
