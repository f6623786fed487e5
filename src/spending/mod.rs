//! What provider calls cost, who pays for them, and what may be spent.
//!
//! Each call is charged at once to its provider, to that provider's account, and to the client that caused it. A share of
//! every limit is a *reserve*, which only payments may use.

mod account;
mod allowance;
mod budget;
mod payer;
mod prices;
mod rate;
mod tally;

pub use self::{
    account::{Account, Accounts, News},
    allowance::{Allowance, Denied, Right, spend},
    budget::{BudgetUsage, Unstored},
    payer::{Circle, Payer, Tab, Terms},
    prices::Price,
    tally::{Spent, Tally},
};
