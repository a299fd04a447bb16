//! Copies one database into another, of either kind: the one step of both backup and restore.

use futures::TryStreamExt;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};

use crate::sql::{Arg, Dialect, Sql};
use crate::tx::ROWS_A_STATEMENT;
use crate::{Location, Result, Store, Tx, schema};

/// What a copy holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
pub struct Copied {
    pub runs: u64,
    pub measurements: u64,
    pub hosts: u64,
}

struct Table {
    name: String,
    columns: Vec<TableColumn>,
}

#[derive(sqlx_macros::FromRow)]
struct TableColumn {
    name: String,
    sqlite_type: String,
}

/// Copies `source` as it is at one moment, while a controller may be using it. `target` must hold
/// no run and no host. It gets everything, at the source's version of the schema, or nothing.
pub async fn copy(source: &Location, target: &Location) -> Result<Copied> {
    let mut reader = source.connect("ro").await?;
    let snapshot = match source.dialect() {
        Dialect::Sqlite => "BEGIN",
        Dialect::Postgres => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    };
    sqlx::raw_sql(snapshot).execute(&mut reader).await?;
    let version = schema::version(&mut reader, source).await?;
    if version == 0 {
        return Err(source.unusable("it holds no fabricbench data"));
    }
    let tables = tables(version).await?;
    let store = Store::open_at(target, version).await?;
    let copied = fill(&store, target, version, &tables, &mut reader).await;
    store.close().await;
    let _ = reader.close().await;
    let copied = copied?;
    if let Location::Sqlite(_) = target {
        // Folds the log into the file, which can then be moved alone and read on read-only media.
        let mut file = target.connect("rw").await?;
        sqlx::raw_sql("PRAGMA journal_mode = DELETE").execute(&mut file).await?;
        file.close().await?;
    }
    Ok(copied)
}

/// In the order of their creation, which puts each after those that it refers to. The dashboard's
/// are left out, since it rebuilds them.
async fn tables(version: usize) -> Result<Vec<Table>> {
    let blank = Store::open_at(&Location::Memory, version).await?;
    let names = Sql::new(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'schema_version'
            AND name NOT GLOB 'dashboard_*' ORDER BY rowid",
    );
    let mut tables = Vec::new();
    for name in names.column::<String>(blank.reader()).await? {
        let columns = Sql::new("SELECT name, type AS sqlite_type FROM pragma_table_info($1)")
            .bind(name.as_str());
        tables.push(Table { columns: columns.all(blank.reader()).await?, name });
    }
    blank.close().await;
    Ok(tables)
}

async fn fill(
    store: &Store,
    target: &Location,
    version: usize,
    tables: &[Table],
    reader: &mut AnyConnection,
) -> Result<Copied> {
    let mut tx = store.write().await?;
    let used =
        Sql::new("SELECT 1 WHERE EXISTS (SELECT 1 FROM runs) OR EXISTS (SELECT 1 FROM hosts)");
    if tx.value::<i64>(used).await?.is_some()
        || schema::version(tx.connection(), target).await? != version
    {
        return Err(target.unusable("it has been used already: name a new, empty one"));
    }
    let mut copied = Copied::default();
    for table in tables {
        tx.execute(Sql::new(format!("DELETE FROM {}", table.name))).await?;
        let rows = copy_table(table, reader, &mut tx).await?;
        match table.name.as_str() {
            "runs" => copied.runs = rows,
            "measurements" => copied.measurements = rows,
            "hosts" => copied.hosts = rows,
            _ => {}
        }
    }
    tx.commit().await.map(|()| copied)
}

async fn copy_table(table: &Table, reader: &mut AnyConnection, tx: &mut Tx) -> Result<u64> {
    let Table { name, columns } = table;
    let names = columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ");
    let insert = format!("INSERT INTO {name} ({names})");
    let rows = sqlx::query(AssertSqlSafe(format!("SELECT {names} FROM {name}"))).fetch(reader);
    let (mut chunks, mut count) = (rows.try_chunks(ROWS_A_STATEMENT), 0);
    while let Some(chunk) = chunks.try_next().await.map_err(|error| error.1)? {
        let mut args = Vec::new();
        for row in &chunk {
            for (index, column) in columns.iter().enumerate() {
                args.push(value(row, index, &column.sqlite_type)?);
            }
        }
        count += tx.insert_flat(&insert, columns.len(), args, "").await?;
    }
    Ok(count)
}

fn value(row: &AnyRow, index: usize, kind: &str) -> sqlx::Result<Arg> {
    match kind {
        "INTEGER" => row.try_get(index).map(Arg::Int),
        "REAL" => row.try_get(index).map(Arg::Real),
        "BLOB" => row.try_get(index).map(Arg::Blob),
        _ => row.try_get(index).map(Arg::Text),
    }
}
