//! The code in the manual, taken from its page and run.

mod process;
mod worker;
