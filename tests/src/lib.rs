//! What the suites share: a harness that runs each test on every backend, fixtures, and a backend
//! that checks for races.

pub mod checker;
pub mod damage;
pub mod faulty;
pub mod fixtures;
pub mod harness;
pub mod operators;
pub mod recipes;
mod tight;
