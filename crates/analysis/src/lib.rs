//! Statistics, comparison, history and the regression gate.
