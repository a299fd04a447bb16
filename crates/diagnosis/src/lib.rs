//! Names the slow parts of a cluster, and plans the tests that find them.
