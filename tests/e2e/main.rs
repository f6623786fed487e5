//! End-to-end tests: the built binary, in front of real anvil and geth, with only the faults faked.
//!
//! They share one test binary so that the harness in [`support`] is compiled and linked once.

#![recursion_limit = "512"]

mod support;

mod admin;
mod clients;
mod feed;
mod geth;
mod harness;
mod manual;
mod operations;
mod program;
mod reads;
mod sends;
mod spending;
mod trust;
