//! Enrolled hosts and their agents' credentials.

use std::sync::Arc;

use fabricbench_model::fleet::{HostChange, HostStatus, KnownHost};
use fabricbench_model::{Catalog, Host, HostId, Inventory, Timestamp};

use crate::dictionary::distinct;
use crate::sql::{Sql, json, key};
use crate::{Change, Error, Result, Store, Tx, secret};

#[derive(Debug, Clone, PartialEq)]
pub struct HostRecord {
    /// With the name and cluster that an administrator chose, where there are any.
    pub host: Host,
    pub status: HostStatus,
    pub pause_reason: Option<String>,
    /// It joined for the life of one job.
    pub transient: bool,
    pub joined_at: Timestamp,
    pub seen_at: Timestamp,
}

impl HostRecord {
    /// The id under which its results are kept.
    pub fn history_id(&self) -> HostId {
        let Host { id, cluster, name, .. } = &self.host;
        if self.transient { HostId::unenrolled(cluster.as_deref(), name) } else { id.clone() }
    }

    pub fn known(&self) -> KnownHost {
        let Host { name, cluster, .. } = &self.host;
        KnownHost { id: self.history_id(), name: name.clone(), cluster: cluster.clone() }
    }
}

const SELECT_HOSTS: &str = "SELECT id, name, COALESCE(assigned_cluster, cluster) AS cluster, \
    labels, inventory_id, catalog_id, status, pause_reason, transient, joined_at, seen_at \
    FROM hosts";

#[derive(sqlx_macros::FromRow)]
struct HostRow {
    id: String,
    name: String,
    cluster: Option<String>,
    labels: String,
    inventory_id: i64,
    catalog_id: i64,
    status: String,
    pause_reason: Option<String>,
    transient: i64,
    joined_at: i64,
    seen_at: i64,
}

impl Tx {
    /// Enrols a host, or gives a known one a new credential in place of its old one. Returns the
    /// credential. Fails with [`Error::Conflict`] if another host has the name.
    pub async fn enrol_host(
        &mut self,
        id: &HostId,
        name: &str,
        transient: bool,
        now: Timestamp,
    ) -> Result<String> {
        self.check_name_is_free(id, name).await?;
        let credential = secret::generate("fba");
        let sql = Sql::new(
            "INSERT INTO hosts (id, name, transient, credential, joined_at, seen_at, inventory_id,
                catalog_id, labels, status)
             VALUES ($1, $2, $3, $4, $5, $5, $6, $7, '{}', 'active')
             ON CONFLICT (id) DO UPDATE SET credential = $4, transient = $3, seen_at = $5,
                name = CASE WHEN hosts.renamed = 1 THEN hosts.name ELSE $2 END,
                status = CASE WHEN hosts.status = 'retired' THEN 'active' ELSE hosts.status END",
        );
        let sql = sql.bind(key(id.as_str())).bind(key(name)).bind(transient);
        let sql = sql.bind(secret::hash(&credential)).bind(now);
        let sql = sql.bind(self.document(&Inventory::default())?);
        let sql = sql.bind(self.document(&Catalog::default())?);
        self.execute(sql).await?;
        self.announce(Change::Hosts);
        Ok(credential)
    }

    /// Records what an agent says of its host on connecting: all but its name.
    pub async fn update_host(&mut self, host: &Host, now: Timestamp) -> Result<()> {
        let sql = Sql::new("UPDATE hosts SET")
            .and_bind("cluster = ?,", host.cluster.as_deref())
            .and_bind("labels = ?,", json(&host.labels)?)
            .and_bind("inventory_id = ?,", self.document(&host.inventory)?)
            .and_bind("catalog_id = ?,", self.document(&host.catalog)?)
            .and_bind("seen_at = ?", now);
        self.change_row(&host.id, sql).await?;
        self.adopt_history(&host.id).await
    }

    /// Records when a host was last heard from.
    pub async fn touch_host(&mut self, id: &HostId, now: Timestamp) -> Result<()> {
        self.change_row(id, Sql::new("UPDATE hosts SET seen_at = $1").bind(now)).await
    }

    /// Revokes its credential and frees its name.
    pub async fn retire_host(&mut self, id: &HostId) -> Result<()> {
        let sql = Sql::new(
            "UPDATE hosts SET status = 'retired', credential = NULL, renamed = 0, pause_reason = NULL",
        );
        self.change_row(id, sql).await
    }

    /// An administrator's change. A retired host comes back only by enrolling again.
    pub async fn change_host(&mut self, id: &HostId, change: &HostChange) -> Result<()> {
        let retired = Sql::new("SELECT name FROM hosts WHERE id = $1 AND status = 'retired'");
        if let Some(name) = self.value::<String>(retired.bind(id.as_str())).await? {
            return Err(Error::Conflict(format!(
                "{name} is retired: start its agent with a join token to bring it back"
            )));
        }
        if let Some(name) = &change.name {
            self.check_name_is_free(id, name).await?;
            let sql = Sql::new("UPDATE hosts SET name = $1, renamed = 1").bind(key(name));
            self.change_row(id, sql).await?;
        }
        if let Some(cluster) = change.cluster.as_deref() {
            let sql = Sql::new("UPDATE hosts SET assigned_cluster = NULLIF($1, '')");
            self.change_row(id, sql.bind(cluster)).await?;
        }
        self.adopt_history(id).await?;
        match change.status {
            None => Ok(()),
            Some(HostStatus::Retired) => self.retire_host(id).await,
            Some(status) => {
                let sql = Sql::new("UPDATE hosts SET status = $1, pause_reason = $2");
                self.change_row(id, sql.bind(status.as_str()).bind(change.reason.as_deref())).await
            }
        }
    }

    async fn change_row(&mut self, id: &HostId, update: Sql) -> Result<()> {
        if self.execute(update.and_bind("WHERE id = ?", key(id.as_str()))).await? == 0 {
            return Err(Error::NotFound(format!("there is no host `{id}`")));
        }
        self.announce(Change::Hosts);
        Ok(())
    }

    async fn check_name_is_free(&mut self, id: &HostId, name: &str) -> Result<()> {
        let sql = Sql::new("SELECT id FROM hosts WHERE name = $1 AND status <> 'retired'");
        match self.value::<String>(sql.bind(key(name))).await? {
            Some(holder) if holder != key(id.as_str()) => Err(Error::Conflict(format!(
                "another host is enrolled as `{name}`: choose another name, or have an \
                 administrator retire that host"
            ))),
            _ => Ok(()),
        }
    }
}

impl Store {
    /// Every host, retired ones too, by name.
    pub async fn hosts(&self) -> Result<Vec<HostRecord>> {
        let mut hosts = self.read_hosts(Sql::new(SELECT_HOSTS)).await?;
        hosts.sort_by(|a, b| (&a.host.name, &a.host.id).cmp(&(&b.host.name, &b.host.id)));
        Ok(hosts)
    }

    /// How many are not retired.
    pub async fn host_count(&self) -> Result<usize> {
        let sql = Sql::new("SELECT COUNT(*) FROM hosts WHERE status <> 'retired'");
        Ok(sql.value::<i64>(self.reader()).await?.unwrap_or(0) as usize)
    }

    pub async fn paused_hosts(&self) -> Result<Vec<HostRecord>> {
        self.read_hosts(Sql::new(SELECT_HOSTS).and("WHERE status = 'paused'")).await
    }

    pub async fn host(&self, id: &HostId) -> Result<Option<HostRecord>> {
        self.find_host("WHERE id = ?", key(id.as_str())).await
    }

    /// Among those that are not retired.
    pub async fn host_by_name(&self, name: &str) -> Result<Option<HostRecord>> {
        self.find_host("WHERE name = ? AND status <> 'retired'", key(name)).await
    }

    pub async fn host_by_credential(&self, credential: &str) -> Result<Option<HostRecord>> {
        self.find_host("WHERE credential = ?", secret::hash(credential)).await
    }

    async fn find_host(&self, condition: &str, value: String) -> Result<Option<HostRecord>> {
        Ok(self.read_hosts(Sql::new(SELECT_HOSTS).and_bind(condition, value)).await?.pop())
    }

    async fn read_hosts(&self, sql: Sql) -> Result<Vec<HostRecord>> {
        let rows: Vec<HostRow> = sql.all(self.reader()).await?;
        let ids = |column: fn(&HostRow) -> i64| distinct(rows.iter().map(column));
        let inventories =
            self.entries::<Arc<Inventory>>("documents", ids(|row| row.inventory_id)).await?;
        let catalogs = self.entries::<Arc<Catalog>>("documents", ids(|row| row.catalog_id)).await?;
        let record = |row: HostRow| {
            Ok(HostRecord {
                host: Host {
                    id: HostId(row.id),
                    name: row.name,
                    cluster: row.cluster,
                    labels: serde_json::from_str(&row.labels)?,
                    inventory: inventories.get(row.inventory_id)?.clone(),
                    catalog: catalogs.get(row.catalog_id)?.clone(),
                },
                status: row.status.parse()?,
                pause_reason: row.pause_reason,
                transient: row.transient != 0,
                joined_at: Timestamp(row.joined_at),
                seen_at: Timestamp(row.seen_at),
            })
        };
        rows.into_iter().map(record).collect()
    }
}
