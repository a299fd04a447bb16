//! One suite for both databases.

mod common;

/// Runs each `async fn(Database)` once on SQLite and once on Postgres.
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                super::$test(crate::common::Database::sqlite()).await;
            }
        )+}

        mod postgres {$(
            #[tokio::test]
            async fn $test() {
                let Some(database) = crate::common::Database::postgres() else { return };
                super::$test(database).await;
            }
        )+}
    };
}

mod access;
mod dashboard;
mod hosts;
mod opening;
mod runs;
mod upkeep;
