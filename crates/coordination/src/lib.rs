//! The state machine that takes runs from queued to ended.
