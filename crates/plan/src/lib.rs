//! Turns a spec into the tasks that hosts run.
