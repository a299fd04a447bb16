//! Reads NCCL's log as it is written, since only the log tells which transports it chose.

use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::sync::mpsc::{self, Receiver};

use super::routes::Routes;
use crate::error::{Error, Result};

/// None of these logs anything for an operation, once its connections are made.
const SUBSYSTEMS: &str = "INIT,BOOTSTRAP,NET,GRAPH,ENV";
/// Written into the pipe to learn when everything before it has been read.
const MARK: &str = "fabricbench: routes?";

pub struct Log {
    writer: PipeWriter,
    answers: Receiver<Routes>,
}

impl Log {
    /// Also gives the settings that send NCCL's log here.
    pub fn open() -> Result<(Self, [(&'static str, String); 3])> {
        let (reader, writer) = io::pipe()
            .map_err(|error| Error::Library(format!("no pipe for NCCL's log: {error}")))?;
        let level = std::env::var("NCCL_DEBUG").unwrap_or_default().to_uppercase();
        let verbose = matches!(&*level, "INFO" | "TRACE");
        let (answer, answers) = mpsc::channel();
        std::thread::spawn(move || {
            let mut routes = Routes::default();
            for line in BufReader::new(reader).split(b'\n').map_while(io::Result::ok) {
                let line = String::from_utf8_lossy(&line);
                if line == MARK {
                    let _ = answer.send(routes.clone());
                    continue;
                }
                routes.read(&line);
                // The worker's log is shown with a fault.
                if verbose || line.contains("NCCL WARN") || line.contains(": Using") {
                    let _ = writeln!(io::stderr(), "{line}");
                }
            }
        });
        let settings = [
            ("NCCL_DEBUG", "INFO".to_owned()),
            ("NCCL_DEBUG_SUBSYS", SUBSYSTEMS.to_owned()),
            ("NCCL_DEBUG_FILE", format!("/proc/self/fd/{}", writer.as_raw_fd())),
        ];
        Ok((Self { writer, answers }, settings))
    }

    /// What the log has said up to now.
    pub fn routes(&self) -> Routes {
        let asked = (&self.writer).write_all(format!("\n{MARK}\n").as_bytes());
        asked.ok().and_then(|()| self.answers.recv().ok()).unwrap_or_default()
    }
}
