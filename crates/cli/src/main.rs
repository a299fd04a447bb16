//! Measures how fast data moves in GPU clusters.

fn main() {}
