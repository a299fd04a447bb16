//! One rank's NCCL communicator.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{ptr, thread};

use fabricbench_model::collective::{DataType, ReduceOp};
use fabricbench_model::observed;
use fabricbench_model::{Observed, Phase, Split, hostlist};
use serde::{Deserialize, Serialize};

use super::api::{self, Api, Comm, UniqueId};
use super::library::Library;
use super::log::Log;
use crate::collective::bootstrap_group::BootstrapGroup;
use crate::collective::report;
use crate::cuda::sys::{self, CUresult};
use crate::cuda::{self, Context, Stream};
use crate::error::{Error, Result, fatal};
use crate::session::Session;

/// The share of the deadline that ranks get to meet, so that this worker can still say why not.
const RENDEZVOUS_SHARE: f64 = 0.75;
const BOOTSTRAP_CHECK: Duration = Duration::from_secs(1);

pub struct Communicator {
    pub(super) api: &'static Api,
    pub(super) raw: Comm,
    log: Log,
    split: Split,
    bootstrap: Rc<BootstrapGroup>,
    /// The version and the site's settings.
    circumstances: Observed,
    context: Context,
}

/// What the first rank of each host tells the others.
#[derive(Serialize, Deserialize)]
struct Greeting {
    version: String,
    /// From rank 0.
    id: Vec<u8>,
}

/// `count` elements of device memory.
#[derive(Clone, Copy)]
pub struct Elements {
    pub address: u64,
    pub count: u64,
    pub dtype: DataType,
}

impl Communicator {
    /// Joins every rank of the task. `context` must be the primary one of the library's device.
    pub fn join(session: &Session, library: Library, context: &Context) -> Result<Self> {
        session.enter(Phase::Rendezvous);
        let Library { api, log, .. } = library;
        let bootstrap = BootstrapGroup::of(session)?;
        let id = exchange_id(session, api)?;
        let split = Split::whole(session.task.ranks.len() as u32);
        let raw = initialise(session, api, context, split, id).map_err(|error| {
            let interface = log.routes().bootstrap.unwrap_or_else(|| "no interface".to_owned());
            explain(error, &interface)
        })?;
        // NCCL has by now copied `nccl.conf` into the environment.
        let circumstances =
            report::site_settings(session).with(observed::NCCL_VERSION, api.version());
        Ok(Self { api, raw, log, split, bootstrap, circumstances, context: context.clone() })
    }

    /// The communicator of this rank's group. Each group meets by an id of its own, as in nccl-tests.
    pub fn split(&self, session: &Session, split: Split) -> Result<Self> {
        session.enter(Phase::Rendezvous);
        let ((group, rank), bootstrap) = (split.place(session.rank), self.bootstrap.clone());
        let own = (rank == 0).then(|| new_id(self.api)).transpose()?;
        let ids = bootstrap.gather(own.map(|id| (group, id.0.to_vec())))?;
        let mut ids = bootstrap.broadcast(BTreeMap::from_iter(ids.into_iter().flatten()))?;
        let id = ids.remove(&group).and_then(|id| id.try_into().ok()).map(UniqueId);
        let id = id.ok_or_else(|| Error::Waiting("the group's first rank sent no id".into()))?;
        self.log.follow(split);
        Ok(Self {
            api: self.api,
            raw: initialise(session, self.api, &self.context, split, id)?,
            log: self.log.clone(),
            split,
            bootstrap,
            circumstances: self.circumstances.clone(),
            context: self.context.clone(),
        })
    }

    /// Counts the connections that NCCL makes from now on as this communicator's.
    pub fn make_current(&self) {
        self.log.follow(self.split);
    }

    /// The version, the site's settings and the transport of the connections made so far, and the
    /// NICs that they use.
    pub fn observe(&self) -> (Observed, Vec<String>) {
        report::of_routes(self.circumstances.clone(), self.log.routes(), self.split.ranks as usize)
    }

    /// Queues the sends and receives of `calls` as one operation, so that none waits for another.
    pub fn grouped(&self, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        // SAFETY: it takes no arguments.
        self.api.check("ncclGroupStart", unsafe { (self.api.ncclGroupStart)() })?;
        let queued = calls();
        // SAFETY: as above.
        let ended = self.api.check("ncclGroupEnd", unsafe { (self.api.ncclGroupEnd)() });
        queued.and(ended)
    }

    /// # Safety
    /// The elements must stay valid until the stream has sent them.
    pub unsafe fn send(&self, from: Elements, peer: u32, stream: &Stream) -> Result<()> {
        let (count, dtype) = (from.count as usize, api::type_code(from.dtype));
        // SAFETY: the communicator is alive, and the caller vouches for the memory.
        let status = unsafe {
            (self.api.ncclSend)(
                from.address,
                count,
                dtype,
                peer as c_int,
                self.raw,
                stream.bound()?,
            )
        };
        self.api.check("ncclSend", status)
    }

    /// # Safety
    /// The elements must stay valid until the stream has received them.
    pub unsafe fn receive(&self, to: Elements, peer: u32, stream: &Stream) -> Result<()> {
        let (count, dtype) = (to.count as usize, api::type_code(to.dtype));
        // SAFETY: the communicator is alive, and the caller vouches for the memory.
        let status = unsafe {
            (self.api.ncclRecv)(to.address, count, dtype, peer as c_int, self.raw, stream.bound()?)
        };
        self.api.check("ncclRecv", status)
    }

    /// Holds the stream until every rank's has come this far.
    ///
    /// # Safety
    /// `scratch` must be a byte of device memory that stays valid until then.
    pub unsafe fn barrier(&self, scratch: u64, stream: &Stream) -> Result<()> {
        let (dtype, op) = (api::type_code(DataType::U8), api::op_code(ReduceOp::Max));
        let stream = stream.bound()?;
        // SAFETY: the communicator is alive, and the caller vouches for the memory.
        let status =
            unsafe { (self.api.ncclAllReduce)(scratch, scratch, 1, dtype, op, self.raw, stream) };
        self.api.check("ncclAllReduce", status)
    }

    /// Waits for the stream, and returns early if a peer dies or is cut off. A frozen peer raises
    /// no error: its agent must end that wait.
    pub fn wait(&self, stream: &Stream) -> Result<()> {
        let (stream, mut checked) = (stream.bound()?, Instant::now());
        loop {
            // SAFETY: the stream is alive, and its context is current.
            match unsafe { sys::cuStreamQuery(stream) } {
                CUresult::CUDA_ERROR_NOT_READY => {}
                status => return cuda::check("cuStreamQuery", status),
            }
            let mut status = 0;
            // SAFETY: the communicator is alive, and NCCL writes one status.
            unsafe { (self.api.ncclCommGetAsyncError)(self.raw, &mut status) };
            self.api.check("an operation of NCCL failed", status).map_err(fatal)?;
            if checked.elapsed() > BOOTSTRAP_CHECK {
                self.bootstrap.ensure_whole()?;
                checked = Instant::now();
            }
            thread::yield_now();
        }
    }
}

impl Drop for Communicator {
    /// Aborting, unlike destroying, does not wait for the other ranks.
    fn drop(&mut self) {
        // SAFETY: it is this value's communicator.
        unsafe { (self.api.ncclCommAbort)(self.raw) };
    }
}

/// Its maker's process holds the listener that it names.
fn new_id(api: &Api) -> Result<UniqueId> {
    let mut id = UniqueId([0; 128]);
    // SAFETY: NCCL writes one id.
    api.check("ncclGetUniqueId", unsafe { (api.ncclGetUniqueId)(&mut id) }).map_err(fatal)?;
    Ok(id)
}

/// Gives every rank rank 0's id, if they all load one version of NCCL.
fn exchange_id(session: &Session, api: &Api) -> Result<UniqueId> {
    let (ranks, rank) = (&session.task.ranks, session.rank as usize);
    let mut greeting = Greeting { version: api.version(), id: Vec::new() };
    if rank == 0 {
        greeting.id = new_id(api)?.0.to_vec();
    }
    let speaks = rank == 0 || ranks[rank - 1].host != ranks[rank].host;
    let payload = speaks.then(|| serde_json::to_string(&greeting).ok()).flatten();

    let (mut id, mut hosts_by_version) = (None, BTreeMap::<String, Vec<&str>>::new());
    for (rank, payload) in session.exchange(payload.unwrap_or_default())? {
        if let Ok(greeting) = serde_json::from_str::<Greeting>(&payload) {
            let host = ranks.get(rank as usize).map(|rank| &*rank.host_name);
            hosts_by_version.entry(greeting.version).or_default().extend(host);
            id = id.or(greeting.id.try_into().ok().map(UniqueId));
        }
    }
    if hosts_by_version.len() > 1 {
        let holders = hosts_by_version.into_iter();
        let holders =
            holders.map(|(version, hosts)| format!("{version} on {}", hostlist::compress(hosts)));
        return Err(Error::Refused(format!(
            "the ranks load different versions of NCCL ({}): install one version on every host",
            holders.collect::<Vec<_>>().join("; ")
        )));
    }
    id.ok_or_else(|| Error::Waiting("rank 0 sent no id: run one release on every host".into()))
}

/// On a thread of its own, because the call never returns where the ranks have no route.
fn initialise(
    session: &Session,
    api: &'static Api,
    context: &Context,
    split: Split,
    id: UniqueId,
) -> Result<Comm> {
    let (ranks, rank) = (split.ranks as c_int, split.place(session.rank).1 as c_int);
    let context = context.raw().expose_provenance();
    let (done, outcome) = mpsc::channel();
    thread::spawn(move || {
        let mut raw: Comm = ptr::null_mut();
        // SAFETY: the context outlives the worker's wait, and NCCL writes one handle.
        let status = unsafe {
            let _ = sys::cuCtxSetCurrent(ptr::with_exposed_provenance_mut(context));
            (api.ncclCommInitRank)(&mut raw, ranks, id, rank)
        };
        let _ = done.send(api.check("ncclCommInitRank", status).map(|()| raw.expose_provenance()));
    });
    let patience = Duration::from_secs(session.task.case_timeout_s).mul_f64(RENDEZVOUS_SHARE);
    let is_quoted = |why: &str| {
        session.task.settings.values().any(|value| why.contains(&format!("\"{value}\"")))
    };
    match outcome.recv_timeout(patience) {
        // Every rank has the requested settings, so one that NCCL cannot parse is no host's fault.
        Ok(Err(Error::Skipped(why))) if is_quoted(&why) => session.agree(Err(Error::Skipped(why))),
        Ok(raw) => raw.map(ptr::with_exposed_provenance_mut).map_err(fatal),
        Err(_) => Err(Error::Waiting(format!(
            "NCCL's ranks did not meet within {} s",
            patience.as_secs()
        ))),
    }
}

fn explain(error: Error, interface: &str) -> Error {
    match error {
        Error::Waiting(cause) => Error::Waiting(format!(
            "{cause}. NCCL bootstraps on {interface}; if that has no route to the other hosts, set \
             NCCL_SOCKET_IFNAME"
        )),
        other => other,
    }
}
