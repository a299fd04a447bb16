//! The connections between the two ranks of a task, kept from case to case.

use std::cell::RefCell;
use std::rc::Rc;

use fabricbench_model::Phase;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::flow::Flow;
use super::interfaces::Interface;
use super::link::Link;
use super::meet::{self, Invitation, Listener};
use crate::error::Result;
use crate::session::Session;

pub struct Pair {
    requested_interface: Option<String>,
    pub control: Link,
    pub flows: Vec<Flow>,
    /// The interfaces that carry the traffic: this rank's, and the other's.
    pub interfaces: [Interface; 2],
}

impl Pair {
    /// Runs `work` on connections of this kind, which are made unless the last case left them.
    pub fn with<T>(
        session: &Session,
        interface: Option<&str>,
        streams: u8,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let kept: Rc<RefCell<Option<Self>>> = session.kept(|| Ok(RefCell::new(None)))?;
        let fits = |pair: &Self| {
            pair.requested_interface.as_deref() == interface
                && pair.flows.len() == usize::from(streams)
        };
        let mut pair = match kept.take().filter(fits) {
            Some(pair) => pair,
            None => Self::connect(session, interface, streams)?,
        };
        let outcome = work(&mut pair)?;
        kept.replace(Some(pair));
        Ok(outcome)
    }

    /// Rank 1 listens and rank 0 connects, whichever way the data will go.
    fn connect(session: &Session, interface: Option<&str>, streams: u8) -> Result<Self> {
        let peer = &*session.task.ranks[1 - session.rank as usize].host_name;
        let listener = session.agree(match session.rank {
            0 => meet::own_addresses(interface).map(|_| None),
            _ => Listener::open(interface).map(Some),
        })?;
        session.enter(Phase::Rendezvous);
        let offer = listener.as_ref().map(|listener| listener.invitation.to_payload());
        let offers = session.exchange(offer.unwrap_or_default())?;
        let mut links = match listener {
            None => {
                let invitation = Invitation::of_rank(&offers, 1)?;
                session.agree(invitation.connect(peer, interface, 0..streams + 1))?
            }
            Some(listener) => {
                session.agree(Ok(()))?;
                listener.accept(&vec![peer; usize::from(streams) + 1])?
            }
        };
        let control = links.remove(0);
        let own = control.outward_interface().unwrap_or_else(Interface::loopback);
        let theirs = swap(&control, &own)?;
        Ok(Self {
            requested_interface: interface.map(str::to_owned),
            flows: links
                .into_iter()
                .zip(0..)
                .map(|(link, number)| Flow::new(link, number))
                .collect(),
            interfaces: [own, theirs],
            control,
        })
    }
}

/// Gives the other rank `own`, and returns what it gave.
pub fn swap<T: Serialize + DeserializeOwned>(control: &Link, own: &T) -> Result<T> {
    control.send(own)?;
    control.receive()
}
