//! Every failure of a write says whether the write can have happened.

/// Safe to print: none holds the store's credentials.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StoreError {
    /// The operator has to mend something before this process can use the store.
    #[error("{0}")]
    Unusable(String),
    /// Not committed: the store is unreachable, hung or out of space.
    #[error("the store is down: {0}")]
    Down(String),
    /// Not committed: too many calls are waiting.
    #[error("the store is overloaded: its queue of {0} calls is full")]
    Overloaded(usize),
    /// Not committed: one of the call's own statements failed.
    #[error("the store refused a statement: {0}")]
    Statement(String),
    /// The commit was under way, so the write may be durable now or in a moment.
    #[error("the store did not confirm a commit: {0}")]
    Unconfirmed(String),
}

impl StoreError {
    /// When false, the write has not happened and never will.
    pub fn perhaps_committed(&self) -> bool {
        matches!(self, Self::Unconfirmed(_))
    }

    /// What went wrong, without the words that say what it means for the call.
    pub(super) fn cause(&self) -> String {
        match self {
            Self::Down(cause) | Self::Statement(cause) | Self::Unconfirmed(cause) => cause.clone(),
            Self::Unusable(_) | Self::Overloaded(_) => self.to_string(),
        }
    }
}

/// The driver's error, without its preamble.
pub(super) fn cause(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    }
}
