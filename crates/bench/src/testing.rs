//! Runs specs in this process, through the real planner and the worker's own loop.

use std::cell::RefCell;
use std::rc::Rc;

use fabricbench_model::worker::{FromWorker, HostSetup};
use fabricbench_model::{Rank, Task};

use crate::error::{Error, Result};
use crate::session::{Link, Session};

#[derive(Clone, Default)]
struct Recorder(Rc<RefCell<Vec<FromWorker>>>);

impl Link for Recorder {
    fn send(&self, message: FromWorker) {
        self.0.borrow_mut().push(message);
    }

    fn gathered(&self, _round: u32) -> Result<Vec<(u32, String)>> {
        Err(Error::Waiting("these tests have one rank".into()))
    }
}

/// A session of one rank with no cases.
pub fn idle_session() -> Session {
    let task = Task { ranks: vec![Rank::default()], ..Task::default() };
    Session::new(task, 0, HostSetup::default(), Box::new(Recorder::default()))
}
