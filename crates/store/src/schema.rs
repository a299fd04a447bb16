//! Brings a database up to this release's schema.

use fabricbench_migrations::MIGRATIONS;
use sqlx::AnyConnection;

use crate::sql::{Dialect, Sql};
use crate::{Error, Location, Result, Store};

#[derive(Default, sqlx_macros::FromRow)]
struct VersionRow {
    version: i64,
    written_by: String,
}

/// How many migrations the database has had. One from a newer release is refused.
pub(crate) async fn version(connection: &mut AnyConnection, location: &Location) -> Result<usize> {
    let is_ours = Sql::new(match location.dialect() {
        Dialect::Sqlite => "SELECT 1 FROM sqlite_master WHERE name = 'schema_version'",
        Dialect::Postgres => "SELECT 1 WHERE to_regclass('schema_version') IS NOT NULL",
    });
    match is_ours.value::<i64>(&mut *connection).await {
        Ok(Some(_)) => {}
        Ok(None) => return Ok(0),
        Err(Error::Internal(cause)) => return Err(location.unusable(cause)),
        Err(error) => return Err(error),
    }
    let newest = Sql::new("SELECT version, written_by FROM schema_version ORDER BY version");
    let VersionRow { version, written_by: release } =
        newest.optional(connection).await?.unwrap_or_default();
    match usize::try_from(version) {
        Ok(version) if version <= MIGRATIONS.len() => Ok(version),
        _ => Err(location.unusable(format!(
            "it has schema {version}, from fabricbench {release}, and this release knows only \
             schema {}; run the newer release, or restore a backup from before the upgrade",
            MIGRATIONS.len()
        ))),
    }
}

/// Applies every migration up to `wanted` that is missing, or none.
pub(crate) async fn migrate(store: &Store, location: &Location, wanted: usize) -> Result<()> {
    let mut tx = store.write().await?;
    let version = version(tx.connection(), location).await?;
    if version == 0 {
        tx.script("CREATE TABLE schema_version (version BIGINT PRIMARY KEY, written_by TEXT)")
            .await?;
    }
    for (index, migration) in MIGRATIONS.iter().enumerate().take(wanted).skip(version) {
        tx.script(match location.dialect() {
            Dialect::Sqlite => migration.sqlite,
            Dialect::Postgres => migration.postgres,
        })
        .await?;
        let record = Sql::new("INSERT INTO schema_version VALUES ($1, $2)");
        tx.execute(record.bind(index as i64 + 1).bind(env!("CARGO_PKG_VERSION"))).await?;
    }
    tx.commit().await
}
