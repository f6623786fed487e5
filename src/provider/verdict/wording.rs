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
        "block (number )?(is )?out ?of ?range",
        "blockoutofrange",
        "not yet (in sync|synced|available|indexed|processed)",
        "(node|is|still) syncing",
        "not synced",
        "unfinalized data",
        "(block|height)~{0,30}in the future",
    ];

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

    INTERNAL = ["internal", "server error", "unexpected", "panic", "crashed", "forward"];

    TX_KNOWN = [
        "already[ _]?(known|imported|exists|seen|submitted|pending|in (the )?(mem|tx|transaction )?(pool|cache))",
        r"\bknown transaction",
        "duplicate (transaction|tx)",
        "same hash",
        "added to the (transaction |mem)?pool",
    ];

    TX_NONCE_LOW = [
        "nonce[ _]?(is )?too[ _]?low",
        "old ?nonce",
        "invalid (transaction )?nonce",
        "nonce (has )?already (been )?used",
        "already (mined|included)",
    ];

    /// No provider would take it.
    TX_INVALID = [
        "replacement~{0,30}(underpriced|too low|not allowed)",
        "could not replace",
        "another transaction with (the )?same nonce",
        "insufficient ?(funds|balance)",
        "(upfront|up-front) cost exceeds",
        "enough funds",
        "intrinsic gas",
        "floor data gas",
        "exceeds (the )?block gas limit",
        "gas limit (is )?too high",
        "invalid (transaction )?(sender|signature|chain ?id|v, r, s)",
        "(wrong|incorrect) chain ?id",
        "exceeds the configured cap",
        "higher than max fee",
        "max initcode size",
        "negative value",
        "nonce has max",
        "rlp: ",
        "failed to decode",
    ];

    /// This provider will not take it now; another may.
    TX_DECLINED = [
        "under ?priced",
        "(fee|price|tip)~{0,30}(too ?low|below|less than)",
        "pool (is )?(full|overflow)",
        "account limit",
        "transaction limit",
        "nonce[ _]?(is )?(too[ _]?(high|far)|gap)",
        "gapped",
        "future transaction",
        "already reserved",
        "replay-protected",
        "type not supported",
        "oversized data",
    ];
}
