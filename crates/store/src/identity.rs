//! Whose history a run's hosts belong to.
//!
//! An enrolled host is its id. Any other is its cluster and name, until an agent enrols with those.

use std::collections::{BTreeMap, HashMap, HashSet};

use fabricbench_model::fleet::KnownHost;
use fabricbench_model::{HostId, Run, RunHost, RunId};

use crate::listing::Facet;
use crate::runs::Head;
use crate::sql::{Arg, Sql, key};
use crate::tx::ROWS_A_STATEMENT;
use crate::{Change, Result, Store, Tx};

/// Those that joined for one job get a new id each time, and so do not count.
const SELECT_ENROLLED: &str = "SELECT id, name, COALESCE(assigned_cluster, cluster, '') AS cluster \
    FROM hosts WHERE transient = 0";

#[derive(sqlx_macros::FromRow)]
struct NameRow {
    id: String,
    name: String,
    cluster: String,
}

impl From<NameRow> for KnownHost {
    fn from(NameRow { id, name, cluster }: NameRow) -> Self {
        Self { id: HostId(id), name, cluster: Some(cluster).filter(|name| !name.is_empty()) }
    }
}

impl Tx {
    /// For each of the run's hosts, in order.
    pub(crate) async fn identify(&mut self, run: &Run) -> Result<Vec<HostId>> {
        let claimed = |host: &RunHost| host.enrolled_as.clone().or(host.id.clone());
        let ids = run.hosts.iter().filter_map(claimed).map(|id| key(id.as_str()).into());
        let by_id = self.enrolled("id", ids.collect()).await?;
        let by_id: HashSet<HostId> = by_id.into_iter().map(|host| host.id).collect();
        let known = |host: &RunHost| claimed(host).filter(|id| by_id.contains(id));

        let strangers = run.hosts.iter().filter(|host| known(host).is_none());
        let names = strangers.map(|host| key(&host.name).into()).collect();
        let namesakes = self.enrolled("status <> 'retired' AND name", names).await?;
        let by_name: HashMap<HostId, HostId> = (namesakes.into_iter())
            .map(|host| (HostId::unenrolled(host.cluster.as_deref(), &host.name), host.id))
            .collect();
        let id = |host: &RunHost| {
            let unenrolled = HostId::unenrolled(run.cluster_of(host), &host.name);
            known(host).or_else(|| by_name.get(&unenrolled).cloned()).unwrap_or(unenrolled)
        };
        Ok(run.hosts.iter().map(id).collect())
    }

    async fn enrolled(&mut self, column: &str, values: Vec<Arg>) -> Result<Vec<KnownHost>> {
        let (head, mut found) = (format!("{SELECT_ENROLLED} AND {column} IN ("), Vec::new());
        for chunk in values.chunks(ROWS_A_STATEMENT) {
            let sql = Sql::rows(self.store.0.dialect, &head, 1, chunk.to_vec(), ")");
            found.extend(self.all::<NameRow>(sql).await?.into_iter().map(KnownHost::from));
        }
        Ok(found)
    }

    /// Records the clusters and names that a new run's hosts have for the first time.
    pub(crate) async fn note_host_names(&mut self, head: Head) -> Result<()> {
        let sql = Sql::new(
            "INSERT INTO host_names (host_id, cluster, name)
             SELECT DISTINCT h.host_id, COALESCE(h.cluster, ''), h.name FROM run_hosts h
             WHERE h.run = $1 AND (SELECT 1 FROM host_names n WHERE n.host_id = h.host_id
                 AND n.cluster = COALESCE(h.cluster, '') AND n.name = h.name LIMIT 1) IS NULL",
        );
        self.execute(sql.bind(head.seq)).await.map(drop)
    }

    /// Gives an enrolled host what is stored under its present cluster and name alone, unless a run
    /// has both, which shows them to be two machines.
    pub(crate) async fn adopt_history(&mut self, id: &HostId) -> Result<()> {
        let own = Sql::new(SELECT_ENROLLED).and_bind("AND status <> 'retired' AND id = ?", id);
        let Some(own) = self.optional::<NameRow>(own).await? else { return Ok(()) };
        let former = HostId::unenrolled(Some(&own.cluster), &own.name);
        let (old, new) = (Facet::HostId(&former).text(), Facet::HostId(id).text());
        let shared = Sql::new(
            "SELECT a.run FROM run_facets a JOIN run_facets b ON b.at = a.at AND b.run = a.run
             WHERE a.facet = $1 AND b.facet = $2 LIMIT 1",
        );
        let renamed = Sql::new("UPDATE host_names SET host_id = $1 WHERE host_id = $2");
        if self.value::<i64>(shared.bind(old.as_str()).bind(new.as_str())).await?.is_some()
            || self.execute(renamed.bind(id).bind(&former)).await? == 0
        {
            return Ok(());
        }
        let in_its_runs = |sql: Sql| {
            sql.and_bind("run IN (SELECT run FROM run_facets WHERE facet = ?)", old.as_str())
        };
        for table in ["run_hosts", "findings"] {
            let sql = Sql::new(format!("UPDATE {table} SET host_id = $1 WHERE host_id = $2 AND"));
            self.execute(in_its_runs(sql.bind(id).bind(&former))).await?;
        }
        self.hand_over_findings(&former, id).await?;
        self.hand_over_failures(&former, id).await?;
        for table in ["dashboard_runs", "dashboard_latest"] {
            self.execute(in_its_runs(Sql::new(format!("DELETE FROM {table} WHERE")))).await?;
        }
        let facets = Sql::new(
            "INSERT INTO run_facets (facet, at, run) SELECT $1, at, run FROM run_facets
             WHERE facet = $2 ON CONFLICT DO NOTHING",
        );
        self.execute(facets.bind(new).bind(old.as_str())).await?;
        for rows in [
            "dashboard_trends WHERE scope",
            "dashboard_curves WHERE scope",
            "run_facets WHERE facet",
        ] {
            self.execute(Sql::new(format!("DELETE FROM {rows} = $1")).bind(old.as_str())).await?;
        }
        self.announce(Change::Sums);
        Ok(())
    }

    /// Whether a host of the run has been enrolled since the run was read.
    pub async fn has_outdated_hosts(&mut self, run: &Run) -> Result<bool> {
        let sql = Sql::new("SELECT COUNT(*) FROM run_hosts WHERE run = $1 AND host_id LIKE '%/%'");
        let sql = sql.bind(self.head(&run.info.id).await?.seq);
        let as_read = run.hosts.iter().filter(|host| host.enrolled_as.is_none()).count();
        Ok(self.value::<i64>(sql).await? != Some(as_read as i64))
    }
}

impl Store {
    /// The hosts that a user may mean by a name: those that have it or, if none does, those that had
    /// it. With a cluster, likewise those that are in it or were. The likeliest comes first.
    pub async fn hosts_called(&self, name: &str, cluster: Option<&str>) -> Result<Vec<KnownHost>> {
        let present = Sql::new(SELECT_ENROLLED)
            .and_bind("AND name = ? ORDER BY status = 'retired', seen_at DESC", key(name));
        let present: Vec<NameRow> = present.all(self.reader()).await?;
        let mut hosts = Vec::from_iter(present.into_iter().map(KnownHost::from));
        let in_runs = Sql::new(
            "SELECT DISTINCT host_id FROM host_names n WHERE name = $1 AND (SELECT 1 FROM run_facets f
                 WHERE f.facet = 'host-id=' || n.host_id LIMIT 1) IS NOT NULL ORDER BY host_id",
        );
        for id in in_runs.bind(key(name)).column(self.reader()).await? {
            if hosts.iter().all(|host| host.id.0 != id) {
                hosts.extend(self.known_host(&HostId(id)).await?);
            }
        }
        if let Some(cluster) = cluster {
            let were =
                Sql::new("SELECT host_id FROM host_names WHERE cluster = $1 AND host_id IN (");
            let were = were.bind(key(cluster)).and_bind(
                "SELECT host_id FROM host_names WHERE name = ? UNION SELECT id FROM hosts WHERE name = ?)",
                key(name),
            );
            let were: Vec<String> = were.column(self.reader()).await?;
            let is_in = |host: &KnownHost| host.cluster.as_deref().unwrap_or_default() == cluster;
            hosts.retain(|host| is_in(host) || were.contains(&host.id.0));
            prefer(&mut hosts, is_in);
        }
        prefer(&mut hosts, |host| host.name == name);
        Ok(hosts)
    }

    pub async fn known_host(&self, id: &HostId) -> Result<Option<KnownHost>> {
        let sql = match id.is_enrolled() {
            true => Sql::new(SELECT_ENROLLED).and_bind("AND id = ?", id),
            false => Sql::new("SELECT host_id AS id, name, cluster FROM host_names")
                .and_bind("WHERE host_id = ? LIMIT 1", id),
        };
        Ok(sql.optional::<NameRow>(self.reader()).await?.map(KnownHost::from))
    }

    /// What a host was called in a run.
    pub async fn name_in(&self, run: &RunId, host: &HostId) -> Result<Option<String>> {
        let sql = Sql::new("SELECT name FROM run_hosts WHERE run = $1 AND host_id = $2 LIMIT 1");
        sql.bind(self.run_row(run).await?.seq).bind(host).value(self.reader()).await
    }

    /// The host that had this name in a run.
    pub async fn host_in(&self, run: &RunId, name: &str) -> Result<Option<HostId>> {
        let sql = Sql::new("SELECT host_id FROM run_hosts WHERE run = $1 AND name = $2 LIMIT 1");
        let sql = sql.bind(self.run_row(run).await?.seq).bind(key(name));
        Ok(sql.value(self.reader()).await?.map(HostId))
    }

    /// For each cluster that hosts of this run have left, one of those hosts.
    pub async fn former_clusters(&self, id: &RunId) -> Result<BTreeMap<Option<String>, HostId>> {
        let sql = Sql::new(
            "SELECT n.host_id AS id, n.name, n.cluster FROM run_hosts h
             JOIN host_names n ON n.host_id = h.host_id
             WHERE h.run = $1 AND n.cluster <> COALESCE(h.cluster, '') ORDER BY h.idx DESC",
        );
        let rows: Vec<NameRow> = sql.bind(self.run_row(id).await?.seq).all(self.reader()).await?;
        Ok(rows.into_iter().map(KnownHost::from).map(|host| (host.cluster, host.id)).collect())
    }
}

/// Keeps only the hosts that are preferred, if there are any.
fn prefer(hosts: &mut Vec<KnownHost>, is_preferred: impl Fn(&KnownHost) -> bool) {
    if hosts.iter().any(&is_preferred) {
        hosts.retain(is_preferred);
    }
}
