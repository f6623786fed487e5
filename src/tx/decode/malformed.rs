//! Why a caller's bytes are refused before any provider sees them.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("the bytes are not a signed transaction: {0}")]
    Encoding(String),
    #[error("the transaction's signature is not valid")]
    Signature,
    #[error("the transaction is signed for chain id {signed_for}, and this is chain id {serving}")]
    OtherChain { signed_for: u64, serving: u64 },
}

impl From<alloy::rlp::Error> for Malformed {
    fn from(error: alloy::rlp::Error) -> Self {
        Self::Encoding(error.to_string())
    }
}
